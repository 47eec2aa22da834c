"""One model call: its attempts, their record, and what the user should be told about the reply."""

import asyncio
import itertools
import random
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

import orjson
from opentelemetry.trace import Span

from terret.foundation import telemetry
from terret.foundation.errors import Kind, TerretError
from terret.foundation.telemetry import log
from terret.router import emulation
from terret.router.attempt import Attempt
from terret.router.catalog import not_local
from terret.router.dialects.base import Prompt
from terret.router.entries import Entry
from terret.router.failures import Cause, Failure
from terret.router.ledger import Ledger, Outcome
from terret.router.printed_calls import has_printed_call, lift_printed_calls
from terret.router.source import Source
from terret.v1.common_pb2 import STOP_REASON_END, Usage
from terret.v1.models_pb2 import GenerateRequest, Generation, Reply, Retry

_FIRST_WAIT_SECONDS = 0.4
MAX_WAIT_SECONDS = 60
# No tokenizer makes many fewer tokens of a text than it has of these.
_WORD = re.compile(r"[A-Za-z0-9]{1,8}")
_SMALLEST_WINDOW = 1000

PRINTED_CALL_ADVICE = (
    "Check that its server has tool calling turned on. Or, in this model's settings, set `tools = false` "
    "to use constrained output, or `text_calls = true` to run calls printed as JSON."
)


async def generate(
    request: GenerateRequest, owner: str, entry: Entry, source: Source, ledger: Ledger, span: Span
) -> AsyncGenerator[Generation]:
    emulated = bool(request.tools) and not entry.model.tools
    if emulated:
        prompt = emulation.constrained_prompt(request, entry.model.context)
    else:
        prompt = Prompt(request.system, request.messages, request.tools)
    body = orjson.dumps(entry.dialect.body(prompt, entry.id, entry.model.context, entry.endpoint.profile))

    for retries in itertools.count():
        attempt = Attempt(entry, body)
        outcome: Outcome = "failed"
        try:
            if request.local_only and await source.runs_elsewhere(entry):
                raise not_local(entry.model.name)
            async with aclosing(attempt.stream(emulation.AnswerStream().feed if emulated else str)) as pieces:
                async for piece in pieces:
                    yield piece
            reply, outcome = _reply(attempt, request, entry, emulated)
            break
        except Failure as error:
            failure = error
        except (asyncio.CancelledError, GeneratorExit):
            outcome = "cancelled"
            raise
        finally:
            usage = attempt.usage(cancelled=outcome == "cancelled")
            ledger.record(owner, request, entry.model.name, usage or Usage(), attempt.seconds, outcome)

        span.add_event("attempt failed", {telemetry.ERROR_TYPE: failure.cause.name.lower()})
        wait = _wait_or_raise(failure, retries, entry, source)
        text = f"{entry.endpoint.explain(failure, fix=False)} Trying again in {_duration(wait)}."
        log.warning("retrying", model=entry.model.name, error=text)
        yield Generation(retry=Retry(text=text, usage=usage))
        await asyncio.sleep(wait)

    assert usage
    reply.usage.CopyFrom(usage)
    source.mark_well()
    span.set_attributes({telemetry.INPUT_TOKENS: usage.input_tokens, telemetry.OUTPUT_TOKENS: usage.output_tokens})
    if outcome == "printed_call":
        problem = f"{entry.model.name} printed a tool call as text, so it was not run."
        yield Generation(warning=f"{problem} {PRINTED_CALL_ADVICE}")
    if _seems_cut(prompt, attempt.draft.usage.input_tokens, len(body)):
        yield Generation(
            warning=f"{entry.model.name} read only {usage.input_tokens:,} tokens, far fewer than it was sent, so its "
            "server seems to have cut the conversation short. Raise the server's context length, or set this model's "
            "`context` to the real one. For Ollama, use the `ollama` dialect and a current version."
        )
    yield Generation(reply=reply)


def _reply(attempt: Attempt, request: GenerateRequest, entry: Entry, emulated: bool) -> tuple[Reply, Outcome]:
    reply = Reply(message=attempt.draft.message(), stop_reason=attempt.draft.stop_reason)
    message = reply.message
    if message.tool_calls or not request.tools:
        return reply, "ok"
    names = {tool.name for tool in request.tools}
    if emulated:
        emulation.interpret(message, names, cut_off=reply.stop_reason != STOP_REASON_END)
    if entry.text_calls and not message.tool_calls:
        lift_printed_calls(message, names)
    return reply, "printed_call" if not message.tool_calls and has_printed_call(message.text, names) else "ok"


def _wait_or_raise(failure: Failure, retries: int, entry: Entry, source: Source) -> float:
    """The seconds until the next attempt, where there should be one."""
    cause, asked = failure.cause, failure.retry_after or 0
    if retries < cause.retries and asked <= MAX_WAIT_SECONDS:
        return max(asked, _FIRST_WAIT_SECONDS * 2.0**retries * random.uniform(0.75, 1))
    message = entry.endpoint.explain(failure, entry.id)
    if cause.provider_wide:
        source.mark_sick(message)
    if cause.retries and asked > MAX_WAIT_SECONDS:
        message += f" It asks for a wait of {_duration(asked)}."
    elif retries:
        message += f" Terret tried {retries + 1} times."
    raise TerretError(Kind.CONTEXT_FULL if cause is Cause.OVERFLOW else Kind.PROVIDER, message)


def _duration(seconds: float) -> str:
    if seconds < 120:
        return f"{round(seconds, 1):g} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"


def _seems_cut(prompt: Prompt, reported_tokens: int, sent_bytes: int) -> bool:
    # Counting words takes time, so the size of the request rules out the usual case first.
    if reported_tokens < _SMALLEST_WINDOW or sent_bytes < reported_tokens * 6:
        return False
    texts = [prompt.system, *(message.text for message in prompt.messages)]
    words = itertools.chain.from_iterable(map(_WORD.finditer, texts))
    return next(itertools.islice(words, reported_tokens * 3 // 2, None), None) is not None
