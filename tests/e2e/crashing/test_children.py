"""Child agents that outlive their workers."""

import os
import signal
import threading

from tests.support.provider import Reply, call
from tests.support.team import Cast, delegate


async def test_a_childs_finished_work_is_not_redone_and_its_approval_still_waits(stack, user, provider, workspace):
    """The known faults "Finished work in a child is redone after an interrupt" and "Subagents skip approval"."""
    held = threading.Event()
    count = call("shell", command="echo 1 >> counter")
    cast = Cast(
        provider,
        lead=[delegate("count"), "Done."],
        count=[count, Reply(["Next", held], [call("write_file", path="child.txt", content="x")]), "Counted."],
    )
    run = await user.start(workspace, "lead", local_only=True)
    first = await user.until(run, "child_asked")
    child = {"run_id": first["child_run_id"]}
    await user.post(f"/v1/approvals/{first['approval']['approval_id']}/approve")
    await user.until(child, "text_delta")

    os.kill(stack.holder(child), signal.SIGKILL)
    held.set()

    second = await user.until(run, "child_asked", first["seq"])
    assert not (workspace / "child.txt").exists()
    await user.post(f"/v1/approvals/{second['approval']['approval_id']}/approve")
    events = await user.finish(run)
    assert (events.status, len(events.one("children_started")["children"])) == ("completed", 1)
    assert (workspace / "counter").read_text() == "1\n"
    assert "Changed files: child.txt, counter\nCounted." in cast.results("lead")[0]
    taken_over = await user.finish(child, approve=None)
    assert any(notice["takeover"] for notice in taken_over.of("notice"))
    assert all(route["local_only"] for route in taken_over.of("route_chosen"))
