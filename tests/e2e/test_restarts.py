"""What outlives a restart, and the settings that need a stack of their own."""

import asyncio
import json
import os
import signal
import threading

import pytest

from tests.support.collector import collector
from tests.support.provider import Reply, call
from tests.support.skills import add_skills, skill
from tests.support.stack import LAB_KEY, Stack, lab_config
from tests.support.user import User


@pytest.fixture(scope="module")
def traces():
    with collector() as listening:
        yield listening


@pytest.fixture(scope="module")
def stack(shared_provider, traces, tmp_path_factory):
    config = f'[agent]\nmax_steps = 3\n[telemetry]\notlp_endpoint = "{traces[0]}"\n{lab_config(shared_provider)}'
    with Stack(tmp_path_factory.mktemp("restarts") / "home", config) as stack:
        yield stack


async def test_one_trace_follows_a_run_through_every_service(stack, user, provider, workspace, traces):
    provider.script(call("write_file", path="a.txt", content="PRIVATE"), "Done.")
    run = await user.start(workspace, "Write PRIVATE.")
    await user.finish(run, approve=True)
    expected = {
        ("gateway", "POST /v1/runs"),
        ("agent-runtime", "invoke_agent terret"),
        ("router", "chat coder"),
        ("approval", "terret.v1.GuardService/CheckCall"),
        ("agent-runtime", "execute_tool write_file"),
    }

    for _ in range(100):
        spans = [(service, span) for service, span in traces[1] if span.trace_id.hex() == run["trace_id"]]
        if expected <= {(service, span.name) for service, span in spans}:
            break
        await asyncio.sleep(0.1)

    assert expected <= {(service, span.name) for service, span in spans}
    assert "PRIVATE" not in str(spans)
    assert LAB_KEY not in str(spans)
    lines = [json.loads(line) for line in (stack.home / "logs" / "agent-runtime.log").read_text().splitlines()]
    (finished,) = [line for line in lines if line["event"] == "run finished" and line["run_id"] == run["run_id"]]
    assert finished["trace_id"] == run["trace_id"]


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


async def test_runs_and_waiting_approvals_outlive_the_stack(stack, user, provider, workspace):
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


async def test_a_run_waits_for_a_router_that_dies_in_mid_reply(stack, user, provider, workspace):
    provider.script(Reply(["Lost", threading.Event()]), "Whole.")
    run = await user.start(workspace)
    delta = await user.until(run, "text_delta")

    os.kill(stack.pid("router"), signal.SIGKILL)

    events = await user.finish(run)
    assert events.one("message_reset")["message_id"] == delta["message_id"]
    assert events.one("message")["text"] == "Whole."
