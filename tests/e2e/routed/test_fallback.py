"""A run that changes its model: after a failure, an overflow or a change of settings. And one that meets a budget."""

import os
import signal
import threading

import pytest

from tests.e2e.routed.support import HARD, error, notices, sent
from tests.support.model_server import ollama_reply, refusal, shown, stream
from tests.support.provider import Raw, Reply, call, chunk, sse


def quota_error(*pieces):
    deltas = [{"role": "assistant"}, *({"content": piece} for piece in pieces)]
    return Raw([*(sse(chunk(delta)) for delta in deltas), sse({"error": {"code": 429, "message": "Quota is gone"}})])


async def test_an_error_inside_a_stream_before_any_text_falls_back_unseen(user, site, workspace):
    site.top.always(quota_error())
    site.spare.script("From the spare.")
    events = await user.run(workspace, HARD)

    assert (site.route(events), events.answer, events.status) == (["top", "spare"], "From the spare.", "completed")
    assert not events.of("message_reset")
    assert "Quota is gone" in events.one("model_failed")["error"]
    assert f"Going on with {site.model('spare')}" in notices(events)
    assert [epoch["model"] for epoch in events.of("epoch_started")] == [site.model("top"), site.model("spare")]
    first, second = (event["choice"] for event in events.of("route_chosen"))
    assert [candidate["model"] for candidate in first["candidates"][:2]] == [site.model("top"), site.model("spare")]
    assert "Quota is gone" in second["rejected"][0]["reason"]
    assert (await user.get(f"/v1/runs/{events[0]['run_id']}"))["model"] == site.model("spare")


async def test_an_error_after_text_resets_the_message_and_is_paid_for(user, site, workspace):
    site.top.always(quota_error("One ", "two ", "three"))
    site.spare.script("From the spare.")
    events = await user.run(workspace, HARD)

    assert (site.route(events), events.answer) == (["top", "spare"], "From the spare.")
    resets = events.of("message_reset")
    kept = events.one("message")
    assert {delta["message_id"] for delta in events.of("text_delta")} <= {e["message_id"] for e in [*resets, kept]}
    assert resets[-1]["seq"] < events.one("model_failed")["seq"]
    assert "One two" not in sent(site.spare)
    assert all(reset["usage"]["cost_usd"] > 0 for reset in resets)
    spent = sum(event["usage"]["cost_usd"] for event in [*resets, kept])
    assert events.one("run_finished")["cost_usd"] == pytest.approx(spent)


async def test_a_fallback_in_a_tool_loop_drops_signed_reasoning_and_outlives_its_worker(stack, user, site, workspace):
    signed = call("list_files") | {"index": 0, "extra_content": {"google": {"thought_signature": "S1"}}}
    site.top.script(stream({"tool_calls": [signed]}), refusal(400, "Broken"))
    site.spare.script(call("write_file", path="a", content="A"), "Done.")
    run = await user.start(workspace, HARD)
    waiting = await user.until(run, "approval_requested")
    # The other worker has only the log to go by.
    holder = stack.holder(run)
    os.kill(holder, signal.SIGTERM)
    await user.post(f"/v1/approvals/{waiting['approval_id']}/approve")
    events = await user.finish(run, approve=None)

    assert (site.route(events), events.results, events.status) == (["top", "spare"], ["ok", "ok"], "completed")
    assert "S1" in sent(site.top)
    assert "S1" not in sent(site.spare)


async def test_a_named_model_has_no_fallback(user, site, workspace):
    site.top.script(refusal(400, "Broken"))
    assert "Broken" in error(await user.run(workspace, HARD, model=site.model("top")))
    assert site.spare.seen + site.home.seen == []


async def test_with_no_model_left_the_run_fails_with_every_cause(user, site, workspace):
    for server, cause in (site.top, "Cause A"), (site.spare, "Cause B"), (site.home, "Cause C"):
        server.script(refusal(400, cause))
    text = error(await user.run(workspace, HARD))
    assert [text.count(f"Cause {letter}") for letter in "ABC"] == [1, 1, 1]


async def test_fallback_is_bounded(user, site, workspace):
    models = site.providers["top"]["models"]
    models += [models[0] | {"id": f"m{number}"} for number in range(9)]
    site.set()
    for server in site.top, site.spare, site.home:
        server.always(refusal(400, "Broken"))
    events = await user.run(workspace, HARD)
    assert "stops after 6 models" in error(events)
    assert len({event["model"] for event in events.of("model_failed")}) == len(events.of("route_chosen")) == 6


async def test_a_model_that_failed_earlier_comes_back_when_it_is_the_last(user, site, workspace):
    del site.providers["home"]
    site.set()
    site.top.script(refusal(400, "Hiccup"), "Back.")
    site.spare.script(call("list_files"), refusal(400, "Broken"))
    events = await user.run(workspace, HARD)
    assert (site.route(events), events.answer) == (["top", "spare", "top"], "Back.")


async def test_a_smaller_window_is_compacted_for_and_gets_its_own_tools(user, site, workspace):
    (workspace / "long.txt").write_text("a line of text\n" * 3000)
    site.change("spare", context=8000, tools=False, strength=0.9)
    site.top.script(call("read_file", path="long.txt"), refusal(400, "Broken"))
    site.spare.always(lambda body: '{"answer": "Done."}' if len(str(body)) < 8000 * 4 else refusal(400, "Too much"))
    events = await user.run(workspace, HARD)

    assert site.route(events) == ["top", "spare"]
    assert events.one("compacted")["window"] == 8000
    assert [epoch["native_tools"] for epoch in events.of("epoch_started")] == [True, False]
    session = await user.get(f"/v1/sessions/{events[0]['session_id']}")
    assert (session["model"], session["context"]) == (site.model("spare"), 8000)
    assert session["context_used"] < 8000


