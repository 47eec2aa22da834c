"""Tool calls as steps: what was done, without the values that it was done to.

`cd app && git tag -a v2` is `shell git tag`, and `cat a.csv | sort | uniq` is `shell sort`. Reading `in/a.csv` is
`read_file *.csv`. Any other tool is known by its name.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import groupby, islice
from pathlib import PurePosixPath
from typing import Any

MAX_STEPS = 200
_MAX_COMMAND = 8000


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# They keep the run's own books, and are no part of the work.
_UNSEEN_TOOLS = _words(
    "todo read_output load_skill search_skills background_output background_list background_stop "
    "scratchpad remember forget search_memory"
)
_UNSEEN_PROGRAMS = _words(
    "cd pushd popd echo printf export set unset source . true false : test [ [[ ]] sleep exit wait read "
    "for case esac done fi } function"
)
_WRAPPERS = _words("sudo env time timeout nice nohup exec command xargs npx uvx bunx if then elif else while do ! {")
_RUNNERS = _words("uv poetry pipenv pdm hatch bundle pnpm")
_INTERPRETERS = _words("python node ruby perl php bash sh zsh Rscript")
_TASK_RUNNERS = _words("make just task rake gradle gradlew mvn tox nox")
_WITH_SUBCOMMANDS = _TASK_RUNNERS | _words(
    "git gh glab npm pnpm yarn bun deno pip uv poetry conda cargo go dotnet docker podman docker-compose kubectl helm "
    "terraform aws gcloud az apt apt-get brew systemctl alembic django-admin manage.py rails mix swift flutter openssl"
)
# These take a second word, as in `npm run build`.
_GROUPS = _words("compose pr issue release mod pip remote stash s3 workflow")
# Another program's first word could be a name or a password, so only these count.
_VERBS = _words(
    "add apply backup build check clean compile convert create delete deploy diff down download dump export fetch fix "
    "format generate get import init install lint list load login migrate new plan publish pull push release remove "
    "render restore run serve show sign start status stop sync test up update upgrade upload validate verify"
)
_OPTIONS_WITH_VALUES = _words("-C -c -f -n -u --file --namespace --context --profile --prefix --project --with")

_FILE_TOOLS = _words("read_file write_file edit_file")
_LOOKS = _words(
    "read_file list_files glob grep git_status git_diff git_log git_blame "
    "cat head tail less ls tree find fd rg wc pwd which file stat diff nl du tee"
)
_ROUTINE = _LOOKS | _words(
    "write_file edit_file ask_user mkdir touch cp mv rm rmdir chmod "
    "pytest unittest tox nox jest vitest mocha rspec phpunit ctest ruff mypy pyright flake8 pylint black isort eslint "
    "prettier tsc gofmt py_compile pre-commit"
)
_ROUTINE_GIT = _words("status diff log show blame grep ls-files rev-parse branch add commit push pull checkout switch")
_CHECKS = _words("test tests check lint typecheck fmt format vet clippy build install")
_TOOLCHAINS = _TASK_RUNNERS | _words("npm pnpm yarn bun deno cargo go dotnet mix swift pip uv manage.py")
# They can do anything, so their name says little.
_GENERAL = _INTERPRETERS | _words("sed awk sort uniq cut tr")
_SOURCE = _words(
    "* *.py *.js *.jsx *.mjs *.ts *.tsx *.go *.rs *.java *.kt *.c *.h *.cc *.cpp *.hpp *.cs *.rb *.php *.swift *.sh "
    "*.css *.html *.vue *.txt"
)
# Edited along with the source, day in and day out.
_BESIDE_SOURCE = _SOURCE | _words("*.md *.rst *.toml *.json *.yaml *.cfg *.ini")
_SAME_KIND = {".yml": ".yaml", ".jpeg": ".jpg", ".htm": ".html"}
_KNOWN_FILES = _words("makefile dockerfile gemfile version changelog")

_HERE_DOCUMENT = re.compile(r"<<-?\s*['\"]?(\w+)['\"]?([^\n]*)\n.*?(?:^\s*\1$|\Z)", re.S | re.M)
_COMMENT = re.compile(r"^[ \t]*#.*", re.M)
_PROGRAM = re.compile(r"[A-Za-z0-9][\w.+-]{0,39}")
_SUBCOMMAND = re.compile(r"[a-z][a-z0-9:_-]{0,23}")


@dataclass(frozen=True)
class Call:
    """A tool call that worked."""

    tool: str
    arguments: dict[str, Any]

    def text(self, name: str) -> str:
        value = self.arguments.get(name)
        return value if isinstance(value, str) else ""


def trace(calls: Iterable[Call]) -> list[str]:
    """A step that is done several times in a row counts once."""
    steps = (step for _, its_steps in abstracted(calls) for step in its_steps)
    return [step for step, _ in islice(groupby(steps), MAX_STEPS)]


def abstracted(calls: Iterable[Call]) -> Iterator[tuple[Call, list[str]]]:
    written: set[str] = set()
    for call in calls:
        if call.tool == "shell":
            yield call, [f"shell {name}" for name in _commands(call.text("command"), written)]
        elif call.tool in _FILE_TOOLS:
            path = PurePosixPath(call.text("path"))
            if call.tool == "write_file":
                written.add(path.name)
            yield call, [f"{call.tool} {_kind(path)}"]
        elif call.tool not in _UNSEEN_TOOLS:
            yield call, [re.sub(r"[^\w.:-]", "_", call.tool[:80])]


def _kind(path: PurePosixPath) -> str:
    suffix = path.suffix.lower()
    if re.fullmatch(r"\.[a-z][a-z0-9]{0,7}", suffix):
        return "*" + _SAME_KIND.get(suffix, suffix)
    return path.name.lower() if path.name.lower() in _KNOWN_FILES else "*"


def _commands(command: str, written: set[str]) -> Iterator[str]:
    """A pipeline is one step, named by its first program that does more than look."""
    for pipeline in _pipelines(command):
        if names := [name for words in pipeline if (name := _name(words, written))]:
            yield next((name for name in names if name not in _LOOKS), names[0])


def _pipelines(command: str) -> list[list[list[str]]]:
    """Rough, since nothing but the likeness of runs depends on it."""
    text = command[:_MAX_COMMAND].replace("\r\n", "\n").replace("\\\n", " ")
    lexer = shlex.shlex(_COMMENT.sub("", _HERE_DOCUMENT.sub(r"\2", text)), posix=True, punctuation_chars="();<>|&\n")
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    pipelines: list[list[list[str]]] = [[[]]]
    redirected = False
    # An open quote ends it.
    with suppress(ValueError):
        for word in lexer:
            if word.strip("();<>|&\n") or not word:
                if not redirected:
                    pipelines[-1][-1].append(word)
                redirected = False
            elif "<" in word or ">" in word:
                redirected = True
            elif word.strip() == "|":
                pipelines[-1].append([])
            else:
                pipelines.append([[]])
    return pipelines


def _name(words: list[str], written: set[str]) -> str:
    words = _unwrapped(words)
    if not words:
        return ""
    path, rest = PurePosixPath(words[0]), words[1:]
    program = re.sub(r"^(python|pip)[\d.]+$", r"\1", path.name)
    if program in _UNSEEN_PROGRAMS or not _PROGRAM.fullmatch(program):
        return ""
    if program in written:
        return f"{'python' if path.suffix == '.py' else 'sh'} {_kind(path)}"
    if program == "sed" and "-n" in rest:
        return "cat"
    if program in _INTERPRETERS:
        script = next((word for word in rest if not word.startswith("-")), "")
        name = PurePosixPath(script).name
        if "-c" in rest[:2] or "-e" in rest[:2] or "." not in name or not _PROGRAM.fullmatch(name):
            return program
        if name in _WITH_SUBCOMMANDS:
            return " ".join([name, *_subcommand(name, rest[rest.index(script) + 1 :])])
        # A script that the run wrote has a name of the moment. The project's own is known by its name.
        return f"{program} {_kind(PurePosixPath(name)) if name in written else name}"
    return " ".join([program, *_subcommand(program, rest)])


def _unwrapped(words: list[str]) -> list[str]:
    """Without what only starts the program, as in `env A=1 uv run python -m pytest`."""
    start = 0
    while start < len(words):
        word, following = PurePosixPath(words[start]).name, words[start + 1 : start + 2]
        if (word in _RUNNERS and following == ["exec" if word in ("bundle", "pnpm") else "run"]) or (
            word.startswith("python") and following == ["-m"]
        ):
            start += 2
        elif word in _WRAPPERS or re.match(r"\w+=|-|[\d.]+[smh]?$", words[start]):
            start += 2 if word in _OPTIONS_WITH_VALUES else 1
        else:
            break
    return words[start:]


def _subcommand(program: str, rest: list[str]) -> list[str]:
    if program in _ROUTINE or program in _GENERAL:
        return []
    words = [
        word
        for before, word in zip(["", *rest], rest, strict=False)
        if not word.startswith("-") and before not in _OPTIONS_WITH_VALUES
    ]
    if not words or not (_SUBCOMMAND.fullmatch(words[0]) if program in _WITH_SUBCOMMANDS else words[0] in _VERBS):
        return []
    script = words[0] == "run" and program in ("npm", "pnpm", "yarn", "bun")
    if (script or (words[0] in _GROUPS and program not in _TASK_RUNNERS)) and program in _WITH_SUBCOMMANDS:
        return words[:2] if words[1:] and _SUBCOMMAND.fullmatch(words[1]) else words[:1]
    return words[:1]


def _parts(step: str) -> tuple[str, str]:
    """Its tool or program, and its last word."""
    words = step.removeprefix("shell ").split()
    return words[0], words[-1]


def is_look(step: str) -> bool:
    return _parts(step)[0] in _LOOKS


def is_routine(step: str) -> bool:
    """Looking, editing, checking and committing: what a model does unprompted in any task."""
    head, last = _parts(step)
    if head == "git":
        return last in _ROUTINE_GIT
    return head in _ROUTINE or (head in _TOOLCHAINS and (last == head or last.partition(":")[0] in _CHECKS))


def telling(steps: Iterable[str]) -> frozenset[str]:
    """The steps that set one procedure apart from another."""
    return frozenset(step for step in steps if not is_routine(step) or _data_kind(step))


def _data_kind(step: str) -> str:
    head, kind = _parts(step)
    return kind if head in _FILE_TOOLS and kind not in _SOURCE else ""


def is_trivial(steps: Sequence[str]) -> bool:
    """Whether a skill would tell a model nothing new, as with read, edit, run and test."""
    special = {step for step in steps if not is_routine(step)}
    if any(_parts(step)[0] not in _GENERAL for step in special):
        return False
    data = {kind for step in steps if (kind := _data_kind(step))}
    made = {kind for step in steps if not is_look(step) and (kind := _data_kind(step))}
    if special:
        return len(special) == 1 and not data
    return len(made) < (3 if made <= _BESIDE_SOURCE else 2)
