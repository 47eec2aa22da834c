"""Budgets, on routers in the test's own process. They have a database to themselves, since a day's spend is shared."""

import asyncio
import secrets
import threading
from contextlib import aclosing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import asyncpg
import orjson
import pytest
import tomlkit

from terret.foundation import wiring
from terret.foundation.errors import Kind, TerretError
from terret.router import generation, ledger, limits
from terret.router.budgets import least_cost
from terret.v1 import usage_pb2 as pb
from terret.v1.common_pb2 import STOP_REASON_END, STOP_REASON_LENGTH, Usage
from terret.v1.models_pb2 import GenerateRequest, ReplyOptions, Spender
from tests.support.model_server import refusal
from tests.support.provider import Raw, Reply, call, chunk, sse

# A dollar buys 10,000 tokens of output, and input is all but free.
PAID = {"id": "m", "input_price": 0.001, "output_price": 100.0}
MODELS = [PAID, {"id": "unpriced"}, {"id": "free", "input_price": 0.0, "output_price": 0.0}]


def about(usd):
    return pytest.approx(usd, abs=1e-5)


def costing(usd):
    return Reply("Done.", usage=(10, round(usd * 10_000)))


def greedy(body):
    """Uses all the output that it is allowed."""
    return Reply(["Much", 0.01, " text."], usage=(10, body["max_tokens"]), finish="length")


def tokens(number):
    return ReplyOptions(max_output=number)


async def until(condition):
    async with asyncio.timeout(20):
        while not await condition():  # noqa: ASYNC110 - it waits on Postgres
            await asyncio.sleep(0.01)


async def sql(url, query):
    connection = await asyncpg.connect(url)
    try:
        await connection.execute(query)
    finally:
        await connection.close()


@pytest.fixture(scope="module")
def stack(stack):
    urls, name = stack.wiring(), f"budgets_{secrets.token_hex(4)}"
    shared = urls[wiring.POSTGRES_URL]
    address, _, options = shared.partition("?")
    asyncio.run(sql(shared, f"CREATE DATABASE {name}"))
    own = f"{address.rpartition('/')[0]}/{name}?{options}"
    return SimpleNamespace(wiring=lambda: urls | {wiring.POSTGRES_URL: own}, shared=shared, name=name)


@pytest.fixture
async def router(start, lab, monkeypatch):
    """Starts a router with its upkeep, and with these budgets. `rig.kill()` ends the upkeep, as a crash would."""
    monkeypatch.setattr(limits, "now", lambda: datetime(2031, 5, 6, 12, tzinfo=UTC))
    tasks = []

    async def router(*providers, routing=None, **budget):
        rig = await start(*(providers or [lab(models=MODELS)]), budget=budget, routing=routing or {})
        if not tasks:
            await rig.pool.execute("DELETE FROM calls; DELETE FROM accounts; DELETE FROM reservations")
        upkeep = asyncio.gather(rig.ledger.keep_writing(), rig.router.budgets.keep_up())
        tasks.append(upkeep)
        rig.kill = upkeep.cancel
        return rig

    yield router
    for task in tasks:
        task.cancel()
    assert all(isinstance(end, asyncio.CancelledError) for end in await asyncio.gather(*tasks, return_exceptions=True))


@pytest.fixture
def set_budget(tmp_path):
    def set_budget(**budget):
        settings = tomlkit.parse((tmp_path / "config.toml").read_text())
        settings["budget"] = budget
        (tmp_path / "new.toml").write_text(tomlkit.dumps(settings))
        (tmp_path / "new.toml").replace(tmp_path / "config.toml")

    return set_budget


@pytest.fixture
def short_life(monkeypatch):
    monkeypatch.setattr(ledger, "RESERVATION_LIFE", timedelta(seconds=0.4))


