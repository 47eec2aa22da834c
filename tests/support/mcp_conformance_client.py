"""What the conformance suite runs as its client: Terret's own, calling each tool that the server lists."""

import asyncio
import json
import os
import sys

from terret.agent_runtime.mcp import http
from terret.agent_runtime.mcp.client import RESOURCES, Link
from terret.agent_runtime.mcp.config import Server

SAMPLES = {"number": 2, "integer": 2, "boolean": True}


def calls_for(tools):
    if given := json.loads(os.environ.get("MCP_CONFORMANCE_CONTEXT", "{}")).get("toolCalls"):
        return [(each["name"], each["arguments"]) for each in given]
    schemas = {tool.name: json.loads(tool.schema) for tool in tools}
    if os.environ["MCP_CONFORMANCE_SCENARIO"] == "json-schema-2020-12-preservation":
        echo, other = sorted(schemas, key=lambda name: "echo" not in name)
        return [(echo, {"schema": schemas[other]})]
    return [
        (name, {key: SAMPLES.get(schema["properties"][key].get("type"), "text") for key in schema.get("required", [])})
        for name, schema in schemas.items()
    ]


async def main(url):
    link = Link(server := Server("suite", url=url))
    async with link.opened(http.transport(server, False, lambda _: None, lambda _: None)):
        for name, arguments in calls_for(await link.tools()):
            outcome = await link.call(name, arguments)
            print(outcome.text)
            if name == RESOURCES:
                await link.call(name, {"uri": outcome.text.partition(": ")[0]})


asyncio.run(main(sys.argv[-1]))
