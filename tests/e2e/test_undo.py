"""Diff, undo, redo and restore, through the gateway and the command."""

import json
import os
import time
from types import SimpleNamespace

import pytest

from terret.agent_runtime.run_state import Call
from terret.agent_runtime.undo import pulse, retention, steps
from terret.agent_runtime.undo.reading import born
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from terret.v1.agent_parts_pb2 import AgentRole
from terret.v1.events_pb2 import ToolCalled
from tests.agent_runtime.undo.trees import git, picture, write
from tests.support.provider import call


def shell(command):
    return call("shell", command=command)


class Project:
    def __init__(self, user, provider, folder):
        self.user, self.provider, self.folder = user, provider, folder

    async def start(self, *calls, same_session=False):
        self.provider.script(*calls, "Done.")
        fields = {"session_id": self.last["session_id"]} if same_session else {}
        self.last = await self.user.start(self.folder, mode="accept-all", **fields)
        self.url = f"/v1/workspaces/{self.last['workspace_id']}"
        return self.last

    async def run(self, *calls, same_session=False):
        events = await self.user.finish(await self.start(*calls, same_session=same_session), approve=True)
        assert events.results == ["ok"] * len(calls), events.of("tool_finished")
        return events

    async def do(self, verb, expect=200, **fields):
        return await self.user.post(f"{self.url}/{verb}", expect, **fields)

    async def log(self):
        """Oldest first."""
        return (await self.user.get(f"{self.url}/operations"))["operations"][::-1]

    async def diff(self, **fields):
        return (await self.user.get(f"{self.url}/diff", **fields))["files"]

    def texts(self):
        return {path: content.decode() for path, (_, content) in picture(self.folder).items() if content is not None}


@pytest.fixture
def project(user, provider, workspace):
    return Project(user, provider, workspace)


@pytest.fixture
async def pool(stack):
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        yield pool


def stored(stack, run):
    return [path.read_bytes() for path in (stack.home / "snapshots" / run["workspace_id"]).rglob("*") if path.is_file()]


async def test_undo_brings_back_every_byte_and_leaves_git_alone(project, workspace, provider):
    write(workspace, {".gitattributes": "* text eol=lf\n", "crlf.txt": "a\r\nb\r\n", "becomes": "file", "run.sh": ""})
    write(workspace, {"private": "mine", "lib/inner.py": "x = 1\n", os.fsdecode(b"odd\xff"): b"\0\xfe", "gone/a": "a"})
    (workspace / "private").chmod(0o600)
    (workspace / "link").symlink_to("crlf.txt")
    for repository in workspace / "lib", workspace:
        git(repository, "init")
        git(repository, "add", "-A")
        git(repository, "commit", "-m", "First")
    before = picture(workspace)

    await project.run(
        shell(
            "echo c > crlf.txt; rm -r private odd* becomes gone; mkdir -p becomes/x; echo > becomes/x/y;"
            "chmod +x run.sh; ln -sfn /etc link; echo 'x = 2' > lib/inner.py"
        ),
        call("write_file", path="new/deep/file.txt", content="new\n"),
    )
    after = picture(workspace)
    notes = {file["path"]: file["note"] for file in await project.diff()}
    assert (notes["run.sh"], notes["odd\ufffd"], notes["becomes"]) == ("mode 644 to 755", "binary", "file to folder")

    assert (await project.do("undo"))["conflicts"] == []
    assert picture(workspace) == before
    await project.run(same_session=True)
    told = json.dumps(provider.requests[-1]["messages"])
    assert r"\"lib/inner.py\" was put back" in told
    assert r"\"new/deep/file.txt\" was removed" in told
    assert not (await project.run(same_session=True)).of("context_added")

    await project.do("redo")
    assert picture(workspace) == after
    await project.do("redo", expect=409)


async def test_a_later_edit_is_kept_though_the_run_had_passed_through_the_same_text(project, workspace):
    write(workspace, {"flag": "off\n", "count": "1\n"})
    await project.run(shell("echo on > flag; echo 2 > count"), shell("echo off > flag; echo 3 > count"))
    write(workspace, {"flag": "on\n", "count": "2\n"})

    assert [conflict["path"] for conflict in (await project.do("undo"))["conflicts"]] == ["count"]
    await project.do("undo", skip_conflicts=True)
    assert project.texts() == {"flag": "on\n", "count": "2\n"}


