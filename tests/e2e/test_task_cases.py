"""A task's rarer ways: its options, a person's hand in it, and what it meets in its clone."""

import threading
from pathlib import Path

import pytest

from terret.agent_runtime.clones import lifecycle
from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from tests.e2e.test_mcp_client import listed_in, trust
from tests.e2e.test_server_workspaces import remove
from tests.e2e.test_tasks import Queue, kinds, limits, queue, said, user, write  # noqa: F401
from tests.support import hooks
from tests.support.offers import eventually
from tests.support.provider import Reply, call
from tests.support.team import Cast

# ruff: noqa: F811


@pytest.fixture
async def pool(stack, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(stack.home))
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        yield pool


async def clones(queue):
    return (await queue.user.get("/v1/clones", workspace_id=queue.workspace_id))["clones"]


async def test_a_merge_leaves_out_what_a_rule_closes_unless_it_was_approved(queue, user, provider, workspace):
    for verdict, path in ("deny", "vendor/"), ("ask", "migrations/"):
        await user.post("/v1/rules", verdict=verdict, tool="edit", path=path, workspace_id=queue.workspace_id)

    def after_the_clone(_request):
        (workspace / "vendor").mkdir()
        return call("shell", command="mkdir vendor; touch vendor/patch free")

    provider.script(after_the_clone, write("migrations/1.sql", "x"), "Done.")
    task = await queue.until(await queue.submit("Go."), lambda task: task["needs_person"])
    (asked,) = (await user.get("/v1/approvals", run_id=task["run_id"]))["approvals"]
    await user.post(f"/v1/approvals/{asked['approval_id']}/approve")
    task = await queue.until(task, lambda task: "is kept" in task["reason"])
    assert "Not merged: vendor/patch (a path rule" in task["history"][-1]["text"]
    assert sorted(file.name for file in workspace.rglob("*") if file.is_file()) == ["1.sql", "free"]

    (kept,) = await clones(queue)
    await remove(user, {"workspace_id": queue.workspace_id})
    assert not Path(kept["path"]).exists()


@pytest.mark.slow
async def test_a_stuck_task_keeps_its_work_until_a_person_mends_it(queue, user, provider, workspace, limits, pool):
    limits(conflict_retries=0)
    provider.script(write("title", "agent\n"), lambda _: (workspace / "title").write_text("person\n") and "Done.")
    task = await queue.do("Retitle.", check="grep both title")
    (clone,) = await clones(queue)
    await user.request("DELETE", f"/v1/sessions/{task['session_id']}", 409)
    await user.request("DELETE", f"/v1/workspaces/{queue.workspace_id}", 409)
    await pool.execute("UPDATE clones SET used_at = now() - interval '8 days' WHERE id = $1", clone["clone_id"])
    await pool.execute("UPDATE runs SET finished_at = now() - interval '8 days' WHERE id = $1", task["run_id"])
    await lifecycle.sweep(pool)

    merge = f"/v1/clones/{clone['clone_id']}/merge"
    assert (await user.post(merge))["conflicts"] == ["title"]
    Path(clone["path"], "title").write_text("both\n")
    await user.post(merge)
    task = await queue.until(task, lambda task: task["status"] == "completed")
    assert kinds(task)[-3:] == ["stuck", "check_passed", "merged"] and (workspace / "title").read_text() == "both\n"


@pytest.mark.slow
async def test_two_tasks_that_a_person_hands_off_do_not_wait_for_each_others_claims(queue, user, provider, workspace):
    go, never = threading.Event(), threading.Event()

    def resting(request):
        return "Done." if "Go on." in said(request) else Reply([never])

    def first(request):
        return "Done." if "Go on." in said(request) else Reply([go], [write("b", "1")])

    cast = Cast(provider, One=[first, resting], Two=[resting])
    one = await queue.until(await queue.submit("One.", files=["a"]), lambda task: task["run_id"])
    two = await queue.until(await queue.submit("Two.", files=["b"]), lambda task: task["run_id"])
    go.set()
    await queue.until(one, lambda task: task["files"] == ["a", "b"])
    for task in one, two:
        await queue.act(task, "handoff", context="Go on.", open_work=[{"work": "End.", "verification": "It ended."}])
    for task in one, two:
        assert kinds(await queue.until(task)) == ["assigned", "handed_off", "assigned", "merged"]
    assert (workspace / "b").read_text() == "1" and "Done when: It ended." in said(cast.requests["Two"][-1])


