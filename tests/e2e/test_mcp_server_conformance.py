"""The official suite, in server mode. Terret declares only tools.

Of its 65 server scenarios, 7 for kinds of tool that Terret lacks, 2 for sessions, and 46 for resources, prompts,
logging, completion, elicitation, sampling and extensions are left out.
"""

import asyncio
import json
import socket
from contextlib import asynccontextmanager

import aiohttp
import pytest
import uvicorn
from aiohttp import web

from terret.foundation.errors import Kind, TerretError
from tests.support.mcp_packages import command_for

pytestmark = pytest.mark.slow

OLD, NEW = "2025-11-25", "2026-07-28"
WHOLE = [
    *((OLD, each) for each in ("server-initialize", "ping", "tools-list", "dns-rebinding-protection")),
    *((NEW, each) for each in ("tools-list", "dns-rebinding-protection", "http-header-validation")),
    (NEW, "server-sse-multiple-streams"),
]
# The checks in these that need the suite's own diagnostic tools, or prompts and resources.
IN_PART = {
    "server-stateless": {
        *("sep-2575-server-rejects-undeclared-capability", "sep-2575-missing-capability-http-400"),
        *("sep-2575-http-server-no-independent-requests-on-stream", "sep-2575-server-no-log-without-loglevel"),
    },
    "caching": {f"sep-2549-{what}-list-caching-hints" for what in ("prompts", "resources", "resources-templates")},
}


async def failures(url, revision, scenario, folder):
    options = "--url", url, "--scenario", scenario, "--spec-version", revision, "--output-dir", folder
    await (await asyncio.create_subprocess_exec(*await command_for("conformance"), "server", *options)).wait()
    checks = [check for file in folder.rglob("checks.json") for check in json.loads(file.read_text())]
    passed = sum(check["status"] == "SUCCESS" for check in checks)
    print("checks passed:", passed)
    assert passed
    return {check["id"] for check in checks if check["status"] in ("FAILURE", "WARNING")}


@pytest.fixture
async def gateway(stack):
    """The suite cannot send a token, so a relay adds one. Host and Origin go through as they are."""

    async def relay(request):
        headers = request.headers.copy()
        headers["Authorization"] = f"Bearer {stack.token}"
        async with http.request(request.method, "/mcp", headers=headers, data=await request.read() or None) as reply:
            return web.Response(status=reply.status, headers=reply.headers, body=await reply.read())

    app = web.Application()
    app.router.add_route("*", "/mcp", relay)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    async with aiohttp.ClientSession(stack.url, skip_auto_headers=("Accept", "Content-Type")) as http:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}/mcp"
    await runner.cleanup()


@pytest.mark.parametrize(("revision", "scenario"), [*WHOLE, *((NEW, each) for each in IN_PART)])
async def test_the_gateway_conforms(revision, scenario, gateway, tmp_path):
    assert await failures(gateway, revision, scenario, tmp_path) == IN_PART.get(scenario, set())


class FixtureTools:
    """Two of the tools that the suite calls by name, in place of Terret's."""

    def listed(self):
        names = "test_simple_text", "test_error_handling"
        return [{"name": name, "description": "For the suite.", "inputSchema": {"type": "object"}} for name in names]

    async def call(self, name, _arguments, from_run):
        if name == "test_error_handling":
            raise TerretError(Kind.INVALID, "It failed, as asked.")
        return {"text": "Some text."}


@asynccontextmanager
async def serving(tools):
    from terret.gateway.mcp import protocol

    async def app(scope, receive, send):
        await protocol.answer(protocol.server_for(tools), scope, receive, send)

    server = uvicorn.Server(uvicorn.Config(app, lifespan="off", ws="none", log_config=None))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        task = asyncio.create_task(server.serve([listener]))
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        server.should_exit = True
        await task


@pytest.mark.parametrize("revision", [OLD, NEW])
@pytest.mark.parametrize("scenario", ["tools-call-simple-text", "tools-call-error"])
async def test_the_transport_conforms_with_the_suites_tools(revision, scenario, tmp_path):
    async with serving(FixtureTools()) as url:
        assert not await failures(url, revision, scenario, tmp_path)
