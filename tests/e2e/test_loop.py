"""The agent's loop, judged by what the provider is sent and what the user is shown."""

import json
import os
import subprocess
import sys
import threading
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.provider import Raw, Reply, call, chunk, sse


def assert_only_appended(requests):
    for earlier, later in pairwise(requests):
        assert later["tools"] == earlier["tools"]
        assert later["messages"][: len(earlier["messages"])] == earlier["messages"]
        assert len(later["messages"]) > len(earlier["messages"])


async def test_a_model_fixes_a_failing_test(user, provider, workspace):
    (workspace / "prices.py").write_text("def with_tax(net):\n    return net - net // 5\n")
    (workspace / "test_prices.py").write_text(
        "from prices import with_tax\n\nassert with_tax(100) == 120\nprint('ok')\n"
    )
    for command in (
        ["init", "-q"],
        ["add", "."],
        ["-c", "user.name=T", "-c", "user.email=t@t.test", "commit", "-qm", "1"],
    ):
        subprocess.run(["git", *command], cwd=workspace, check=True)  # noqa: ASYNC221
    steps = [
        call("shell", command="python -B test_prices.py", read_only=True),
        call("grep", pattern="def with_tax"),
        call("read_file", path="prices.py"),
        call("edit_file", path="prices.py", old="net - net", new="net + net"),
        call("shell", command="python -B test_prices.py"),
    ]
    provider.script(*steps, "The sign was wrong.")
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])

    run = await user.start(workspace, "Fix the failing test.", environment={"PATH": path})
    events = await user.finish(run, approve=True)

    assert (events.status, events.answer) == ("completed", "The sign was wrong.")
    assert events.results == ["error", "ok", "ok", "ok", "ok"]
    edit, tests = events.of("approval_requested")
    assert "+    return net + net // 5" in edit["intent"]["diff"]
    assert tests["intent"]["command"] == "python -B test_prices.py"

    assert len(provider.requests) == 6
    assert_only_appended(provider.requests)
    last = provider.requests[-1]
    assert {tool["function"]["name"] for tool in last["tools"]} == {
        *("read_file", "write_file", "edit_file", "list_files", "glob", "grep", "shell"),
        *("git_status", "git_diff", "git_log", "git_blame", "todo", "ask_user", "read_output", "delegate"),
        *("scratchpad", "remember", "forget", "search_memory"),
        *("background_output", "background_list", "background_stop"),
    }
    assert [message["role"] for message in last["messages"]] == ["system", "user", *["assistant", "tool"] * 5]
    assert last["messages"][1]["content"] == "Fix the failing test."
    assert [message["tool_calls"] for message in last["messages"][2::2]] == [[step] for step in steps]
    assert [message["tool_call_id"] for message in last["messages"][3::2]] == [step["id"] for step in steps]
    failed, found, source, _, passed = provider.results()
    assert "AssertionError" in failed
    assert "prices.py" in found
    assert source == "def with_tax(net):\n    return net - net // 5\n"
    assert "ok" in passed

    stored = await user.get(f"/v1/runs/{run['run_id']}")
    assert stored["workspace"] == str(workspace)
    assert (stored["model"], stored["input_tokens"], stored["output_tokens"]) == ("lab/coder", 600, 60)
    assert stored["cost_usd"] == pytest.approx(0.0012) == events.one("run_finished")["cost_usd"]
    assert stored["changed_files"] == ["prices.py"]
    assert stored["approval_ids"] == [edit["approval_id"], tests["approval_id"]]


async def test_a_session_carries_its_whole_history_into_the_next_turn(user, provider, workspace):
    (workspace / "a.txt").write_text("alpha")
    provider.script(call("read_file", path="a.txt"), "It says alpha.", "Five letters.")

    first = await user.run(workspace, "What is in a.txt?")
    await user.run(workspace, "How long is that?", session_id=first[0]["session_id"], mode="accept-all")

    assert_only_appended(provider.requests)
    assert [(m["role"], m["content"]) for m in provider.requests[-1]["messages"][-3:]] == [
        ("tool", "alpha"),
        ("assistant", "It says alpha."),
        ("user", "How long is that?"),
    ]
    session = await user.get(f"/v1/sessions/{first[0]['session_id']}")
    assert (session["runs"], session["input_tokens"]) == (2, 300)
    assert sum(part["tokens"] for part in session["context_parts"]) == pytest.approx(session["context_used"], abs=3)


async def test_another_model_starts_an_epoch_and_keeps_the_history(user, provider, workspace):
    provider.script("One.", "Two.", "Three.")
    session_id = (await user.run(workspace))[0]["session_id"]

    switched = await user.run(workspace, session_id=session_id, model="lab/narrow")
    stayed = await user.run(workspace, session_id=session_id)

    assert switched.one("epoch_started")["reason"] == "the model changed"
    assert not stayed.of("epoch_started")
    assert [request["model"] for request in provider.requests] == ["coder", "narrow", "narrow"]
    assert provider.requests[-1]["messages"][2]["content"] == "One."


