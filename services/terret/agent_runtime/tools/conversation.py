"""Tools that touch only the conversation: the to-do list, questions, and stored results."""

import codecs
from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Question, Tool, ToolContext
from terret.foundation.codec import enum_number
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import ACCESS_READ, Intent
from terret.v1.events_pb2 import TODO_STATUS_DONE, TODO_STATUS_IN_PROGRESS, TODO_STATUS_PENDING, Todo, TodoStatus

_MARKS = {TODO_STATUS_PENDING: "[ ]", TODO_STATUS_IN_PROGRESS: "[>]", TODO_STATUS_DONE: "[x]"}
# Room for the line that says how to go on.
_FOOTER_BYTES = 150


class Item(Arguments):
    text: str = Field(min_length=1, max_length=500)
    status: Literal["pending", "in_progress", "done"]


class SetTodos(Arguments):
    items: list[Item] = Field(max_length=100, description="The whole list, which replaces the last one.")


def todo_lines(todos: Iterable[Todo]) -> str:
    return "\n".join(f"{_MARKS[todo.status]} {todo.text}" for todo in todos)


async def set_todos(arguments: SetTodos, _context: ToolContext) -> Plan:
    async def run() -> Outcome:
        todos = [Todo(text=item.text, status=enum_number(TodoStatus, item.status)) for item in arguments.items]
        done = sum(todo.status == TODO_STATUS_DONE for todo in todos)
        return Outcome(todo_lines(todos) or "The list is empty.", f"{done} of {len(todos)} done", todos=todos)

    return Plan(Intent(access=ACCESS_READ, summary="Update the to-do list"), run)


class AskUser(Arguments):
    question: str = Field(min_length=1, max_length=10_000)
    options: list[str] = Field([], max_length=9, description="Likely answers. The user may give another.")


async def ask_user(arguments: AskUser, _context: ToolContext) -> Question:
    return Question(arguments.question, arguments.options)


class ReadOutput(Arguments):
    call_id: str
    offset: int = Field(0, ge=0, le=2**31, description="In bytes.")


def whole_characters(piece: bytes) -> tuple[str, int]:
    """Gives the text, and the bytes used: a character that the end cuts in two is left for the next piece."""
    decoder = codecs.getincrementaldecoder("utf-8")("ignore")
    return decoder.decode(piece), len(piece) - len(decoder.getstate()[0])


async def read_output(arguments: ReadOutput, context: ToolContext) -> Plan:
    async def run() -> Outcome:
        start = arguments.offset
        piece, total = await context.read_output(arguments.call_id, start, context.max_result_bytes - _FOOTER_BYTES)
        if not piece:
            raise TerretError(Kind.INVALID, f"offset {start} is past the end: that result has {total} bytes.")
        text, used = whole_characters(piece)
        end = start + used
        if end < total:
            text += f"\n[Bytes {start} to {end} of {total}. Call read_output with offset {end} for more.]"
        return Outcome(text, f"{used:,} of {total:,} bytes")

    return Plan(Intent(access=ACCESS_READ, summary="Read more of an earlier result"), run)


TOOLS: list[Tool[Any]] = [
    Tool(
        "todo",
        "Set the to-do list that the user sees. Use it for work of several steps, and update it as you go.",
        SetTodos,
        set_todos,
    ),
    Tool(
        "ask_user",
        "Ask the user a question and wait for the answer. Only for a choice or fact that you cannot find out yourself.",
        AskUser,
        ask_user,
    ),
    Tool(
        "read_output",
        "Read an earlier tool result, or a part of one, that was left out to save room.",
        ReadOutput,
        read_output,
    ),
]
