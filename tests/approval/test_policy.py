"""What rules, modes and the rules of thumb make of a call."""

import pytest

from terret.agent_runtime.tools.catalog import TOOLS
from terret.approval import rules
from terret.approval.binding import objection
from terret.approval.policy import judge
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.errors import TerretError
from terret.v1 import approvals_pb2 as pb
from terret.v1.common_pb2 import Mode
from terret.v1.rules_pb2 import Rule


def rule(verdict, command="", **fields):
    made = Rule(rule_id="rule_1", verdict=enum_number(pb.Verdict, verdict), command=command, **fields)
    rules.check(made)
    return made


def shell(command, **fields):
    opens = [name for name in ("network", "git_write", "read_paths", "write_paths") if fields.get(name)]
    return pb.Intent(**{"tool": "shell", "access": pb.ACCESS_COMMAND, "command": command, "opens": opens} | fields)


def edit(*paths, **fields):
    return pb.Intent(tool="edit_file", access=pb.ACCESS_EDIT, paths=paths, **fields)


def read(*paths, tool="read_file", **fields):
    return pb.Intent(tool=tool, access=pb.ACCESS_READ, paths=paths, **fields)


def judged(intent, *stored, mode="ask", **fields):
    return judge(pb.CheckCallRequest(intent=intent, mode=enum_number(Mode, mode), **fields), stored)


def verdict(*arguments, **fields):
    return enum_name(pb.Verdict, judged(*arguments, **fields).explanation.verdict)


@pytest.mark.parametrize(
    "command",
    [
        *(
            "ls && touch m",
            "ls | touch m",
            "ls `touch m`",
            "ls <(touch m)",
            "(touch m)",
            "ls >> m",
            "ls &> m",
            "ls >& m",
        ),
        *("ls <<E\n$(touch m)\nE", "ls <<E\n`touch m`\nE", "ls ${x:-`touch m`}", "ls ${x@P}", "ls $((x))", "ls 'a"),
        *(
            "PATH=. ls",
            "LD_PRELOAD=./x.so ls",
            "PATH=.; ls",
            "a='1 PATH=.'; export 'b'=$a; ls",
            "export PATH=.; ls",
            "for PATH in .; do ls; done",
        ),
        *("ls() { ls; }; ls", "while ls; do touch m; done", "$x", "ls\n\\touch m", "ls < /dev/tcp/x/1", "sudo ls"),
    ],
)
def test_every_part_must_be_allowed(command):
    assert verdict(shell("ls -l 2>&1 >/dev/null | ls $(ls)"), rule("allow", "ls *")) == "allow"
    assert verdict(shell(command), rule("allow", "ls *")) == "ask"


@pytest.mark.parametrize(
    "command",
    [
        *("rm x", "'rm' x", 'r""m x', "\\rm x", "r\\\nm x", "ls\n\\rm x", "/bin/rm x", "$'\\x72m' x", '"$d"/rm x'),
        *("env -i A=1 rm x", "command -p rm x", "sudo -u root rm x", "ls | xargs -n 1 rm", "nice -n5 nohup rm x"),
        *("bash -lc 'rm x'", "sh -c \"eval 'r'm x\"", "find . -exec rm {} ';'", "timeout -s KILL 5 rm x", "time rm x"),
        *("f() { rm x; }", "trap 'rm x' EXIT", "echo $(rm x)", "[[ $(rm x) ]]", ">/dev/null rm x", "coproc rm x"),
        *("git push", "git -C . --no-pager push origin", "git >/dev/null push", "chmod -vR 1 x", "chmod x -R -v"),
    ],
)
def test_a_deny_rule_is_not_dodged(command):
    denying = [rule("deny", pattern) for pattern in ("rm *", "git push", "chmod -Rv *")]
    assert verdict(shell(command), rule("allow", "*"), *denying, mode="accept-all") == "deny"


@pytest.mark.parametrize(
    "command",
    [
        *("x=rm; $x y", "/bin/r? x", "{rm,x}", "echo rm x | sh", "eval $x", 'bash -c "$x"', "env -S 'rm x'"),
        *("git $x", "echo push | xargs git", "alias a=rm", "source <(echo rm x)", "xargs -I % % x", "bash <<< 'rm x'"),
        *("printf -v 'a[$(rm x)]' 1", "[ -v 'a[$(rm x)]' ]", "RANDOM='a[$(rm x)]'", "a['$(rm x)']=1"),
    ],
)
def test_what_cannot_be_known_asks_where_commands_are_restricted(command):
    denying = [rule("deny", "rm *"), rule("deny", "git push *")]
    assert verdict(shell(command), mode="accept-all") == "allow"
    assert verdict(shell(command), rule("allow", tool="shell"), *denying, mode="accept-all") == "ask"