@pytest.mark.parametrize("prompt", ["yes", "/clear", "approve", "!ls", "remember this", "stop"])
async def test_no_word_is_a_trigger(user, provider, workspace, prompt):
    provider.script("Heard.")

    assert (await user.run(workspace, prompt)).answer == "Heard."
    assert provider.requests[0]["messages"][-1] == {"role": "user", "content": prompt}


async def test_text_and_reasoning_arrive_before_the_reply_ends(user, provider, workspace):
    gate = threading.Event()
    provider.script(Reply(["Héllo 🌍", gate, ", world"], reasoning="Greet them."))
    run = await user.start(workspace)

    assert (await user.until(run, "text_delta"))["text"] == "Héllo 🌍"
    # A second watcher comes late, and still gets the message from its start.
    seen = []
    async for event in user.watch(run):
        seen.append(event)
        if event["type"] == "text_delta":
            gate.set()

    deltas = [event for event in seen if event["type"].endswith("_delta")]
    assert [(event["type"], event["offset"], event["text"]) for event in deltas] == [
        ("reasoning_delta", 0, "Greet them."),
        ("text_delta", 0, "Héllo 🌍"),
        ("text_delta", 7, ", world"),
    ]
    assert not any("seq" in event for event in deltas)
    message = seen[-2]
    assert (message["message_id"], message["text"]) == (deltas[0]["message_id"], "Héllo 🌍, world")


async def test_reads_run_at_the_same_time_and_answer_in_order(user, provider, workspace):
    wait = "for i in $(seq 500); do [ -e {} ] && echo {} && exit; sleep 0.02; done; exit 1"
    slow = call("shell", command=wait.format("go", "slow"), read_only=True)
    quick = call("shell", command="echo quick", read_only=True)
    provider.script([slow, quick], "Done.")
    run = await user.start(workspace)

    # The first call cannot end until the second has.
    assert (await user.until(run, "tool_finished"))["call_id"] == quick["id"]
    (workspace / "go").touch()

    assert (await user.finish(run)).results == ["ok", "ok"]
    assert [result.split()[0] for result in provider.results()] == ["slow", "quick"]


async def test_a_change_waits_for_the_calls_before_it_and_holds_those_after(user, provider, workspace):
    (workspace / "a.txt").write_text("one")
    read = {"path": "a.txt"}
    edit = call("edit_file", **read, old="one", new="two")
    provider.script([call("read_file", **read), edit, call("read_file", **read)], "Done.")

    await user.run(workspace, approve=True)

    assert provider.results()[::2] == ["one", "two"]


@pytest.mark.parametrize(
    ("name", "arguments", "told"),
    [
        ("write_file", '{"path": "made.txt", "content": "cut', "Invalid JSON"),
        ("write_file", "{'path': 'made.txt', 'content': 'x'}", "Invalid JSON"),
        ("write_file", '{"path": "made.txt", "content": "x"}{}', "Invalid JSON"),
        ("write_file", '{"path": "made.txt", "content": 5}', "content: Input should be a valid string"),
        ("write_file", '{"path": "made.txt", "content": "x", "mode": "accept-all"}', "mode: Extra inputs"),
        ("write_file", '["made.txt", "x"]', "should be an object"),
        ("write_file", "", "path: Field required"),
        ("write_file", "[" * 100_000, "Invalid JSON"),
        ("make_file", '{"path": "made.txt"}', "no tool named 'make_file'"),
    ],
    ids=lambda value: value[:30],
)
async def test_wrong_arguments_are_reported_and_never_run(user, provider, workspace, name, arguments, told):
    provider.script(call(name, arguments), "Sorry.")

    events = await user.run(workspace, mode="accept-all")

    assert (events.status, events.results) == ("completed", ["error"])
    assert events.one("tool_called")["arguments"] == arguments
    assert told in provider.results()[0]
    assert not list(workspace.iterdir())


async def test_a_call_that_the_output_limit_cut_off_is_not_run_even_if_it_parses(user, provider, workspace):
    calls = [call("write_file", path=name, content="x") for name in ("whole.txt", "cut.txt")]
    provider.script(Reply(calls=calls, finish="length"), "Sorry.")

    events = await user.run(workspace, mode="accept-all")

    assert events.results == ["ok", "error"]
    assert "cut off" in provider.results()[1]
    assert [file.name for file in workspace.iterdir()] == ["whole.txt"]


async def test_a_cut_off_answer_is_continued_but_not_for_ever(user, provider, workspace):
    provider.script(Reply("First half", finish="length"), "second half.")
    assert (await user.run(workspace)).status == "completed"
    assert "cut off" in provider.requests[1]["messages"][-1]["content"]

    provider.script(*[Reply("On and on", finish="length")] * 9)
    events = await user.run(workspace)
    assert (events.status, len(provider.requests)) == ("failed", 3)
    assert "output limit" in events.one("run_finished")["error"]


async def test_a_filtered_reply_is_not_a_finished_answer(user, provider, workspace):
    provider.script(Reply("Well,", finish="content_filter"))

    assert "content filter" in (await user.run(workspace)).one("run_finished")["error"]


