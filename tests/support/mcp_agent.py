"""An outside agent that uses Terret's MCP server through the official client."""

import json
import os
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from tests.support.stack import TERRET


class Agent:
    def __init__(self, client):
        self.client = client

    async def call(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        (text,) = (part.text for part in result.content)
        assert not result.is_error, text
        assert json.loads(text) == result.structured_content
        return result.structured_content

    async def refused(self, tool, /, **arguments):
        result = await self.client.call_tool(tool, arguments)
        assert result.is_error, result
        return result.content[0].text

    async def tools(self):
        return {tool.name: tool for tool in (await self.client.list_tools()).tools}


@asynccontextmanager
async def over_http(stack, token, mode="auto"):
    async with (
        httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=90, trust_env=False) as http,
        Client(streamable_http_client(f"{stack.url}/mcp", http_client=http), mode=mode) as client,
    ):
        yield Agent(client)


@asynccontextmanager
async def over_stdio(stack, token=None, mode="auto"):
    """With a token it is given the server's address, and otherwise only the home."""
    variables = {"TERRET_HOME": str(stack.home)}
    if token:
        variables = {"TERRET_HOME": str(stack.home / "none"), "TERRET_URL": stack.url, "TERRET_TOKEN": token}
    program = StdioServerParameters(command=TERRET, args=["mcp"], env=variables, cwd=os.sep)
    async with Client(program, mode=mode) as client:
        yield Agent(client)