async def test_a_request_that_overflows_a_routed_model_moves_to_a_larger_window(user, site, workspace):
    site.change("spare", context=200_000)
    site.top.always(refusal(400, "This model's maximum context length is 1024 tokens."))
    site.spare.script("It fits here.")
    events = await user.run(workspace, HARD)
    assert (site.route(events), events.answer) == (["top", "spare"], "It fits here.")
    assert "does not fit" in notices(events)


async def test_a_steered_turn_keeps_its_model_and_a_new_dialect_starts_an_epoch(user, site, workspace):
    gate = threading.Event()
    site.top.script(Reply(["Thinking", gate]), "Hello.", ollama_reply("Again."))
    run = await user.start(workspace, HARD, preference="balanced")
    await user.until(run, "text_delta")
    await user.start(workspace, "hi", session_id=run["session_id"], preference="cheapest")
    gate.set()
    events = await user.finish(run)
    assert (site.route(events), events.answer) == (["top"], "Hello.")
    assert events.one("route_chosen")["choice"]["preference"] == "balanced"

    site.top.pulled = {"m": shown()}
    site.providers["top"] |= {"dialect": "ollama", "base_url": site.top.root}
    site.set()
    events = await user.run(workspace, "go on", session_id=run["session_id"])
    assert (events.one("epoch_started")["reason"], events.answer) == ("the dialect changed", "Again.")


async def test_a_compaction_stays_on_the_sessions_model_until_that_fails(user, site, workspace):
    site.top.script("Done.", refusal(400, "Broken"))
    site.spare.script("The summary.")
    session_id = (await user.run(workspace, HARD, preference="balanced"))[0]["session_id"]
    site.set(routing={"preference": "cheapest"})
    site.change("top", output_price=20.0)
    site.change("home", output_price=100.0)
    events = await user.finish(await user.post(f"/v1/sessions/{session_id}/compact"))
    assert (site.route(events), events.one("compacted")["summary"]) == (["top", "spare"], "The summary.")


async def test_a_cancelled_reply_is_counted_by_an_estimate(user, site, workspace):
    site.top.script(Reply(["word " * 60, threading.Event()]))
    run = await user.start(workspace, HARD)
    await user.until(run, "text_delta")
    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    end = (await user.finish(run)).one("run_finished")

    assert (end["status"], end["estimated"], end["output_tokens"]) == ("cancelled", True, 100)
    assert 0.8 < end["input_tokens"] / (len(site.top.bodies[0]) / 3) < 1.2
    assert end["cost_usd"] == pytest.approx((end["input_tokens"] + 1000) / 1e6)


async def test_a_run_pauses_at_its_budget_and_goes_on_when_told_to(user, site, workspace):
    site.top.script(Reply(calls=[call("list_files")], usage=(4000, 4500)), "Done.")
    run = await user.start(workspace, HARD, model=site.model("top"), budget_usd=0.05)
    paused = await user.until(run, "run_paused")
    assert paused["over_budget"]
    assert "$0.05" in paused["text"]
    assert len(site.top.requests) == 1

    await user.post(f"/v1/runs/{run['run_id']}/answer")
    assert (await user.finish(run)).answer == "Done."


async def test_a_budget_can_stop_a_run_before_its_first_route(user, site, workspace):
    del site.providers["home"]
    site.set(budget={"daily_usd": 0.0})
    assert "no terminal" in error(await user.run(workspace, HARD, unattended=True))

    (workspace / "a.txt").write_text("Attached text.")
    run = await user.start(workspace, f"{HARD} @a.txt")
    paused = await user.until(run, "run_paused")
    await user.post(f"/v1/runs/{run['run_id']}/answer")
    await user.until(run, "run_paused", after=paused["seq"])
    assert site.top.requests + site.spare.requests == []

    site.set(budget={})
    site.top.script("Done.")
    await user.post(f"/v1/runs/{run['run_id']}/answer", text="Be brief.")
    assert (await user.finish(run)).answer == "Done."
    assert "Attached text." in sent(site.top)
    assert "Be brief." in sent(site.top)


async def test_a_summary_waits_for_the_budget_rather_than_become_an_outline(user, site, workspace):
    site.change("top", context=12_000)
    site.top.script(Reply("long " * 4000, usage=(9000, 4000)))
    first = await user.run(workspace, HARD, model=site.model("top"))
    site.top.script("The summary.", "Done.")
    site.set(budget={"daily_usd": 0.0})
    run = await user.start(workspace, "go on", session_id=first[0]["session_id"])
    await user.until(run, "run_paused")
    assert site.top.requests == []

    site.set(budget={})
    site.top.always("The summary.")
    await user.post(f"/v1/runs/{run['run_id']}/answer")
    assert (await user.finish(run)).one("compacted")["summary"] == "The summary."


async def test_a_wrong_budget_is_refused(user, workspace):
    refused = await user.start(workspace, budget_usd=-1, expect=400)
    assert "budget_usd" in refused["error"]["message"]