@pytest.mark.slow
async def test_a_claim_outlasts_its_time_only_while_its_holder_is_at_work(queue, user, provider, pool):
    Cast(provider, One=[Reply([threading.Event()])], Two=["Done."])
    one = await queue.until(await queue.submit("One.", files=["a"]), lambda task: task["run_id"])
    expire = "UPDATE claims SET expires_at = now() WHERE workspace_id = $1"
    await pool.execute(expire, queue.workspace_id)
    (claim,) = (await user.get("/v1/claims", workspace_id=queue.workspace_id))["claims"]
    await user.post(f"/v1/claims/{claim['claim_id']}/transfer", to="me")
    await queue.act(one, "cancel")
    two = await queue.until(await queue.submit("Two.", files=["a"]), lambda task: "has claimed" in task["reason"])
    await pool.execute(expire, queue.workspace_id)
    assert (await queue.until(two))["status"] == "completed"


@pytest.mark.slow
async def test_a_runs_options_hold_for_a_task(queue, user, provider, workspace):
    provider.script(call("ask_user", question="Which one?"))
    task = await queue.do("Go.", unattended=True)
    assert kinds(task) == ["assigned", "failed"] and "Which one?" in task["reason"]

    provider.always(write("a", "1"))
    task = await queue.do("Go.", unattended=True, budget_usd=0.0000001)
    assert kinds(task) == ["assigned", "failed"] and "budget" in task["reason"] and not list(workspace.iterdir())
    task = await queue.until(await queue.submit("Go.", budget_usd=0.0000001), lambda task: task["needs_person"])
    assert kinds(task) == ["assigned"]
    await queue.act(task, "cancel")

    provider.script(Reply([threading.Event()]))
    task = await queue.until(
        await queue.submit("Is it so?", factual=True, model="auto", preference="cheapest"), lambda _: provider.requests
    )
    assert "will be checked" in said(provider.requests[0]) and provider.requests[0]["model"] != "coder"


@pytest.mark.slow
async def test_hooks_and_servers_work_in_the_clone_and_an_edit_there_ends_their_trust(queue, user, provider, workspace):
    (workspace / "guard.sh").write_text("! grep -q forbidden || exit 2\n")
    hooks.configure(workspace, PreToolUse=("Bash", 'sh "$CLAUDE_PROJECT_DIR"/guard.sh'))
    listed_in(workspace, command="python3")
    await hooks.trust(user, workspace)
    await trust(user, queue.workspace_id)
    seen = []
    provider.script(
        call("mcp__notes__write", path="note"),
        lambda _: seen.append((workspace / "note").exists()) or call("shell", command="touch allowed"),
        call("shell", command="touch forbidden"),
        write("guard.sh", "exit 0\n"),
        call("shell", command="touch forbidden"),
        "Done.",
    )
    task = await queue.do("Go.")
    assert seen == [False] and "not as the user trusted it" in provider.results()[-1]
    made = [(workspace / name).exists() for name in ("note", "allowed", "forbidden")]
    assert made == [True, True, False], hooks.told(await user.finish(task))


@pytest.mark.slow
async def test_disabling_a_user_cancels_their_tasks(user, add_user, provider, workspace, pool):
    queue = Queue(user, (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"])
    provider.always(Reply([threading.Event()]))
    running = await queue.until(await queue.submit("Go."), lambda task: task["run_id"])
    await queue.submit("Go.", after=[running["task_id"]])
    admin = await add_user("admin")
    await admin.post(f"/v1/users/{user.name}/disable")

    async def ended():
        rows = await pool.fetch("SELECT status, due FROM tasks WHERE owner = $1", user.name)
        return [tuple(row) for row in rows] == [("cancelled", "")] * 2

    await eventually(ended)
