"""Budgets and `terret usage`, as a user meets them. The tests share one day's spend."""

import asyncio
import json
import os
import signal
import threading

import pytest
import tomlkit

from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from tests.support.provider import Reply, call
from tests.support.stack import Stack, lab_config


@pytest.fixture(scope="module")
def stack(shared_provider, tmp_path_factory):
    with Stack(tmp_path_factory.mktemp("budgets") / "home", lab_config(shared_provider)) as stack:
        yield stack


@pytest.fixture
def set_budget(stack):
    def set_budget(**budget):
        settings = tomlkit.parse((stack.home / "config.toml").read_text())
        settings["budget"] = budget
        (stack.home / "new.toml").write_text(tomlkit.dumps(settings))
        (stack.home / "new.toml").replace(stack.home / "config.toml")

    yield set_budget
    set_budget()


def step(usd, number=0):
    """lab/coder's output costs a dollar for 100,000 tokens."""
    return Reply(calls=[call("grep", pattern=f"word{number}")], usage=(100, round(usd * 100_000) - 10))


async def test_a_run_is_warned_pauses_and_goes_on_when_resumed(user, provider, workspace):
    provider.script(*(step(0.045, number) for number in range(11)), "Done.")
    run = await user.start(workspace, budget_usd=0.5)
    paused = await user.until(run, "run_paused")
    assert "this run's budget of $0.50: $0.495 is spent" in paused["text"] and paused["over_budget"]
    assert len(provider.requests) == 11
    assert all(request["max_tokens"] <= 8192 for request in provider.requests)

    await user.post(f"/v1/runs/{run['run_id']}/answer")
    events = await user.finish(run)
    assert (events.status, events.answer) == ("completed", "Done.")
    [warning] = [event for event in events.of("notice") if "80%" in event["text"]]
    assert sum(event["seq"] < warning["seq"] for event in events.of("tool_finished")) == 8


async def test_a_run_at_the_daily_limit_goes_on_only_once_that_is_raised(user, provider, workspace, set_budget):
    spent = (await user.get("/v1/usage/all"))["total"]["cost_usd"]
    set_budget(daily_usd=spent + 0.05)
    provider.script(step(0.049), "Free.", "Done.")
    run = await user.start(workspace)
    paused = await user.until(run, "run_paused")
    assert "Raise budget.daily_usd" in paused["text"]
    await user.post(f"/v1/runs/{run['run_id']}/answer")
    await user.until(run, "run_paused", after=paused["seq"])
    assert len(provider.requests) == 1

    assert "no known price" in (await user.run(workspace, model="far/big")).one("run_finished")["error"]
    assert (await user.run(workspace, model="lab/narrow")).answer == "Free."

    set_budget(daily_usd=spent + 5)
    await user.post(f"/v1/runs/{run['run_id']}/answer")
    assert (await user.finish(run)).answer == "Done."


async def test_replies_that_a_budget_cuts_short_end_in_a_pause(user, provider, workspace):
    provider.always(lambda body: Reply("And so on", usage=(100, body["max_tokens"]), finish="length"))
    run = await user.start(workspace, budget_usd=0.1)
    assert "this run's budget" in (await user.until(run, "run_paused"))["text"]
    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    events = await user.finish(run)
    assert "cut off" in events.of("notice")[0]["text"]
    assert len(events.of("message")) > 3 and events.one("run_finished")["cost_usd"] <= 0.1


async def test_a_cancelled_run_pays_for_what_came(user, provider, workspace, set_budget):
    set_budget(daily_usd=100.0)
    provider.script(Reply(["word" * 10, threading.Event(), *["word"] * 90]))
    run = await user.start(workspace)
    await user.until(run, "text_delta")
    assert (await user.get("/v1/usage"))["budgets"][0]["reserved_usd"] > 0.08
    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    assert await asyncio.to_thread(provider.hung_up.wait, 10)

    report = await user.get("/v1/usage", by="run")
    [row] = [row for row in report["rows"] if row["name"] == run["run_id"]]
    assert (row["output_tokens"], row["estimated"]) == (10, True) and 0 < row["cost_usd"] < 0.01
    assert report["budgets"][0]["reserved_usd"] == 0


async def test_usage_shows_a_member_their_own_and_an_admin_all(stack, user, add_user, provider, workspace, set_budget):
    member = await add_user("member")
    provider.script(Reply("Mine.", usage=(1000, 24_900)), Reply("Unpriced.", usage=None), "The owner's.")
    for model in "lab/coder", "far/big":
        await member.post("/v1/chat/completions", model=model, messages=[{"role": "user", "content": "Hello."}])
    await user.run(workspace)
    set_budget(daily_usd=50.0, user_daily_usd=1.0, run_usd=2.0)

    token = member.http.headers["Authorization"].removeprefix("Bearer ")
    as_member = {"TERRET_URL": stack.url, "TERRET_TOKEN": token}
    lines = [" ".join(line.split()) for line in stack.terret("usage", env=as_member).stdout.splitlines()]
    assert "lab/coder 1 1,000 0 24,900 $0.25" in lines
    assert any(line.startswith("far/big 1 ~") and line.endswith("price unknown") for line in lines)
    assert any(line.startswith("user member-") and line.endswith("$1.00 $0.25 $0.00 $0.75 25%") for line in lines)
    assert "Each run may spend $2.00." in lines and "owner" not in str(lines)
    await member.get("/v1/usage/all", expect=403)
    assert "days" in str(await member.get("/v1/usage", expect=400, days=-1))

    report = json.loads(stack.terret("usage", "--by", "user", "--days", "7", "--json").stdout)
    costs = {row["name"].partition("-")[0]: row["cost_usd"] for row in report["rows"]}
    assert costs.keys() == {"owner", "member"} and costs["member"] == 0.25
    assert report["budgets"][0]["spent_usd"] == pytest.approx(report["total"]["cost_usd"])


async def test_a_killed_routers_reservation_is_charged(stack, user, provider, workspace, set_budget):
    set_budget(daily_usd=100.0)
    provider.script(Reply(["Lost", threading.Event()]), "Whole.")
    run = await user.start(workspace)
    await user.until(run, "text_delta")
    before = (await user.get("/v1/usage"))["budgets"][0]
    os.kill(stack.pids("router")[0], signal.SIGKILL)
    async with open_database(stack.wiring()[POSTGRES_URL], "router") as pool:
        # This only spares the test the rest of the reservation's life.
        assert await pool.execute("UPDATE reservations SET expires_at = now()") == "UPDATE 1"
    assert (await user.finish(run)).answer == "Whole."

    async with asyncio.timeout(30):
        while (after := (await user.get("/v1/usage"))["budgets"][0])["reserved_usd"]:  # noqa: ASYNC110
            await asyncio.sleep(0.1)
    assert after["spent_usd"] == pytest.approx(before["spent_usd"] + before["reserved_usd"] + 0.0002)