async def today(rig):
    """The daily budget's spend and reservations."""
    [day, *_] = (await rig.send(pb.GetUsageRequest())).budgets
    assert day.kind == pb.BUDGET_KIND_DAY
    return day.spent_usd, day.reserved_usd


async def held_call(rig, server, **fields):
    """A call that has begun to answer, and the gate that lets it end, having cost a cent."""
    gate = threading.Event()
    server.script(Reply(["Begun", gate, "."], usage=(10, 100)))
    parts = rig.stream(**fields)
    while not (await anext(parts)).text:
        pass
    return parts, gate


async def rest_of(parts):
    return [part async for part in parts]


def refused(parts):
    assert parts.error and parts.error.kind is Kind.OVER_BUDGET, parts
    return parts.error.message


async def test_many_calls_on_three_routers_never_overshoot(router, server):
    rigs = [await router(daily_usd=3.0, user_daily_usd=1.25) for _ in range(3)]
    server.always(greedy)
    results = await asyncio.gather(*(rig.generate(options=tokens(1000)) for rig in rigs for _ in range(25)))

    served = [parts.reply.usage.cost_usd for parts in results if not parts.error]
    assert all("daily budget" in refused(parts) for parts in results if parts.error)
    # No call was turned away while there was room for it.
    assert 3.0 - 0.026 < sum(served) <= 3.0
    for rig in rigs:
        assert sum(row["cost_usd"] for row in await rig.calls()) <= 1.25
    assert await today(rigs[0]) == (about(sum(served)), 0)


async def test_input_that_a_provider_adds_is_reserved_once_it_has_been_seen(router, server, lab):
    rig = await router(lab(models=[{"id": "m", "input_price": 100.0, "output_price": 0.0}]), daily_usd=1.0)
    server.always(Reply(["Do", 0.05, "ne."], usage=(3000, 1)))
    assert (await rig.generate()).reply

    calls = await asyncio.gather(*(rig.generate() for _ in range(8)))

    assert sum(not parts.error for parts in calls) == 2
    assert (await rig.send(pb.GetUsageRequest())).budgets[0].spent_usd == about(0.9)


async def test_a_call_is_held_to_its_reservation_and_then_charged_what_it_used(router, server):
    rig = await router(daily_usd=100.0)
    parts, gate = await held_call(rig, server, category="code", session_id="s", spender=Spender(run_id="r"))
    assert server.requests[0]["max_tokens"] == 8192
    assert await today(rig) == (0, about(0.8192))
    gate.set()
    assert not any(part.warning for part in await rest_of(parts))
    assert await today(rig) == (about(0.01), 0)
    [row] = await rig.calls()
    assert [row[key] for key in ("provider", "category", "session_id", "run_id")] == ["lab", "code", "s", "r"]
    assert 0 <= row["first_token_ms"] <= row["latency_ms"]


async def test_the_input_is_reserved_too(router, server, lab):
    rig = await router(lab(models=[{"id": "m", "input_price": 100.0, "output_price": 0.0}]), daily_usd=1.0)
    server.script("Short.")
    assert (await rig.generate(system="word " * 1000)).reply
    assert "must reserve $1.5" in refused(await rig.generate(system="word " * 3000))
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("budget", "asked", "cap"),
    [(4.0, 0, 8192), (2.0, 0, 4999), (1.0, 0, 4096), (0.2, 0, 999), (0.03, 0, 256), (0.2, 1500, 1500), (0.003, 20, 20)],
)
async def test_the_cap_shrinks_with_the_budget(router, server, budget, asked, cap):
    rig = await router(daily_usd=budget)
    server.script(greedy)
    parts = await rig.generate(options=tokens(asked))
    assert server.requests[0]["max_tokens"] == cap
    cut = [text for text in parts.of("warning") if text.startswith("The reply was cut off")]
    assert parts.reply.cut_by_budget == (not asked and cap < 8192)
    if asked:
        assert not cut
    else:
        assert f"{cap:,} tokens" in cut[0] and ("max_output" if cap == 8192 else "raise budget.daily_usd") in cut[0]


