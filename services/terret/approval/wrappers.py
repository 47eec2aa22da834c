"""Commands that run other commands, or set variables."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from terret.approval.words import Part, Word

SHELLS = frozenset(["bash", "sh", "dash", "zsh", "ksh", "ash", "fish", "rbash"])


@dataclass(frozen=True)
class Script:
    text: str


@dataclass(frozen=True)
class _Wrapper:
    # Patterns for its options that stand alone, and for those that take a value.
    flags: str = ""
    valued: str = ""
    # How many operands come before the command.
    operands: int = 0


_WRAPPERS = {
    "builtin": _Wrapper(),
    "busybox": _Wrapper(),
    "command": _Wrapper("-p"),
    "doas": _Wrapper("-n", "-u"),
    "env": _Wrapper("-[i0v]*|--ignore-environment", "-[uC]|--unset|--chdir"),
    "exec": _Wrapper("-[cl]+", "-a"),
    "flock": _Wrapper("-[snxu]+", "-[wE]", operands=1),
    "ionice": _Wrapper("-t", "-[cn]"),
    "nice": _Wrapper(r"-\d+", "-n|--adjustment"),
    "nohup": _Wrapper(),
    "setsid": _Wrapper("-[cfw]+|--fork|--wait"),
    "stdbuf": _Wrapper("", "-[ioe]"),
    "sudo": _Wrapper("-[EHnSbk]+", "-[ugD]|--user|--group"),
    "taskset": _Wrapper("-c", operands=1),
    "time": _Wrapper("-[pv]", "-f"),
    "timeout": _Wrapper("-v|--foreground|--preserve-status", "-[sk]|--signal|--kill-after", operands=1),
    "xargs": _Wrapper("-[0rtx]+|--null|--no-run-if-empty", "-[InPLdsaE]|--max-args|--max-procs|--delimiter"),
}
# These change what later words mean, take text as code, or run a command in a way that is not read here.
_OPAQUE = frozenset(
    [
        *("alias", "hash", "enable", "shopt", "let", "declare", "typeset", "local", "readonly", "mapfile", "readarray"),
        *("compgen", "complete", "bind", "fc", "getopts", "jobs", "su", "runuser", "script", "watch", "parallel"),
        *("chroot", "unshare", "nsenter", "strace", "ltrace", "chrt", "setpriv", "prlimit", "setarch"),
    ]
)
# Where one of these is read as a command's name, the grammar has lost its way.
_KEYWORDS = frozenset(
    "! { } [[ ]] coproc if then elif else fi for select while until do done case esac in function".split()  # noqa: SIM905
)
_ASSIGNMENT = re.compile(r"[^=/]+=")
_MORE = Word("…", known=False)

# A command, a script, a variable that is set, or None for something that cannot be known.
Inner = Sequence[Word] | Script | Word | None


def inner(part: Part) -> Iterator[Inner]:
    program, (name, *words) = part.program, part.words
    known = all(word.known for word in words)
    if not name.known or program in _OPAQUE or name.text.startswith("-"):
        yield None
    elif program in _KEYWORDS:
        yield from (None, words)
    elif _ASSIGNMENT.match(name.text):
        yield from (None, name, words)
    if program == "command" and part.arguments[:1] in (["-v"], ["-V"]):
        return
    if program in _WRAPPERS:
        yield from _unwrap(program, words)
    elif program in SHELLS:
        yield from _shell_script(words)
    elif program in ("eval", "trap"):
        code = [word.text for word in words if word.text != "--"]
        yield Script(" ".join(code if program == "eval" else code[:1]))
        if not known:
            yield None
    elif program == "find":
        yield from _find_commands(words)
    elif program in ("export", "unset", "read"):
        yield from (word if word.known else None for word in words if word.text != "-r")
    elif _takes_code(program, words):
        yield None


def _takes_code(program: str, words: list[Word]) -> bool:
    """A variable's name counts as code, since bash runs what is in a subscript."""
    if program in ("source", "."):
        return not words or not _is_script_file(words[0])
    if program == "set":
        return not all(
            word.known and re.fullmatch(r"[-+][euxo]+|pipefail|errexit|nounset", word.text) for word in words
        )
    suspects = {"printf": words[:1], "test": words, "[": words, "wait": words}.get(program, [])
    return any((not word.known and word.text != "$!") or re.match(r"-v|-n?p", word.text) for word in suspects)


def _is_script_file(word: Word) -> bool:
    return word.known and not re.search(r"^-|(^|/)(dev|proc)/", word.text)


def _unwrap(program: str, words: list[Word]) -> Iterator[Inner]:
    wrapper, at, placeholder = _WRAPPERS[program], 0, ""
    while at < len(words) and (option := words[at].text).startswith("-"):
        at += 1
        if option == "--":
            break
        if re.fullmatch(wrapper.flags, option):
            continue
        if wrapper.valued and (found := re.fullmatch(f"({wrapper.valued})(.*)", option)):
            value = found[2] or "".join(word.text for word in words[at : at + 1])
            at += not found[2]
            placeholder = value if found[1] == "-I" else placeholder
        else:
            yield None
    at += wrapper.operands
    if not all(word.known for word in words[:at]):
        yield None
    while program in ("env", "sudo", "time") and at < len(words) and _ASSIGNMENT.match(words[at].text):
        yield words[at]
        if not words[at].known:
            yield None
        at += 1
    command = words[at:]
    if program == "xargs" and command:
        command = _filled(command, placeholder) if placeholder else [*command, _MORE]
    yield command


def _filled(words: list[Word], placeholder: str) -> list[Word]:
    return [Word(word.text, word.known and placeholder not in word.text) for word in words]


def _shell_script(words: list[Word]) -> Iterator[Inner]:
    at, inline = 0, False
    while at < len(words) and (option := words[at].text).startswith(("-", "+")):
        if option in ("--version", "--help"):
            return
        if not re.fullmatch(r"[-+][ceuxlnv]*o?|--(norc|noprofile|login)?", option):
            yield None
        inline = inline or bool(re.fullmatch(r"-[a-z]*c[a-z]*", option))
        at += 2 if re.fullmatch(r"[-+][a-z]*o", option) else 1
    if at >= len(words) or not all(word.known for word in words[: at + 1]):
        yield None
    if at < len(words):
        if inline:
            yield Script(words[at].text)
        elif not _is_script_file(words[at]):
            yield None


def _find_commands(words: list[Word]) -> Iterator[Inner]:
    command: list[Word] | None = None
    for word in words:
        if not word.known:
            yield None
        if command is None:
            command = [] if word.text in ("-exec", "-execdir", "-ok", "-okdir") else None
        elif word.text == ";" or (word.text == "+" and command[-1:] == [Word("{}")]):
            yield _filled(command, "{}")
            command = None
        else:
            command.append(word)
    if command:
        yield _filled(command, "{}")
