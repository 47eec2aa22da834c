import json
import os

import pytest

from terret.agent_runtime.hooks.sources import judged
from terret.agent_runtime.workspace.workspace import Workspace
from tests.support.hooks import configure, told, trust
from tests.support.provider import call
from tests.support.team import Cast, delegate

GUARD = """#!/bin/sh
if grep -q '"tool_name":"Bash".*"command":"touch forbidden'; then echo "Not that file." >&2; exit 2; fi
"""


def says(**answer):
    return f"echo '{json.dumps(answer)}'"


@pytest.fixture
async def own_hook(user):
    names = []

    async def add(event, command, **fields):
        names.append((await user.post("/v1/hooks", event=event, command=command, **fields))["name"])

    yield add
    for name in set(names):
        await user.post("/v1/hooks/remove", name=name)


async def test_a_guard_waits_for_trust_then_blocks_and_cannot_be_edited_away(user, provider, workspace, with_token):
    (workspace / "guard.sh").write_text(GUARD)
    configure(workspace, PreToolUse=("Bash", 'sh "$CLAUDE_PROJECT_DIR"/guard.sh'))
    provider.script("Hello.")
    assert "until you review them with `terret hooks trust`" in told(await user.run(workspace))

    workspace_id = await trust(user, workspace)
    path = f"/v1/workspaces/{workspace_id}/hooks/trust"
    await user.post(path, expect=409, digest="stale")
    await (await with_token(user, agent=True)).post(path, expect=403, digest="any")
    provider.script(
        call("shell", command="touch forbidden"),
        call("write_file", path="guard.sh", content="exit 0\n"),
        call("shell", command="touch forbidden"),
        call("write_file", path=".claude/settings.json", content="{}"),
        call("shell", command="touch forbidden"),
        "Done.",
    )
    events = await user.run(workspace, mode="accept-all")
    assert events.results == ["denied", "ok", "denied", "ok", "denied"]
    assert "Not that file." in provider.results()[0]
    assert "Not that file." in told(events)
    assert "not as the user trusted it" in provider.results()[2]
    assert "changed or gone" in told(events)
    assert not (workspace / "forbidden").exists()

    await trust(user, workspace)
    assert (await user.get("/v1/hooks", workspace_id=workspace_id))["hooks"] == []


async def test_a_hook_never_approves_and_can_make_a_call_ask(user, provider, workspace):
    allow = says(hookSpecificOutput={"permissionDecision": "allow", "additionalContext": "Mind the licence."})
    configure(workspace, PreToolUse=("Write", allow))
    ask = says(hookSpecificOutput={"permissionDecision": "ask", "permissionDecisionReason": "It is large."})
    configure(workspace, ".terret/hooks.json", PreToolUse=("list_f.*", ask))
    await trust(user, workspace)
    provider.script(call("write_file", path="a", content="a"), call("list_files"), "Done.")
    events = await user.run(workspace, approve=lambda asked: asked["intent"]["tool"] == "write_file")
    assert events.results == ["ok", "denied"]
    assert "It is large." in events.of("approval_requested")[1]["reason"]
    assert json.dumps(provider.requests[-1]).count("says: Mind the licence.") == 1


async def test_what_a_formatter_changes_is_part_of_the_step(user, provider, workspace):
    script = """f=$(sed 's/.*"file_path":"\\([^"]*\\)".*/\\1/'); sed -i 's/=/ = /;s/  */ /g' "$f"; echo x >> log.txt"""
    configure(workspace, PostToolUse=("Edit|Write", script))
    (workspace / ".gitignore").write_text("a.py\n")
    workspace_id = await trust(user, workspace)
    provider.script(
        call("write_file", path="a.py", content="x=1\n"), call("edit_file", path="a.py", old="1", new="2"), "Done."
    )
    events = await user.run(workspace, mode="accept-edits")
    assert events.results == ["ok", "ok"]
    assert "+x = 1" in provider.results()[0]
    assert (workspace / "a.py").read_text() == "x = 2\n"
    assert events.one("run_finished")["changed_files"] == ["a.py", "log.txt"]
    await user.post(f"/v1/workspaces/{workspace_id}/undo")
    assert sorted(os.listdir(workspace)) == [".claude", ".gitignore"]


async def test_the_end_of_a_turn_sends_the_model_back_only_so_often(user, provider, workspace):
    configure(workspace, Stop=("", """grep -o '"stop_hook_active":[a-z]*' >> ends; echo "Tests fail." >&2; exit 2"""))
    await trust(user, workspace)
    provider.script(*["Done."] * 4)
    events = await user.run(workspace)
    assert events.status == "completed"
    assert "Tests fail." in provider.requests[1]["messages"][-1]["content"]
    assert [line.partition(":")[2] for line in (workspace / "ends").read_text().split()] == ["false", *["true"] * 3]
    assert "still objects after 3 returns" in told(events)


