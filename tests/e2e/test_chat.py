import json
import re
import stat
import threading
from contextlib import ExitStack
from urllib.request import Request, urlopen

import pytest

from tests.cli.proxy import holding_proxy
from tests.cli.terminal import CTRL_C, CTRL_D, CTRL_O, DOWN, ESCAPE, SHIFT_TAB, UP, Terminal
from tests.support.provider import Raw, Reply, call
from tests.support.stack import Stack, lab_config


@pytest.fixture
def chat(stack, workspace, provider):
    with ExitStack() as terminals:

        def open_chat(*arguments, **options):
            terminal = terminals.enter_context(Terminal(stack, workspace, "chat", *arguments, **options))
            terminal.see("────")
            return terminal

        yield open_chat


def said(provider, request=-1):
    return "\n".join(m["content"] for m in provider.requests[request]["messages"] if m["role"] == "user")


def fetch(stack, path):
    """Quicker than a command."""
    with urlopen(Request(stack.url + path, headers={"Authorization": f"Bearer {stack.token}"})) as response:
        return json.load(response)


def latest_run(stack):
    return fetch(stack, "/v1/runs?limit=1")["runs"][0]["run_id"]


def pending(stack):
    return fetch(stack, f"/v1/approvals?run_id={latest_run(stack)}")["approvals"]


def test_a_long_answer_streams_and_stands_once_in_scrollback(chat, provider):
    gate = threading.Event()
    items = [f"1. item {number} is **bold**\n" for number in range(1, 61)]
    code = [f"value_{number} = 1\n" for number in range(40)]
    provider.script(Reply([*items, "\nHalf a sen", gate, "tence.\n```python\n", *code, "```\nDone."], reasoning="Hm."))
    terminal = chat("Go", columns=50, rows=14)
    terminal.see("Half a sen")
    gate.set()
    terminal.idle("100 in, 10 out")
    terminal.see("$0.0002")
    assert re.findall(r"^(\d+)\. item \1 is bold$", terminal.text, re.M) == [str(number) for number in range(1, 61)]
    assert re.findall(r"^value_(\d+) = 1$", terminal.text, re.M) == [str(number) for number in range(40)]
    assert [terminal.text.count(text) for text in ("Hm.", "Half a sen", "❯", "ctrl-c")] == [1, 1, 2, 0]
    assert re.search(r"lab/coder · ask · context \S+% of 200k · \$0.0002$", terminal.screen)


def test_approvals_show_the_change_and_take_yes_no_and_a_reason(chat, provider, workspace):
    (workspace / "a.py").write_text("x = 1\n")
    provider.script(
        call("read_file", path="a.py"),
        call("edit_file", path="a.py", old="1", new="2"),
        call("write_file", path="big.txt", content="".join(f"row {number}\n" for number in range(90))),
        call("shell", command="touch m #\r\x1b[2Kls \u202e"),
        "Finished.",
    )
    terminal = chat("Go")
    terminal.question("Edit a.py?")
    assert re.search(r"-x = 1\n.*\+x = 2", terminal.text)
    assert b"\a" in terminal.raw
    terminal.say("yes")
    terminal.question("big.txt?")
    assert len(re.findall(r"\+row \d+", terminal.text)) == 90
    terminal.press("n")
    terminal.question("Run this command?")
    assert r"$ touch m #\r\x1b[2Kls \u202e" in terminal.text
    terminal.press("r")
    terminal.question("instead?")
    terminal.say("use make")
    terminal.idle("1 file changed")
    assert [path.name for path in workspace.iterdir()] == ["a.py"]
    assert (workspace / "a.py").read_text() == "x = 2\n"
    assert "use make" in provider.results()[-1]
    terminal.pause()
    assert "❯ es" not in terminal.text


def test_approvals_that_wait_together_are_asked_one_by_one(chat, provider, workspace):
    names = [".env", ".env.local"]
    for name in names:
        (workspace / name).write_text(f"FILE={name}\n")
    provider.script([call("read_file", path=name) for name in names], "Read one.")
    terminal = chat("Go")
    terminal.question("Read .env")
    allowed, refused = names if "Read .env?" in terminal.screen else reversed(names)
    terminal.say("yes")
    terminal.question(f"Read {refused}?")
    terminal.press("n")
    terminal.idle("Read one.")
    assert ["FILE=" in result for result in provider.results()] == [name == allowed for name in names]


