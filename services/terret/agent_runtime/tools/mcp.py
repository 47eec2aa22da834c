"""The two tools that stand for MCP servers' tools, where those are too many to carry."""

import json
from typing import Any

from pydantic import Field, field_validator

from terret.agent_runtime.tools.base import Arguments, Plan, Tool, ToolContext
from terret.v1.approvals_pb2 import ACCESS_READ, Intent

SEARCH, CALL = "search_mcp_tools", "call_mcp_tool"


class SearchMcpTools(Arguments):
    query: str = Field(min_length=1, max_length=1000, description="What the tool should do, or its name.")
    limit: int = Field(5, ge=1, le=50)


async def search_mcp_tools(arguments: SearchMcpTools, context: ToolContext) -> Plan:
    mcp = context.mcp
    assert mcp
    intent = Intent(access=ACCESS_READ, summary="Search the MCP servers' tools")
    return Plan(intent, lambda: mcp.search(arguments.query, arguments.limit))


class CallMcpTool(Arguments):
    name: str = Field(description="As the search gave it. It starts with mcp_.")
    # Text, since some providers give an object no fields beyond those in its schema.
    arguments: str = Field("{}", description="A JSON object, as text, that fits the tool's schema.")

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_text(cls, value: object) -> object:
        return json.dumps(value) if isinstance(value, dict) else value


async def call_mcp_tool(arguments: CallMcpTool, context: ToolContext) -> Plan:
    assert context.mcp
    return await context.mcp.plan(arguments.name, arguments.arguments)


TOOLS: list[Tool[Any]] = [
    Tool(
        SEARCH,
        "Find tools on the user's MCP servers, and get their names and schemas. Search before you say that you cannot "
        "do something.",
        SearchMcpTools,
        search_mcp_tools,
    ),
    Tool(CALL, f"Call a tool that {SEARCH} found.", CallMcpTool, call_mcp_tool),
]
