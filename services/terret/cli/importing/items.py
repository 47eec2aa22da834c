"""One thing that an import found, and how the list of them is shown."""

from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from terret.cli.text import one_line, shorten
from terret.foundation.redaction import without_secrets

KINDS = {
    "file": "Files",
    "skill": "Skills",
    "command": "Commands",
    "agent": "Agents",
    "mcp_server": "MCP servers",
    "permission": "Permissions",
    "hook": "Hooks",
    "other": "Other",
}
_MARKS = {"new": "+", "imported": "+", "present": "=", "skipped": "-"}


@dataclass
class Item:
    kind: str
    name: str
    status: Literal["new", "imported", "present", "skipped"]
    # What it becomes, or why it is skipped.
    note: str = ""
    # Imports it, or raises TerretError. It may give a note.
    store: Callable[[], Awaitable[object]] | None = None
    # It holds something back, so to go without it is a loss of safety.
    restricts: bool = False

    def as_json(self) -> dict[str, object]:
        lost = self.restricts and self.status == "skipped"
        name, note = without_secrets(self.name), without_secrets(self.note)
        return {"kind": self.kind, "name": name, "status": self.status, "note": note, "lost_restriction": lost}

    def line(self) -> str:
        note = {"skipped": f"skipped. {self.note}", "present": self.note or "already there"}.get(self.status, self.note)
        return one_line(shorten(without_secrets(self.name), 120) + (note and f": {without_secrets(note)}"))


def listing(items: Sequence[Item]) -> list[str]:
    lines = []
    for kind, heading in KINDS.items():
        if found := [item for item in items if item.kind == kind]:
            lines += [heading, *(f"  {_MARKS[item.status]} {item.line()}" for item in found), ""]
    return lines


def warnings(items: Sequence[Item]) -> list[str]:
    lost = [f"  ! {item.line()}" for item in items if item.restricts and item.status == "skipped"]
    return ["These restrictions will NOT hold in Terret:", *lost, ""] if lost else []


def summary(items: Sequence[Item]) -> str:
    counts = Counter(item.status for item in items)
    first = f"{counts['new']:,} to import" if counts["new"] else f"{counts['imported']:,} imported"
    return f"{first}, {counts['present']:,} already there, {counts['skipped']:,} skipped."
