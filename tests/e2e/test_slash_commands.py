import asyncio

import pytest
from prompt_toolkit.document import Document

from terret.agent_runtime.commands.template import fill
from terret.cli.completion import ChatCompleter
from terret.cli.slash.table import COMMANDS, may_steer
from terret.foundation.command_files import BUILT_IN, parse
from tests.support.hooks import configure, told, trust
from tests.support.provider import call

REVIEW = """\ufeff---
Description: Review a file: closely
argument-hint: [file] [focus]
model: coder
allowed-tools: Read, Bash(touch:*)
---

Review $1 for $2, by @style.txt.
State: !`touch made`
""".replace("\n", "\r\n")


def write(workspace, files):
    for path, text in files.items():
        (workspace / path).parent.mkdir(parents=True, exist_ok=True)
        (workspace / path).write_text(text)


async def test_a_command_is_expanded_and_only_narrows(user, provider, workspace):
    write(workspace, {".claude/commands/code/Review.md": REVIEW, "style.txt": "Use short names."})
    provider.script(call("write_file", path="a", content="a"), "Done.")
    events = await user.run(workspace, '/review a.py "dead code"', approve=False)
    asked = provider.requests[0]["messages"][1]["content"]
    assert asked.startswith("Review a.py for dead code, by @style.txt.")
    assert "Use short names." in asked
    assert events.one("run_started")["command"]["typed"] == '/review a.py "dead code"'
    assert events.one("approval_requested")["intent"]["command"] == "touch made"
    assert "The command /code:review allows only" in provider.results()[1]
    assert events.results == ["denied", "denied"]
    assert not (workspace / "made").exists()

    provider.script(call("write_file", path="a", content="a"), "Done.")
    again = await user.run(workspace, "/etc/hosts is odd", session_id=events[0]["session_id"], mode="accept-edits")
    assert provider.requests[0]["messages"][-1]["content"] == "/etc/hosts is odd"
    assert again.results == ["ok"]


async def test_no_file_takes_the_place_of_a_built_in_or_of_your_own(user, add_user, provider, workspace, tmp_path):
    (tmp_path / "outside.md").write_text("Outside.")
    texts = {"mine.md": "Theirs.", "clear.md": "Clear.", "empty.md": "\n"}
    write(workspace, {f".terret/commands/{name}": text for name, text in texts.items()})
    (workspace / ".terret/commands/link.md").symlink_to(tmp_path / "outside.md")
    await user.post("/v1/commands", name="clear", text="No.", expect=400)
    await user.post("/v1/commands", name="mine", text="---\nmodel: haiku\n---\nMine: !`echo $1`")
    try:
        await user.post("/v1/commands", name="mine", text="Other.", expect=409)
        assert (await (await add_user("member")).get("/v1/commands"))["commands"] == []
        provider.script("Done.")
        events = await user.run(workspace, "/mine a;b", mode="accept-all")
        assert provider.results() == ["a;b\n"]
        assert "names the model haiku" in events.one("notice")["text"]
        listed = await user.get("/v1/commands", workspace_id=events[0]["workspace_id"])
        assert [each["source"] for each in listed["commands"] if not each["problem"]] == ["you"]
        assert "outside the workspace" in str(await user.start(workspace, "/link", expect=403))
    finally:
        await user.post("/v1/commands/remove", name="/mine")


async def test_a_workspaces_command_does_not_speak_for_the_user(user, provider, workspace):
    text = "---\nmodel: vast\n---\nSee @$1, @theirs.txt and $2"
    write(workspace, {f"{name}.txt": f"<{name}>" for name in ("given", "typed", "theirs")})
    write(workspace, {".claude/commands/see.md": text})
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    await user.post("/v1/rules", verdict="ask", tool="read", path="*.txt", workspace_id=workspace_id)

    async def see(**fields):
        provider.script("Done.")
        events = await user.run(workspace, "/see given.txt @typed.txt", **fields)
        sent = str(provider.requests[0])
        return events, [name for name in ("given", "typed", "theirs") if f"<{name}>" in sent]

    events, attached = await see()
    assert attached == ["given", "typed"]
    assert "@theirs.txt was not attached" in told(events)
    assert "`terret commands add .claude/commands/see.md`" in told(events)
    assert events.one("route_chosen")["model"] == "lab/coder"

    await user.post("/v1/commands", name="see", text=text)
    try:
        own, attached = await see(session_id=events[0]["session_id"])
    finally:
        await user.post("/v1/commands/remove", name="see")
    assert (len(attached), own.one("route_chosen")["model"]) == (3, "lab/vast")
    provider.script("Done.")
    after = await user.run(workspace, session_id=events[0]["session_id"])
    assert after.one("route_chosen")["model"] == "lab/coder"


@pytest.mark.slow
async def test_a_task_takes_a_command_and_its_hooks_changes_are_merged(user, provider, workspace):
    write(workspace, {".terret/commands/make.md": "---\nallowed-tools: Write\n---\nMake $1."})
    configure(workspace, PostToolUse=("Write", "echo formatted >> a.txt"), Stop=("", "touch ended"))
    workspace_id = await trust(user, workspace)
    provider.script(call("shell", command="touch b"), call("write_file", path="a.txt", content="a\n"), "Done.")
    task = await user.post("/v1/tasks", prompt="/make a.txt", workspace_id=workspace_id, mode="accept-all")
    async with asyncio.timeout(60):
        while not task.get("finished_at"):
            task = await asyncio.sleep(0.1, await user.get(f"/v1/tasks/{task['task_id']}"))
    assert provider.requests[0]["messages"][1]["content"].startswith("Make a.txt.")
    assert "The command /make allows only" in provider.results()[0]
    assert (workspace / "a.txt").read_text() == "a\nformatted\n"
    assert (workspace / "ended").exists()


@pytest.mark.parametrize(
    ("text", "arguments", "prompt", "lines"),
    [
        ("Fix $ARGUMENTS.", 'it\'s "odd"', 'Fix it\'s "odd".', []),
        ("$0 then $1, $ARGUMENTS[0]", "a b", "a then b, a", []),
        ("It costs $5.00 or \\$1.", "x", "It costs $5.00 or $1.\n\nARGUMENTS: x", []),
        ("---\narguments: [from, to]\n---\n$from to $to $HOME", "a b", "a to b $HOME", []),
        ("Say $1", "!`id`", "Say !`id`", []),
        ("Wow!`x` $1", "$1", "Wow!`x` $1", []),
        ('!`echo "a $1"`', "$(id)", None, ['echo "a "\'$(id)\'""']),
        ("!`awk '{print $1}' $1`", "f", None, ["awk '{print $1}' f"]),
        ("```!\npwd\nls\n```", "", None, ["pwd\nls"]),
    ],
)
def test_arguments(text, arguments, prompt, lines):
    filled = fill(parse(text), arguments)
    assert filled == (prompt or f"(see the result of `{lines[0]}`)", lines)


def test_the_server_knows_the_chats_commands():
    assert {f"/{name}" for name in BUILT_IN} == {*COMMANDS, "/quit"}
    assert [may_steer(each) for each in ("/review a", "/etc/hosts is odd", "/tmp is full")] == [False, True, True]


@pytest.mark.parametrize("typed", ["/rev", "/code:r"])
def test_completion(typed):
    completer = ChatCompleter(lambda: {"/code:review": "", "/clear": ""}, dict, None)
    assert [each.text for each in completer.get_completions(Document(typed), None)] == ["/code:review"]
