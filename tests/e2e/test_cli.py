import json
import os
import re
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.cli.terminal import CTRL_C, Terminal
from tests.support.provider import Raw, Reply, call, chunk, sse
from tests.support.stack import TERRET
from tests.support.user import Events


@pytest.fixture
def terret(stack, workspace, provider):
    return lambda *arguments, **options: stack.terret(*arguments, cwd=workspace, **options)


@pytest.fixture
def spawn(stack, workspace, provider):
    with ExitStack() as processes:

        def start(*arguments, stdin=subprocess.DEVNULL):
            pipes = {"stdin": stdin, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
            process = subprocess.Popen([TERRET, *arguments], cwd=workspace, env=stack.env, text=True, **pipes)
            processes.enter_context(process)
            processes.callback(process.kill)
            return process

        yield start


def next_event(process, kind):
    return next(event for event in map(json.loads, process.stdout) if event["type"] == kind)


def next_line(stream, text):
    return next(line for line in stream if text in line)


def said(provider):
    return "\n".join(m["content"] for m in provider.requests[-1]["messages"] if m["role"] == "user")


def test_a_pipe_gets_the_answer_alone(terret, provider, workspace):
    (workspace / "notes.txt").write_text("plover\n")
    broken = Raw([sse(chunk({"content": "A false start.\n\nMore\n"}))])
    cut = Reply("It is **plo", finish="length")
    answer = "ver**.\x1b]0;x\x07\n\n\tcode"
    provider.script(Reply("Let me look.", [call("read_file", path="notes.txt")]), broken, cut, answer)
    done = terret("run", "What is in it?", input="\ufeffpiped\r\ntext\r\n")
    assert done.stdout == "It is **plover**.\n\n\tcode\n"
    assert "Let me look." in done.stderr
    assert "Read notes.txt" in done.stderr
    assert "\x1b" not in done.stderr
    assert "piped\ntext" in said(provider)


def test_json_waits_through_an_approval_and_the_run_is_on_record(terret, spawn, provider, workspace):
    provider.script(call("write_file", path="a", content="new\n"), call("shell", command="touch b"), "Done \u202e\x9b.")
    process = spawn("run", "--json", "Write")
    asked = next_event(process, "approval_requested")
    (listed,) = json.loads(terret("approvals", "list", "--run", asked["run_id"], "--json").stdout)
    assert listed["approval_id"] == asked["approval_id"]
    assert "+new" in terret("approvals", "show", asked["approval_id"]).stdout
    terret("approvals", "approve", asked["approval_id"])
    terret("approvals", "deny", next_event(process, "approval_requested")["approval_id"], "--reason", "not now")
    line = next_line(process.stdout, '"text":"Done')
    assert line.isascii()
    assert json.loads(line)["text"] == "Done \u202e\x9b."
    assert next_event(process, "run_finished")["status"] == "completed"
    assert process.wait() == 0
    assert "not now" in provider.results()[-1]

    shown = terret("runs", "show", asked["run_id"]).stdout
    for text in str(workspace), "lab/coder", "300 in, 30 out", "$0.0006", "denied: $ touch b", "❯ Write", "Done ":
        assert text in shown
    record = json.loads(terret("runs", "show", asked["run_id"], "--json").stdout)
    assert record["changed_files"] == ["a"]
    assert [each["status"] for each in record["approvals"]] == ["approved", "denied"]
    followed = terret("runs", "follow", asked["run_id"], "--json").stdout
    assert list(map(json.loads, followed.splitlines())) == record["events"]


def test_without_a_terminal_it_says_how_to_approve_and_a_question_fails(terret, spawn, provider):
    provider.script(call("shell", command="touch a"), call("ask_user", question="Which?"))
    process = spawn("run", "Go")
    terret(*next_line(process.stderr, "terret approvals approve").split()[1:])
    assert process.wait() == 1
    assert process.stdout.read() == ""


def test_ctrl_c_cancels_a_run_but_not_one_that_is_only_followed(spawn, provider):
    provider.script(Reply(["Begun", threading.Event()]))
    process = spawn("run", "--json", "Go")
    follower = spawn("runs", "follow", "--json", next_event(process, "text_delta")["run_id"])
    next_event(follower, "run_started")
    follower.send_signal(signal.SIGINT)
    assert follower.wait() == 130
    assert not provider.hung_up.is_set()
    process.send_signal(signal.SIGINT)
    assert next_event(process, "run_finished")["status"] == "cancelled"
    assert process.wait() == 130
    assert provider.hung_up.wait(10)


@pytest.mark.slow
def test_continue_goes_on_and_lists_say_when_there_are_more(terret, provider, workspace):
    provider.script("One.", "Two.")
    terret("run", input="The first, piped.")
    terret("run", "--continue", os.fsdecode(b"The second \xff."))
    assert "The first, piped." in said(provider)
    assert "The second \ufffd." in said(provider)
    page = terret("runs", "list", "-w", workspace, "--limit", 1)
    assert "The second" in page.stdout
    cursor = page.stderr.partition("--cursor ")[2].split()[0]
    (older,) = json.loads(terret("runs", "list", "-w", workspace, "--cursor", cursor, "--json").stdout)
    assert older["prompt"] == "The first, piped."


@pytest.mark.slow
def test_slow_input_is_waited_for_and_late_input_is_reported(spawn, provider):
    gate = threading.Event()
    provider.script("Slow.", Reply([gate, "Late."]))
    slow = spawn("run", "Go", "--stdin", stdin=subprocess.PIPE)
    next_line(slow.stderr, "Waiting for piped input")
    assert slow.communicate("at last")[0] == "Slow.\n"
    assert "at last" in said(provider)
    late = spawn("run", "Go", stdin=subprocess.PIPE)
    next_line(late.stderr, "goes on without it")
    late.stdin.write("too late")
    late.stdin.flush()
    gate.set()
    assert late.wait() == 1
    assert late.stdout.read() == "Late.\n"
    assert "never saw it" in late.stderr.read()


def test_errors_name_the_cause(terret):
    cases = [
        (["run"], "", "Give a prompt"),
        (["run", "Go"], "x" * (5 << 20), "over 4 MiB"),
        (["run", "Go"], "a\0b", "binary"),
        (["run", "Go", "-w", "missing"], "", "not a folder"),
        (["run", "Go", "--continue", "-w", ".."], "", "no session to continue"),
        (["run", "Go", "--model", "nonesuch"], "", "nonesuch"),
        (["chat"], "", "needs a terminal"),
        (["approvals", "approve", "invented"], "", "invented"),
        (["sessions", "export", "invented"], "", "invented"),
    ]
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda case: terret(*case[0], input=case[1], check=False), cases)
    for (_, _, cause), done in zip(cases, results, strict=True):
        assert done.returncode == 1
        assert cause in done.stderr
        assert "Traceback" not in done.stderr