async def test_undo_keeps_the_only_copy_of_a_file_that_was_moved_out_of_an_ignored_place(project, workspace):
    write(workspace, {".gitignore": "/app/uploads/\n", "app/uploads/photo": "only", "app/main": "code", "old": "old"})
    if not born(workspace / "old"):
        pytest.skip("this file system does not say when a file was made")
    before = project.texts()
    await project.run(shell("mv app server; cp -p old copy; ln .gitignore link; mv old new; echo more >> new"))

    left_out = (await project.do("undo"))["left_out"]
    assert "server/uploads/photo (moved here from a place that is left out)" in left_out
    before["server/uploads/photo"] = before.pop("app/uploads/photo")
    assert project.texts() == before


@pytest.mark.parametrize("command", [["undo", "--run"], ["rules", "add", "allow", "ls", "--session"]])
def test_an_empty_id_does_not_stand_for_the_default(stack, workspace, command):
    done = stack.terret(*command, "", cwd=workspace, check=False)
    assert (done.returncode, done.stderr) == (1, f"terret: {command[-1]} is empty. Give an id, or leave it out.\n")


async def test_undo_goes_further_back_and_restore_reaches_any_step(project, workspace):
    await project.run(shell("echo 1 > a"), shell("true"), shell("echo 2 > a; echo 2 > b"))
    await project.run(shell("echo 3 > a"), same_session=True)
    write(workspace, {"mine": "kept"})
    first, second, third = (step["operation_id"] for step in await project.log())

    await project.do("undo")
    assert project.texts() == {"a": "2\n", "b": "2\n", "mine": "kept"}
    await project.do("undo")
    assert project.texts() == {"mine": "kept"}
    await project.do("undo", expect=409)
    await project.do("redo")
    await project.run(shell("echo 4 > a"), same_session=True)
    fourth = (await project.log())[-1]["operation_id"]

    for fields, files in [
        ({"step_id": third}, {"a": "3\n", "b": "2\n"}),
        ({"step_id": first}, {"a": "1\n"}),
        ({"step_id": fourth}, {"a": "4\n", "b": "2\n"}),
        ({"step_id": first, "before": True}, {}),
    ]:
        await project.do("restore", **fields)
        assert project.texts() == files | {"mine": "kept"}
    await project.do("redo")
    assert [step["undone"] for step in await project.log() if step["kind"] == "step"] == [False, False, True, False]
    assert [conflict["path"] for conflict in (await project.do("undo", step_id=second))["conflicts"]] == ["a"]
    await project.do("undo", step_id=fourth)
    (net, _) = await project.diff(session_id=project.last["session_id"])
    assert net["diff"] == "--- /dev/null\n+++ b/a\n@@ -0,0 +1,1 @@\n+2\n"


async def test_an_edit_between_two_steps_is_a_conflict_and_is_in_no_diff(project, workspace):
    def meanwhile(_):
        write(workspace, {"a": "mine\n", "other": "mine\n"})
        return shell("echo 2 >> a")

    await project.run(shell("echo 1 > a; echo 1 > b"), meanwhile)

    assert not any("+mine" in file["diff"] for file in await project.diff())
    refused = await project.do("undo")
    assert (refused["applied"], [conflict["path"] for conflict in refused["conflicts"]]) == (False, ["a"])
    assert project.texts() == {"a": "mine\n2\n", "b": "1\n", "other": "mine\n"}