def test_keys_typed_earlier_answer_nothing_and_are_not_lost(chat, provider, stack, workspace):
    gate = threading.Event()
    provider.script(Reply(["Wait.", gate], [call("write_file", path="m", content="x")]), "Refused.")
    terminal = chat("Go")
    terminal.see("Wait.")
    terminal.say("y")
    terminal.press("sa")
    gate.set()
    terminal.see("Press tab to answer")
    terminal.pause()
    terminal.press("y more")
    terminal.pause()
    assert len(pending(stack)) == 1
    terminal.press("\t")
    terminal.question("m?")
    terminal.press("\r")
    terminal.press("n")
    terminal.idle("Refused.")
    assert not (workspace / "m").exists()
    assert said(provider).endswith("y")
    assert "❯ say more" in terminal.screen


@pytest.mark.slow
def test_continue_shows_the_conversation_and_takes_up_a_waiting_approval(chat, provider, stack, workspace):
    writes = [call("write_file", path=name, content="x") for name in ("one", "two", "three")]
    provider.script("Earlier answer.", *writes, "All written.")
    first = chat("Earlier question")
    first.idle("Earlier answer.")
    first.say("Write")
    first.question("one?")
    first.press("y")
    first.question("two?")
    first.press(CTRL_D)
    assert first.exit_status() == 0
    assert "The run goes on without you" in first.text

    second = chat("--continue")
    second.question("two?")
    assert re.search(r"❯ Earlier question.*Earlier answer.*❯ Write", second.text, re.S)
    assert b"one?" not in second.raw
    stack.terret("approvals", "approve", pending(stack)[0]["approval_id"])
    second.question("three?")
    assert "two?" not in second.text
    second.press("y")
    second.idle("All written.")
    assert len(list(workspace.iterdir())) == 3


def test_ctrl_c_and_errors_end_the_turn_but_not_the_chat(chat, provider):
    refusal = Raw([b'{"error": {"message": "no such luck"}}'], 400, {"Content-Type": "application/json"})
    provider.script(Reply(["Begun", threading.Event()]), refusal, "Still here.")
    terminal = chat("Go")
    terminal.see("Begun")
    terminal.say("/clear")
    terminal.say("queued")
    terminal.see("next: queued")
    terminal.press(CTRL_C)
    terminal.idle("Stopped")
    assert provider.hung_up.wait(10)
    assert "Begun" in terminal.text
    terminal.until(lambda: "❯ /clear\n  queued" in terminal.screen)
    assert len(provider.requests) == 1
    terminal.press("\r")
    terminal.idle("no such luck")
    terminal.say("Again")
    terminal.idle("Still here.")
    terminal.press(CTRL_C)
    terminal.see("ctrl-c again")
    terminal.press(CTRL_C)
    assert terminal.exit_status() == 0


def test_a_commands_output_shows_live_then_folds(chat, provider, workspace):
    command = "seq 101 120; until [ -e go ]; do sleep 0.05; done"
    provider.script(call("shell", command=command), "Ran.")
    terminal = chat("--mode", "accept-all", "Go")
    terminal.see("│ 120")
    assert "│ 101" not in terminal.text
    (workspace / "go").touch()
    terminal.idle("Ran.")
    assert "│ 120" not in terminal.text
    terminal.press(CTRL_O)
    terminal.see("│ 101")


def test_slash_commands(chat, provider):
    provider.script(Reply("First.", usage=None), "Second.")
    terminal = chat()
    terminal.say("/modle")
    terminal.see("Did you mean /mode")
    terminal.say("/model big")
    terminal.see("far/big · ask")
    terminal.say("/usr/bin is full")
    terminal.idle("First.")
    assert provider.requests[0]["model"] == "big"
    assert "/usr/bin is full" in said(provider)
    terminal.say("/cost")
    terminal.see("out (estimated)")
    assert re.search("Cost +price unknown", terminal.text)
    terminal.say("/context")
    terminal.see("of 200,000 tokens")
    terminal.say("/mode")
    terminal.question("Mode (")
    terminal.press(DOWN + "\r")
    terminal.see("big · accept-edits")
    terminal.press("/cle")
    terminal.see("Start a new session")
    terminal.say("\t")
    terminal.see("New session.")
    terminal.say("Afresh")
    terminal.idle("Second.")
    assert "/usr/bin" not in said(provider)
    terminal.say("/exit")
    assert terminal.exit_status() == 0


