"""The tools that read, write, edit and list files."""

import asyncio
import os
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from pydantic import Field

from terret.agent_runtime.images import ImageFile, described, read_text_or_image
from terret.agent_runtime.tools import editing
from terret.agent_runtime.tools.base import Arguments, Outcome, Plan, Revealing, Tool, ToolContext
from terret.agent_runtime.tools.diffing import unified_diff
from terret.agent_runtime.tools.wording import counted
from terret.agent_runtime.workspace import disk, keeper, watch
from terret.agent_runtime.workspace.disk import Location
from terret.agent_runtime.workspace.output import MAX_OUTPUT_BYTES
from terret.agent_runtime.workspace.text import UNKNOWN, Content, decode, digest, printable, split_lines
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import ACCESS_EDIT, ACCESS_READ, Access, Intent

_MAX_ENTRIES = 10_000
# Left free on a page, for the note that says how to go on.
_NOTE_BYTES = 120


class ReadFile(Arguments):
    path: str = Field(description="Relative to the workspace.")
    offset: int | None = Field(None, ge=0, description="The line to start at, counting from 1.")
    limit: int | None = Field(None, ge=1, description="How many lines to read.")


class WriteFile(Arguments):
    path: str = Field(description="Relative to the workspace.")
    content: str = Field(description="The file's whole text.")


class EditFile(Arguments):
    path: str = Field(description="Relative to the workspace.")
    old: str = Field(min_length=1, description="The exact text to replace, with enough around it to occur only once.")
    new: str = Field(description="The text to put in its place.")
    replace_all: bool = Field(False, description="Replace every occurrence.")


class ListFiles(Arguments):
    path: str = Field(".", description="A folder, relative to the workspace.")


def _intent(access: Access, verb: str, path: str, location: Location, ctx: ToolContext, diff: str = "") -> Intent:
    paths = ctx.workspace.named_paths(path, location)
    return Intent(access=access, summary=f"{verb} {location.path}", diff=diff, secret=location.secret, paths=paths)


async def _plan_read(arguments: ReadFile, ctx: ToolContext) -> Plan:
    location = ctx.workspace.locate(arguments.path)

    async def run() -> Outcome:
        file = await read_text_or_image(ctx.workspace, location.real, secret=location.secret)
        known = Outcome("", seen_files={file.path: file.digest}, folders=[location.folder])
        if isinstance(file, ImageFile):
            text = f"[The image {described(file.picture.ref)}]"
            return replace(known, text=text, summary="an image", pictures=[file.picture])
        if len(file.text) <= ctx.max_result_bytes:
            text, summary = _page(file.text, arguments, ctx.max_result_bytes)
        else:
            text, summary = await asyncio.to_thread(_page, file.text, arguments, ctx.max_result_bytes)
        return replace(known, text=text, summary=summary)

    return Plan(_intent(ACCESS_READ, "Read", arguments.path, location, ctx), run)


def _page(text: str, arguments: ReadFile, room: int) -> tuple[str, str]:
    """The lines asked for, as far as they fit, and a summary."""
    if not text:
        return "[The file is empty.]", "empty"
    lines = split_lines(text)
    start = max(arguments.offset or 1, 1) - 1
    if start >= len(lines):
        raise TerretError(Kind.INVALID, f"The offset is past the end: the file has {counted(len(lines), 'line')}.")
    last = min(start + (arguments.limit or len(lines)), len(lines))
    if last - start == len(lines) and len(text) <= room and len(text.encode()) <= room:
        return text, counted(len(lines), "line")
    # A first line that does not fit is given all the same: a long result is stored, and can be read in parts.
    end, used = start + 1, len(lines[start].encode()) + _NOTE_BYTES
    while end < last and (used := used + len(lines[end].encode())) <= room:
        end += 1
    page = "".join(lines[start:end])
    note = f"Lines {start + 1}-{end} of {len(lines)}." + (f" Go on with offset={end + 1}." if end < len(lines) else "")
    if len(data := page.encode()) > MAX_OUTPUT_BYTES:
        page = data[:MAX_OUTPUT_BYTES].decode(errors="ignore")
        note += f" The line is cut after {MAX_OUTPUT_BYTES} bytes. The shell's `cut -b` gives the rest."
    return page + ("" if page.endswith("\n") else "\n") + f"[{note}]", f"lines {start + 1}-{end} of {len(lines)}"


@dataclass(frozen=True)
class _Change:
    data: bytes
    diff: str
    # What the model is told.
    report: str


async def _current(location: Location, ctx: ToolContext) -> bytes | None:
    """What the file holds, if there is one, provided that the model has not seen it holding something else."""
    try:
        data = await ctx.workspace.read_bytes(location)
    except TerretError as error:
        if error.kind is Kind.NOT_FOUND:
            return None
        raise
    if (seen := ctx.seen_files.get(location.path)) and seen != digest(data):
        raise disk.stale(location.path)
    return data


