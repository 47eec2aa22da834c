"""What outlives a restart, and the settings that need a stack of their own."""

import asyncio
import json
import os
import signal
import threading

import pytest

from terret.foundation.following import looks
from terret.foundation.wiring import POSTGRES_URL
from tests.support.collector import attributes, collector
from tests.support.provider import Reply, call
from tests.support.skills import add_skills, skill
from tests.support.stack import LAB_KEY, Stack, lab_config
from tests.support.tables import sql
from tests.support.user import User

# They need a stack of their own.
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def traces():
    with collector() as listening:
        yield listening


@pytest.fixture(scope="module")
def stack(shared_provider, traces, tmp_path_factory):
    config = f'[agent]\nmax_steps = 3\n[telemetry]\notlp_endpoint = "{traces.url}"\n{lab_config(shared_provider)}'
    config += "[retention]\nsessions_days = 60\napprovals_days = 7\ncalls_days = 31\ntokens_days = 7\n"
    env = {"OTEL_METRIC_EXPORT_INTERVAL": "1000", "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue"}
    with Stack(tmp_path_factory.mktemp("restarts") / "home", config, env) as stack:
        yield stack


def trace_of(traces, run):
    """By service and name, once the run's own span has come, and the gateway's and the router's."""

    def spans():
        return {(service, span.name): span for service, span in traces.spans if span.trace_id.hex() == run["trace_id"]}

    traces.wait_for(
        lambda: (
            spans().keys() >= {("gateway", "POST /v1/runs"), ("router", "chat coder")}
            and any("terret.run.status" in attributes(span) for span in spans().values())
        )
    )
    return spans()


async def test_one_trace_follows_a_run_through_every_service(stack, user, provider, workspace, traces):
    provider.script(call("write_file", path="PRIVATE.txt", content="PRIVATE"), "Done: PRIVATE.")
    run = await user.start(workspace, "Write PRIVATE.")
    await user.until(run, "approval_requested")

    def waiting():
        runs = traces.points("terret.runs.unfinished", {"terret.run.status": "waiting"})
        return [point.as_int for point in runs + traces.points("terret.approvals.waiting", {"terret.kind": "call"})]

    # Each of two workers, and the approval service.
    traces.wait_for(lambda: waiting() == [1, 1, 1])
    assert waiting() == [1, 1, 1]
    finished = (await user.finish(run, approve=True)).one("run_finished")
    await user.get("/v1/runs/PRIVATE", expect=404)
    await user.get("/v1/PRIVATE", expect=404, search="PRIVATE")

    spans = trace_of(traces, run)
    assert spans.keys() >= {
        ("gateway", "POST /v1/runs"),
        ("agent-runtime", "invoke_agent terret"),
        ("router", "chat coder"),
        ("approval", "terret.v1.GuardService/CheckCall"),
        ("agent-runtime", "execute_tool write_file"),
    }
    model = {"gen_ai.operation.name": "chat", "gen_ai.provider.name": "lab", "gen_ai.request.model": "coder"}
    chat = attributes(spans["router", "chat coder"])
    assert chat.items() >= (model | {"gen_ai.conversation.id": run["session_id"]}).items()
    assert chat["gen_ai.usage.input_tokens"] > 0 and chat["gen_ai.response.finish_reasons"][0] in ("stop", "tool_call")
    assert attributes(spans["agent-runtime", "invoke_agent terret"])["terret.run.status"] == "completed"
    assert traces.headers["x-team"] == "blue"

    missing = {"http.response.status_code": 404, "http.route": "/v1/runs/{run_id}"}
    counts = [
        ("gen_ai.client.operation.duration", model, 2),
        ("gen_ai.client.operation.time_to_first_chunk", model, 2),
        ("terret.tool.duration", {"gen_ai.tool.name": "write_file"}, 1),
        ("http.server.request.duration", missing, 1),
        ("rpc.server.call.duration", {"rpc.response.status_code": "NOT_FOUND"}, 1),
    ]

    def counted():
        return [(name, labels, sum(p.count for p in traces.points(name, labels))) for name, labels, _ in counts]

    traces.wait_for(lambda: counted() == counts and traces.points("terret.runs.finished"))
    assert counted() == counts
    (tokens,) = traces.points("gen_ai.client.token.usage", model | {"gen_ai.token.type": "input"})
    assert tokens.sum == finished["input_tokens"]
    assert traces.points("terret.model.cost")[0].as_double == pytest.approx(finished["cost_usd"])
    assert [point.as_int for point in traces.points("terret.runs.finished")] == [1]
    traces.wait_for(lambda: any(span.name == "GET" for _, span in traces.spans))
    sent = str([traces.spans, traces.metrics])
    assert "PRIVATE" not in sent and LAB_KEY not in sent and run["run_id"] not in str(traces.metrics)
    lines = [json.loads(line) for line in (stack.home / "logs" / "agent-runtime.log").read_text().splitlines()]
    (finished,) = [line for line in lines if line["event"] == "run finished" and line["run_id"] == run["run_id"]]
    assert finished["trace_id"] == run["trace_id"]


