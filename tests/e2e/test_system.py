"""The state of the services, as they work, freeze and come back."""

import asyncio
import json
import os
import signal
import threading
from contextlib import contextmanager

import pytest

from terret.foundation.wiring import SERVICES
from tests.support.provider import Reply


@contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            os.kill(pid, signal.SIGCONT)


def conditions(state):
    return {each["name"]: each["condition"] for each in (*state["services"], *state["dependencies"])}


def replicas(state, name):
    return next(service["replicas"] for service in state["services"] if service["name"] == name)


async def pushed(stream, user, **wanted):
    """Fetches the state only when the stream says so, as a page does, until it is as wanted."""
    async with asyncio.timeout(30):
        async for line in stream.content:
            if line.startswith(b"data:") and json.loads(line[5:])["type"] in ("snapshot", "changed"):
                state = await user.get("/v1/system")
                if wanted.items() <= conditions(state).items():
                    return state
    raise AssertionError("the stream ended")


async def test_every_replica_is_listed_and_another_users_run_is_only_counted(stack, add_user, provider, workspace):
    admin, viewer = await add_user("admin"), await add_user("viewer")
    provider.script(Reply(["Hold", gate := threading.Event()]))
    run = await admin.start(workspace)
    await admin.until(run, "text_delta")
    own, others = await admin.get("/v1/system"), await viewer.get("/v1/system")
    gate.set()

    for name in SERVICES:
        assert sorted(replica["pid"] for replica in replicas(own, name)) == sorted(stack.pids(name))
    assert set(conditions(own).values()) == {"up"}
    assert all(each["detail"] for each in own["dependencies"])
    [holder] = [worker for worker in replicas(own, "agent-runtime") if worker["run_ids"]]
    assert (holder["pid"], holder["run_ids"]) == (stack.holder(run), [run["run_id"]])
    [seen] = [worker for worker in replicas(others, "agent-runtime") if worker["pid"] == holder["pid"]]
    assert seen["other_runs"] == holder["other_runs"] + 1
    assert own["queue"]["running"] >= 1
    assert run["run_id"] not in json.dumps(others)
    assert admin.name not in json.dumps(others)
    await admin.finish(run)


async def test_frozen_services_and_their_return_are_pushed(stack, user):
    async with user.http.get("/v1/events") as stream:
        await pushed(stream, user, router="up")
        with frozen(*stack.pids("router"), stack.pids("agent-runtime")[0]):
            state = await pushed(stream, user, router="down", **{"agent-runtime": "impaired"})
            assert [replica["silent"] for replica in replicas(state, "router")] == [True]
            assert (conditions(state)["Redis"], conditions(state)["skill"]) == ("unknown", "up")
        await pushed(stream, user, router="up", Redis="up", **{"agent-runtime": "up"})


async def test_without_nats_the_services_are_not_said_to_be_down(stack, user):
    if not stack.pids("nats"):
        pytest.skip("NATS is in a container")
    with frozen(*stack.pids("nats")):
        found = conditions(await user.get("/v1/system"))
    assert found["NATS"] == "down"
    assert {found[name] for name in SERVICES} == {"impaired"}
