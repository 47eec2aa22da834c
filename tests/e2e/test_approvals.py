"""Modes, and decisions by a person."""

import asyncio
import json

import pytest

from tests.support.provider import call

WRITE = {"path": "made.txt", "content": "new"}


async def waiting(user, provider, workspace, *steps):
    provider.script(*steps or [call("write_file", **WRITE)], "Done.")
    run = await user.start(workspace)
    return run, f"/v1/approvals/{(await user.until(run, 'approval_requested'))['approval_id']}"


@pytest.mark.parametrize(
    ("mode", "asked", "done"),
    [
        ("ask", ["edit", "command", "network", "secret"], ["read", "look"]),
        ("accept-edits", ["command", "network", "secret"], ["read", "look", "edit"]),
        ("accept-all", ["network", "secret"], ["read", "look", "edit", "command"]),
        ("plan", ["secret"], ["read", "look"]),
    ],
)
async def test_what_each_mode_lets_through(user, provider, workspace, mode, asked, done):
    (workspace / "a.txt").write_text("a")
    (workspace / ".env").write_text("KEY=PRIVATE")
    calls = {
        "read": call("read_file", path="a.txt"),
        "look": call("shell", command="cat a.txt", read_only=True),
        "edit": call("write_file", path="edit", content=""),
        "command": call("shell", command="touch command"),
        "network": call("shell", command="touch network", network=True, read_only=True),
        "secret": call("read_file", path=".env"),
    }
    names = {tool_call["id"]: name for name, tool_call in calls.items()}
    provider.script(*calls.values(), "Done.")

    events = await user.run(workspace, mode=mode)

    assert [names[event["call_id"]] for event in events.of("approval_requested")] == asked
    assert events.results == ["ok" if name in done else "denied" for name in calls]
    assert {file.name for file in workspace.iterdir()} == {"a.txt", ".env", *done[2:]}
    assert "PRIVATE" not in str(provider.requests) + str(events)


async def test_a_plan_is_carried_out_in_the_same_session(user, provider, workspace):
    provider.script("1. Write made.txt", call("write_file", **WRITE), "Done.")
    plan = await user.run(workspace, mode="plan")

    await user.run(workspace, "Go ahead.", session_id=plan[0]["session_id"], mode="accept-edits")

    planning, doing, _ = (request["messages"] for request in provider.requests)
    assert "wants a plan" in planning[-1]["content"]
    assert doing[:2] == planning
    assert "Planning is over" in doing[-1]["content"]
    assert (workspace / "made.txt").read_text() == "new"


async def test_an_approval_runs_the_call_once(user, provider, workspace):
    run, approval = await waiting(user, provider, workspace, call("shell", command="echo x >> log"))
    (pending,) = (await user.get("/v1/approvals", run_id=run["run_id"]))["approvals"]
    assert (pending["status"], pending["intent"]["command"]) == ("pending", "echo x >> log")
    assert not (workspace / "log").exists()

    assert (await user.post(f"{approval}/approve"))["decided_by"] == "owner"
    await user.post(f"{approval}/approve")
    await user.post(f"{approval}/deny", expect=409)
    await user.post("/v1/approvals/apr_invented/approve", expect=404)

    assert (await user.finish(run, approve=None)).results == ["ok"]
    assert (workspace / "log").read_text() == "x\n"
    assert not (await user.get("/v1/approvals", run_id=run["run_id"]))["approvals"]


async def test_the_model_reads_the_reason_for_a_denial(user, provider, workspace):
    run, approval = await waiting(user, provider, workspace)

    await user.post(f"{approval}/deny", reason="Put it in docs/.")

    assert (await user.finish(run, approve=None)).results == ["denied"]
    assert "Put it in docs/." in provider.results()[0]
    assert not list(workspace.iterdir())


async def test_no_message_or_answer_counts_as_approval(user, provider, workspace):
    run, approval = await waiting(user, provider, workspace)

    await user.post(f"/v1/runs/{run['run_id']}/answer", expect=409, text="yes")
    await user.post("/v1/runs", prompt="yes", session_id=run["session_id"], mode="accept-all")
    await user.until(run, "steered")
    await user.post(f"/v1/runs/{run['run_id']}/cancel")

    assert (await user.finish(run, approve=None)).status == "cancelled"
    assert "withdrawn" in (await user.post(f"{approval}/approve", expect=409))["error"]["message"]
    await user.run(workspace, "Go on.", session_id=run["session_id"], mode="accept-all")
    assert not list(workspace.iterdir())


