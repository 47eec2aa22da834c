"""What a skill's allowed-tools lets through."""

import pytest

from terret.approval.policy import judge
from terret.v1.approvals_pb2 import (
    ACCESS_COMMAND,
    VERDICT_ALLOW,
    VERDICT_ASK,
    CheckCallRequest,
    Intent,
    ToolLimit,
)
from terret.v1.common_pb2 import MODE_ACCEPT_ALL, MODE_ASK


def verdict(allowed, call, mode=MODE_ACCEPT_ALL):
    """`call` is a tool's name, then its command or path."""
    tool, _, target = call.partition(" ")
    named = {"command": target} if tool == "shell" else {"paths": [target or "."]}
    limit = ToolLimit(skills=["s"], tools=allowed, folders=["/run/skills/s"])
    request = CheckCallRequest(mode=mode, intent=Intent(tool=tool, access=ACCESS_COMMAND, **named), limits=[limit])
    return judge(request, []).explanation.verdict


@pytest.mark.parametrize(
    ("allowed", "passing", "refused"),
    [
        (["Read", "grep"], ["read_file a", "list_files", "grep", "todo"], ["glob", "write_file a", "shell cat a"]),
        (["write_file"], ["write_file a"], ["edit_file a", "read_file a"]),
        (["Edit(./docs/**)"], ["edit_file docs/a.md", "write_file docs/b/c"], ["edit_file src/docs/a", "edit_file a"]),
        (["Bash"], ["shell rm a", "git_log", "background_stop"], ["write_file a"]),
        (
            ["Bash(git:*)"],
            ["shell git status", "shell cd a && git log | head -3", "git_diff"],
            ["shell git log; rm a", "shell git log $(rm a)", "shell git log > a", "shell gitk", "shell cat a"],
        ),
        (["Bash(git add:*, git diff:*)"], ["shell git add .", "git_diff"], ["shell git push", "git_log"]),
        (["Bash(npm test)", "Bash(make *)"], ["shell npm test", "shell make -j2 all"], ["shell npm test --update"]),
        (["Bash(python scripts/a.py:*)"], ["shell python /run/skills/s/scripts/a.py 1"], ["shell python b.py"]),
        (["WebFetch", "Bash(", "Bash(a; b)", "Read(!)"], ["ask_user"], ["shell a; b", "read_file a"]),
        (["*"], ["shell rm a", "write_file a"], []),
    ],
)
def test_names_and_patterns(allowed, passing, refused):
    assert [call for call in [*passing, *refused] if verdict(allowed, call) == VERDICT_ALLOW] == passing


def test_an_allowed_tool_still_asks():
    assert verdict(["Bash"], "shell rm a", MODE_ASK) == verdict(["*"], "shell make", MODE_ASK) == VERDICT_ASK
