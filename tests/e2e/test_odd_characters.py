"""NUL, half of a surrogate pair and a terminal's escapes break neither Postgres, protobuf nor the terminal."""

import json
import os
import re

import pytest

from tests.cli.terminal import Terminal
from tests.support.provider import Reply, call

ESCAPES = "a\x1b]0;title\x07\x1b[9Z\x9b9Zb"
WITH_NUL = f"{ESCAPES}\0c"
BROKEN = f"{WITH_NUL}\ud800"
STORED = f"{WITH_NUL}\ufffd"
OBEYED = re.compile(r"\x1b\]0;title|\x1b\[9Z|\x9b|\0")
FILE_NAME = os.fsdecode(ESCAPES.encode() + b"\xff")
PRINT = r"printf 'a\033]0;title\007\0\377' | tee $'new\033[9Z\377'"


def working():
    calls = [
        call("shell", command=PRINT),
        call("glob", pattern="*"),
        call("todo", items=[{"text": WITH_NUL, "status": "pending"}]),
    ]
    wrong = [call(BROKEN) | {"id": BROKEN}, call("read_file", path=WITH_NUL), call("read_file", path=BROKEN)]
    return Reply(BROKEN, calls + wrong, reasoning=BROKEN)


async def test_a_run_keeps_them_and_its_session_goes_on(user, provider, workspace):
    (agents := workspace / ".claude/agents").mkdir(parents=True)
    (agents / f"{FILE_NAME}.md").write_bytes(b"---\nname: odd\ndescription: caf\xe9\n---\n")
    (agents / f"empty{FILE_NAME}.md").touch()
    provider.script(working(), BROKEN, "Still here.")

    run = await user.start(workspace, WITH_NUL, input=WITH_NUL, mode="accept-all")
    events = await user.finish(run)
    later = await user.run(workspace, session_id=run["session_id"])

    assert (events.status, events.answer, later.answer) == ("completed", STORED, "Still here.")
    assert sorted(events.results) == ["error"] * 3 + ["ok"] * 3
    assert "a\x1b]0;title\x07\u2400\ufffd" in provider.results()[0] and "new\x1b[9Z" in provider.results()[1]
    assert any(
        WITH_NUL in message["content"] for message in provider.requests[-1]["messages"] if message["role"] == "user"
    )
    listed = await user.get("/v1/agents", workspace_id=run["workspace_id"])
    assert f".claude/agents/{ESCAPES}\ufffd.md" in [agent["source"] for agent in listed["agents"]]
    assert len(listed["problems"]) == 1


async def test_the_openai_route_passes_them_on(user, provider):
    provider.script(Reply(BROKEN, [call("f", v=BROKEN)]))
    tools = [{"type": "function", "function": {"name": "f", "parameters": {"type": "object"}}}]

    async def ask(text, expect):
        messages = [{"role": "user", "content": text}]
        return await user.post("/v1/chat/completions", expect, model="lab/coder", tools=tools, messages=messages)

    message = (await ask(WITH_NUL, 200))["choices"][0]["message"]

    assert provider.requests[0]["messages"][-1]["content"] == WITH_NUL
    assert message["content"] == STORED
    assert json.loads(message["tool_calls"][0]["function"]["arguments"]) == {"v": BROKEN}
    assert "surrogate" in (await ask(BROKEN, 400))["error"]["message"]


@pytest.mark.slow
async def test_no_command_lets_them_reach_the_terminal(stack, user, provider, workspace):
    provider.script(working(), f"{BROKEN}\n\n&#27;[9Z Finished.")
    with Terminal(stack, workspace, "chat", "--mode", "accept-all", ESCAPES) as chat:
        chat.idle("Finished.")
        chat.say("/diff")
        chat.see("Changed by this session")
    assert not OBEYED.search(chat.raw.decode(errors="replace"))

    run = (await user.get("/v1/runs", limit=1))["runs"][0]
    provider.script(working(), BROKEN)
    for line in (
        ["runs", "list"],
        ["runs", "list", "--json"],
        *(["runs", verb, run["run_id"]] for verb in ("show", "follow", "sent", "files", "patch")),
        ["sessions", "show", run["session_id"]],
        ["run", ESCAPES, "--mode", "accept-all"],
        ["runs", "list", f"--{ESCAPES}"],
        ["status", ESCAPES],
        ["call", "ListRuns", f"--{ESCAPES}"],
    ):
        with Terminal(stack, workspace, *line) as terminal:
            assert terminal.exit_status() == (2 if ESCAPES in line[-1] else 0), terminal.text
        assert not OBEYED.search(terminal.raw.decode(errors="replace")), line
