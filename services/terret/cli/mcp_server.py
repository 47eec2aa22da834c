"""Bare `terret mcp`: the gateway's `/mcp`, on stdio. The gateway decides what there is and what a call may do."""

import asyncio
import logging
from typing import Any

import anyio
import mcp_types as types
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.shared.message import SessionMessage

from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.foundation.logins import team_url
from terret.foundation.mcp_serving import FROM_RUN, introduction

# The gateway is spoken to in this revision, whichever the client has.
_REVISION = "2025-11-25"


class _Gateway(Client):
    async def ask(self, method: str, params: dict[str, Any]) -> Any:
        """Never sent twice, since a lost answer may have had its effect."""
        self._session.headers.update({"Accept": "application/json", "MCP-Protocol-Version": _REVISION})
        reply = await self.send("POST", "/mcp", {"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        if "error" in reply:
            raise MCPError(reply["error"]["code"], reply["error"]["message"])
        return reply["result"]


class _Relay:
    def __init__(self) -> None:
        self.gateway: _Gateway | None = None
        self._connecting = asyncio.Lock()

    async def _ask(self, method: str, params: dict[str, Any]) -> Any:
        """It connects only now, so that the handshake never waits for a stack to start."""
        async with self._connecting:
            if not self.gateway:
                if not team_url():
                    from terret.cli.local_stack import ensure_running

                    await ensure_running()
                self.gateway = _Gateway()
        try:
            return await self.gateway.ask(method, params)
        except TerretError as error:
            if error.kind is Kind.UNAUTHENTICATED and not self.gateway.local:
                raise TerretError(error.kind, f"{self.gateway.url} refused the token. {error.message}") from None
            raise

    async def list_tools(self, _context: ServerRequestContext, _params: Any) -> types.ListToolsResult:
        try:
            return types.ListToolsResult.model_validate(await self._ask("tools/list", {}))
        except TerretError as error:
            raise MCPError(types.INTERNAL_ERROR, error.message) from None

    async def call_tool(
        self, _context: ServerRequestContext, call: types.CallToolRequestParams
    ) -> types.CallToolResult:
        params: dict[str, Any] = {"name": call.name, "arguments": call.arguments or {}}
        if FROM_RUN in (call.meta or {}):
            params["_meta"] = {FROM_RUN: True}
        try:
            return types.CallToolResult.model_validate(await self._ask("tools/call", params))
        except TerretError as error:
            message = error.message
        except TypeError as error:
            message = f"The arguments cannot be sent: {error}."
        return types.CallToolResult(content=[types.TextContent(text=message)], is_error=True)


class _Owed:
    """The requests that have no answer yet. The package would drop them when stdin ends, as a pipe's does at once."""

    def __init__(self) -> None:
        self._ids: list[str] = []
        self.none = asyncio.Event()
        self.none.set()

    def note(self, received: SessionMessage | Exception) -> None:
        message = None if isinstance(received, Exception) else received.message
        # A subscription lasts for as long as the connection.
        if isinstance(message, types.JSONRPCRequest) and message.method != "subscriptions/listen":
            self._ids.append(str(message.id))
            self.none.clear()
        elif isinstance(message, types.JSONRPCNotification) and message.method == "notifications/cancelled":
            self.settle((message.params or {}).get("requestId"))

    def settle(self, request_id: object) -> None:
        if str(request_id) in self._ids:
            self._ids.remove(str(request_id))
        if not self._ids:
            self.none.set()


async def serve() -> None:
    logging.getLogger("mcp").setLevel(logging.ERROR)
    relay = _Relay()
    server: Server = Server(**introduction(), on_list_tools=relay.list_tools, on_call_tool=relay.call_tool)
    try:
        # While it serves, whatever else is printed goes to stderr.
        async with stdio_server() as (reading, writing), asyncio.TaskGroup() as pumps:
            heard, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
            outgoing, said = anyio.create_memory_object_stream[SessionMessage]()
            owed = _Owed()

            async def hear() -> None:
                with heard:
                    async for each in reading:
                        owed.note(each)
                        await heard.send(each)
                    await owed.none.wait()

            async def say() -> None:
                async with writing, said:
                    async for each in said:
                        await writing.send(each)
                        owed.settle(getattr(each.message, "id", None))

            pumps.create_task(hear())
            pumps.create_task(say())
            with outgoing:
                await server.run(incoming, outgoing, server.create_initialization_options())
    finally:
        if relay.gateway:
            await relay.gateway.aclose()
