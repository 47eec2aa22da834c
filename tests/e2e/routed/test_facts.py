"""Ratings, and what other services are told about runs."""

import asyncio
import threading

from terret.foundation import wiring
from terret.foundation.bus import open_bus
from terret.foundation.codec import enum_name
from terret.foundation.subjects import RUN_FACT
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED, RUN_STATUS_FAILED
from terret.v1.facts_pb2 import RATING_BAD, RATING_GOOD, RunFactKind
from tests.e2e.routed.support import HARD
from tests.support.model_server import refusal
from tests.support.provider import Reply, call


def kinds(found):
    return [enum_name(RunFactKind, fact.kind) for fact in found]


async def test_a_turn_from_its_finish_to_its_deletion(stack, user, site, facts, database, workspace):
    site.top.script(
        [call("no_such_tool"), call("read_file", "{"), call("read_file", path="missing")],
        call("write_file", path="a", content="A"),
        call("write_file", path="b", content="B"),
        "Done.",
    )
    prompt, wakes = f"{HARD} {'é' * 5000}", asyncio.Queue()
    async with open_bus(stack.wiring()[wiring.NATS_URL]) as bus:
        run = await user.start(workspace, prompt, mode="accept-edits", model=site.model("top"))
        async with bus.listen(RUN_FACT, wakes.put, run_id=run["run_id"]):
            events = await user.finish(run)
            (finished,) = await facts(run["session_id"])
            rating, place = f"/v1/runs/{run['run_id']}/rating", f"/v1/workspaces/{run['workspace_id']}"
            assert (await user.post(rating, rating="good"))["rating"] == "good"
            await asyncio.wait_for(wakes.get(), 10)
    assert (finished.prompt, finished.model) == (prompt[:4000], site.model("top"))
    assert (finished.status, finished.model_at_fault) == (RUN_STATUS_COMPLETED, False)
    assert (finished.calls, finished.malformed_calls) == (5, 2)
    assert finished.category == events.one("route_chosen")["choice"]["category"] != ""
    assert finished.cost_usd == events.one("run_finished")["cost_usd"] > 0

    for given in "good", "bad", "":
        assert (await user.post(rating, rating=given))["rating"] == given
    await user.post(f"{place}/undo")
    await user.post(f"{place}/redo")
    last = (await user.get(f"{place}/operations", run_id=run["run_id"]))["operations"][0]
    await user.post(f"{place}/restore", step_id=last["operation_id"], before=True)
    found = await facts(run["session_id"])
    assert kinds(found) == ["finished", "rated", "rated", "rated", "undone", "redone", "undone"]
    assert [fact.rating for fact in found[:4]] == [0, RATING_GOOD, RATING_BAD, 0]
    assert {(fact.prompt, fact.model, fact.calls) for fact in found} == {(finished.prompt, finished.model, 5)}

    await user.request("DELETE", f"/v1/sessions/{run['session_id']}")
    (deleted,) = await facts(run["session_id"])
    assert (kinds([deleted]), deleted.run_id, deleted.prompt, deleted.model) == (["deleted"], run["run_id"], "", "")
    assert deleted.position > found[-1].position


async def test_a_loop_is_the_models_fault_and_an_outage_is_not(user, site, facts, workspace):
    site.top.always(lambda _: call("list_files"))
    looped = await user.run(workspace, model=site.model("top"), unattended=True)
    site.top.script(refusal(400, "Broken"))
    await user.run(workspace, session_id=looped[0]["session_id"])
    found = await facts(looped[0]["session_id"])
    assert [(fact.status, fact.model_at_fault) for fact in found] == [
        (RUN_STATUS_FAILED, True),
        (RUN_STATUS_FAILED, False),
    ]


async def test_only_its_owner_rates_a_turn_and_only_once_it_has_finished(user, add_user, site, facts, workspace):
    gate = threading.Event()
    site.top.script(Reply([gate, "Done."]))
    run = await user.start(workspace, HARD)
    rating, session = f"/v1/runs/{run['run_id']}/rating", f"/v1/sessions/{run['session_id']}"
    assert "has not finished" in (await user.post(rating, 409, rating="good"))["error"]["message"]
    gate.set()
    await user.finish(run)
    await (await add_user("member")).post(rating, 404, rating="bad")
    await user.post(rating, 400, rating="fine")
    fork = await user.post(f"{session}/fork")
    await user.post(f"/v1/runs/{fork['last_run_id']}/rating", 409, rating="bad")
    await user.finish(reset := await user.post(f"{session}/reset"))
    await user.post(f"/v1/runs/{reset['run_id']}/rating", 409, rating="bad")
    assert (kinds(await facts(run["session_id"])), await facts(fork["session_id"])) == (["finished"], [])


async def test_no_fact_becomes_visible_before_an_earlier_one(user, site, facts, database, workspace):
    site.top.script("Done.")
    run = (await user.run(workspace, HARD))[0]
    async with database.transaction():
        await database.execute("SET LOCAL search_path = agent_runtime")
        held = await database.fetchval("SELECT next_fact_position()")
        rating = asyncio.create_task(user.post(f"/v1/runs/{run['run_id']}/rating", rating="good"))
        while not await database.fetchval("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND NOT granted"):
            assert not rating.done()
        assert kinds(await facts(run["session_id"])) == ["finished"]
    await rating
    assert (await facts(run["session_id"]))[-1].position > held