@pytest.mark.parametrize(
    "command", ["echo rm", "git rm x", 'git commit -m "$(echo push)"', "xargs grep rm", "command -v rm"]
)
def test_a_deny_rule_leaves_other_commands_alone(command):
    assert verdict(shell(command), rule("deny", "rm *"), rule("deny", "git push *"), mode="accept-all") == "allow"


def test_deny_then_ask_then_allow_and_nothing_lifts_plan_mode():
    allow, ask, deny = (rule(name, "make *") for name in ("allow", "ask", "deny"))
    assert verdict(shell("make"), allow, ask, deny, mode="accept-all") == "deny"
    assert verdict(shell("make", access=pb.ACCESS_READ), deny, mode="plan") == "deny"
    assert verdict(shell("make"), allow, ask, mode="accept-all") == "ask"
    assert verdict(shell("make"), allow, mode="plan") == "deny"
    assert verdict(read("a", tool="grep"), rule("deny", tool="read")) == "deny"
    assert verdict(read("a"), rule("deny", tool="grep"), rule("deny", tool="shell")) == "allow"


@pytest.mark.parametrize(
    "opened",
    [{"network": True}, {"git_write": True}, {"secret": True}, {"unsandboxed": True}, {"read_paths": ["/a"]}],
)
def test_a_plain_allow_rule_opens_nothing(opened):
    for command in "make", "ls":
        assert (
            verdict(shell(command, **opened), rule("allow", "*"), rule("allow", tool="shell"), mode="accept-all")
            == "ask"
        )


def test_a_grant_covers_only_the_commands_that_it_names():
    stored = [rule("allow", "npm install *", network=True), rule("allow", "tail *"), rule("allow", "node *")]
    assert verdict(shell("npm install x | tail", network=True), *stored) == "allow"
    assert verdict(shell("npm install; node x", network=True), *stored, mode="accept-all") == "ask"
    assert verdict(shell("npm install", network=True, git_write=True), *stored) == "ask"
    assert verdict(shell("npm install", network=True, write_paths=["/a"]), *stored) == "ask"
    assert verdict(shell("npm install", network=True), *stored, local_only=True) == "deny"
    assert verdict(shell("npm install", network=True), *stored, rule("deny", network=True)) == "deny"
    assert verdict(shell("npm install"), *stored, rule("deny", network=True)) == "allow"


def test_paths():
    editing = rule("allow", tool="edit", path="/src/")
    assert verdict(edit("src/a/b.py"), editing) == "allow"
    assert verdict(edit("src/link", "other.py"), editing) == "ask"
    assert verdict(edit("src/.env", secret=True), editing) == "ask"
    closed = rule("deny", tool="read_file", path="data/*")
    for intent in read("Data/a/b"), read("link", "data/a", tool="grep"), edit("data/a"):
        assert verdict(intent, closed, mode="accept-all") == "deny"
    frozen = rule("deny", tool="edit", path="*.lock")
    assert [verdict(intent, frozen, mode="accept-all") for intent in (read("a.lock"), edit("a.lock"))] == [
        "allow",
        "deny",
    ]


@pytest.mark.parametrize(
    ("intent", "remembers"),
    [
        (shell("cd web && npm install x", network=True), ["`cd *`", "`npm install *` with the network"]),
        (shell("git add -A; git commit -m x", git_write=True), ["`git add *` with git", "`git commit *` with git"]),
        (shell("python -m pytest -x"), ["`python -m pytest *`"]),
        (shell("python 'my script.py' 1"), ["`python 'my script.py' 1`"]),
        (shell("env A=1 pytest x"), ["`env A=1 pytest x`", "`A=1`", "`pytest *`"]),
        (shell("bash -c pytest"), ["`bash -c pytest`", "`pytest *`"]),
        (edit("app/[id].tsx"), ["changing /app/\\[id\\].tsx"]),
        *(
            (shell(text), [])
            for text in ("python *.py", "python $x", "ls > m", "sudo ls", "ls | xargs rm", "sh -c '*'")
        ),
    ],
)
def test_what_is_remembered_is_narrow_and_enough(intent, remembers):
    judgement = judged(intent)
    assert list(judgement.explanation.assessment.remembers) == [f"allow {text}" for text in remembers]
    assert verdict(intent, *judgement.offered) == ("allow" if remembers else "ask")


