"""The page of routes, RPCs, events and errors."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from terret.foundation import codec
from terret.foundation.api import PUBLIC_RPCS, Rpc
from terret.foundation.errors import Kind
from terret.foundation.manifest import comments, describe
from terret.reference.markdown import codes, document, prose, table
from terret.v1.events_pb2 import Event
from terret.v1.feed_pb2 import Update

_INTRODUCTION = """
[The API](../api.md) shows how to call these. [openapi.json](../../contracts/openapi.json), also served at
`/openapi.json`, describes each field of each request and reply, and [actions.json](../../contracts/actions.json) has an
example of each request.

Each RPC has an HTTP route, and the gRPC name `terret.v1.SERVICE/RPC`. Its fields are those that the path does not give,
with the required ones in bold. They go in the query or the JSON body. The last column has the weakest role that may
call it, and these marks:

| Mark | Means |
|---|---|
| reads | It changes nothing, so a read-only token may call it. |
| destroys | It cannot be taken back, so clients ask first. |
| repeatable | Sending this change twice has the effect of sending it once. |
| agents | An agent's token may call it. |
| MCP | It is a tool of Terret's MCP server, under its name in snake case. |
| stream | It answers with server-sent events, or a gRPC stream. |
"""
# A test compares these with the gateway's own routes.
OTHER_ROUTES = {
    "POST /v1/chat/completions": "OpenAI's chat completions, for a member.",
    "GET /v1/models": "The models, in OpenAI's form.",
    "GET /v1/models/{name}": "One of those.",
    "POST /mcp": "Terret's MCP server, over Streamable HTTP. It keeps no session, so `GET` and `DELETE` have no use.",
    "GET /healthz": "Whether the gateway reaches Postgres. It needs no token.",
    "GET /openapi.json": "The OpenAPI document. It needs no token.",
    "GET /v1/atlas/view/{name}": "A file of an edition, for the `ticket` in a link from `LinkEditionFile`.",
    "POST /v1/auth/code": "Exchanges a person's token for a `code`, which works once, within five minutes.",
    "POST /v1/auth/sign-in": "Exchanges that `code` for a browser's cookie and the `proof` that must go with it.",
    "POST /v1/auth/sign-out": "Ends a browser's sign-in.",
    "GET /v1/auth/options": "What the sign-in page offers.",
    "GET /v1/auth/oidc/start": "Sends a browser to the OIDC provider, and afterwards to the page in `next`.",
    "GET /v1/auth/oidc/callback": "The redirect URI to register with that provider.",
    "POST /v1/auth/device": "Begins `terret login` for a `name`, and gives a code to confirm in a browser.",
    "POST /v1/auth/device/token": "Asks whether the login with that `device_code` has been confirmed.",
}


def page() -> str:
    errors = ((f"`{kind.name.lower()}`", str(kind.http_status), f"`{kind.grpc_code}`") for kind in Kind)
    blocks = [
        _INTRODUCTION,
        "## Errors",
        table(("`kind`", "HTTP", "gRPC"), errors),
        "## Events",
        "`WatchRun` and `terret run --json` give these. Each has `type`, `run_id`, `session_id` and `time`, and a "
        "stored one has `seq`. New types and fields may be added.",
        _members(Event),
        "## Updates",
        "`WatchAll` gives these. " + comments()[Update.DESCRIPTOR.full_name],
        _members(Update),
        "## Routes that are not RPCs",
        table(("Route", "Does"), ((f"`{route}`", text) for route, text in OTHER_ROUTES.items())),
        "## RPCs",
        *_services(),
    ]
    return document("API reference", "proto/ and reference/api.py", blocks)


def _members(union: Any) -> str:
    oneof = codec.flattened(union.DESCRIPTOR)
    assert oneof
    rows = (
        (
            f"`{member.name}`",
            prose(comments().get(member.full_name) or comments().get(kind.full_name, "")),
            codes(kind.fields_by_name),
        )
        for member in oneof.fields
        if (kind := member.message_type)
    )
    return table(("`type`", "Means", "Fields"), rows)


def _services() -> Iterator[str]:
    for service, rpcs in groupby(sorted(PUBLIC_RPCS, key=lambda rpc: rpc.service), lambda rpc: rpc.service):
        yield f"### {service.removeprefix('terret.v1.')}"
        yield prose(comments().get(service, ""))
        yield table(("RPC and route", "Does", "Fields", "For"), map(_row, rpcs))


def _row(rpc: Rpc) -> tuple[str, ...]:
    action = describe(rpc)
    fields = (
        f"**`{argument['name']}`**" if argument["required"] else f"`{argument['name']}`"
        for argument in action["arguments"]
        if argument["name"] not in rpc.path_fields
    )
    marks = {
        action["role"]: True,
        action["effect"]: action["effect"] != "changes",
        "repeatable": action["repeatable"] and action["effect"] != "reads",
        "agents": action["agents"],
        "MCP": action["mcp_tool"],
        "stream": rpc.streams,
    }
    return (
        f"{rpc.name}<br>`{action['http']}`",
        prose(action["summary"]),
        ", ".join(fields),
        ", ".join(mark for mark, holds in marks.items() if holds),
    )