async def test_a_call_id_used_twice_is_made_unique(user, provider, workspace):
    same = call("list_files") | {"id": "call_0"}
    provider.script(same, same, "Done.")

    events = await user.run(workspace)

    ids = [event["call_id"] for event in events.of("tool_called")]
    assert len(set(ids)) == 2
    assert [message["tool_call_id"] for message in provider.requests[-1]["messages"][3::2]] == ids


@pytest.mark.parametrize(("model", "tokens"), [("lab/coder", 25_000), ("lab/narrow", 2_000)])
async def test_a_long_result_is_capped_and_the_rest_stays_readable(user, provider, workspace, model, tokens):
    whole = "".join(f"línea {number}\n" for number in range(30_000))
    (workspace / "big.txt").write_text(whole)
    cat = call("shell", command="cat big.txt", read_only=True)
    middle = len(whole[: whole.index("línea 15000")].encode())
    provider.script(cat, call("read_output", call_id=cat["id"], offset=middle), "Done.")

    events = await user.run(workspace, model=model)

    capped, more = provider.results()
    assert all(tokens * 2 < len(result.encode()) <= tokens * 3 for result in (capped, more))
    assert capped.startswith("línea 0\n")
    assert "línea 29999" in capped
    assert f'call read_output with call_id "{cat["id"]}"' in capped
    assert more.startswith("línea 15000\n")
    assert whole.strip() in (await user.get(f"/v1/runs/{events[0]['run_id']}/outputs/{cat['id']}"))["text"]


async def test_nul_and_events_larger_than_a_nats_message_are_kept_whole(user, provider, workspace):
    prompt, answer = "a\0b", "\0" + "long " * 300_000
    provider.script(Reply([answer[start : start + 50_000] for start in range(0, len(answer), 50_000)]))

    events = await user.run(workspace, prompt, input="x" * 1_200_000, model="lab/vast")

    assert events.one("run_started")["prompt"] == prompt
    assert events.answer == answer


async def test_the_todo_list_reaches_the_user(user, provider, workspace):
    items = [{"text": "Read", "status": "done"}, {"text": "Fix", "status": "in_progress"}]
    provider.script(call("todo", items=items), "Done.")

    assert (await user.run(workspace)).one("tool_finished")["todos"] == items


async def test_a_question_waits_for_its_first_answer(user, provider, workspace):
    provider.script(call("ask_user", question="Which port?", options=["80", "8080"]), "Using it.")
    run = await user.start(workspace)
    question = await user.until(run, "question_asked")
    assert (question["text"], question["options"]) == ("Which port?", ["80", "8080"])

    await user.post(f"/v1/runs/{run['run_id']}/answer", text="8080")
    await user.post(f"/v1/runs/{run['run_id']}/answer", expect=409, text="80")

    assert (await user.finish(run)).status == "completed"
    assert provider.results() == ["The user answered: 8080"]


async def test_a_question_fails_an_unattended_run_and_the_session_goes_on(user, provider, workspace):
    provider.script(call("ask_user", question="Which port?"), "Fine.")

    events = await user.run(workspace, unattended=True)

    assert "Which port?" in events.one("run_finished")["error"]
    assert (await user.run(workspace, "Use 80.", session_id=events[0]["session_id"])).status == "completed"
    assert [message["role"] for message in provider.requests[-1]["messages"][-3:]] == ["assistant", "tool", "user"]


async def test_cancelling_hangs_up_on_the_provider_and_discards_the_draft(user, provider, workspace):
    provider.script(Raw([sse(chunk({"content": "Half"})), threading.Event()]), "Again.")
    run = await user.start(workspace)
    delta = await user.until(run, "text_delta")

    await user.post(f"/v1/runs/{run['run_id']}/cancel")

    events = await user.finish(run)
    assert events.status == "cancelled"
    assert events.one("message_reset")["message_id"] == delta["message_id"]
    assert provider.hung_up.wait(10)
    await user.run(workspace, "More.", session_id=run["session_id"])
    assert "Half" not in json.dumps(provider.requests[-1]["messages"])


async def test_a_cancelled_command_is_reported_as_unknown_with_its_output(user, provider, workspace):
    commands = [call("shell", command="echo begun; sleep 600"), call("shell", command="touch later")]
    provider.script(commands, "I see.")
    run = await user.start(workspace, mode="accept-all")
    await user.until(run, "tool_output")

    await user.post(f"/v1/runs/{run['run_id']}/cancel")

    assert (await user.finish(run)).results == ["unknown", "error"]
    await user.run(workspace, "What happened?", session_id=run["session_id"])
    assert "begun" in provider.results()[0]
    assert not (workspace / "later").exists()


async def test_local_only_sticks_to_the_session(user, provider, workspace):
    provider.script("Noted.", "Leaked.")
    session_id = (await user.run(workspace, local_only=True))[0]["session_id"]

    events = await user.run(workspace, session_id=session_id, model="far/big", local_only=False)

    assert "local" in events.one("run_finished")["error"]
    assert len(provider.requests) == 1
