"""What the dashboard's chat asks of the runtime: a log from its end, a search of titles, and a shell's variables."""

import os

from tests.support.provider import call


async def backwards(user, session_id, **query):
    pages, cursor = [], ""
    while cursor or not pages:
        pages.append(await user.get(f"/v1/sessions/{session_id}/log", cursor=cursor, **query))
        cursor = pages[-1]["next_cursor"]
    return pages


async def test_a_sessions_log_comes_whole_from_its_end_in_pages_of_any_size(user, add_user, provider, workspace):
    provider.script(call("list_files"), "One.", "x" * 1_100_000, "y" * 1_100_000, "Four.")
    first = await user.start(workspace, "Page 100% of THIS log", model="lab/vast")
    session_id, runs = first["session_id"], [await user.finish(first)]
    runs += [await user.run(workspace, session_id=session_id, model="lab/vast") for _ in range(3)]
    stored = [event for run in runs for event in run if "seq" in event]
    for limit in 1, len(runs[-1]), 7, 500:
        pages = await backwards(user, session_id, limit=limit)
        assert [event for page in reversed(pages) for event in page["events"]] == stored
        for page in pages:
            assert 0 < len(page["events"]) <= limit
            assert [run["run_id"] for run in page["runs"]] == list({e["run_id"]: 0 for e in page["events"]})
    assert len(pages) == 2, "a page ends once it is large"
    for after, later in (runs[2], runs[3]), (runs[3], []):
        (page,) = await backwards(user, session_id, after_run_id=after[0]["run_id"])
        assert page["events"] == [event for event in later if "seq" in event]

    path, other = f"/v1/sessions/{session_id}/log", await add_user("admin")
    await other.get(path, expect=404)
    await user.get(path, expect=404, after_run_id="run_none")
    for cursor in "x", "0:0", "1:" + "9" * 30:
        await user.get(path, expect=400, cursor=cursor)

    for who, search, found in (user, "this 100%", [session_id]), (user, "this 1_0", []), (other, "this", []):
        assert [each["session_id"] for each in (await who.get("/v1/sessions", search=search))["sessions"]] == found


async def test_a_run_with_no_shell_gets_the_toolchain_of_the_one_that_opened_its_workspace(
    stack, user, provider, workspace, tmp_path
):
    async def output(command, **fields):
        provider.script(call("shell", command=command), "Done.")
        events = await user.run(workspace, mode="accept-all", environment={}, **fields)
        return events.one("tool_finished")

    before = await output("echo $PATH")
    assert os.environ["PATH"] in before["output"]

    tool = tmp_path / "tools/bin/own-tool"
    tool.parent.mkdir(parents=True)
    tool.write_text('#!/bin/sh\necho "own tool, $RUST_BACKTRACE, [$LAB_KEY]"\n')
    tool.chmod(0o755)
    shell = {"PATH": f"{tool.parent}:{os.environ['PATH']}", "RUST_BACKTRACE": "full"}
    link = stack.terret("open", "--print", cwd=workspace, env=shell).stdout
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    assert f"/chat?workspace={workspace_id}#" in link
    assert "own tool, full, []" in (await output("own-tool", session_id=before["session_id"]))["output"]
    assert "workspace=" not in stack.terret("open", "--print", cwd="/").stdout