async def test_an_approval_does_not_cover_a_change_that_was_not_shown(user, provider, workspace):
    run, approval = await waiting(user, provider, workspace)
    (workspace / "made.txt").write_text("written by hand in the meantime")

    await user.post(f"{approval}/approve")

    assert (await user.finish(run, approve=None)).results == ["error"]
    assert (workspace / "made.txt").read_text() == "written by hand in the meantime"


async def test_reads_that_wait_together_can_be_decided_in_any_order(user, provider, workspace):
    for name in ".env", ".env.local":
        (workspace / name).write_text(f"FROM={name}")
    first, second = call("read_file", path=".env"), call("read_file", path=".env.local")
    provider.script([first, second, call("write_file", **WRITE)], "Done.")
    run = await user.start(workspace, mode="accept-edits")
    one = await user.until(run, "approval_requested")
    other = await user.until(run, "approval_requested", after=one["seq"])
    approvals = {event["call_id"]: f"/v1/approvals/{event['approval_id']}" for event in (one, other)}

    await user.post(f"{approvals[second['id']]}/approve")
    assert (await user.until(run, "tool_finished"))["call_id"] == second["id"]
    assert not (workspace / "made.txt").exists()
    await user.post(f"{approvals[first['id']]}/deny")

    assert (await user.finish(run, approve=None)).results == ["ok", "denied", "ok"]
    assert provider.results()[1] == "FROM=.env.local"


async def test_the_first_of_racing_decisions_wins_and_all_are_audited(stack, user, add_user, provider, workspace):
    run, approval = await waiting(user, provider, workspace)

    async def decide(verb, **body):
        async with user.http.post(f"{approval}/{verb}", json=body) as response:
            return response.status

    statuses = await asyncio.gather(*(decide("deny", reason=f"No {n}.") for n in range(4)), decide("approve"))

    assert sorted(statuses) == [200, 409, 409, 409, 409]
    assert (await user.finish(run, approve=None)).results == ["ok" if statuses[-1] == 200 else "denied"]
    entries = (await user.get("/v1/audit", session_id=run["session_id"]))["entries"]
    assert [(entry["actor"], entry["outcome"]) for entry in entries] == [("owner", "too_late")] * 4 + [("owner", "ok")]
    assert stack.terret("audit", "--session", run["session_id"]).stdout.count("too late") == 4
    assert not (await (await add_user("approver")).get("/v1/audit", action="approval"))["entries"]


async def test_edited_arguments_run_in_place_of_the_models(user, provider, workspace):
    run, approval = await waiting(user, provider, workspace)
    edited = '{ "content": "mine",\n"path": "other.txt" }'
    for wrong in "[]", "{", '{"a": NaN}':
        await user.post(f"{approval}/approve", expect=400, arguments=wrong)
    await user.post(f"{approval}/approve", expect=400, arguments=edited, remember="session")

    assert (await user.post(f"{approval}/approve", arguments=edited))["edited_arguments"] == edited
    await user.post(f"{approval}/approve", arguments=edited)
    await user.post(f"{approval}/approve", expect=409)

    assert (await user.finish(run, approve=None)).results == ["ok"]
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {"other.txt": "mine"}
    assert len((await user.get("/v1/audit", session_id=run["session_id"]))["entries"]) == 2


@pytest.mark.parametrize(
    ("edit", "told"), [({"command": "touch m", "network": True}, "opens more"), ({"command": "mkdir m"}, "deny `mkdir")]
)
async def test_an_edit_gets_past_no_guard(user, provider, workspace, edit, told):
    run, approval = await waiting(user, provider, workspace, call("shell", command="touch m"))
    await user.post("/v1/rules", verdict="deny", command="mkdir *", session_id=run["session_id"])

    await user.post(f"{approval}/approve", arguments=json.dumps(edit))

    assert (await user.finish(run, approve=None)).results == ["denied"]
    assert told in provider.results()[0]
    assert not list(workspace.iterdir())


async def test_a_request_for_review_cannot_be_remembered(user, provider, workspace):
    run, approval = await waiting(user, provider, workspace, call("shell", command="rm -rf build"))

    assessment = (await user.until(run, "approval_requested"))["assessment"]
    expected = {"tier": "review", "risk": "high", "concerns": ["deletes whole folders"], "remembers": []}
    assert assessment == expected | {"approvers": 0}
    assert "review" in (await user.post(f"{approval}/approve", expect=400, remember="session"))["error"]["message"]
    assert (await user.finish(run, approve=True)).results == ["ok"]
