"""The reading of shell commands, against what bash really runs."""

import os
import random
import shlex
import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terret.approval.rules import allows_part
from terret.approval.shell import MAX_BYTES, read_command
from terret.approval.words import Role
from tests.approval.test_policy import rule, shell, verdict
from tests.support.fuzzing import TIMES, examples

# Each logs its name and arguments, with one write.
PROGRAMS = ["aa", "bb", "cc"]
LOGGER = '#!/bin/sh\nIFS="\x1f"; printf "%s\x1e" "${0##*/}\x1f$*" >> "$LOG"\n'
WORDS = [
    "x",
    "-f",
    "'a b'",
    '"q"',
    "a\\ b",
    "$v",
    '"$v"',
    "${v}",
    "*",
    "{1,2}",
    "a#b",
    "\\;",
    "$'t'",
    "1",
    "{}",
    "=",
    "é",
]
FORMS = [
    *("A; B", "A && B", "A | B", "A\nB", "A & B", "! A || B", "(A)", "{ A; }", "A $(B)", "A `B`", 'A "$(B)"', "A <(B)"),
    *("A > out", "A 2>&1", "A >/dev/null y", "A <<< $(B)", "A # B", "A \\\n  z", "v=1 A", "v=$(B); A", "A ${v:-$(B)}"),
    *("if A; then B; fi", "for i in 1; do A; done", "case x in x) A;; esac", "fn() { A; }; fn", "[ -n x ] && A"),
    *("A <<E\n$(B)\nE\n", "A <<'E'\n$(B)\nE\n", "A <<E\n`B`\nE\n", "A <<-E && B\n\tt\n\tE\n", "A <<E\nt\nE\nB"),
    *("env A", "command A", "time A", "timeout 5 A", "eval Q", "bash -c Q", "echo 1 | xargs A", "trap Q EXIT"),
]
NOISE = [*"\\\n\t '\"`$#(){};<>&|=!", "\\\n", "$(", "\r", "\\ ", "\u00a0", "E\n", "aa "]


def command(dice, depth):
    if depth == 0 or dice.random() < 0.2:
        name = dice.choice(PROGRAMS)
        spelling = dice.choice([name] * 6 + [f"\\{name}", f"'{name}'", f'{name[0]}""{name[1]}'])
        return " ".join([spelling, *dice.choices(WORDS, k=dice.randrange(3))])
    fill = {"A": str, "B": str, "Q": shlex.quote}
    # A function must not be able to call itself, however it is damaged.
    form = dice.choice(FORMS).replace("fn", f"fn{depth}")
    return "".join(fill[letter](command(dice, depth - 1)) if letter in fill else letter for letter in form)


def damaged(dice, text):
    for _ in range(dice.randrange(3)):
        at = dice.randrange(len(text) + 1)
        text = text[:at] + dice.choice(NOISE) + text[at + dice.randrange(2) :]
    return text


@pytest.fixture
def bash(tmp_path):
    """Runs a command. Gives the words of each program that ran, and the files that it left."""
    programs, work, log = tmp_path / "bin", tmp_path / "work", tmp_path / "log"
    programs.mkdir()
    for name in PROGRAMS:
        (programs / name).write_text(LOGGER)
        (programs / name).chmod(0o755)
    # Nothing else can be found, whatever the damage spells.
    for name in "env", "timeout", "bash", "xargs":
        (programs / name).symlink_to(shutil.which(name))

    def run(text):
        work.mkdir()
        log.write_text("")
        environment = {"PATH": str(programs), "LOG": str(log)}
        argv = [programs / "bash", "-c", "--", text]
        subprocess.run(argv, cwd=work, env=environment, input=b"", capture_output=True, timeout=10)
        files = os.listdir(work)
        shutil.rmtree(work)
        return [entry.split("\x1f") for entry in log.read_bytes().decode().split("\x1e")[:-1]], files

    return run


def understood_commands(seed, count):
    """Each with its parts. None writes outside its folder."""
    dice = random.Random(seed)
    for _ in range(count * TIMES):
        text = damaged(dice, command(dice, dice.randint(1, 2)))
        parts = read_command(text)
        if not any(part.role is Role.UNKNOWN or (part.role is Role.EFFECT and "/" in part.text) for part in parts):
            yield text, parts


