"""Drafts and trials that nobody asks for, on a stack with two skill services."""

import asyncio
import os
import signal
import socket
import subprocess
import sys
import threading

import pytest

from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL, address_variable
from tests.support.mining import DRAFT, candidate_with, candidates, cleaner, mined_candidate, run_clean_up
from tests.support.offers import eventually
from tests.support.provider import Reply
from tests.support.stack import Stack, lab_config

pytestmark = pytest.mark.slow


def set_budget(stack, provider, usd):
    config = lab_config(provider).replace("mining_daily_usd = 0.0", f"mining_daily_usd = {usd}\nquiet_seconds = 0.5")
    (stack.home / "config.toml").write_text(f"[gateway]\nport = 0\n{config}")


@pytest.fixture(scope="module")
def stack(shared_provider, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("mining") / "home", lab_config(shared_provider)) as stack:
        yield stack


def start_replica(stack):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = {address_variable("skill"): f"127.0.0.1:{free.getsockname()[1]}"}
    return subprocess.Popen([sys.executable, "-m", "terret.skill"], env=stack.env | stack.wiring() | address)


@pytest.fixture
def replica(stack):
    with start_replica(stack) as process:
        yield process
        process.kill()


async def test_it_goes_from_runs_to_a_person_through_a_kill_and_is_paid_for_once(
    stack, replica, user, provider, workspace
):
    drafts, hold, drafting = [], threading.Event(), threading.Event()

    def model(body):
        if body.get("tools"):
            return cleaner(body)
        drafts.append(body)
        drafting.set()
        return Reply([hold, DRAFT]) if len(drafts) == 1 else DRAFT

    set_budget(stack, provider, 1)
    provider.always(model)
    await mined_candidate(user, None, workspace, runs=3)
    assert await asyncio.to_thread(drafting.wait, 60)
    async with open_database(stack.wiring()[POSTGRES_URL], "skill") as pool:
        # Both hear of the runs, and either may be the one that drafts.
        assert replica.poll() is None and len(drafts) == 1
        replica.kill()
        os.kill(stack.pids("skill")[0], signal.SIGKILL)
        # Rather than wait for the lease to lapse.
        await pool.execute("UPDATE mining_owners SET working_until = now()")
        with start_replica(stack) as second:
            try:
                waiting = await candidate_with(user, state="waiting")
            finally:
                second.kill()
        spent = await pool.fetch("SELECT kind, settled, usd > 0 FROM mining_spend ORDER BY at")

    assert len(drafts) == 2 and waiting["trial"]["pairs"] == 3
    assert list(map(tuple, spent)) == [("draft", False, True), ("draft", True, True), ("trial", True, True)]
    assert waiting["trial"]["budget_usd"] < 1 - waiting["draft_usd"]


async def test_nothing_is_called_past_the_daily_budget(stack, add_user, provider, workspace):
    person = await add_user("admin")
    set_budget(stack, provider, 0.001)
    drafts = []
    provider.always(lambda body: cleaner(body) if body.get("tools") else drafts.append(body))
    found = await mined_candidate(person, None, workspace, runs=3)
    note = "No draft could be written. skills.mining_daily_usd leaves $0.0010, which is too little for it."
    await candidate_with(person, candidate_id=found["candidate_id"], note=note)
    assert not drafts


async def test_with_mining_off_no_run_is_kept_or_drafted_from(stack, add_user, provider, workspace):
    person, drafts = await add_user("admin"), []
    set_budget(stack, provider, 0)
    provider.always(lambda body: cleaner(body) if body.get("tools") else drafts.append(body) or DRAFT)
    found = await mined_candidate(person, None, workspace, runs=3)

    set_budget(stack, provider, "1\nmining = false")
    run = await run_clean_up(person, None, workspace, "rooms")
    # The miner has heard of that run by the time it knows of this rating.
    await person.post(f"/v1/runs/{found['evidence'][0]['run_id']}/rating", rating="bad")

    async def none_is_left():
        return not await candidates(person)

    await eventually(none_is_left)
    async with open_database(stack.wiring()[POSTGRES_URL], "skill") as pool:
        assert not await pool.fetch("SELECT FROM mined_runs WHERE run_id = $1", run["run_id"])
    assert not drafts