async def test_prompt_text_is_traced_when_asked_for_but_never_a_local_only_one(
    user, provider, workspace, traces, config_file
):
    config_file.write_text(config_file.read_text().replace("[telemetry]", "[telemetry]\nprompt_text = true"))
    provider.script("UNSEEN reply.", "A reply.")
    kept = await user.start(workspace, "UNSEEN prompt.", local_only=True)
    await user.finish(kept)
    shown = await user.start(workspace, "x" * 20_000)
    await user.finish(shown)

    chat = attributes(trace_of(traces, shown)["router", "chat coder"])
    (asked,), (answer,) = (json.loads(chat[f"gen_ai.{side}.messages"]) for side in ("input", "output"))
    assert asked["role"] == "user" and asked["parts"][0]["content"].endswith("x… (cut, of 20,000 characters)")
    assert answer == {"role": "assistant", "parts": [{"type": "text", "content": "A reply."}], "finish_reason": "stop"}
    assert ("router", "chat coder") in trace_of(traces, kept) and "UNSEEN" not in str(traces.spans)


async def test_the_step_limit_pauses_a_run_or_fails_an_unattended_one(user, provider, workspace):
    provider.script(*(call("list_files") for _ in range(4)), "Done.")
    run = await user.start(workspace)
    assert "agent.max_steps" in (await user.until(run, "run_paused"))["text"]
    assert len(provider.requests) == 3
    await user.post(f"/v1/runs/{run['run_id']}/answer")
    assert (await user.finish(run)).status == "completed"

    provider.script(*(call("list_files") for _ in range(4)), "Done.")
    assert "agent.max_steps" in (await user.run(workspace, unattended=True)).one("run_finished")["error"]


async def test_a_run_goes_on_without_the_skill_service(stack, add_user, provider, workspace):
    user = await add_user("admin")
    await add_skills(user, skill("look", "Look.", "Only look.", allowed_tools="Read"), skill("other", "Other."))
    await user.request("PATCH", "/v1/skills/look", json={"pinned": True})
    provider.script("First.", call("write_file", path="a", content="A"), "Second.")
    session = {"session_id": (await user.run(workspace))[0]["session_id"], "mode": "accept-all"}

    os.kill(frozen := stack.pids("skill")[0], signal.SIGSTOP)
    try:
        events, refusal = await asyncio.gather(
            user.run(None, **session), user.start(workspace, skills=["other"], expect=409)
        )
    finally:
        os.kill(frozen, signal.SIGCONT)

    assert (events.answer, events.results) == ("Second.", ["denied"]) and not events.of("epoch_started")
    assert "The skill service does not answer" in events.one("notice")["text"]
    assert "The skill other cannot be loaded" in json.dumps(refusal)


_AGE = """
UPDATE agent_runtime.runs SET finished_at = finished_at - interval '{days} days' WHERE id = '{run_id}';
UPDATE agent_runtime.operations SET created_at = created_at - interval '{days} days' WHERE run_id = '{run_id}';
UPDATE approval.approvals SET decided_at = decided_at - interval '{days} days' WHERE run_id = '{run_id}';
UPDATE router.calls SET started_at = started_at - interval '{days} days' WHERE run_id = '{run_id}';
"""


async def spend(user):
    report = await user.get("/v1/usage", days=100, by="day")
    rows = [row | {"cost_usd": round(row["cost_usd"], 9)} for row in report["rows"]]
    return rows, report["budgets"]