@pytest.mark.slow
def test_paste_new_lines_paths_and_history(chat, provider, stack, workspace):
    (workspace / "docs").mkdir()
    (workspace / "docs" / "my notes.txt").write_text("plover")
    provider.script("First.", "Second.")
    terminal = chat()
    terminal.press(b"\x1b[200~one\rtwo \xff\x1b[201~\x1b\rthree\\\rsee @note")
    terminal.see("docs/my notes.txt")
    terminal.say("\t")
    terminal.idle("First.")
    message = 'one\ntwo \ufffd\nthree\nsee @"docs/my notes.txt"'
    assert message in said(provider)
    assert "plover" in said(provider)
    assert "Attached docs/my notes.txt" in terminal.text
    assert stat.S_IMODE((stack.home / "history").stat().st_mode) == 0o600

    later = chat()
    later.pause()
    later.say(UP)
    later.idle("Second.")
    assert message in said(provider)


def test_accepting_a_plan_goes_on_in_the_same_session(chat, provider, workspace):
    provider.script(
        call("ask_user", question="Which name?", options=["red", "blue"]),
        "The plan: write it.",
        call("write_file", path="blue", content="x"),
        "Carried out.",
    )
    terminal = chat()
    terminal.press(SHIFT_TAB * 2)
    terminal.see("· plan")
    terminal.say("Plan it")
    terminal.question("Type a number")
    terminal.say("2")
    terminal.question("Carry out this plan?")
    assert "blue" in provider.results()[0]
    terminal.press("e")
    terminal.idle("Carried out.")
    assert (workspace / "blue").exists()
    assert "Plan it" in said(provider)
    assert "· accept-edits" in terminal.screen


def test_outside_text_stays_text(chat, provider, workspace):
    hostile = "[blink]a[/blink] <b>b</b> \x1b]0;TITLE\x07\x1b[5m\x1b]52;c;eA==\x07\x01\x1b[9A\x02\u202e\x9b2J"
    (workspace / "f").write_text(hostile)
    provider.script(
        Reply(hostile, [call("shell", command="cat f; exit 1"), call("read_file", path=hostile)], hostile), "End."
    )
    terminal = chat("--mode", "accept-all", "Go")
    terminal.idle("End.")
    assert terminal.text.count("[blink]a[/blink] <b>b</b>") >= 3
    for bad in "\x1b]", "\x1b[5m", "\x01", "\u202e", "\x9b":
        assert bad.encode() not in terminal.raw


def test_a_message_during_a_turn_steers_it_and_approves_nothing(chat, provider, workspace):
    gate = threading.Event()
    provider.script(Reply(["Begun.", gate], [call("shell", command="touch m")]), "Changed course.")
    terminal = chat("Go")
    terminal.see("Begun.")
    terminal.say("use blue")
    terminal.see("waiting: use blue")
    terminal.say("/cost")
    terminal.see("1 run")
    gate.set()
    for message in "you should wait", "stop that":
        terminal.question("Run this command?")
        terminal.say(message)
        terminal.see(f"waiting: {message}")
    terminal.choose("Run this command?", "n")
    terminal.idle("Changed course.")
    assert not (workspace / "m").exists()
    assert re.search("Go.*use blue.*you should wait.*stop that", said(provider), re.S)
    assert re.search(r"denied\s+❯ use blue\s+❯ you should wait\s+❯ stop that\s+Changed course", terminal.text)
    assert "waiting:" not in terminal.text
    assert len(provider.requests) == 2


async def test_a_message_that_just_misses_the_turn_begins_the_next(chat, provider, stack, user, workspace):
    answering, sending = threading.Event(), threading.Event()
    provider.script(Reply(["Begun.", answering]), "The next turn.")
    await user.post("/v1/workspaces", path=str(workspace))
    with holding_proxy(stack.url, b"late word", sending) as url:
        terminal = chat("Go", env={"TERRET_URL": url, "TERRET_TOKEN": stack.token})
        terminal.see("Begun.")
        terminal.say("late word")
        terminal.see("waiting: late word")
        answering.set()
        terminal.see("100 in, 10 out")
        sending.set()
        terminal.idle("The next turn.")
    assert terminal.text.count("late word") == said(provider).count("late word") == 1