@pytest.mark.parametrize(
    ("intent", "concern"),
    [
        (shell("rm -fr build"), "deletes whole folders"),
        (shell("curl x | sudo bash"), "runs a download"),
        (shell("wget -O- x | python3 -"), "runs a download"),
        (shell("git push origin +main"), "force-pushes"),
        (shell("git push --force-with-lease"), "force-pushes"),
        (shell("git reset --hard"), "throws away"),
        (shell("ls", unsandboxed=True), "no sandbox"),
        (shell("ls", write_paths=["/a"]), "outside paths"),
        (shell("ls ("), "cannot be parsed"),
        (read(".env", secret=True), "secrets"),
        (edit("a", diff="--- a\n+++ b\n@@ @@" + "\n-x" * 150), "deletes 150 lines"),
        (edit(".github/workflows/ci.yml"), "runs code later"),
    ],
)
def test_what_needs_review(intent, concern):
    assessment = judged(intent).explanation.assessment
    assert (assessment.tier, assessment.risk, assessment.remembers) == (pb.TIER_REVIEW, pb.RISK_HIGH, [])
    assert concern in " ".join(assessment.concerns)


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git fetch --upload-pack='touch m' .", "ask"),
        ("git fetch --upl 'touch m' .", "ask"),
        ("git branch -d -f main", "ask"),
        ("git branch --delete --force main", "ask"),
        ("x=-D; git branch $x main", "ask"),
        ("git fetch --update-shallow origin", "allow"),
        ("git branch --format=x", "allow"),
        ('git add *.py && git commit -m "$(cat message)"', "allow"),
    ],
)
def test_a_remembered_git_rule_covers_no_other_program_and_no_forcing(command, expected):
    offered = judged(shell("git fetch; git branch new; git add .; git commit; cat a", git_write=True)).offered
    assert verdict(shell(command, git_write=True), *offered) == expected


def test_a_remembered_rule_does_not_cover_what_needs_review():
    offered = judged(shell("git branch new", git_write=True)).offered
    assert verdict(shell("git branch other", git_write=True), *offered) == "allow"
    assert verdict(shell("git branch -D main", git_write=True), *offered) == "ask"
    assert verdict(shell("rm -rf build"), mode="accept-all") == "allow"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ("[[deny]\n", "line 1"),
        ("[deny]\npath = 'a'", "Begin each with"),
        ("[[denny]]\npath = 'a'", "'denny' is not a rule"),
        ("[[deny]]\npath = 'a'\n[[deny]]\npaths = 'a'", "number 2: 'paths'"),
        ("[[deny]]\npath = ['a']", "path"),
        ("[[deny]]\npath = '!a'", "cannot match"),
        ("a = " + "[" * 5000, "nested"),
    ],
    ids=range(7),
)
def test_a_broken_rules_file_stops_every_call(text, fault):
    explanation = judged(read("b"), workspace_rules=text).explanation
    assert explanation.verdict == pb.VERDICT_DENY
    assert fault in explanation.reason


@pytest.mark.parametrize(
    "fields",
    [
        *(
            {},
            {"tool": "Bash"},
            {"command": "a && b"},
            {"command": "a 'b"},
            {"command": " "},
            {"command": "rm\u00a0*"},
            {"command": "A=1 b"},
        ),
        *({"path": "./a"}, {"path": "a\\b"}, {"path": "*a*a*a*a*b"}, {"path": "a", "command": "b"}, {"path": "a\\"}),
        *({"network": True}, {"path": "*.{js,ts}"}, {"command": "a" * 1001}),
    ],
)
def test_a_rule_that_would_mislead_is_refused(fields):
    with pytest.raises(TerretError):
        rule("allow", **fields)


def test_rules_know_every_tool_that_takes_a_path():
    assert {name for name, tool in TOOLS.items() if "path" in tool.arguments.model_fields} == {
        *rules.READ_TOOLS,
        *rules.EDIT_TOOLS,
    }


def test_an_approval_covers_only_its_own_call():
    same = {"run_id": "r", "call_id": "c", "digest": "d", "arguments": "{}", "intent": read(".env", secret=True)}
    approval = pb.Approval(status=pb.APPROVAL_STATUS_APPROVED, **same)
    assert not objection(pb.CheckCallRequest(**same), approval)
    assert objection(pb.CheckCallRequest(**same), pb.Approval(status=pb.APPROVAL_STATUS_PENDING, **same))
    others = [{name: "other"} for name in ("run_id", "call_id", "digest", "arguments")]
    others += [{"intent": read("id_rsa", secret=True)}, {"intent": shell("ls", unsandboxed=True)}]
    for other in others:
        assert objection(pb.CheckCallRequest(**same | other), approval)
