"""Steering, limits, idempotency, and what can be done with a session."""

import asyncio
import threading

import asyncpg
import pytest

from terret.foundation.wiring import POSTGRES_URL
from tests.support.provider import Reply, call
from tests.support.strict import unpaired


def talk(provider, request=-1):
    return [message.get("content") for message in provider.requests[request]["messages"][1:]]


async def test_a_message_steers_a_run_at_its_next_step(user, provider, workspace):
    (workspace / "hint.txt").write_text("Use blue.")
    gate = threading.Event()
    provider.script(Reply(["Looking.", gate], calls=[call("list_files")]), "Blue, then.")
    run = await user.start(workspace)
    await user.until(run, "text_delta")

    steered = await user.start(workspace, "See @hint.txt", session_id=run["session_id"])
    await user.until(run, "steered")
    gate.set()

    assert (steered["run_id"], steered["steered"]) == (run["run_id"], True)
    assert (await user.finish(run)).answer == "Blue, then."
    messages = provider.requests[1]["messages"]
    assert [message["role"] for message in messages[2:]] == ["assistant", "tool", "user"]
    assert messages[-1]["content"].startswith("See @hint.txt")
    assert "Use blue." in messages[-1]["content"]


async def test_a_message_sent_during_the_last_reply_is_answered(user, provider, workspace):
    gate = threading.Event()
    provider.script(Reply(["Red.", gate]), "Blue.")
    run = await user.start(workspace, "Colour?")
    await user.until(run, "text_delta")

    await user.start(workspace, "Not red.", session_id=run["session_id"])
    gate.set()

    assert (await user.finish(run)).answer == "Blue."
    assert talk(provider) == ["Colour?", "Red.", "Not red."]


async def test_no_message_is_lost_however_it_meets_the_end_of_a_run(user, provider, workspace):
    provider.script(*["Ok."] * 100)
    run = await user.start(workspace, "<0>")
    for number in range(1, 40):
        await asyncio.sleep(number % 8 * 0.004)
        run = await user.start(workspace, f"<{number}>", session_id=run["session_id"])
    await user.finish(run)

    assert " ".join(talk(provider)).replace("Ok.", "").split() == [f"<{number}>" for number in range(40)]


async def test_a_cancelled_run_keeps_the_message_that_it_never_got_to(user, provider, workspace):
    provider.script(call("write_file", path="a", content=""), "Understood.")
    run = await user.start(workspace)
    await user.until(run, "approval_requested")
    await user.start(workspace, "cancel that", session_id=run["session_id"])
    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    await user.finish(run, approve=None)

    await user.run(workspace, "Well?", session_id=run["session_id"])

    assert "cancel that" in str(talk(provider)[-2:])
    assert not unpaired(provider.requests[-1]["messages"])
    assert not (workspace / "a").exists()


async def test_a_message_answers_an_open_question(user, provider, workspace):
    provider.script(call("ask_user", question="Port?"), "Ok.")
    run = await user.start(workspace)
    await user.until(run, "question_asked")

    await user.start(workspace, "8080", session_id=run["session_id"])

    await user.finish(run)
    assert talk(provider)[-1] == "The user answered: 8080"


@pytest.mark.parametrize("stricter", [{"local_only": True}, {"mode": "plan"}, {"mode": "ask"}])
async def test_a_message_that_wants_fewer_rights_does_not_join_a_run(user, provider, workspace, stricter):
    provider.script(call("ask_user", question="Port?"))
    run = await user.start(workspace, model="far/big", mode="accept-edits")

    await user.post("/v1/runs", expect=409, prompt="PRIVATE", session_id=run["session_id"], **stricter)

    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    assert "PRIVATE" not in str(await user.finish(run))


async def test_an_idempotency_key_starts_one_run(user, provider, workspace):
    provider.script("Once.")
    key = str(workspace)

    runs = await asyncio.gather(*(user.start(workspace, idempotency_key=key) for _ in range(5)))
    await user.finish(runs[0])
    body = {"prompt": "Do the task.", "workspace_id": runs[0]["workspace_id"]}
    again = await user.request("POST", "/v1/runs", json=body, headers={"Idempotency-Key": key})

    assert {run["run_id"] for run in runs} == {again["run_id"]}
    assert len(provider.requests) == 1
    await user.post("/v1/runs", expect=409, **body | {"prompt": "Another task."}, idempotency_key=key)


@pytest.mark.parametrize("cycle", [["a"], ["a", "b"]])
async def test_a_run_that_repeats_itself_pauses_and_asks(user, provider, workspace, cycle):
    provider.script(*(call("read_file", path=name) for name in cycle * 5), "Giving up.")
    run = await user.start(workspace)

    assert "same calls" in (await user.until(run, "run_paused"))["text"]
    assert len(provider.requests) == len(cycle) * 5
    await user.post(f"/v1/runs/{run['run_id']}/answer", text="The file is gone.")

    assert (await user.finish(run)).status == "completed"
    assert talk(provider)[-1] == "The file is gone."


