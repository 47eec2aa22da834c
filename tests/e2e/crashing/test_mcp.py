"""A worker dies in the middle of a call to an MCP server."""

import os
import signal

import pytest

from tests.e2e.test_mcp_client import add_servers, gone, mock, owner  # noqa: F401
from tests.support.offers import eventually
from tests.support.provider import call


@pytest.mark.slow
async def test_the_outcome_is_unknown_and_the_call_is_not_repeated(stack, owner, provider, workspace, tmp_path):  # noqa: F811
    calls, pids = tmp_path / "calls", tmp_path / "pids"
    await add_servers(owner, {"mock": mock(env={"CALL_FILE": str(calls), "PID_FILE": str(pids)})})
    await owner.post("/v1/rules", verdict="allow", server="mock")
    provider.script(call("mcp__mock__hang"), call("mcp__mock__greet"), "Done.")
    run = await owner.start(workspace)

    async def called():
        return calls.exists()

    await eventually(called)
    before = [int(pid) for pid in pids.read_text().split()]
    os.kill(stack.holder(run), signal.SIGKILL)
    events = await owner.finish(run)

    assert (events.status, events.results) == ("completed", ["unknown", "ok"])
    assert "unknown" in provider.results()[0]
    assert calls.read_text().split() == ["hang", "greet"]
    await gone(*before)
