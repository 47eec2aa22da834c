"""Requests that nobody answers."""

import asyncio
import os
import signal

import pytest

from terret.approval import store
from terret.approval.policy import judge
from terret.foundation.db import open_database
from terret.foundation.rpc import Caller
from terret.foundation.wiring import POSTGRES_URL
from terret.v1.approvals_pb2 import APPROVAL_STATUS_EXPIRED, CheckCallRequest
from tests.support.offers import Drafts, eventually
from tests.support.provider import call
from tests.support.stack import Stack, lab_config


@pytest.fixture(scope="module")
def stack(shared_provider, tmp_path_factory):
    config = f"[approvals]\nexpiry_seconds = 2\n{lab_config(shared_provider)}"
    with Stack(tmp_path_factory.mktemp("expiry") / "home", config) as stack:
        yield stack


@pytest.mark.parametrize("restart", [False, True])
async def test_expiry_is_a_denial_and_the_session_goes_on(stack, user, provider, workspace, restart):
    provider.script(call("write_file", path="a", content=""), "Not done.", "Hello.")
    run = await user.start(workspace)
    approval = f"/v1/approvals/{(await user.until(run, 'approval_requested'))['approval_id']}"
    if restart:
        os.kill(stack.pid("approval"), signal.SIGKILL)

    assert (await user.finish(run, approve=None)).results == ["denied"]

    assert "expired" in provider.results()[0]
    assert "expired" in (await user.post(f"{approval}/approve", expect=409))["error"]["message"]
    entries = (await user.get("/v1/audit", session_id=run["session_id"]))["entries"]
    assert [(entry["action"], entry["outcome"]) for entry in entries] == [
        ("approval.approved", "too_late"),
        ("approval.expired", "ok"),
    ]
    assert (await user.run(workspace, "Hi.", session_id=run["session_id"])).answer == "Hello."
    assert not list(workspace.iterdir())


async def test_a_proposal_outlives_the_expiry_and_a_decision_outlives_the_services(stack, user, provider, workspace):
    candidate = await Drafts(stack, user).offer()
    provider.script(call("write_file", path="a", content=""), "Not done.")
    assert (await user.run(workspace, approve=None)).results == ["denied"]
    assert [each["approval_id"] for each in (await user.get("/v1/approvals"))["approvals"]] == [
        candidate["approval_id"]
    ]

    async with open_database(stack.wiring()[POSTGRES_URL], "approval") as pool:
        # Stored, and then both are killed before the skill service has heard of it.
        await store.decide(pool, Caller(user.name), candidate["approval_id"], store.Choice("approved"))
    for service in "approval", "skill":
        os.kill(*stack.pids(service), signal.SIGKILL)

    async def skills():
        return (await user.get("/v1/skills"))["skills"]

    assert [each["name"] for each in await eventually(skills)] == ["fire-kiln"]


async def test_replicas_and_late_decisions_expire_a_request_once(stack):
    async with open_database(stack.wiring()[POSTGRES_URL], "approval") as pool:
        calls = [CheckCallRequest(run_id="run_none", call_id=str(number)) for number in range(10)]
        due = [(await store.open_request(pool, "late", each, judge(each, []), 0))[0] for each in calls]

        decisions = (store.decide(pool, Caller("late"), each.approval_id, store.Choice("approved")) for each in due)
        *outcomes, _, _ = await asyncio.gather(*decisions, store.expire(pool), store.expire(pool))

        assert {(approval.status, stands) for approval, _, stands in outcomes} == {(APPROVAL_STATUS_EXPIRED, False)}
        assert await pool.fetchval("SELECT count(*) FROM audit WHERE owner = 'late' AND action = 'expired'") == 10
