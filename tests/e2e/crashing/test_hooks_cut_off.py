import asyncio
import os
import signal

import pytest

from tests.support.hooks import configure, told, trust
from tests.support.provider import call


@pytest.mark.slow
@pytest.mark.parametrize("event", ["PostToolUse", "Stop"])
async def test_a_hook_that_a_crash_cuts_off_is_not_repeated(stack, user, provider, workspace, event):
    configure(workspace, **{event: ("", "echo once >> log; sleep 60")})
    workspace_id = await trust(user, workspace)
    provider.script(call("write_file", path="a", content="a"), "Done.")
    run = await user.start(workspace, mode="accept-all")
    async with asyncio.timeout(60):
        while not (workspace / "log").exists():  # noqa: ASYNC110
            await asyncio.sleep(0.05)
    os.kill(stack.holder(run), signal.SIGKILL)
    events = await user.finish(run)
    assert (events.status, (workspace / "log").read_text()) == ("completed", "once\n")
    assert events.results == ["unknown"] if event == "PostToolUse" else "cut off" in told(events)
    await user.post(f"/v1/workspaces/{workspace_id}/undo")
    assert os.listdir(workspace) == [".claude"]
