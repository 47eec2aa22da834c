import json

import pytest

from terret.cli.importing.permissions import may_lift, translate
from terret.foundation.codec import enum_number
from terret.foundation.errors import TerretError
from terret.v1.approvals_pb2 import Verdict

SECRET = "hunter2hunter2"
SETTINGS = {
    "env": {"KEY": SECRET},
    "permissions": {
        "allow": ["Bash(npm test:*)", "Bash(curl:*)", "mcp__wiki__search", "mcp__old", "Edit(./src/**)", "Edit(**/*)"],
        "deny": ["Bash(curl * | sh)", "Read(./.env)", "Edit(a*b*c*d)"],
    },
    "hooks": {
        "PreToolUse": [
            {"matcher": "Bash", "hooks": [{"type": "command", "command": "true"}, {"type": "prompt"}]},
            {"hooks": [{"type": "command", "command": "cat >> calls.log"}]},
        ],
        "Notification": [{"hooks": [{"type": "command", "command": "say done"}]}],
    },
}
SERVERS = {
    "wiki": {"command": "wiki-server", "args": ["--with", SECRET], "env": {"A": SECRET}, "trustAnnotations": True},
    "old": {"type": "sse", "url": f"http://127.0.0.1:1/{SECRET}"},
}


def claude_home(home):
    files = {
        ".claude.json": json.dumps({"mcpServers": SERVERS}),
        ".claude/settings.json": "\ufeff" + json.dumps(SETTINGS),
        ".claude/settings.local.json": "{",
        ".claude/commands/git/fix.md": "Fix $ARGUMENTS.",
        ".claude/commands/kept.md": "Theirs.",
        ".claude/commands/help.md": "Help.",
        ".claude/agents/one.md": "---\nname: Reviewer\ndescription: Reviews.\ntools: Read\n---\nReview.",
        ".claude/agents/bad.md": "No front matter.",
        ".claude/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies.\n---\nTidy.",
    }
    for path, text in files.items():
        (home / path).parent.mkdir(parents=True, exist_ok=True)
        (home / path).write_text(text)
    return home / ".claude"


async def test_import(stack, add_user, tmp_path):
    member, folder = await add_user("member"), claude_home(tmp_path)
    await member.post("/v1/commands", name="kept", text="Mine.")
    env = {"TERRET_URL": stack.url, "TERRET_TOKEN": member.token, "CLAUDE_CONFIG_DIR": str(folder)}

    preview = stack.terret("import", "claude", env=env).stdout
    assert "deny Bash(curl * | sh)" in preview.partition("will NOT hold")[2]
    assert "Nothing was imported" in preview
    assert (await member.get("/v1/hooks"))["hooks"] == []

    done = stack.terret("import", "claude", "--yes", "--json", env=env, check=False)
    assert SECRET not in preview + done.stdout + done.stderr
    items = json.loads(done.stdout)
    assert {each["name"] for each in items if each["status"] == "imported"} == {
        *("tidy", "/git:fix", "reviewer", "wiki", "PreToolUse Bash `true`"),
        *("deny Read(./.env)", "allow Bash(npm test:*)", "allow mcp__wiki__search"),
    }
    assert {each["name"] for each in items if each["lost_restriction"]} == {
        *("deny Bash(curl * | sh)", "deny Edit(a*b*c*d)", "PreToolUse", str(folder / "settings.local.json")),
        "PreToolUse `cat >> calls.log`",
    }
    assert len([each for each in (await member.get("/v1/rules"))["rules"] if not each["team"]]) == 3
    assert [each["description"] for each in (await member.get("/v1/commands"))["commands"]] == [
        "Fix $ARGUMENTS.",
        "Mine.",
    ]
    assert not (await member.get("/v1/mcp/servers"))["servers"][0]["trust_annotations"]

    again = json.loads(
        stack.terret("import", "claude", "-y", "--json", "--from", tmp_path, env=env, check=False).stdout
    )
    assert not [each for each in again if each["status"] in ("new", "imported")]


def translated(verdict, text, project=""):
    try:
        rules = translate(text, enum_number(Verdict, verdict), project)
    except TerretError:
        return None
    return [{field.name: value for field, value in rule.ListFields() if field.name != "verdict"} for rule in rules]


@pytest.mark.parametrize(
    ("text", "allowed", "denied"),
    [
        ("Bash(git push:*)", *[[{"command": "git push *"}]] * 2),
        ("Bash(git * main)", None, [{"command": "git * main"}]),
        ("Bash()", None, [{"tool": "shell"}]),
        ("Edit(./a.txt)", [{"tool": "edit", "path": "/a.txt"}], [{"tool": "edit", "path": "a.txt"}]),
        ("Read(keys/**)", [{"tool": "read", "path": "keys/**"}], [{"tool": "read", "path": "**/keys/**"}]),
        ("Edit(/src/**)", None, [{"tool": "edit", "path": "/src/**"}]),
        ("Write(dist)", None, [{"tool": "edit", "path": "dist"}]),
        ("Read(~/.ssh/**)", None, None),
        ("Edit(//tmp/**)", None, None),
        ("WebFetch(domain:*.example.org)", None, [{"host": "*.example.org"}]),
        ("mcp__*", None, [{"server": "*"}]),
        ("mcp__wiki__*", *[[{"server": "wiki"}]] * 2),
        ("Task(Explore)", None, None),
    ],
)
def test_a_permission_is_never_widened(text, allowed, denied):
    assert (translated("allow", text), translated("deny", text)) == (allowed, denied)


def test_an_allow_rule_goes_with_the_deny_rule_that_bounded_it():
    allows = [translate(text, enum_number(Verdict, "allow"))[0] for text in ("Bash", "Bash(git:*)", "Bash(ls)", "Edit")]
    assert [may_lift(rule, "Bash(A=1 git push:*)") for rule in allows] == [True, True, False, False]
