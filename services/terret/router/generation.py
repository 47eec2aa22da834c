"""One model call: its attempts, their record, and what the user should be told about the reply.

Each `Cause` says how many retries it is worth. Where another model can take over, there is one at most, and none after
silence. A Retry-After that is too long to wait out ends the attempts at once.
"""

import asyncio
import itertools
import random
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing

from terret.foundation.errors import Kind, TerretError
from terret.foundation.telemetry import log
from terret.router.call_span import CallSpan
from terret.router.catalog import not_local
from terret.router.conversations import Conversation
from terret.router.entries import Entry
from terret.router.exchange import Exchange
from terret.router.failures import Cause, Failure
from terret.router.ledger import Ledger, Outcome
from terret.router.observing import observe
from terret.router.reservation import Permit, Reserver
from terret.router.source import Source
from terret.v1.common_pb2 import STOP_REASON_LENGTH, Usage
from terret.v1.models_pb2 import GenerateRequest, Generation, Reply, Retry

_FIRST_WAIT_SECONDS = 0.4
MAX_WAIT_SECONDS = 60
# The longest wait where another model can take over.
_QUICK_WAIT_SECONDS = 1
# A longer wait for room in a budget is explained.
_SILENT_WAIT_SECONDS = 5


async def generate(
    request: GenerateRequest,
    conversation: Conversation,
    entry: Entry,
    source: Source,
    reserver: Reserver,
    ledger: Ledger,
    span: CallSpan,
) -> AsyncGenerator[Generation]:
    exchange = Exchange(request, conversation, entry)
    told: set[str] = set()

    def warn(texts: Iterable[str]) -> list[Generation]:
        new = [text for text in texts if text not in told]
        told.update(new)
        return [Generation(warning=text) for text in new]

    for retries in itertools.count():
        granted = await reserver.reserve(exchange.most_input_tokens, patience=_SILENT_WAIT_SECONDS)
        while granted is None:
            for warning in warn(["Waiting for other calls to end. They have reserved what is left of a budget."]):
                yield warning
            granted = await reserver.reserve(exchange.most_input_tokens)
        permit = granted
        try:
            for warning in warn(permit.warnings()):
                yield warning
            attempt = exchange.attempt(permit.max_output)
        except BaseException:
            ledger.settle(permit.call)
            raise
        outcome: Outcome = "failed"
        fault = "other"
        try:
            if request.local_only and await source.runs_elsewhere(entry):
                raise not_local(entry.model.name)
            async with aclosing(attempt.stream(exchange.visible())) as pieces:
                async for piece in pieces:
                    yield piece
            reply, outcome = exchange.reply(attempt)
            fault = ""
            break
        except Failure as error:
            failure, fault = error, error.cause.name.lower()
        except (asyncio.CancelledError, GeneratorExit):
            outcome = fault = "cancelled"
            raise
        finally:
            usage = attempt.usage(cancelled=outcome == "cancelled")
            ended = permit.call.ended(outcome, usage or Usage(), attempt.seconds, attempt.first_token_seconds)
            ending = fault or (reply, outcome == "printed_call")
            ledger.settle(ended, observe(request, entry, permit, attempt, usage, ending, retried=bool(retries)))
            span.attempt_ended(attempt, usage, fault)

        source.failed(entry, failure)
        wait = _wait(failure, retries, request.has_fallback)
        if wait is None:
            if usage:
                yield Generation(wasted=usage)
            raise _given_up(failure, retries, entry)
        cause = entry.endpoint.explain(failure, fix=False)
        text = f"{cause} Trying again in {_duration(wait)}."
        log.warning("retrying", model=entry.model.name, error=text)
        yield Generation(retry=Retry(text=text, usage=usage, error=cause))
        await asyncio.sleep(wait)

    assert usage
    reply.usage.CopyFrom(usage)
    source.succeeded(entry)
    span.answered(reply)
    reply.cut_by_budget = reply.stop_reason == STOP_REASON_LENGTH and permit.capped_by is not None
    cut = _cut_off(reply, request, entry, permit)
    for warning in warn([*exchange.warnings(attempt, outcome), *cut, *permit.warnings(usage.cost_usd)]):
        yield warning
    yield Generation(reply=reply)


def _cut_off(reply: Reply, request: GenerateRequest, entry: Entry, permit: Permit) -> Iterator[str]:
    """Explains a cap that neither the caller nor the model had set."""
    if reply.stop_reason != STOP_REASON_LENGTH or not permit.max_output:
        return
    cut = f"The reply was cut off. It could have {permit.max_output:,} tokens,"
    if budget := permit.capped_by:
        yield f"{cut} to stay within {budget.title}. For longer replies, raise {budget.setting}."
    elif not request.options.max_output and not entry.model.max_output:
        yield (
            f"{cut} since a budget needs a cap and the limit of {entry.model.name} is not known. "
            "For longer replies, set that model's max_output."
        )


def _wait(failure: Failure, retries: int, has_fallback: bool) -> float | None:
    """The seconds until the next attempt, where there should be one."""
    allowed, longest = failure.cause.retries, MAX_WAIT_SECONDS
    if has_fallback:
        # A silent provider would take as long to fail again.
        allowed, longest = 0 if failure.cause is Cause.SILENT else min(allowed, 1), _QUICK_WAIT_SECONDS
    asked = failure.retry_after or 0
    if retries >= allowed or asked > longest:
        return None
    return max(asked, _FIRST_WAIT_SECONDS * 2.0**retries * random.uniform(0.75, 1))


def _given_up(failure: Failure, retries: int, entry: Entry) -> TerretError:
    message = entry.endpoint.explain(failure, entry.id)
    if retries < failure.cause.retries and failure.retry_after:
        message += f" It asks for a wait of {_duration(failure.retry_after)}."
    elif retries:
        message += f" Terret tried {retries + 1} times."
    return TerretError(Kind.CONTEXT_FULL if failure.cause is Cause.OVERFLOW else Kind.PROVIDER, message)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 1):g} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