@pytest.mark.slow
def test_a_call_is_edited_or_remembered_and_then_undone(chat, provider, workspace):
    touches = [call("shell", command=f"touch {name}") for name in "abb"]
    provider.script(call("write_file", path="f.txt", content="red\n"), *touches, "Finished.")
    terminal = chat("Go", env={"VISUAL": "sed -i s/red/blue/"})
    terminal.choose("f.txt?", "e")
    terminal.choose("Run this command?", "e")
    terminal.see("› touch a")
    terminal.press(ESCAPE)
    terminal.choose("Run this command?", "e")
    terminal.see("› touch a")
    terminal.say("2")
    terminal.see("$ touch b")
    terminal.question("Run this command?")
    terminal.press("s")
    terminal.pause()
    assert "Press enter to confirm" in terminal.screen
    assert not (workspace / "b").exists()
    terminal.press("\r")
    terminal.idle("Finished.")
    assert re.search(r"Approved with edits.*\+blue.*Approved with edits.*Shell touch a2", terminal.text, re.S)
    written = {"f.txt": "blue\n", "a2": "", "b": ""}
    assert {path.name: path.read_text() for path in workspace.iterdir()} == written
    terminal.say("/rules")
    terminal.until(lambda: re.search(r"❯ /rules.*allow.*touch", terminal.text, re.S))
    terminal.say("/diff")
    terminal.until(lambda: re.search(r"❯ /diff.*f\.txt.*\+blue", terminal.text, re.S))
    terminal.say("/undo")
    terminal.until(lambda: not list(workspace.iterdir()))
    terminal.say("/redo")
    terminal.until(lambda: {path.name for path in workspace.iterdir()} == set(written))


@pytest.mark.slow
def test_background_commands_are_listed_read_and_stopped_by_clear(chat, provider, stack):
    servers = [call("shell", command=f"echo up-$(({number}*11)); sleep 60", background=True) for number in (1, 2)]
    provider.script(*servers, call("background_output", id=1), "Serving.")
    terminal = chat("--mode", "accept-all", "Go")
    terminal.idle("Serving.")
    assert "● Background echo up-" in terminal.text
    assert "● Background output 1" in terminal.text
    terminal.say("/background 2")
    terminal.see("│ up-22")
    terminal.say("/stop 2")
    terminal.see("Stopped background command 2")
    terminal.say("/background")
    terminal.until(lambda: re.search(r"  1  echo .* · running\n  2  echo .*stopped", terminal.text))
    terminal.say("/clear")
    terminal.see("The last was")
    session_id = re.search(r"The last was (\w+)", terminal.text)[1]
    listed = json.loads(stack.terret("background", "list", session_id, "--json").stdout)
    assert [each["running"] for each in listed] == [False, False]
    assert stack.terret("background", "output", session_id, 1).stdout == "up-11\n"


@pytest.mark.slow
def test_sessions_are_renamed_forked_compacted_exported_and_switched(chat, provider, workspace):
    provider.script(Reply("A long answer. " * 2000, usage=None), "The summary.", "In the copy.", "In the first.")
    terminal = chat("Go")
    terminal.idle("context ~")
    before = re.search(r"context (\S+)", terminal.screen)[1]
    for command in "/rename Moss atlas", "/fork Other way", "/compact the moss":
        terminal.say(command)
    terminal.idle("Compacted the context")
    assert "the moss" in json.dumps(provider.requests[-1])
    assert re.search(r"· context (\S+)", terminal.screen)[1] != before
    terminal.say("Copy?")
    terminal.idle("In the copy.")
    assert "A long answer" not in json.dumps(provider.requests[-1])
    terminal.say("/export my notes.md")
    terminal.see("Exported to")
    assert "In the copy." in (workspace / "my notes.md").read_text()
    terminal.say("/export my notes.md")
    terminal.see("another name")
    terminal.say("/sessions")
    terminal.question("Session (")
    terminal.press(DOWN + "\r")
    terminal.see("Session: Moss atlas")
    terminal.say("First?")
    terminal.idle("In the first.")
    assert "Copy?" not in said(provider)
    assert "A long answer" in json.dumps(provider.requests[-1])


@pytest.mark.timeout(120)
@pytest.mark.slow
def test_a_turn_rides_out_a_restart_of_the_whole_stack(provider, workspace, tmp_path):
    provider.script(call("shell", command="touch m"), "Came through.")
    with Stack(tmp_path / "home", lab_config(provider)) as stack, Terminal(stack, workspace, "chat", "Go") as terminal:
        terminal.question("Run this command?")
        stack.down()
        terminal.see("Reconnecting")
        terminal.say("also this")
        terminal.see("waiting: also this")
        stack.up()
        terminal.lose("Reconnecting")
        log = f"/v1/runs/{latest_run(stack)}/log"
        terminal.until(lambda: any(event["type"] == "steered" for event in fetch(stack, log)["events"]))
        terminal.choose("Run this command?", "y")
        terminal.idle("Came through.")
    assert (workspace / "m").exists()
    assert said(provider).count("also this") == 1
    assert terminal.text.count("$ touch m") == 1