@pytest.mark.slow
async def test_the_commands(project, stack, workspace):
    def terret(*arguments, **options):
        return stack.terret(*arguments, cwd=workspace, **options)

    write(workspace, {"a.txt": "one\r\n", "b.txt": "one\n"})
    await project.run(shell(r"printf 'two\r\n' > a.txt; rm b.txt; printf '\033[2J\n' > $'c\033[2J'"))

    shown = terret("diff").stdout
    assert "-one\n+two\n" in shown
    assert "--- a/b.txt\n+++ /dev/null\n" in shown
    assert "+\\x1b[2J" in shown
    assert "\x1b" not in shown
    assert "modified a.txt · +1 -1" in stack.terret("diff", "--stat", "--session", project.last["session_id"]).stdout

    write(workspace, {"a.txt": "mine"})
    before, refused = picture(workspace), terret("undo", check=False)
    assert (refused.returncode, picture(workspace)) == (1, before)
    assert "Conflict: a.txt" in refused.stdout
    assert "--skip-conflicts" in refused.stdout
    partly = terret("undo", "--skip-conflicts", check=False)
    assert (partly.returncode, project.texts()) == (1, {"a.txt": "mine", "b.txt": "one\n"})
    assert "\x1b" not in partly.stdout
    assert json.loads(stack.terret("redo", "--json", "--workspace", workspace).stdout)["applied"]
    assert picture(workspace) == before

    write(workspace, {"a.txt": "two\r\n"})
    terret("restore", terret("steps").stdout.splitlines()[-1].split()[0], "--before")
    assert (workspace / "a.txt").read_bytes() == b"one\r\n"


async def test_what_is_left_out_is_said_and_secrets_are_not_shown(project, workspace):
    write(workspace, {".gitignore": "*.log\nout/\n.env\nlocal.cfg\n", "old.log": "1", "out/a/b": "1"})
    (workspace / "prod.env").symlink_to("values")

    events = await project.run(
        call("write_file", path=".env", content="TOKEN=hunter2\n"),
        call("write_file", path="prod.env", content="TOKEN=hunter3\n"),
        call("write_file", path="local.cfg", content="1\n"),
        shell("echo 2 >> local.cfg; rm old.log; echo 2 > out/a/b; truncate -s 40M big; mkdir __pycache__"),
    )

    left_out = ["big (over 32 MiB)", "old.log (ignored)", "out/ (ignored)"]
    assert events.one("notice")["text"] == f"Undo does not cover this step's changes to {', '.join(left_out)}."
    secret, local, linked = await project.diff()
    assert (linked["path"], linked["diff"]) == ("values", "")
    assert (secret["path"], secret["diff"], secret["added_lines"], local["added_lines"]) == (".env", "", 0, 2)
    assert (await project.do("undo"))["left_out"] == left_out
    assert sorted(os.listdir(workspace)) == [".gitignore", "__pycache__", "big", "out", "prod.env"]


async def test_a_workspace_that_is_too_large_holds_no_run_up(project, workspace):
    await project.run(call("write_file", path="earlier", content="1"))
    for number in range(40):
        write(workspace, {str(number): ""})
        os.truncate(workspace / str(number), 30 << 20)

    events = await project.run(shell("echo > a"), shell("echo > b"))

    assert events.one("notice")["text"].startswith("This step cannot be undone, since the workspace has over 1 GiB")
    # It says so, and does not take back the run before in its place.
    done = await project.do("undo")
    assert (done["files"], len(done["left_out"])) == ([], 2)
    assert [file["path"] for file in (await project.do("undo"))["files"]] == ["earlier"]


async def test_a_cancelled_command_can_be_undone_but_not_while_it_runs(project, user, workspace):
    await project.run(shell("echo 1 > a"))
    run = await project.start(shell("echo 2 > a; echo begun; sleep 30"), same_session=True)
    while (workspace / "a").read_text() != "2\n":
        await user.get(f"/v1/runs/{run['run_id']}")

    assert "has a run at work" in (await project.do("undo", expect=409))["error"]["message"]
    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    assert (await user.finish(run)).one("tool_finished")["changed_files"] == ["a"]
    await project.do("undo")
    assert project.texts() == {"a": "1\n"}