@pytest.mark.parametrize("in_a_tool_call", [False, True])
async def test_a_provider_that_ignores_the_cap_is_cut_off(router, server, in_a_tool_call):
    rig = await router(daily_usd=0.05)
    opening = {"tool_calls": [{"index": 0, **call("write_file", '{"content": "')}]} if in_a_tool_call else {}
    more = {"tool_calls": [{"index": 0, "function": {"arguments": "ab "}}]} if in_a_tool_call else {"content": "ab "}
    server.script(Raw([sse(chunk(opening)), *[sse(chunk(more))] * 300, threading.Event()]))
    parts = await rig.generate()
    assert parts.reply.stop_reason == STOP_REASON_LENGTH
    assert "cut off" in parts.of("warning")[0]
    assert await asyncio.to_thread(server.hung_up.wait, 10)
    assert await today(rig) == (about(0.0256), 0)


async def test_a_long_call_leaves_room_for_others(router, server):
    rig = await router(daily_usd=0.5)
    parts, gate = await held_call(rig, server)
    server.script("Beside it.")
    assert (await rig.generate()).reply.stop_reason == STOP_REASON_END
    gate.set()
    await rest_of(parts)


async def test_a_call_waits_for_another_routers_reservation(router, server, monkeypatch):
    monkeypatch.setattr(generation, "_SILENT_WAIT_SECONDS", 0.2)
    first, second = await router(daily_usd=0.15), await router(daily_usd=0.15)
    parts, gate = await held_call(first, server, options=tokens(1000))
    entry = await second.router.catalog.find("lab/m", False)
    assert (await second.router.budgets.headroom("someone", Spender())).refusal(entry, 100) == ""

    server.script("After it.")
    waiting = second.stream(options=tokens(1000))
    assert "Waiting for other calls" in (await anext(waiting)).warning
    assert not server.requests
    gate.set()
    _, after = await asyncio.gather(rest_of(parts), rest_of(waiting))
    assert after[-1].reply.message.text == "After it."
    assert server.requests[0]["max_tokens"] == 1000


async def test_a_caller_who_leaves_after_10_of_100_chunks_pays_for_10(router, server):
    rig = await router(daily_usd=1.0)
    server.script(Reply(["word"] * 10 + [threading.Event()] + ["word"] * 90))
    text = ""
    async with aclosing(rig.stream()) as parts:
        while len(text) < 40:
            text += (await anext(parts)).text
    assert await asyncio.to_thread(server.hung_up.wait, 10)
    [row] = await rig.calls()
    assert (row["outcome"], row["output_tokens"], row["estimated"]) == ("cancelled", 10, True)
    assert await today(rig) == (about(0.001), 0)


async def test_calls_cancelled_at_any_moment_leave_nothing_reserved(router, server):
    rig = await router(daily_usd=1.0)
    server.always(Reply([threading.Event()]))
    for turns in range(1, 40, 2):
        calls = [asyncio.create_task(rig.generate()) for _ in range(3)]
        for _ in range(turns):
            await asyncio.sleep(0.0001 if turns > 10 else 0)
        for task in calls:
            task.cancel()
        await asyncio.wait(calls)
    assert await today(rig) == (about(0), 0)


async def test_a_dead_routers_call_is_charged_what_it_reserved(router, server, short_life):
    dead, other = await router(daily_usd=1.0), await router(daily_usd=1.0)
    parts, gate = await held_call(dead, server, options=tokens(2000))
    await asyncio.sleep(1)
    assert await today(other) == (0, about(0.2)), "a live call keeps its reservation"

    dead.kill()
    await until(lambda: other.pool.fetchval("SELECT count(*) FROM calls WHERE outcome = 'orphaned'"))
    assert await today(other) == (about(0.2), 0)
    assert (await other.send(pb.GetServerUsageRequest())).total.estimated

    # It was only frozen, and its own account of the call replaces the guess.
    gate.set()
    await rest_of(parts)
    assert [row["outcome"] for row in await dead.calls()] == ["ok"]
    assert await today(other) == (about(0.01), 0)
    assert await dead.ledger.tallies(dead.caller.owner) == {"lab/m": ledger.Tally(1, about(0.01), 0)}