async def _plan_change(
    path: str,
    location: Location,
    before: bytes | None,
    verb: str,
    work_out: Callable[[], _Change],
    discreet_diff: Callable[[], str],
    ctx: ToolContext,
) -> Plan:
    """For a secret file, the diff shows only what the model sent, and even whether it applies waits for approval."""

    def checked() -> _Change:
        change = work_out()
        if len(change.data) > disk.MAX_FILE_BYTES:
            raise TerretError(Kind.TOO_LARGE, f"File tools write at most {disk.MAX_FILE_BYTES >> 20} MiB to a file.")
        ctx.workspace.check_changeable(path, location, change.data)
        return change

    basis = "" if before is None else digest(before)
    try:
        planned = None if location.secret else await asyncio.to_thread(checked)
    except TerretError as error:
        raise Revealing(error, _intent(ACCESS_READ, "Read", path, location, ctx)) from None
    diff = planned.diff if planned else await asyncio.to_thread(discreet_diff)

    async def run() -> Outcome:
        change = planned or await asyncio.to_thread(checked)
        await watch.perform(disk.write, location, change.data, basis, keeper.check)
        signs = [line[:1] for line in diff.split("\n")[2:]]
        return Outcome(
            change.report,
            f"+{signs.count('+')} -{signs.count('-')}",
            diff=diff,
            changed_files=[location.path] if change.data != before else [],
            seen_files={location.path: digest(change.data)},
            folders=[location.folder],
        )

    return Plan(_intent(ACCESS_EDIT, verb, path, location, ctx, diff), run, basis)


def _locate_for_change(path: str, text: str, ctx: ToolContext) -> Location:
    location = ctx.workspace.locate(path)
    ctx.workspace.check_changeable(path, location, b"")
    if path.endswith("/"):
        raise TerretError(Kind.INVALID, f"{path} names a folder. Give a file's path: its folders are made as needed.")
    if "\0" in text:
        raise TerretError(Kind.INVALID, "The text holds a NUL character. Write binary files with a shell command.")
    return location


async def _plan_write(arguments: WriteFile, ctx: ToolContext) -> Plan:
    location = _locate_for_change(arguments.path, arguments.content, ctx)
    path, text = location.path, arguments.content
    before = await _current(location, ctx)

    def work_out() -> _Change:
        content = Content("") if before is None else decode(before, path)
        if UNKNOWN in text and printable(content.text) != content.text:
            raise TerretError(
                Kind.INVALID, f"{path} has bytes that are not UTF-8, which {UNKNOWN} would destroy. Use edit_file."
            )
        written = editing.with_endings_of(content.text, text)
        data = content.encode(written.removeprefix("\ufeff") if content.mark else written)
        diff = unified_diff(path, None if before is None else content.text, written)
        return _Change(data, diff, f"{'Created' if before is None else 'Wrote'} {path}.")

    def discreet_diff() -> str:
        return unified_diff(path, None if before is None else "[all that it holds now]\n", text)

    verb = "Create" if before is None else "Overwrite"
    return await _plan_change(arguments.path, location, before, verb, work_out, discreet_diff, ctx)


async def _plan_edit(arguments: EditFile, ctx: ToolContext) -> Plan:
    location = _locate_for_change(arguments.path, arguments.new, ctx)
    path = location.path
    before = await _current(location, ctx)
    if before is None:
        raise TerretError(Kind.NOT_FOUND, f"{path} does not exist. Use write_file to create it.")

    def work_out() -> _Change:
        content = decode(before, path)
        text, count = editing.replace(content.text, arguments.old, arguments.new, arguments.replace_all, path)
        report = f"Edited {path}." if count == 1 else f"Edited {path} in {count} places."
        return _Change(content.encode(text), unified_diff(path, content.text, text), report)

    def discreet_diff() -> str:
        return unified_diff(path, arguments.old + "\n", arguments.new + "\n")

    verb = "Edit every match in" if arguments.replace_all and location.secret else "Edit"
    return await _plan_change(arguments.path, location, before, verb, work_out, discreet_diff, ctx)


async def _plan_list(arguments: ListFiles, ctx: ToolContext) -> Plan:
    location = ctx.workspace.locate(arguments.path or ".")

    def list_visible() -> list[str]:
        if os.path.isfile(location.real):
            raise TerretError(Kind.INVALID, f"{location.path} is a file, not a folder. Use read_file.")
        return [
            printable(name) + ("/" if is_folder else "")
            for name, is_folder in disk.list_folder(location)
            if not ctx.workspace.is_hidden(f"{location.real}/{name}")
        ]

    async def run() -> Outcome:
        names = await asyncio.to_thread(list_visible)
        text = "\n".join(names[:_MAX_ENTRIES]) or "[The folder is empty.]"
        if len(names) > _MAX_ENTRIES:
            text += f"\n[The first {_MAX_ENTRIES} of {len(names)} entries. Use glob to find others.]"
        return Outcome(text, counted(len(names), "entry", "entries"), folders=[location.path])

    return Plan(_intent(ACCESS_READ, "List", arguments.path or ".", location, ctx), run)


TOOLS: list[Tool[Any]] = [
    Tool("read_file", "Read a text file, in pages, or an image.", ReadFile, _plan_read),
    Tool("write_file", "Create a file, or replace all of one. Missing folders are made.", WriteFile, _plan_write),
    Tool("edit_file", "Replace exact text in a file. Line endings and encoding are kept.", EditFile, _plan_edit),
    Tool("list_files", "List what is directly in a folder. Folders end in /.", ListFiles, _plan_list),
]