def test_a_closed_pipe_ends_quietly(spawn, provider):
    gate = threading.Event()
    provider.script(Reply(["Begun", gate, "."]))
    process = spawn("run", "--json", "Go")
    next_event(process, "text_delta")
    process.stdout.close()
    gate.set()
    assert process.stderr.read() == ""
    assert process.wait() == 1


async def test_a_teams_server_is_reached_by_url_and_workspace_name(stack, user, provider, tmp_path):
    folder = tmp_path / "atlas-of-moss"
    folder.mkdir()
    await user.post("/v1/workspaces", path=str(folder))
    provider.script("Remote.")
    elsewhere = {"TERRET_HOME": str(tmp_path / "home")}
    assert "terret up" in stack.terret("runs", "list", env=elsewhere, check=False).stderr
    team = elsewhere | {"TERRET_URL": stack.url, "TERRET_TOKEN": stack.token}
    assert stack.terret("run", "Go", "-w", folder.name, env=team).stdout == "Remote.\n"
    assert folder.name in stack.terret("run", "Go", "-w", "other", env=team, check=False).stderr
    assert not (tmp_path / "home").exists()


def test_models_list_marks_unknown_prices(terret):
    rows = {line.split()[0]: line for line in terret("models", "list").stdout.splitlines()}
    assert "$1 in, $10 out" in rows["lab/coder"]
    assert "price unknown" in rows["far/big"]


@pytest.mark.parametrize("redirection", ["", "> ../answer"])
def test_on_a_terminal_it_asks_even_with_piped_input(stack, provider, workspace, redirection):
    provider.script(call("write_file", path="a", content="new"), call("ask_user", question="Which?"), "The answer.")
    with Terminal(stack, workspace, "-c", f"echo piped | {TERRET} run Go {redirection}", program="sh") as terminal:
        terminal.question("a?")
        assert "+new" in terminal.text
        terminal.press("y")
        terminal.question("Type your answer")
        terminal.say("the blue one")
        assert terminal.exit_status() == 0
        assert "The answer." in ((workspace / "../answer").read_text() if redirection else terminal.text)
    assert (workspace / "a").exists()
    assert "the blue one" in provider.results()[-1]
    assert "piped" in said(provider)


def test_ctrl_c_at_an_approval_cancels_the_run(stack, provider, workspace):
    provider.script(call("write_file", path="a", content="new"))
    with Terminal(stack, workspace, "run", "Go") as terminal:
        terminal.question("a?")
        terminal.press(CTRL_C)
        assert terminal.exit_status() == 130
        assert "Stopped" in terminal.text
    assert not (workspace / "a").exists()


def test_run_steers_a_busy_session_and_a_key_starts_nothing_twice(terret, spawn, provider):
    gate = threading.Event()
    provider.script(Reply(["Begun.", gate]), "Steered.")
    command = "run", "--json", "--idempotency-key", "nightly-1", "Go"
    first = spawn(*command)
    begun = next_event(first, "text_delta")
    second = spawn("run", "--session", begun["session_id"], "--json", "Use blue")
    assert begun["run_id"] in next_line(second.stderr, "steering")
    assert next_event(second, "run_started")["prompt"] == "Go"
    gate.set()
    assert next_event(second, "run_finished")["run_id"] == begun["run_id"]
    assert (first.wait(), second.wait()) == (0, 0)
    assert said(provider).endswith("Use blue")
    assert json.loads(terret(*command).stdout.splitlines()[-1])["run_id"] == begun["run_id"]
    assert len(provider.requests) == 2


