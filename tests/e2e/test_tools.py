"""Each tool, called by a model through the whole stack."""

import re

from tests.agent_runtime.tools.support import git, make_repository, put, running, until
from tests.support.provider import call


async def test_files_are_listed_found_read_and_changed(user, provider, workspace):
    put(workspace, {"src/colours.txt": b"red\r\nblue\r\n", "README": "About colours.\n"})
    provider.script(
        [call("list_files"), call("glob", pattern="*.txt"), call("grep", pattern="bl.e")],
        call("read_file", path="src/colours.txt"),
        call("edit_file", path="src/colours.txt", old="red\nblue", new="red\ngreen\nblue"),
        call("write_file", path="docs/new.md", content="Green.\n"),
        "Done.",
    )
    events = await user.run(workspace, approve=True)
    assert provider.results() == [
        *("README\nsrc/", "src/colours.txt", "src/colours.txt:2:blue", "red\r\nblue\r\n"),
        *("Edited src/colours.txt.", "Created docs/new.md."),
    ]
    edit, write = (event["intent"] for event in events.of("approval_requested"))
    assert " red\n+green\n blue\n" in edit["diff"]
    assert write["summary"] == "Create docs/new.md"
    assert (workspace / "src/colours.txt").read_bytes() == b"red\r\ngreen\r\nblue\r\n"
    assert (workspace / "docs/new.md").read_text() == "Green.\n"


async def test_a_long_file_comes_in_pages_and_a_long_line_stays_reachable(user, provider, workspace):
    put(
        workspace,
        {"long": "".join(f"line {n}\n" for n in range(1, 3000)), "wide": "x" * 30_000 + "NEEDLE" + "x" * 30_000},
    )

    def go_on(request):
        offset = int(re.search(r"offset=(\d+)", request["messages"][-1]["content"])[1])
        return call("read_file", path="long", offset=offset, limit=1)

    provider.script(call("read_file", path="long"), go_on, "Done.")
    await user.run(workspace, model="lab/narrow")
    first, second = provider.results()
    assert second.startswith(f"line {first.count(chr(10)) + 1}\n")

    wide = call("read_file", path="wide")
    provider.script(wide, call("read_output", call_id=wide["id"], offset=29_990), "Done.")
    await user.run(workspace, model="lab/narrow")
    assert ["NEEDLE" in result for result in provider.results()] == [False, True]


async def test_one_session_does_not_overwrite_another(user, provider, workspace):
    put(workspace, {"plan.md": "start\n"})
    provider.script(call("read_file", path="plan.md"), "Read.")
    session = (await user.run(workspace)).one("run_finished")["session_id"]
    provider.script(call("write_file", path="plan.md", content="second\n"), "Written.")
    await user.run(workspace, mode="accept-edits")
    provider.script(call("write_file", path="plan.md", content="first\n"), "Oh.")
    events = await user.run(workspace, session_id=session, mode="accept-edits")
    assert events.results == ["error"]
    assert "has changed since it was read" in provider.results()[-1]
    assert (workspace / "plan.md").read_text() == "second\n"


async def test_the_git_tools_read_without_asking(user, provider, workspace):
    put(make_repository(workspace, {"a": "one\n"}), {"a": "one\ntwo\n"})
    provider.script([call("git_status"), call("git_diff"), call("git_log"), call("git_blame", path="a")], "Done.")
    events = await user.run(workspace, mode="plan")
    status, diff, log, blame = provider.results()
    assert events.results == ["ok"] * 4
    assert status == "## main\n M a\n"
    assert " one\n+two\n" in diff
    assert log.startswith(git(workspace, "rev-parse", "--short", "HEAD").strip())
    assert "Tester" in blame


async def test_a_command_streams_and_its_changes_are_recorded(user, provider, workspace):
    provider.script(call("shell", command="until [ -e go ]; do echo waiting; sleep 0.1; done; touch made"), "Done.")
    run = await user.start(workspace, mode="accept-all")
    assert "waiting" in (await user.until(run, "tool_output"))["text"]
    put(workspace, {"go": ""})
    assert "made" in (await user.finish(run)).one("tool_finished")["changed_files"]


async def test_a_timeout_or_a_cancel_ends_all_of_a_commands_processes(user, provider, workspace):
    nap = "sleep 600.7731"
    command = f"setsid {nap} & touch up; {nap}"
    provider.script(call("shell", command=command, timeout=0.5), "Too slow.")
    assert (await user.run(workspace, mode="accept-all")).results == ["error"]
    assert "Stopped after 0.5 seconds" in provider.results()[0]
    assert not running(nap)

    (workspace / "up").unlink()
    provider.script(call("shell", command=command))
    run = await user.start(workspace, mode="accept-all")
    await until((workspace / "up").exists)
    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    assert (await user.finish(run)).status == "cancelled"
    assert not running(nap)
