"""How tool calls, diffs and to-do lists look."""

import re
import time
from itertools import groupby

import orjson
from rich.text import Text

from terret.cli.connection import Connection, team_url
from terret.cli.lines import Lines, clip, fold, paragraph, prefixed
from terret.cli.text import duration, is_hidden, one_line, plain, shorten, visible
from terret.v1 import events_pb2
from terret.v1.events_pb2 import Todo, ToolCalled

# Each built-in tool's label, and the arguments that say most about a call.
_TOOLS = {
    "read_file": ("Read", ["path"]),
    "write_file": ("Write", ["path"]),
    "edit_file": ("Edit", ["path"]),
    "list_files": ("List", ["path"]),
    "glob": ("Glob", ["pattern", "path"]),
    "grep": ("Grep", ["pattern", "path"]),
    "git_status": ("Git status", ["path"]),
    "git_diff": ("Git diff", ["revision", "path"]),
    "git_log": ("Git log", ["revision", "path"]),
    "git_blame": ("Git blame", ["path"]),
    "shell": ("Shell", ["command"]),
    "background_output": ("Background output", ["id"]),
    "background_list": ("Background list", []),
    "background_stop": ("Background stop", ["id"]),
    "search_library": ("Search library", ["query"]),
    "search_papers": ("Search papers", ["query"]),
    "search_web": ("Search web", ["query"]),
    "read_source": ("Read source", ["number"]),
    "fetch_page": ("Fetch", ["url"]),
    "delegate": ("Delegate", []),
    "todo": ("To-do", []),
    "ask_user": ("Ask", ["question"]),
    "read_output": ("Read output", ["call_id"]),
    "scratchpad": ("Scratchpad", ["text"]),
    "remember": ("Remember", ["text"]),
    "forget": ("Forget", ["memory_id"]),
    "search_memory": ("Search memory", ["query"]),
    "team": ("Team", ["name"]),
    "send_message": ("Message", ["to", "text"]),
    "ask_agent": ("Ask agent", ["to", "text"]),
    "share": ("Share", ["key", "text"]),
    "load_skill": ("Skill", ["name"]),
    "search_skills": ("Search skills", ["query"]),
}
_TODO_MARKS = {
    events_pb2.TODO_STATUS_DONE: ("  ✓ ", "dim"),
    events_pb2.TODO_STATUS_IN_PROGRESS: ("  ▸ ", "bold"),
}
_HUNK = re.compile(r"@@ -(\d+)(?:,\d+)? \+(\d+)(?:,\d+)? @@")
GUTTER = Text("  │ ", "dim")


def call_line(call: ToolCalled, mark: Text, result: str, width: int) -> Text:
    """One line. The arguments give way before the result does."""
    label, names = _TOOLS.get(call.name, (shorten(one_line(call.name), 64), None))
    try:
        arguments = orjson.loads(call.arguments)
    except orjson.JSONDecodeError:
        arguments = None
    if names is None or not isinstance(arguments, dict):
        target = call.arguments
    else:
        target = " in ".join(str(arguments[name]) for name in names if arguments.get(name))
    if call.name == "delegate" and isinstance(arguments, dict) and isinstance(tasks := arguments.get("tasks"), list):
        target = ", ".join(
            str(task.get("label") or task.get("agent") or "agent") for task in tasks if isinstance(task, dict)
        )
    if call.name == "shell" and isinstance(arguments, dict) and arguments.get("background"):
        label = "Background"
    target = target.strip().replace("\n", " ↵ ")
    head = Text.assemble(mark, " ", (label, "bold"))
    tail = Text(f" · {shorten(one_line(result), max(width // 2, 12))}" if result else "", "dim")
    middle = Text(f" {shorten(one_line(target), 200)}".rstrip())
    return clip(Text.assemble(head, clip(middle, width - head.cell_len - tail.cell_len), tail), width)


def output_lines(output: str, width: int) -> Lines:
    """A progress bar shows as its last state."""
    rows = [row.rstrip("\r").rpartition("\r")[2] for row in output.rstrip().split("\n")]
    return prefixed([piece for row in rows for piece in fold(Text(plain(row), "dim"), width - 4)], GUTTER)


def exact(text: str, style: str = "") -> Text:
    """Text to be judged, with whatever cannot be seen spelled out and marked."""
    shown = Text(style=style)
    for hidden, characters in groupby(text, is_hidden):
        run = "".join(characters)
        shown.append(visible(run) if hidden else run, "reverse" if hidden else "")
    return shown


def diff_lines(diff: str, width: int) -> Lines:
    rows = diff.removesuffix("\n").split("\n")
    if len(rows) > 2 and rows[0].startswith("--- ") and rows[1].startswith("+++ "):
        rows = rows[2:]
    # Where every line ends in CRLF, that is the file's habit and hides nothing.
    crlf = all(row.endswith("\r") for row in rows if row[:1] in "+- ")
    numbered: list[tuple[str, Text]] = []
    old = new = 0
    for row in rows:
        sign = row[:1]
        if hunk := _HUNK.match(row):
            old, new = int(hunk[1]), int(hunk[2])
            numbered += [("⋮", Text())] if numbered else []
        elif sign in ("+", "-", " "):
            style = {"+": "green", "-": "red", " ": ""}[sign]
            numbered.append((str(old if sign == "-" else new), exact(row.removesuffix("\r") if crlf else row, style)))
            old, new = old + (sign != "+"), new + (sign != "-")
        else:
            numbered.append(("", exact(row, "dim")))
    digits = max((len(number) for number, _ in numbered), default=0)
    lines: Lines = []
    for number, text in numbered:
        first, rest = (Text(f"  {label:>{digits}} ", "dim") for label in (number, ""))
        lines += prefixed(fold(text, width - digits - 3), rest, first)
    return lines


def todo_lines(todos: list[Todo], width: int) -> Lines:
    lines: Lines = []
    for todo in todos:
        mark, style = _TODO_MARKS.get(todo.status, ("  ○ ", ""))
        lines += paragraph(todo.text, width, style, mark)
    return lines


def prompt_lines(prompt: str, width: int) -> Lines:
    return paragraph(prompt, width, "bold", "❯ ", "bold cyan")


def error_lines(message: str, width: int) -> Lines:
    return paragraph(message, width, "red", "✗ ")


def away_line(client: Connection, width: int, hint: str = "") -> Lines:
    if client.put_off:
        return paragraph(f"{client.put_off} Waiting…{hint}", width, "yellow", "! ")
    if client.away_since is None:
        return []
    seconds = time.monotonic() - client.away_since
    lines = [
        clip(
            Text.assemble(("! Terret is away. Reconnecting… ", "yellow"), (f"{duration(seconds)}{hint}", "dim")), width
        )
    ]
    if seconds > 10 and not team_url():
        lines += paragraph("If it was stopped, `terret up --detach` starts it.", width, "dim", "  ")
    return lines