@pytest.mark.slow
async def test_a_session_is_exported_forked_compacted_reset_and_deleted(terret, stack, user, provider, workspace):
    provider.script(call("shell", command="seq 60000; echo '```'"), "Counted.\x1b[2J", "The summary.")
    finished = (await user.run(workspace, "Count", mode="accept-all")).one("tool_finished")
    origin, numbers = finished["session_id"], "\n".join(map(str, range(1, 60001)))
    assert numbers not in finished["output"]
    assert numbers in terret("runs", "output", finished["run_id"], finished["call_id"]).stdout
    terret("sessions", "rename", origin, "Big", "numbers")
    markdown = terret("sessions", "export", origin).stdout
    assert markdown.startswith("# Big numbers\n")
    assert f"````\n{numbers}\n```\n" in markdown
    assert "Counted.\n" in markdown

    copy = terret("sessions", "fork", origin).stdout.strip()
    assert "Compacted the context" in terret("sessions", "compact", copy, "the", "count").stderr
    assert "the count" in json.dumps(provider.requests[-1])
    assert "Reset" in terret("sessions", "reset", copy).stderr
    shown = terret("sessions", "show", copy).stdout
    assert re.search(r"Big numbers \(fork\).*\(reset\).*\(compact\) the count.*: Count", shown, re.S)

    assert "--yes" in terret("sessions", "delete", origin, check=False).stderr
    with Terminal(stack, workspace, "sessions", "delete", origin) as terminal:
        terminal.question('Delete "Big numbers" and its 1 run')
        terminal.say("y")
        assert terminal.exit_status() == 0
    (left,) = json.loads(terret("sessions", "list", "-w", workspace, "--json").stdout)
    assert left["session_id"] == copy
    terret("sessions", "export", copy, "-o", "../copy.JSONL")
    events = Events(map(json.loads, (workspace / "../copy.JSONL").read_text().splitlines()))
    assert [event["kind"] for event in events.of("run_started")] == ["turn", "compact", "reset"]
    assert numbers in events.one("tool_finished")["output"]


@pytest.mark.slow
async def test_approve_takes_edits_and_remembers(terret, stack, user, provider, workspace):
    touches = [call("shell", command=f"touch {name}") for name in "bbdd"]
    provider.script(call("write_file", path="a", content="red\n"), *touches, "Done.")
    run = await user.start(workspace)
    asked = await user.until(run, "approval_requested")
    assert re.search(
        r"pending +in 2[34]h .*confirm, \w+ risk", terret("approvals", "list", "--run", run["run_id"]).stdout
    )
    approve = "approvals", "approve", asked["approval_id"], "--edit"
    assert "still waits" in terret(*approve, env={"VISUAL": "true"}, check=False).stderr
    terret(*approve, env={"VISUAL": "sed -i s/red/blue/"})
    asked = await user.until(run, "approval_requested", asked["seq"])
    with Terminal(stack, workspace, "approvals", "approve", asked["approval_id"], "--edit") as terminal:
        terminal.see("› touch b")
        assert "$ touch b" in terminal.text
        terminal.say("\x7fc")
        assert terminal.exit_status() == 0
    asked = await user.until(run, "approval_requested", asked["seq"])
    terret("approvals", "approve", asked["approval_id"], "--arguments", '{"command": "touch e"}')
    asked = await user.until(run, "approval_requested", asked["seq"])
    assert "Remembered" in terret("approvals", "approve", asked["approval_id"], "--remember", "session").stdout
    assert (await user.finish(run, after=asked["seq"])).results == ["ok", "ok"]
    assert {path.name: path.read_text() for path in workspace.iterdir()} == {"a": "blue\n", "c": "", "d": "", "e": ""}


@pytest.mark.slow
async def test_watch_shows_runs_approvals_and_cost_as_they_change(spawn, stack, user, provider, workspace):
    provider.script(call("shell", command="touch watched"), "Done.")
    lines, updates = spawn("watch"), spawn("watch", "--json")
    with Terminal(stack, workspace, "watch", columns=140) as live:
        next_event(updates, "snapshot")
        next_line(lines.stdout, "Today:")
        live.see("Today:")
        live.raw = b""
        run = await user.start(workspace, "Be watched")
        asked = await user.until(run, "approval_requested")
        assert "$ touch watched" in next_line(lines.stdout, asked["approval_id"])
        live.see("$ touch watched")
        assert b"\a" in live.raw
        await user.finish(run)
        live.until(lambda: re.search(f"{run['run_id']} +completed.*Be watched", live.text))
        live.lose("$ touch watched")
        assert "denied" in next_line(lines.stdout, asked["approval_id"])
        live.press(CTRL_C)
        assert live.exit_status() == 0
