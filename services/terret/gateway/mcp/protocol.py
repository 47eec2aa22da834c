"""The protocol, through the official package. Nothing is kept between requests, so any replica can serve the next."""

import logging
from typing import Any

import mcp_types as types
import orjson
from mcp import MCPError
from mcp.server import Server, ServerRequestContext
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.types import Receive, Scope, Send

from terret.foundation.api import MAX_REQUEST_BYTES
from terret.foundation.mcp_serving import FROM_RUN, introduction
from terret.foundation.rpc import as_terret_error
from terret.gateway.mcp.tools import NoSuchTool, Toolbox

# It would log each request, and quote what a client sent.
logging.getLogger("mcp").setLevel(logging.CRITICAL)
_INTRODUCTION = introduction()


def server_for(toolbox: Toolbox) -> Server:
    async def list_tools(_context: ServerRequestContext, _params: Any) -> types.ListToolsResult:
        return types.ListToolsResult(tools=[types.Tool.model_validate(tool) for tool in toolbox.listed()])

    async def call_tool(_context: ServerRequestContext, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            result = await toolbox.call(params.name, params.arguments or {}, from_run=FROM_RUN in (params.meta or {}))
        except NoSuchTool as error:
            raise MCPError(types.INVALID_PARAMS, str(error)) from None
        except Exception as error:
            return types.CallToolResult(content=[types.TextContent(text=as_terret_error(error).message)], is_error=True)
        text = orjson.dumps(result).decode()
        return types.CallToolResult(content=[types.TextContent(text=text)], structured_content=result)

    # No argument travels in a header, so there is no schema to check headers against.
    server: Server = Server(
        **_INTRODUCTION, on_list_tools=list_tools, on_call_tool=call_tool, get_tool_input_schema=lambda _: None
    )
    # The gateway makes its own spans.
    server.middleware.clear()
    return server


async def answer(server: Server, scope: Scope, receive: Receive, send: Send) -> None:
    """The gateway has checked Host and Origin."""
    manager = StreamableHTTPSessionManager(
        server,
        stateless=True,
        json_response=True,
        json_cancel_on_disconnect=True,
        max_request_body_size=MAX_REQUEST_BYTES,
    )
    async with manager.run():
        await manager.handle_request(scope, receive, send)
