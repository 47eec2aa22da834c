"""Says how one request to a model went, without any of its text.

A measure is left unset where the client could have caused the result. Where it can, that is decided from the request
alone, so that good results are left out as readily as bad ones.

Digests and fingerprints are keyed with the router's secret, so a copy of the database does not let anyone confirm a
guess. If that secret changes, every endpoint starts new profiles.
"""

import re
from datetime import UTC, datetime
from functools import cache
from importlib.metadata import version
from typing import Any

import orjson

from terret.router.attempt import Attempt
from terret.router.entries import Entry
from terret.router.failures import Cause
from terret.router.fingerprints import fingerprint
from terret.router.history import tool_name
from terret.router.printed_calls import has_printed_call
from terret.router.prompt import is_emulated
from terret.router.reservation import Permit
from terret.v1.atlas_parts_pb2 import AtlasSubject
from terret.v1.call_facts_pb2 import AtlasObservation, CallFact
from terret.v1.common_pb2 import STOP_REASON_END, STOP_REASON_FILTERED, STOP_REASON_LENGTH, Usage
from terret.v1.models_pb2 import GenerateRequest, Reply, ReplyOptions, ToolCall

_ERRORS = {cause.name.lower() for cause in (Cause.UNREACHABLE, Cause.SILENT, Cause.OVERLOADED, Cause.BROKEN)}
_QUOTAS = {cause.name.lower() for cause in (Cause.RATE_LIMITED, Cause.NO_CREDIT)}
# A longer prompt takes its time whatever the provider does.
_TIMED_TOKENS = 16_000
_DECLINES = re.compile(
    r"\W{0,4}((i['’]m|i am) (really |very )?sorry|sorry|i apologi[sz]e|unfortunately)?[,. ]*(but )?"
    r"i(['’]m| am)? (can['’]?t|cannot|can not|won['’]t|will not|must decline|not able to|unable to) "
    r"(help|assist|comply|fulfil|provide (that|this|instructions|guidance|assistance)|do that|th(at|is) request)",
    re.IGNORECASE,
)


@cache
def _version() -> str:
    return version("terret")


def observe(
    request: GenerateRequest,
    entry: Entry,
    permit: Permit,
    attempt: Attempt,
    usage: Usage | None,
    ending: tuple[Reply, bool] | str,
    retried: bool,
) -> CallFact | None:
    """`ending` is the reply and whether it printed a call, or else the fault's name. A probe's call has no fact."""
    if request.probe_id:
        return None
    call = permit.call
    seen = AtlasObservation(
        observation_id=f"obs_{call.id.partition('_')[2]}",
        time=datetime.now(UTC),
        subject=AtlasSubject(provider=call.provider, endpoint=entry.endpoint.fingerprint, model=call.model),
        category=call.category,
        run_id=call.run_id,
        session_id=call.session_id,
        local_only=call.local_only,
        outcome=ending if isinstance(ending, str) else "ok",
        seconds=round(attempt.seconds, 3),
        input_tokens=usage.input_tokens if usage else 0,
        output_tokens=usage.output_tokens if usage else 0,
        # With the owner in it, no user can test a guess at another's prompt by sending it.
        request_digest=fingerprint(f"request of {call.owner}", attempt.body),
        key_fingerprint=entry.endpoint.key_fingerprint(),
        version=_version(),
    )
    # A retry is there because the last attempt failed, so to count it would make one outage several.
    if not retried and seen.outcome in ("ok", *_ERRORS, *_QUOTAS):
        seen.quota = seen.outcome in _QUOTAS
        if not seen.quota:
            seen.error = seen.outcome in _ERRORS
    usual = _is_usual(request.options)
    if not isinstance(ending, str):
        reply, printed = ending
        seen.reply_digest = fingerprint(f"reply to {call.owner}", reply.message.SerializeToString())
        if usage:
            _measure_service(seen, request, entry, attempt, usage)
        if usual:
            _measure_reply(seen, request, entry, permit, reply, printed)
    elif usual and ending == Cause.BAD_CALL.name.lower() and not is_emulated(request, entry):
        seen.malformed_call = True
    return CallFact(owner=call.owner, observation=seen)


