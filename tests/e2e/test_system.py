"""The state of the services, for two users and without NATS."""

import json
import threading

import pytest

from terret.foundation.wiring import SERVICES
from tests.support.provider import Reply
from tests.support.stack import frozen


def conditions(state):
    return {each["name"]: each["condition"] for each in (*state["services"], *state["dependencies"])}


def replicas(state, name):
    return next(service["replicas"] for service in state["services"] if service["name"] == name)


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


async def test_without_nats_the_services_are_not_said_to_be_down(stack, user):
    if not stack.pids("nats"):
        pytest.skip("NATS is in a container")
    with frozen(*stack.pids("nats")):
        found = conditions(await user.get("/v1/system"))
    assert found["NATS"] == "down"
    assert {found[name] for name in SERVICES} == {"impaired"}