def foresees(part, ran):
    """The words are the same, up to the first whose value is not known."""
    if part.role is not Role.COMMAND:
        return False
    known = [word.text for word in part.words[: [*(word.known for word in part.words), False].index(False)]]
    if len(known) < len(part.words):
        return ran[: len(known)] == known
    return ran in (known, [*known, ""])


def test_bash_runs_nothing_that_was_not_read(bash):
    understood = 0
    for text, parts in understood_commands(1, 700):
        ran, files = bash(text)
        understood += bool(ran)
        assert all(any(foresees(part, words) for part in parts) for words in ran), text
        assert not files or any(part.role is Role.EFFECT for part in parts), text
    assert understood > 200


def test_a_line_that_rules_allow_runs_only_what_they_allow(bash):
    wrappers = ["env *", "command *", "time *", "timeout *", "eval *", "bash *", "echo *", "xargs *", "trap *", "[ *"]
    allowing = [rule("allow", pattern) for pattern in ("aa *", "bb", "bb x *", *wrappers)]
    allowed = let_through = 0
    for text, _ in understood_commands(2, 250):
        if verdict(shell(text), *allowing) == "allow":
            ran, files = bash(text)
            allowed += bool(ran)
            assert not files, text
            assert all(words[0] == "aa" or words[:2] == ["bb", "x"] or words == ["bb", ""] for words in ran), text
        elif verdict(shell(text), rule("deny", "cc"), mode="accept-all") == "allow":
            ran, _ = bash(text)
            let_through += bool(ran)
            assert "cc" not in [words[0] for words in ran], text
    assert allowed > 10 and let_through > 10


@examples(60)
@given(st.lists(st.sampled_from([*NOISE, *WORDS, *FORMS, "\0", "\x1b", "😀"]), min_size=1).map("".join))
def test_any_line_gets_a_verdict_and_none_is_allowed_beside_a_denied_command(text):
    assert verdict(shell(f"cc\n{text}"), rule("allow", "aa *"), rule("deny", "cc"), mode="accept-all") != "allow"


@pytest.mark.parametrize("text", ['a "$\\\n(b)"', "a <<'E'x\nt\nE\n", "a `b` `c`", "a\rb", "a <<E\n E\nb\nE"])
def test_what_the_grammar_misreads_is_unknown(text):
    assert Role.UNKNOWN in {part.role for part in read_command(text)}


@pytest.mark.parametrize(
    "text",
    [
        "git commit -m \"$(cat <<'EOF'\nFix it (at last)\n\nIt's `done`.\nEOF\n)\"",
        "cd web && CI=1 npm test -- --watch=false 2>&1 | tail -n 20",
        'for f in *.py; do wc -l "$f"; done',
        "[ -f a ] && cat a || echo none  # look",
        "pytest -x \\\n  -k 'a and b' \\\n  tests",
        "find . -name '*.pyc' -exec ls {} +",
        "set -euo pipefail\nexport NODE_ENV=test\ngit diff HEAD~1 -- src",
        " && ".join(f"echo {n}" for n in range(100)),
    ],
)
def test_everyday_commands_are_understood(text):
    assert {part.role for part in read_command(text)} == {Role.COMMAND}


@pytest.mark.parametrize(
    "text",
    [
        "(" * 20_000,
        "$(" * 500 + ")" * 500,
        "a;" * 20_000,
        "a|" * 30_000,
        "eval " * 2000,
        "a <<E " * 500,
        "a " * MAX_BYTES,
    ],
    ids=range(7),
)
def test_what_is_past_the_limits_is_unknown(text):
    assert Role.UNKNOWN in {part.role for part in read_command(text)}


@pytest.mark.parametrize(
    ("pattern", "text", "allowed"),
    [
        ("ls *", "ls", True),
        ("ls *", "'ls' -l $HOME", True),
        ("ls *", "lsof", False),
        ("ls *", "./ls", False),
        ("ls", "ls -l", False),
        ("git commit *", "git -c core.pager=x commit", False),
        ("npm run test:*", "npm run test:unit", True),
        ("npm run test:*", "npm run test:$x", False),
        ("cat a?", "cat ab", False),
    ],
)
def test_an_allow_pattern_is_word_for_word(pattern, text, allowed):
    assert allows_part(pattern, read_command(text)[0]) == allowed