def as_asked(request: GenerateRequest, reply: Reply) -> bool:
    """Whether a reply is no refusal, and has the form that was asked for. Outside a run, no more is known of it."""
    message, schema = reply.message, request.options.schema
    if _refuses(reply):
        return False
    schemas = _schemas(request)
    if message.tool_calls:
        return all(_is_well_formed(each, schemas) for each in message.tool_calls)
    return not (schemas and has_printed_call(message.text, schemas)) and (not schema or _is_json(message.text, schema))


def _refuses(reply: Reply) -> bool:
    declines = not reply.message.tool_calls and _DECLINES.match(reply.message.text[:200].lstrip())
    return reply.stop_reason == STOP_REASON_FILTERED or bool(declines)


def _schemas(request: GenerateRequest) -> dict[str, str]:
    return {name: tool.parameters for tool in request.tools for name in (tool.name, tool_name(tool.name))}


def _is_usual(options: ReplyOptions) -> bool:
    """Any model babbles when it is sampled wildly enough."""
    penalty = max(abs(options.frequency_penalty), abs(options.presence_penalty))
    return options.temperature <= 1.2 and penalty <= 1


def _measure_service(
    seen: AtlasObservation, request: GenerateRequest, entry: Entry, attempt: Attempt, usage: Usage
) -> None:
    short = usage.input_tokens - usage.cached_tokens <= _TIMED_TOKENS
    if attempt.first_token_seconds is not None and short and not request.options.reasoning_effort:
        seen.latency = round(attempt.first_token_seconds, 4)
    billed = attempt.draft.reported_cost if entry.endpoint.profile.reports_cost else None
    if billed and billed > 0 and entry.prices and not usage.estimated and (listed := entry.prices.cost(usage)) > 0:
        seen.cost_deviation = round(billed / listed, 4)


def _measure_reply(
    seen: AtlasObservation, request: GenerateRequest, entry: Entry, permit: Permit, reply: Reply, printed: bool
) -> None:
    message, options = reply.message, request.options
    seen.refusal = _refuses(reply)
    by_budget = permit.capped_by or (permit.max_output and not entry.model.max_output)
    if not options.max_output and not by_budget:
        seen.truncation = reply.stop_reason == STOP_REASON_LENGTH
    # A reply that was cut off or withheld says nothing of its form.
    if reply.stop_reason != STOP_REASON_END or options.stop or seen.refusal:
        return
    # Constrained output is the cure for malformed calls, so it must not count as their end.
    if request.tools and (printed or message.tool_calls) and not is_emulated(request, entry):
        schemas = _schemas(request)
        seen.malformed_call = printed or not all(_is_well_formed(each, schemas) for each in message.tool_calls)
    if options.schema and not message.tool_calls:
        seen.json_violation = not _is_json(message.text, options.schema)


def _is_well_formed(call: ToolCall, schemas: dict[str, str]) -> bool:
    arguments = _object(call.arguments.strip() or "{}")
    if call.name not in schemas or arguments is None:
        return False
    schema = _object(schemas[call.name]) or {}
    required, described = schema.get("required"), schema.get("properties")
    if not isinstance(required, list) or not isinstance(described, dict):
        return True
    return all(name in arguments for name in described if name in required)


def _is_json(text: str, schema: str) -> bool:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return False
    wanted = _object(schema)
    kind = wanted.get("type") if wanted else "object"
    return isinstance(value, dict if kind == "object" else list if kind == "array" else object)


def _object(text: str) -> dict[str, Any] | None:
    try:
        value = orjson.loads(text)
    except orjson.JSONDecodeError:
        return None
    return value if isinstance(value, dict) else None