async def test_an_outage_stops_budgeted_calls_and_loses_no_settlement(router, server, stack):
    rig = await router(daily_usd=1.0)
    parts, gate = await held_call(rig, server)

    async def fail_over(read_only):
        await sql(stack.shared, f"ALTER DATABASE {stack.name} SET default_transaction_read_only = {read_only}")
        others = f"pg_stat_activity WHERE datname = '{stack.name}'"
        await sql(stack.shared, f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")

    await fail_over(read_only=True)
    try:
        gate.set()
        assert (await rest_of(parts))[-1].HasField("reply")
        server.script("Free.")
        assert (await rig.generate()).error.kind is Kind.UNAVAILABLE
        assert (await rig.generate("lab/free")).reply.message.text == "Free."
    finally:
        await fail_over(read_only=False)
    await until(lambda: rig.pool.fetchval("SELECT count(*) = 2 FROM calls"))
    assert await today(rig) == (about(0.01), 0)


async def test_a_settlement_that_is_sent_twice_counts_once(router):
    rig = await router(daily_usd=1.0)
    entry = await rig.router.catalog.find("lab/m", False)
    permit = await rig.router.budgets.reserver(rig.caller.owner, GenerateRequest(), entry).reserve(10)
    batch = orjson.dumps([permit.call.ended("ok", Usage(cost_usd=0.1), 1, None)]).decode()
    await asyncio.gather(*(rig.pool.execute("SELECT settle($1)", batch) for _ in range(2)))
    assert await today(rig) == (about(0.1), 0)
    assert (await rig.ledger.tallies(rig.caller.owner))["lab/m"].calls == 1


async def test_without_a_budget_a_call_does_not_wait_for_the_ledger(router, server):
    rig = await router()
    server.script("One.", "Two.")
    async with rig.pool.acquire() as connection, connection.transaction():
        await connection.execute("SELECT lock_ledger()")
        assert (await rig.generate()).reply and (await rig.generate("lab/unpriced")).reply
        assert not (await rig.router.budgets.headroom(rig.caller.owner, Spender(run_id="r"))).limited
    assert "max_tokens" not in server.requests[0]


async def test_a_budget_set_at_noon_counts_the_morning_and_can_be_raised(router, server, set_budget):
    rig = await router()
    server.script(costing(0.7), "More.")
    await rig.generate()
    set_budget(daily_usd=0.5)
    message = refused(await rig.generate())
    assert all(words in message for words in ("daily budget of $0.50", "$0.70 is spent", "Raise budget.daily_usd"))
    set_budget(daily_usd=5.0)
    assert (await rig.generate()).reply


async def test_a_call_across_midnight_belongs_to_the_day_of_its_start(router, server, monkeypatch):
    rig = await router(daily_usd=0.03, run_usd=0.04)
    run = Spender(run_id="r")
    monkeypatch.setattr(limits, "now", lambda: datetime(2031, 5, 6, 23, 59, 59, tzinfo=UTC))
    parts, gate = await held_call(rig, server, spender=run)
    monkeypatch.setattr(limits, "now", lambda: datetime(2031, 5, 7, 0, 0, 1, tzinfo=UTC))
    assert await today(rig) == (0, 0)
    gate.set()
    await rest_of(parts)
    assert await today(rig) == (0, 0)

    server.script(costing(0.002))
    await rig.generate(spender=run)
    report = await rig.send(pb.GetUsageRequest(by=pb.GROUPING_DAY, days=2))
    assert [(row.name, row.cost_usd) for row in report.rows] == [
        ("2031-05-07", about(0.002)),
        ("2031-05-06", about(0.01)),
    ]
    assert (await rig.send(pb.GetUsageRequest())).total.calls == 1
    # A run's budget does not start afresh.
    server.script(costing(0.002), costing(0.002))
    await rig.generate(spender=Spender(run_id="r", run_usd=0.039))
    assert "$0.014 is spent" in refused(await rig.generate(spender=Spender(run_id="r", run_usd=0.039)))


async def test_each_user_and_provider_has_a_budget_of_its_own(router, server, lab):
    providers = lab(models=MODELS), lab(name="second", models=MODELS)
    budgets = {"user_daily_usd": 0.5, "provider_daily_usd": {"lab": 0.8}}
    ann, bob = await router(*providers, **budgets), await router(*providers, **budgets)
    server.script(costing(0.4), costing(0.09), costing(0.3), costing(0.1))
    await ann.generate(), await ann.generate()
    assert "your daily budget of $0.50" in refused(await ann.generate("second/m"))
    await ann.ledger.flush()
    assert (await bob.generate()).reply
    assert "the daily budget for lab of $0.80" in refused(await bob.generate())
    assert (await bob.generate("second/m")).reply

    own = await bob.send(pb.GetUsageRequest(by=pb.GROUPING_USER))
    assert own.total.cost_usd == about(0.4) and ann.caller.owner not in str(own)
    everyone = await bob.send(pb.GetServerUsageRequest(by=pb.GROUPING_USER, limit=1))
    assert ([row.name for row in everyone.rows], everyone.more_rows) == ([ann.caller.owner], 1)
    assert everyone.total.cost_usd == about(0.89)
    users = {each.name: each.spent_usd for each in everyone.budgets if each.kind == pb.BUDGET_KIND_USER}
    assert users == {ann.caller.owner: about(0.49), bob.caller.owner: about(0.4)}


async def test_resuming_grants_a_run_its_own_budget_again_and_lifts_no_other(router, server, set_budget):
    rig = await router(run_usd=5.0, daily_usd=0.21)
    server.always(costing(0.09))

    async def step(resumes):
        return await rig.generate(spender=Spender(run_id="r", run_usd=0.1, resumes=resumes))

    assert (await step(0)).reply
    assert "Resume the run to allow it another $0.10" in refused(await step(0))
    assert refused(await step(0))
    assert (await step(1)).reply
    assert "this run's budget of $0.20" in refused(await step(1))
    assert (await step(2)).reply
    # It has now spent $0.27 of $0.30. Resumes of a stop at the day's limit grant nothing.
    assert "the daily budget" in refused(await step(2))
    assert "the daily budget" in refused(await step(3))
    set_budget(run_usd=5.0)
    assert (await step(4)).reply
    assert "this run's budget of $0.30" in refused(await step(4))
    assert (await rig.generate(spender=Spender(run_id="another", run_usd=0.1))).reply


async def test_a_budget_that_was_raised_is_not_also_granted_again(router, server, set_budget):
    rig = await router(run_usd=0.1)
    server.always(costing(0.09))
    await rig.generate(spender=Spender(run_id="r"))
    assert refused(await rig.generate(spender=Spender(run_id="r", run_usd=9)))
    set_budget(run_usd=0.2)
    assert (await rig.generate(spender=Spender(run_id="r", resumes=1))).reply
    assert "budget of $0.20" in refused(await rig.generate(spender=Spender(run_id="r", resumes=1)))


async def test_a_call_outside_a_run_has_a_runs_budget_to_itself(router, server):
    rig = await router(run_usd=0.1)
    server.always(costing(0.04))
    assert all([(await rig.generate()).reply for _ in range(3)])
    assert "this request's budget" in refused(await rig.generate(system="x" * 100, spender=Spender(run_usd=0.01)))


async def test_the_warning_comes_at_80_percent_and_stays_the_same(router, server):
    rig = await router(daily_usd=1.0)
    server.script(costing(0.4), costing(0.39), costing(0.01), costing(0.05))
    warnings = [(await rig.generate()).of("warning") for _ in range(4)]
    assert warnings[:2] == [[], []]
    assert warnings[2] == warnings[3] and len(warnings[2]) == 1
    assert "80% of the daily budget of $1.00" in warnings[2][0]


async def test_under_a_budget_a_cloud_model_needs_a_price_and_free_ones_go_on(router, server, lab):
    home = lab(name="home", locality="local", models=[{"id": "m"}])
    rig = await router(lab(models=MODELS), home, daily_usd=0.0)
    error = (await rig.generate("lab/unpriced")).error
    assert error.kind is Kind.FORBIDDEN and "input_price" in error.message
    assert refused(await rig.generate()) and not server.requests
    server.script("One.", "Two.")
    assert (await rig.generate("home/m")).reply and (await rig.generate("lab/free")).reply

    headroom = await rig.router.budgets.headroom(rig.caller.owner, Spender())
    names = "lab/unpriced", "lab/m", "home/m", "lab/free"
    unpriced, paid, *free = [headroom.refusal(await rig.router.catalog.find(name, False), 10) for name in names]
    assert "price" in unpriced and "daily budget" in paid and free == ["", ""]


async def test_a_run_that_the_choice_stopped_can_be_resumed(router, server, lab):
    rig = await router(lab(models=[PAID]), run_usd=0.02)
    entry = await rig.router.catalog.find("lab/m", False)
    with pytest.raises(TerretError, match="Resume the run") as stopped:
        await rig.choose("auto", prompt="hi", spender=Spender(run_id="r"))
    assert stopped.value.kind is Kind.OVER_BUDGET
    resumed = Spender(run_id="r", resumes=1)
    assert (await rig.router.budgets.headroom(rig.caller.owner, resumed)).refusal(entry, 10) == ""
    server.script("Done.")
    assert (await rig.generate(spender=resumed)).reply


async def test_exploration_has_a_budget_of_its_own(router, server):
    rig = await router(routing={"exploration_daily_usd": 0.5})
    server.always(costing(0.2))
    assert (await rig.generate()).reply and (await rig.generate(exploring=True)).reply
    left = await rig.router.budgets.exploration_left()
    assert left == about(0.3) and least_cost(await rig.router.catalog.find("lab/m", False), 10, exploring=True) > left
    assert "exploration budget" in refused(await rig.generate(exploring=True))
    assert (await rig.generate()).reply


async def test_each_failed_attempt_is_charged_and_the_last_is_reported_as_wasted(router, server):
    rig = await router(daily_usd=1.0)
    server.always(Raw([sse(chunk({"content": "word" * 10}))]))
    parts = await rig.generate(has_fallback=True)
    [retry], [wasted] = parts.of("retry"), parts.of("wasted")
    assert parts.error.kind is Kind.PROVIDER and parts[-1].HasField("wasted")
    assert retry.error and retry.text.startswith(retry.error) and "again" not in retry.error
    assert retry.usage.output_tokens == wasted.output_tokens == 10
    assert await today(rig) == (about(0.002), 0)


async def test_with_a_fallback_a_long_wait_is_not_waited_out(router, server):
    rig = await router(daily_usd=1.0)
    server.script(refusal(429, "Slow down.", Retry_After="20"))
    parts = await rig.generate(has_fallback=True)
    assert parts == [] and "a wait of 20 s" in parts.error.message
    assert await today(rig) == (0, 0)


async def test_the_servers_local_only_setting_covers_every_call(start, server, lab):
    rig = await start(lab(models=MODELS), privacy={"local_only": True})
    assert (await rig.generate()).error.kind is Kind.FORBIDDEN
    assert not server.seen
