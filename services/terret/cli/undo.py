"""Shows diffs, and what an undo did."""

import sys

from rich.text import Text

from terret.cli.blocks import diff_lines
from terret.cli.lines import FilePage, Lines, fold, paragraph
from terret.cli.listing import print_json, remark
from terret.cli.text import CONTROL, count, one_line, visible
from terret.client import Client
from terret.foundation.codec import enum_name
from terret.v1.undo_pb2 import ChangeKind, Diff, FileChange, GetDiffRequest, Restoration

_LISTED_FILES = 50


async def whole_diff(client: Client, request: GetDiffRequest) -> Diff:

    whole = await client.call(request, Diff)
    request.run_id = request.run_id or whole.run_id
    while whole.next_offset:
        request.offset = whole.next_offset
        page = await client.call(request, Diff)
        whole.files.extend(page.files)
        whole.next_offset = page.next_offset
    return whole


def _name(text: str) -> str:
    return visible(text).replace("\n", "\\n").replace("\t", "\\t")


def _heading(file: FileChange) -> str:

    counts = f"+{file.added_lines} -{file.removed_lines}" if file.added_lines or file.removed_lines else ""
    details = [f"{enum_name(ChangeKind, file.kind):<8} {_name(file.path)}", counts, _name(file.note)]
    return " · ".join(filter(None, details))


def _left_out_lines(left_out: list[str], width: int) -> Lines:

    return [line for item in left_out for line in paragraph(f"Not covered: {_name(item)}", width, "yellow", "! ")]


def diff_report(diff: Diff, width: int) -> Lines:

    if not (diff.files or diff.left_out):
        return paragraph("No changes.", width, "dim")
    lines = paragraph(f"Changed by {one_line(diff.subject)}", width, "dim")
    for file in diff.files:
        lines += fold(Text(_heading(file), "bold" if file.diff else ""), width)
        lines += diff_lines(file.diff, width) if file.diff else []
    return lines + _left_out_lines(list(diff.left_out), width)


def restoration_report(done: Restoration, width: int, skip_hint: str = "Add --skip-conflicts") -> Lines:

    result = f"{count(len(done.files), 'file')} changed" if done.applied else "nothing was changed"
    lines = paragraph(f"{one_line(done.summary)}: {result}.", width, "bold")
    for file in done.files[:_LISTED_FILES]:
        lines += fold(Text(f"  {_heading(file)}"), width)
    if (more := len(done.files) - _LISTED_FILES) > 0:
        lines += paragraph(f"and {more:,} more: `terret diff --stat --step {done.operation_id}`", width, "dim", "  ")
    for conflict in done.conflicts:
        lines += paragraph(f"Conflict: {_name(conflict.path)}: {_name(conflict.reason)}", width, "red", "✗ ")
    if not done.applied:
        return lines + paragraph(f"{skip_hint} to leave these as they are and do the rest.", width)
    return lines + _left_out_lines(list(done.left_out), width)


def print_restoration(done: Restoration, as_json: bool) -> int:

    if as_json:
        print_json(done)
    else:
        page = FilePage(sys.stdout)
        page.print(restoration_report(done, page.width))
    return 1 if done.conflicts or (done.left_out and not done.files) else 0


def print_diff(shown: Diff, stat: bool) -> None:
    """A pipe gets a plain unified diff, with all else on standard error."""

    if stat or sys.stdout.isatty():
        page = FilePage(sys.stdout)
        page.print(diff_report(shown, page.width))
        return
    for file in shown.files:
        # CRLF stays, or the diff would not apply.
        pieces = (CONTROL.sub(lambda found: visible(found[0]), piece) for piece in file.diff.split("\r\n"))
        sys.stdout.write("\r\n".join(pieces))
        if file.note or not file.diff:
            remark(_heading(file))
    for item in shown.left_out:
        remark(f"Not covered: {_name(item)}")
    if not shown.files:
        remark("No changes.")
