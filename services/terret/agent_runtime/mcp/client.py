"""The protocol with one server, through the official package."""

import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, MCPError
from mcp.client._transport import Transport
from mcp.shared.exceptions import SessionNotFoundError

from terret.agent_runtime.mcp import content, http, stdio
from terret.agent_runtime.mcp.aliases import alias
from terret.agent_runtime.mcp.config import Server
from terret.agent_runtime.mcp.sources import Site
from terret.agent_runtime.tools.base import Outcome
from terret.foundation.errors import Kind, TerretError
from terret.foundation.mcp_serving import FROM_RUN
from terret.v1.mcp_client_pb2 import McpTool

MAX_TOOLS = 5000
MAX_LISTING_BYTES = 16 << 20
_MAX_NAME = 200
# A server that has resources gets one more tool, under a name that the specification keeps from real ones.
RESOURCES = "resources/read"
_RESOURCES_TOOL = types.Tool(
    name=RESOURCES,
    description="Read one of this server's resources by its URI. Without a URI, list them.",
    input_schema={
        "type": "object",
        "properties": {"uri": {"type": "string"}, "cursor": {"type": "string", "description": "To list more."}},
        "additionalProperties": False,
    },
    annotations=types.ToolAnnotations(read_only_hint=True),
)
# These come from the package, for an answer that never came or could not be read.
_NO_ANSWER = (types.CONNECTION_CLOSED, types.REQUEST_TIMEOUT, types.PARSE_ERROR)

# They would log what servers send, and addresses with secrets in them.
for _name in "mcp", "client", "httpx2", "httpcore2":
    logging.getLogger(_name).setLevel(logging.CRITICAL)


class SessionLost(Exception):
    """The server no longer knows this connection, and did nothing."""


class Link:
    def __init__(self, server: Server, *, for_run: bool = False) -> None:
        self._server = server
        self._meta: Any = {FROM_RUN: True} if for_run else None
        self._client: Client
        self._has_resources = False
        self._status = 0
        # Why the program stopped or the connection was given up, once that has happened.
        self.ending = ""
        self.tools_changed = False

    def transport(self, site: Site) -> Transport:
        if self._server.url:
            return http.transport(self._server, bool(site.workspace.guest), self._answered, self._ended)
        return stdio.transport(site, self._server, self._ended)

    def _answered(self, status: int) -> None:
        self._status = status

    def _ended(self, why: str) -> None:
        self.ending = self.ending or why

    @asynccontextmanager
    async def opened(self, transport: Transport) -> AsyncIterator[None]:
        """It declares no capability: no sampling, roots or elicitation."""

        async def hear(message: object) -> None:
            self.tools_changed |= isinstance(message, types.ToolListChangedNotification)

        terret = types.Implementation(name="terret", version=version("terret"))
        # A result that breaks its own schema is still the only word of what the call did.
        self._client = Client(
            transport, client_info=terret, message_handler=hear, cache=None, validate_tool_results=False
        )
        async with self._client:
            yield

    async def tools(self) -> list[McpTool]:
        self.tools_changed = False
        offers, found, size = self._client.server_capabilities, dict[str, McpTool](), 0
        cursor, cursors = None, set[str]()
        while offers.tools is not None or offers.resources is None:
            try:
                page = await self._client.list_tools(cursor=cursor)
            except MCPError as error:
                if offers.tools is None and error.code == types.METHOD_NOT_FOUND:
                    break
                raise
            for tool in page.tools:
                found[tool.name] = self._described(tool)
                size += found[tool.name].ByteSize()
            if len(found) > MAX_TOOLS or size > MAX_LISTING_BYTES or any(len(name) > _MAX_NAME for name in found):
                limits = f"{MAX_TOOLS:,} tools, of {MAX_LISTING_BYTES >> 20} MiB together, with names of {_MAX_NAME}"
                raise TerretError(Kind.TOO_LARGE, f"A server may list at most {limits} characters.")
            if not (cursor := page.next_cursor):
                break
            if cursor in cursors:
                raise TerretError(Kind.CONFLICT, "Its list of tools goes round in a circle.")
            cursors.add(cursor)
        self._has_resources = offers.resources is not None and RESOURCES not in found
        if self._has_resources:
            found[RESOURCES] = self._described(_RESOURCES_TOOL)
        return [found[name] for name in sorted(found)]

    def _described(self, tool: types.Tool) -> McpTool:
        return McpTool(
            name=tool.name,
            alias=alias(self._server.name, tool.name),
            description=self._server.blanked(tool.description or tool.title or ""),
            schema=self._server.blanked(json.dumps(tool.input_schema, separators=(",", ":"))),
            read_only=bool(tool.annotations and tool.annotations.read_only_hint),
        )

    async def call(self, tool: str, arguments: dict[str, Any]) -> Outcome:
        """Any exception but SessionLost leaves it unknown what the call did."""
        self._status = 0
        try:
            if tool == RESOURCES and self._has_resources:
                return await self._resources(**arguments)
            return await content.of_result(await self._client.call_tool(tool, arguments, meta=self._meta))
        except SessionNotFoundError:
            raise SessionLost from None
        except MCPError as error:
            # A proxy's error says nothing of what the server behind it did.
            if error.code in _NO_ANSWER or self._status >= 500 or self._status == 202:
                raise
            return Outcome(f"The server refused the call. {self.explained(error)}", "refused", failed=True)

    async def _resources(self, uri: str = "", cursor: str = "") -> Outcome:
        if uri:
            return await content.of_resources((await self._client.read_resource(uri)).contents)
        page = await self._client.list_resources(cursor=cursor or None)
        lines = [f"{each.uri}: {each.description or each.name}" for each in page.resources]
        more = [f'[There are more. Give cursor "{page.next_cursor}".]'] if page.next_cursor else []
        return Outcome("\n".join(lines + more) or "It lists no resources.", f"{len(lines):,} listed")

    def explained(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup) or (isinstance(error, MCPError) and error.__cause__):
            error = error.exceptions[0] if isinstance(error, BaseExceptionGroup) else error.__cause__ or error
        if isinstance(error, TerretError):
            return error.message
        if self._status in (401, 403):
            return (
                f"It answered HTTP {self._status}. It needs a token in its `headers`: Terret does not sign in by OAuth."
            )
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout):
            return f"Nothing answers at {self._server.target}: {error or 'it timed out'}."
        said = self._server.blanked(str(error))
        status = f"It answered HTTP {self._status}: " * (self._status >= 300)
        return self.ending or f"{status}{said[:1000].rstrip('.') or type(error).__name__}."