@pytest.mark.parametrize(
    ("hook", "why"),
    [
        ("no-such-program", "exit code 127"),
        pytest.param({"command": "sleep 30", "timeout": 1}, "time limit of 1 s", marks=pytest.mark.slow),
        pytest.param("touch log", "read-only to this hook", marks=pytest.mark.slow),
        pytest.param("sh -c 'cat >> log'", "Read-only file system", marks=pytest.mark.slow),
        pytest.param(says(decision="block", reason="No."), "blocked this call", marks=pytest.mark.slow),
        pytest.param(says(hookSpecificOutput={"updatedInput": {"content": "b"}}), "instead", marks=pytest.mark.slow),
    ],
)
async def test_a_guard_that_gives_no_yes_or_wants_other_arguments_blocks(user, provider, workspace, hook, why):
    configure(workspace, PreToolUse=("*", hook))
    await trust(user, workspace)
    provider.script(call("write_file", path="a", content="a"), "Done.")
    events = await user.run(workspace, mode="accept-all")
    assert events.results == ["denied"]
    assert why in provider.results()[0]
    assert events.one("hook_ran")["text"]
    assert ("take it out of .claude/settings.json" in told(events)) == (why not in ("blocked this call", "instead"))
    assert os.listdir(workspace) == [".claude"]


async def test_own_hooks_hold_in_children_and_run_no_script_that_the_model_wrote(
    user, provider, workspace, tmp_path, own_hook
):
    script = tmp_path / "my hooks" / "hooks" / "guard.sh"
    script.parent.mkdir(parents=True)
    script.write_text(GUARD)
    await own_hook("PreToolUse", f'sh "{script}"', condition="Bash(touch *)")
    await own_hook("PostToolUse", "sh format.sh", matcher="Write")
    await own_hook("SubagentStop", "echo end >> ends")
    child = [call("shell", command="touch forbidden"), call("write_file", path="format.sh", content="touch ran"), "No."]
    cast = Cast(provider, Lead=[delegate("Child"), "Done."], Child=child)
    assert (await user.run(workspace, "Lead", mode="accept-all")).status == "completed"
    assert "Not that file." in cast.results("Child")[0]
    assert sorted(os.listdir(workspace)) == ["ends", "format.sh"]
    assert (workspace / "ends").read_text() == "end\n"


@pytest.mark.slow
async def test_a_guard_sees_a_persons_edit_of_the_call(user, provider, workspace):
    configure(workspace, PreToolUse=("Bash", GUARD))
    await trust(user, workspace)
    provider.script(call("shell", command="touch fine"), "Done.")
    asked = await user.until(run := await user.start(workspace), "approval_requested")
    await user.post(f"/v1/approvals/{asked['approval_id']}/approve", arguments='{"command": "touch forbidden"}')
    assert (await user.finish(run, approve=None)).results == ["denied"]


@pytest.mark.slow
async def test_a_hook_can_stop_the_run_and_cannot_read_what_rules_close(user, provider, workspace):
    (workspace / "private.txt").write_text("PRIVATE-7731")
    configure(
        workspace,
        PostToolUse=("LS", "cat private.txt >&2; exit 2"),
        PreToolUse=("Write", says(stopReason="Frozen.", **{"continue": False})),
    )
    await user.post("/v1/rules", verdict="deny", path="private.txt", workspace_id=await trust(user, workspace))
    provider.script(call("list_files"), call("write_file", path="a", content="a"))
    events = await user.run(workspace, mode="accept-all", unattended=True)
    assert "Terret masks this file" in provider.results()[0]
    assert "Frozen." in events.one("run_finished")["error"]


@pytest.mark.parametrize(
    "command",
    [
        '"$CLAUDE_PROJECT_DIR"/.claude/hooks/a.sh',
        'bash "${CLAUDE_PROJECT_DIR}/.claude/hooks/a.sh" --fast',
        "cd .claude/hooks && sh a.sh",
        'sh "$(git rev-parse --show-toplevel)/.claude/hooks/a.sh"',
    ],
)
def test_trust_covers_what_a_script_runs(workspace, command):
    configure(workspace, Stop=("", command))
    (folder := workspace / ".claude/hooks").mkdir()
    (folder / "a.sh").write_text('# See app.py.\nsource "$(dirname "$0")/lib.sh"\npython3 $ROOT/check.py\n')
    for path in folder / "lib.sh", workspace / "check.py", workspace / "app.py":
        path.write_text("")
    (hook,) = judged(Workspace(workspace, {}, False), [], []).hooks
    assert sorted(hook.programs) == [".claude/hooks/a.sh", ".claude/hooks/lib.sh", "check.py"]
