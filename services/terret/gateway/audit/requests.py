"""Records calls of the RPCs that their descriptors put in the log.

A call is noted before it is sent on, and one whose gateway died becomes `unknown` after two minutes. An invalid request
changed nothing, and has no entry. Fields that are secret, have lines, or are maps or bytes are left out.
"""

import re
from collections.abc import Iterator
from functools import partial
from typing import Any

from google.protobuf.message import Message

from terret.foundation import codec
from terret.foundation.api import RPC_FOR, Rpc
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id, new_id, time_of
from terret.foundation.manifest import describe
from terret.foundation.redaction import without_secrets
from terret.foundation.rpc import Caller, Handler, Handlers
from terret.gateway.audit.log import MAX_DETAIL, fitted, record, record_refusal
from terret.gateway.setting_values import without_credentials
from terret.v1.options_pb2 import EFFECT_READS, ROLE_ADMIN
from terret.v1.sessions_pb2 import RegisterWorkspaceRequest

_PLUMBING = ("idempotency_key", "upload_id", "cursor")
# All that is kept of a message within a request.
_NAMING = ("id", "name", "source", "user")
_MAX_VALUE = 500


def name_of(rpc: Rpc) -> str:
    """Empty where the gateway does not record it."""
    action = rpc.action
    if not action or action.audits_itself:
        return ""
    if not action.audit and action.role == ROLE_ADMIN and action.effect != EFFECT_READS:
        return "admin" + re.sub("([A-Z])", r"_\1", rpc.name).lower().replace("_", ".", 1)
    return action.audit


def recording(pool: Pool, handlers: Handlers) -> dict[type[Message], Handler]:
    return {
        kind: partial(_recorded, pool, handler) if name_of(RPC_FOR[kind]) else handler
        for kind, handler in handlers.items()
    }


async def _recorded(pool: Pool, handler: Handler, request: Any, caller: Caller) -> Any:
    rpc = RPC_FOR[type(request)]
    assert rpc.action
    name, (target, detail) = name_of(rpc), _summary(rpc, request)
    if rpc.action.effect == EFFECT_READS:
        response = await handler(request, caller)
        if not getattr(request, "cursor", ""):
            await record(pool, name, actor=caller.owner, target=target, detail=detail)
        return response
    # Stored first, so that nothing is changed without a trace.
    entry = new_id("aud")
    await pool.execute(
        """
        INSERT INTO audit_begun (id, created_at, action, outcome, actor, owner, target, detail, session_id)
        VALUES ($1, $2, $3, 'unknown', $4, $5, $6, $7, $8)
        """,
        *(entry, time_of(entry), name, caller.owner, fitted(getattr(request, "user", ""))),
        *(fitted(target), fitted(detail, MAX_DETAIL)),
        fitted(getattr(request, "session_id", "")),
    )
    try:
        response = await handler(request, caller)
    except TerretError as error:
        if error.kind in (Kind.UNAVAILABLE, Kind.INTERNAL):
            await _finish(pool, entry, "unknown", target)
        else:
            await pool.execute("DELETE FROM audit_begun WHERE id = $1", entry)
        if error.kind is Kind.FORBIDDEN:
            await record_refusal(pool, name, actor=caller.owner, target=target, detail=detail)
        raise
    target = target or _identity(response)
    # The command line registers its folder for every run.
    if rpc.request is RegisterWorkspaceRequest and await pool.fetchval(
        "SELECT true FROM audit WHERE target = $1 AND action = $2", target, name
    ):
        await pool.execute("DELETE FROM audit_begun WHERE id = $1", entry)
    else:
        await _finish(pool, entry, "ok", target)
    return response


async def _finish(pool: Pool, entry: str, outcome: str, target: str) -> None:
    await pool.execute(
        """
        WITH done AS (DELETE FROM audit_begun WHERE id = $1 RETURNING *)
        INSERT INTO audit SELECT id, created_at, action, $2, actor, owner, $3, detail, session_id, address FROM done
        """,
        *(entry, outcome, fitted(target)),
    )


def _summary(rpc: Rpc, request: Any) -> tuple[str, str]:
    """What the request is done to, and its other fields in words."""
    arguments = describe(rpc)["arguments"]
    given = {field.name for field, _ in request.ListFields()} - set(_PLUMBING)
    aims = [each["name"] for each in arguments if "refers_to" in each and "repeated" not in each]
    aim = next((name for name in (*rpc.path_fields, *aims) if name in given), "")
    target = str(getattr(request, aim)) if aim else ""
    if getattr(request, "local_only", False):
        return target, "(local-only)"
    words = (f"{each['name']}: {_value(each, request)}" for each in arguments if each["name"] in given - {aim})
    return target, "; ".join(words)


def _value(argument: dict[str, Any], message: Any) -> str:
    if argument.keys() & {"secret", "lines", "map"} or argument["type"] == "bytes":
        return "(given)"
    value = getattr(message, argument["name"])
    items = value if "repeated" in argument else [value]
    field = message.DESCRIPTOR.fields_by_name[argument["name"]]
    words: list[str] = []
    size = 0
    for item in items:
        if size > MAX_DETAIL:
            words.append(f"and {len(items) - len(words):,} more")
            break
        if argument["type"] == "object":
            naming = (each for each in argument["fields"] if each["name"] in _NAMING or "refers_to" in each)
            words.append(" ".join(filter(None, (_value(each, item) for each in naming))) or "(given)")
        elif argument["type"] == "enum":
            words.append(codec.enum_names(field.enum_type).get(item, ""))
        elif argument["type"] == "time":
            words.append(item.ToJsonString())
        elif isinstance(item, str):
            text = without_credentials(item) if "://" in item else item
            words.append(without_secrets(fitted(text, _MAX_VALUE)))
        else:
            words.append(str(item).lower())
        size += len(words[-1]) + 2
    return ", ".join(words)


def _identity(response: Any) -> str:
    """The id or name of what a request has made."""
    return next(_identities(response), "")


def _identities(message: Any) -> Iterator[str]:
    fields = message.ListFields()
    yield from (
        value for field, value in fields if field.name.endswith("_id") and isinstance(value, str) and is_id(value)
    )
    yield from (value for field, value in fields if field.name == "name")
    for field, value in fields:
        if field.message_type and not codec.map_value(field) and (not field.is_repeated or len(value) == 1):
            yield from _identities(value[0] if field.is_repeated else value)