async def test_the_same_call_with_new_results_is_no_loop(user, provider, workspace):
    provider.script(*(call("shell", command="echo >> n; wc -l < n") for _ in range(7)), "Done.")

    assert (await user.run(workspace, mode="accept-all", unattended=True)).status == "completed"


async def test_a_run_pauses_at_its_cost_limit(user, provider, workspace):
    costly = [Reply(calls=[call("read_file", path=str(n))], usage=(100, 1_300_000)) for n in range(3)]
    provider.script(*costly, "Done.")
    run = await user.start(workspace)

    assert "$26.00" in (await user.until(run, "run_paused"))["text"]
    await user.post(f"/v1/runs/{run['run_id']}/answer")

    assert len((await user.finish(run)).of("run_paused")) == 1


async def test_sessions_are_listed_by_latest_use_and_can_be_renamed(user, provider, workspace):
    provider.script(*"abc")
    first = (await user.run(workspace, "First\n  task"))[0]
    await user.run(workspace, "Second task")
    await user.run(workspace, "More", session_id=first["session_id"])

    async def titles():
        page = await user.get("/v1/sessions", workspace_id=first["workspace_id"], limit=1)
        rest = await user.get("/v1/sessions", workspace_id=first["workspace_id"], cursor=page["next_cursor"])
        return [(session["title"], session["runs"]) for session in page["sessions"] + rest["sessions"]]

    assert await titles() == [("First task", 2), ("Second task", 1)]
    await user.post(f"/v1/sessions/{first['session_id']}/rename", title="Taxes")
    assert (await titles())[0] == ("Taxes", 2)


async def test_a_fork_goes_its_own_way_and_outlives_its_origin(user, provider, workspace):
    long = call("shell", command="seq 100000", read_only=True)
    provider.script(long, "One.", "Two.", call("read_output", call_id=long["id"], offset=588_888), "Other.")
    first = (await user.run(workspace, "1", local_only=True))[0]
    origin = f"/v1/sessions/{first['session_id']}"
    await user.run(workspace, "2", session_id=first["session_id"])
    spent = await user.get("/v1/spend")

    fork = await user.post(f"{origin}/fork", run_id=first["run_id"])
    assert await user.get("/v1/spend") == spent
    await user.request("DELETE", origin)
    await user.run(workspace, "Instead", session_id=fork["session_id"])

    assert (fork["title"], fork["local_only"], fork["cost_usd"]) == ("1 (fork)", True, 0)
    assert provider.requests[3]["messages"][:-1] == provider.requests[2]["messages"][:-1]
    assert provider.results()[-1] == "100000\n"


async def test_reset_empties_the_history_and_keeps_the_runs(user, provider, workspace):
    provider.script("One.", "Two.")
    session_id = (await user.run(workspace, "Old"))[0]["session_id"]

    assert (await user.finish(await user.post(f"/v1/sessions/{session_id}/reset"))).status == "completed"
    await user.run(workspace, "New", session_id=session_id)

    assert talk(provider) == ["New"]
    assert [run["kind"] for run in (await user.get("/v1/runs", session_id=session_id))["runs"]] == [
        "turn",
        "reset",
        "turn",
    ]


async def test_a_session_is_compacted_on_request(user, provider, workspace):
    provider.script("A long answer. " * 200, "They asked about tax.", "Ok.")
    session_id = (await user.run(workspace, "Tax?"))[0]["session_id"]

    events = await user.finish(await user.post(f"/v1/sessions/{session_id}/compact", focus="the rates"))
    await user.run(workspace, "Next", session_id=session_id)

    assert events.one("compacted")["tokens_after"] < events.one("compacted")["tokens_before"]
    assert "the rates" in provider.requests[1]["messages"][0]["content"]
    assert "They asked about tax." in str(talk(provider))
    assert "A long answer" not in str(talk(provider))


async def test_deleting_a_session_leaves_nothing_of_it(stack, user, provider, workspace):
    provider.script(call("shell", command="seq 100000; touch made"), "Done.")
    run = await user.start(workspace)
    session = f"/v1/sessions/{run['session_id']}"
    await user.request("DELETE", session, expect=409)
    await user.finish(run, approve=True)

    await user.request("DELETE", session)

    await user.get(session, expect=404)
    await user.get(f"/v1/runs/{run['run_id']}", expect=404)
    database = await asyncpg.connect(stack.wiring()[POSTGRES_URL])
    for table in "agent_runtime.run_events", "agent_runtime.outputs", "agent_runtime.runs", "approval.approvals":
        query = f"SELECT count(*) FROM {table} row WHERE row::text ~ $1"
        assert not await database.fetchval(query, f"{run['session_id']}|{run['run_id']}"), table
    await database.close()
    assert (workspace / "made").exists()