@pytest.fixture
async def aged(stack, add_user, provider, tmp_path):
    """Another user's work, of several ages. Gives a check that a start has applied the retention settings to it."""
    ann, database = await add_user("admin"), stack.wiring()[POSTGRES_URL]

    async def age(run, days):
        await spend(ann)
        await sql(database, _AGE.format(**run, days=days))
        return run

    async def finished(days):
        provider.script(call("shell", command="touch file"), "Done.")
        await ann.finish(run := await ann.start(tmp_path / "aged", "An antique."), approve=True)
        return await age(run, days)

    (tmp_path / "aged").mkdir()
    old, resumed, recent, fresh = [await finished(days) for days in (90, 90, 10, 1)]
    fork = await ann.post(f"/v1/sessions/{old['session_id']}/fork")
    provider.script(call("shell", command="touch one"), call("shell", command="touch two"))
    waiting = await ann.start(None, session_id=resumed["session_id"])
    first = await ann.until(waiting, "approval_requested")
    await ann.post(f"/v1/approvals/{first['approval_id']}/approve")
    await ann.until(waiting, "approval_requested", after=first["seq"])
    await age(waiting, 90)
    for name, days in ("long expired", 8), ("just expired", 6):
        token = (await ann.post("/v1/tokens", name=name))["details"]["token_id"]
        expire = "UPDATE gateway.tokens SET expires_at = now() - make_interval(days => $2) WHERE id = $1"
        await sql(database, expire, token, days)
    spent = await spend(ann)
    await sql(
        database,
        ";".join(f"DELETE FROM {name}.schedule" for name in ("agent_runtime", "approval", "router", "gateway")),
    )

    async def left(ann):
        sessions = {each["session_id"] for each in (await ann.get("/v1/sessions"))["sessions"]}
        found = {each["run_id"] for each in (await ann.get("/v1/runs", search="antique"))["runs"]}
        approvals = sorted(each["run_id"] for each in (await ann.get("/v1/approvals", all="true"))["approvals"])
        calls = {row["name"] for row in (await ann.get("/v1/usage", days=100, by="run"))["rows"]}
        query = "SELECT run_id FROM router.outcomes WHERE owner = $1"
        learned = {row[0] for row in await sql(stack.wiring()[POSTGRES_URL], query, ann.name)}
        tokens = [each["name"] for each in (await ann.get("/v1/tokens", ended="true"))["tokens"]]
        return sessions, found, approvals, calls, learned, tokens[:-1]

    async def check():
        kept = {run["run_id"] for run in (resumed, recent, fresh)}
        expected = (
            {each["session_id"] for each in (resumed, recent, fresh, fork)},
            kept,
            [fresh["run_id"], waiting["run_id"], waiting["run_id"]],
            {"", recent["run_id"], fresh["run_id"]},
            kept,
            ["just expired"],
        )
        async with User(stack.url, ann.token, ann.name) as again:
            async for _ in looks(30):
                if await left(again) == expected:
                    break
            assert await left(again) == expected
            assert await spend(again) == spent

    return check


async def test_runs_and_waiting_approvals_outlive_the_stack_but_not_their_retention(
    stack, user, provider, workspace, aged
):
    provider.script("First.", call("shell", command="echo x >> log"), "Second.")
    done = await user.start(workspace)
    events = [event for event in await user.finish(done) if "seq" in event]
    stored = await user.get(f"/v1/runs/{done['run_id']}")
    run = await user.start(workspace, session_id=done["session_id"])
    await user.until(run, "approval_requested")

    stack.down()
    stack.up()

    async with User(stack.url, stack.token) as user:
        assert stored in (await user.get("/v1/runs"))["runs"]
        assert await user.finish(done) == events
        assert (await user.finish(run, approve=True)).answer == "Second."
    assert (workspace / "log").read_text() == "x\n"
    before, after = provider.requests[1:]
    assert after["messages"][:-2] == before["messages"]
    await aged()


async def test_a_run_waits_for_a_router_that_dies_in_mid_reply(stack, user, provider, workspace):
    provider.script(Reply(["Lost", threading.Event()]), "Whole.")
    run = await user.start(workspace)
    delta = await user.until(run, "text_delta")

    os.kill(stack.pid("router"), signal.SIGKILL)

    events = await user.finish(run)
    assert events.one("message_reset")["message_id"] == delta["message_id"]
    assert events.one("message")["text"] == "Whole."
