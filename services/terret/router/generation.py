"""One model call: its attempts, their record, and what the user should be told about the reply."""

import asyncio
import itertools
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing

from opentelemetry.trace import Span

from terret.foundation import telemetry
from terret.foundation.errors import Kind, TerretError
from terret.foundation.telemetry import log
from terret.router.catalog import not_local
from terret.router.entries import Entry
from terret.router.exchange import Exchange
from terret.router.failures import Cause, Failure
from terret.router.ledger import Ledger, Outcome
from terret.router.source import Source
from terret.v1.common_pb2 import Usage
from terret.v1.models_pb2 import GenerateRequest, Generation, Retry

_FIRST_WAIT_SECONDS = 0.4
MAX_WAIT_SECONDS = 60


async def generate(
    request: GenerateRequest, owner: str, entry: Entry, source: Source, ledger: Ledger, span: Span
) -> AsyncGenerator[Generation]:
    exchange = Exchange(request, entry)
    for retries in itertools.count():
        attempt = exchange.attempt()
        outcome: Outcome = "failed"
        try:
            if request.local_only and await source.runs_elsewhere(entry):
                raise not_local(entry.model.name)
            async with aclosing(attempt.stream(exchange.visible())) as pieces:
                async for piece in pieces:
                    yield piece
            reply, outcome = exchange.reply(attempt)
            break
        except Failure as error:
            failure = error
        except (asyncio.CancelledError, GeneratorExit):
            outcome = "cancelled"
            raise
        finally:
            usage = attempt.usage(cancelled=outcome == "cancelled")
            ledger.record(owner, request, entry.model.name, usage or Usage(), attempt.seconds, outcome)

        source.failed(entry, failure)
        span.add_event("attempt failed", {telemetry.ERROR_TYPE: failure.cause.name.lower()})
        wait = _wait_or_raise(failure, retries, entry, source)
        text = f"{entry.endpoint.explain(failure, fix=False)} Trying again in {_duration(wait)}."
        log.warning("retrying", model=entry.model.name, error=text)
        yield Generation(retry=Retry(text=text, usage=usage))
        await asyncio.sleep(wait)

    assert usage
    reply.usage.CopyFrom(usage)
    source.succeeded(entry)
    span.set_attributes({telemetry.INPUT_TOKENS: usage.input_tokens, telemetry.OUTPUT_TOKENS: usage.output_tokens})
    for warning in exchange.warnings(attempt, outcome):
        yield Generation(warning=warning)
    yield Generation(reply=reply)


def _wait_or_raise(failure: Failure, retries: int, entry: Entry, source: Source) -> float:
    """The seconds until the next attempt, where there should be one."""
    cause, asked = failure.cause, failure.retry_after or 0
    if retries < cause.retries and asked <= MAX_WAIT_SECONDS:
        return max(asked, _FIRST_WAIT_SECONDS * 2.0**retries * random.uniform(0.75, 1))
    message = entry.endpoint.explain(failure, entry.id)
    if cause.retries and asked > MAX_WAIT_SECONDS:
        message += f" It asks for a wait of {_duration(asked)}."
    elif retries:
        message += f" Terret tried {retries + 1} times."
    raise TerretError(Kind.CONTEXT_FULL if cause is Cause.OVERFLOW else Kind.PROVIDER, message)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 1):g} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
