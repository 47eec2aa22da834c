"""`/mcp`: who may speak the protocol, and how much. The package that speaks it is loaded at first use."""

import asyncio
import importlib
from dataclasses import replace
from types import ModuleType

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Message, Receive, Scope, Send

from terret.foundation.api import MAX_REQUEST_BYTES
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Handlers
from terret.gateway.bodies import check_length, failure, parse_json, read_body
from terret.gateway.door import Door
from terret.gateway.mcp.tools import Toolbox
from terret.v1.options_pb2 import EFFECT_READS, ROLE_VIEWER, Action

_CONNECTING = Action(role=ROLE_VIEWER, effect=EFFECT_READS, agents=True)


class McpRoute:
    def __init__(self, door: Door, handlers: Handlers) -> None:
        self._door, self._handlers = door, handlers
        self._protocol: ModuleType | None = None

    def route(self) -> Route:
        # A client asks with GET whether there is a stream, and must not be given the dashboard.
        return Route("/mcp", self, methods=["POST", "GET", "DELETE"])

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        http = Request(scope, receive)
        try:
            check_length(http, MAX_REQUEST_BYTES)
            visitor = await self._door.admit("MCP", _CONNECTING, http.headers)
            _check_nesting(body := await read_body(http, MAX_REQUEST_BYTES))
        except Exception as error:
            refusal = Response(status_code=400) if isinstance(error, ClientDisconnect) else failure(error)
            await refusal(scope, receive, send)
            return
        unread: list[Message] = [{"type": "http.request", "body": body}]

        async def replay() -> Message:
            return unread.pop() if unread else await receive()

        if not self._protocol:
            # It takes a second, in which other requests must be served.
            self._protocol = await asyncio.to_thread(importlib.import_module, f"{__package__}.protocol")
        # Whoever's token it is, an agent holds it now.
        toolbox = Toolbox(self._door, self._handlers, replace(visitor, agent=True))
        await self._protocol.answer(self._protocol.server_for(toolbox), scope, replay, send)


def _check_nesting(body: bytes) -> None:
    try:
        parse_json(body)
    except TerretError as error:
        # What is not JSON gets the protocol's own answer.
        if error.kind is Kind.TOO_LARGE:
            raise
