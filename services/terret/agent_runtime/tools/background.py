"""The tools that read, list and stop the commands that `shell` left running."""

import asyncio
import time
from contextlib import suppress
from typing import Any

from pydantic import Field

from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Tool, ToolContext
from terret.agent_runtime.tools.wording import counted, listed, one_line
from terret.agent_runtime.workspace import background
from terret.agent_runtime.workspace.background import Command
from terret.v1.approvals_pb2 import ACCESS_READ, Intent

MAX_WAIT_SECONDS = 600
# In a command's folder: how far the model has read.
_CURSOR = "read"
# Left free in a result, for the notes around the output.
_NOTE_BYTES = 600


class Which(Arguments):
    id: int = Field(ge=1, le=2**31, description="As shell gave it.")


class ReadBackground(Which):
    wait: float = Field(0, ge=0, le=MAX_WAIT_SECONDS, description="Seconds to wait for new output or the exit.")
    offset: int | None = Field(None, ge=0, description="Read from this byte instead.")


def state(command: Command) -> str:
    if command.running:
        return "is running"
    return f"was ended: {command.ending}" if command.ending else f"exited with code {command.code}"


def _cursor(command: Command) -> int:
    with suppress(FileNotFoundError, ValueError):
        return int((command.folder / _CURSOR).read_text())
    return 0


def news(command: Command, ctx: ToolContext, offset: int | None = None) -> str:
    """The newest of what the model has not read, or else a page from `offset`, and then the command's state."""
    room = max(ctx.max_result_bytes - _NOTE_BYTES, 200)
    wanted = _cursor(command) if offset is None else offset
    page = background.read(command, wanted, room)
    lines = []
    if page.start > wanted:
        lines.append(f"[Output before byte {page.start} is no longer kept.]")
    if offset is None and page.total > page.start + room:
        kept, page = page.start, background.read(command, -room, room)
        lines.append(f"[{page.start - kept:,} bytes are left out. To read them, set offset to {kept}.]")
    if page.text:
        lines.append(page.text.removesuffix("\n"))
    if offset is None:
        (command.folder / _CURSOR).write_text(str(page.end))
    elif page.end < page.total:
        lines.append(f"[There is more. Set offset to {page.end}.]")
    lines.append(f"[{'' if page.text else 'No new output. '}Background command {command.number} {state(command)}.]")
    if command.disarmed:
        lines.append(f"[Set aside, since git would run them: {listed(command.disarmed)}. Tell the user.]")
    return "\n".join(lines)


async def _plan_read(arguments: ReadBackground, ctx: ToolContext) -> Plan:
    session = ctx.workspace.session_id
    found = background.find(session, arguments.id)

    async def run() -> Outcome:
        seen = _cursor(found) if arguments.offset is None else arguments.offset
        until = time.monotonic() + arguments.wait
        while True:
            command = background.find(session, arguments.id)
            if not command.running or time.monotonic() >= until or background.read(command, seen, 4).text:
                break
            await asyncio.sleep(0.1)
        return Outcome(news(command, ctx, arguments.offset), state(command).removeprefix("is "))

    return Plan(Intent(access=ACCESS_READ, summary=f"Read the output of {one_line(found.command)}"), run)


async def _plan_list(arguments: Arguments, ctx: ToolContext) -> Plan:
    async def run() -> Outcome:
        found = background.commands(ctx.workspace.session_id)
        lines = [f"{command.number}: `{one_line(command.command)}` {state(command)}." for command in found]
        return Outcome("\n".join(lines) or "[There are no background commands.]", counted(len(found), "command"))

    return Plan(Intent(access=ACCESS_READ, summary="List background commands"), run)


async def _plan_stop(arguments: Which, ctx: ToolContext) -> Plan:
    found = background.find(ctx.workspace.session_id, arguments.id)

    async def run() -> Outcome:
        await background.stop([found])
        return Outcome(news(background.find(ctx.workspace.session_id, arguments.id), ctx), "stopped")

    # It only takes away what the session itself started, and is safe to repeat.
    return Plan(Intent(access=ACCESS_READ, summary=f"Stop {one_line(found.command)}"), run)


TOOLS: list[Tool[Any]] = [
    Tool("background_output", "Read a background command's new output.", ReadBackground, _plan_read),
    Tool("background_list", "List this session's background commands.", Arguments, _plan_list),
    Tool("background_stop", "Stop a background command.", Which, _plan_stop),
]