async def test_repeating_an_undo_that_was_cut_off_finishes_it_and_goes_no_further(project, workspace, pool):
    await project.run(shell("echo 1 > a; echo 1 > b"))
    await project.run(shell("echo 2 > a; echo 2 > b"))
    cut = (await project.do("undo"))["operation_id"]
    # As a kill between the two files leaves things.
    write(workspace, {"b": "2\n", ".terret-restoring": "1"})
    await pool.execute(
        "UPDATE operations SET undone = false, finished = id <> $1 WHERE workspace_id = $2",
        cut,
        project.last["workspace_id"],
    )

    assert (await project.do("undo"))["operation_id"] == cut
    assert project.texts() == {"a": "1\n", "b": "1\n"}
    assert [step["undone"] for step in await project.log()] == [False, True, False]


async def test_what_others_did_after_a_crash_is_not_the_steps(project, stack, workspace, pool, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(stack.home))
    monkeypatch.setattr(pulse, "_GRACE_SECONDS", 0)
    write(workspace, {"a": "1", "shared": "1", "mine": "1"})
    await project.run()
    lease = SimpleNamespace(
        **await pool.fetchrow("SELECT *, id AS run_id FROM runs WHERE id = $1", project.last["run_id"]), clone=None
    )
    step, notices = Call(ToolCalled(call_id="cut", name="shell")), []

    async def append(event):
        notices.append(event.notice.text)

    def worker():
        place = Workspace(workspace, {}, local_only=False)
        writer = SimpleNamespace(append=append)
        return SimpleNamespace(lease=lease, pool=pool, workspace=place, writer=writer, role=AgentRole())

    first = worker()
    await steps.begin(first, step, "Run")
    await steps.begin(first, step, "Run")
    write(workspace, {"a": "2", "shared": "2"})
    first.workspace.deadline.extend(time.monotonic() + 0.02)
    await project.run(shell("printf 3 > shared"))
    write(workspace, {"mine": "edited"})

    assert await steps.end(worker(), step) == await steps.end(worker(), step) == ["a", "shared"]
    assert notices == ["Undo does not cover this step's changes to mine (edited after the step was cut off)."]
    await project.do("undo")
    assert project.texts() == {"a": "2", "shared": "2", "mine": "edited"}
    await project.do("undo")
    assert project.texts() == {"a": "1", "shared": "1", "mine": "edited"}


async def test_another_user_reaches_no_step_even_in_the_same_folder(project, add_user, workspace):
    await project.run(shell("echo 1 > a"))
    (step,), other = await project.log(), await add_user("admin")
    url = f"/v1/workspaces/{(await other.post('/v1/workspaces', path=str(workspace)))['workspace_id']}"

    for name in "run_id", "session_id", "step_id":
        value = step["operation_id" if name == "step_id" else name]
        await other.get(f"{url}/diff", expect=404, **{name: value})
        await other.post(f"{url}/undo", expect=404, **{name: value})
    await other.post(f"{project.url}/undo", expect=404)
    assert not (await other.get(f"{url}/operations"))["operations"]
    assert project.texts() == {"a": "1\n"}


async def test_storage_is_freed_by_age_by_size_and_by_deleting_a_session(project, stack, user, pool, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(stack.home))
    runs = []
    for number in range(5):
        await project.run(shell(f"echo version {number} > a"))
        runs.append(project.last)
    run = runs[0]

    def versions():
        return sorted(int(data[8:]) for data in stored(stack, run) if data.startswith(b"version"))

    assert (stack.home / "snapshots").stat().st_mode & 0o777 == 0o700
    aged = [each["run_id"] for each in runs[:2]]
    await pool.execute("UPDATE operations SET created_at = now() - interval '31 days' WHERE run_id = ANY($1)", aged)
    await retention.tidy(pool, run["workspace_id"])
    assert versions() == [1, 2, 3, 4]
    monkeypatch.setattr(retention, "MAX_HISTORY_BYTES", 30)
    await retention.tidy(pool, run["workspace_id"])
    assert versions() == [2, 3, 4]
    await user.request("DELETE", f"/v1/sessions/{runs[3]['session_id']}")
    assert versions() == [3, 4]
    await project.do("undo")
    assert project.texts() == {"a": "version 3\n"}
    await user.request("DELETE", f"/v1/sessions/{runs[4]['session_id']}")
    assert stored(stack, run) == []
