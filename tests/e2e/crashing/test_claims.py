"""Claims, and what a session has read, outlive a worker."""

import os
import signal
import threading

import pytest

from tests.support.provider import Reply, call
from tests.support.team import Cast, delegate


@pytest.mark.slow
async def test_a_write_from_an_old_read_is_refused_on_another_worker(stack, user, provider, workspace):
    """The known fault "One session overwrites another"."""
    (workspace / "plan.md").write_text("start\n")
    read, written, done = (threading.Event() for _ in range(3))
    look = call("read_file", path="plan.md")

    def after_reading(_body):
        read.set()
        return Reply([written], [call("write_file", path="plan.md", content="late\n")])

    cast = Cast(
        provider,
        lead=[delegate("early", "late"), "Done."],
        early=[look, Reply([read], [call("write_file", path="plan.md", content="early\n")]), Reply(["Done", done])],
        late=[look, after_reading, "Done."],
    )
    run = await user.start(workspace, "lead", mode="accept-edits")
    early, late = (await user.until(run, "children_started"))["children"]
    await user.until(early, "text_delta")

    # The read was made by a worker that is gone by the time of the write.
    os.kill(stack.holder(late), signal.SIGKILL)
    await user.until(late, "notice")
    written.set()
    assert any(notice["takeover"] for notice in (await user.finish(late)).of("notice"))
    assert "has changed since" in cast.results("late")[1]
    (claim,) = (await user.get("/v1/claims", workspace_id=run["workspace_id"]))["claims"]
    assert claim["holder"] == early["run_id"]
    done.set()
    assert (await user.finish(run)).status == "completed"
    assert (workspace / "plan.md").read_text() == "early\n"
