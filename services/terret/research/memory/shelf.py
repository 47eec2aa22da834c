"""One user's memories at one revision, and what each kind of reader sees of them.

A local-only version supersedes only in local-only sessions. All others keep the open version, and learn of no newer
one. For the same reason, a local-only session's model cannot delete an open memory.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from uuid import UUID

from terret.foundation.codec import enum_number
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import time_of
from terret.research.memory import statements
from terret.research.memory.ranking import Features, Ranking
from terret.v1 import memory_pb2 as pb

FACT, PREFERENCE = "fact", "preference"


@dataclass(frozen=True, slots=True)
class Entry:
    """A row of `memories`, whose migration explains the columns."""

    text: str
    kind: str = FACT
    local_only: bool = False
    workspace_id: str = ""
    workspace_name: str = ""
    subject: str = ""
    origin: str = "person"
    source: str = ""
    session_id: str = ""
    run_id: str = ""
    copy_of: str = ""
    thread: str = ""
    id: str = ""

    def describe(self) -> pb.Memory:
        same = "text", "subject", "workspace_id", "workspace_name", "local_only", "source", "run_id", "session_id"
        return pb.Memory(
            memory_id=self.id,
            kind=enum_number(pb.MemoryKind, self.kind),
            origin=enum_number(pb.MemoryOrigin, self.origin),
            created_at=time_of(self.id),
            **{name: getattr(self, name) for name in same},
        )


def no_memory(memory_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no memory {memory_id[:80]}. See `terret memory list`.")


class View:
    """The versions that are in use for a reader, newest first."""

    def __init__(self, visible: Iterable[Entry], features: dict[str, Features]) -> None:
        self.versions = {entry.id: entry for entry in visible}
        self.by_thread: dict[str, Entry] = {}
        for entry in self.versions.values():
            self.by_thread.setdefault(entry.thread, entry)
        self.entries = list(self.by_thread.values())
        self._features = features

    def current(self, memory_id: str) -> Entry | None:
        """Of the memory that this is a version of."""
        version = self.versions.get(memory_id)
        return version and self.by_thread[version.thread]

    @cached_property
    def preferences(self) -> list[Entry]:
        """A workspace's own come first. Of two that say the same, one is left out."""
        found = sorted((e for e in self.entries if e.kind == PREFERENCE), key=lambda entry: not entry.workspace_id)
        first = {statements.gist(entry.text): entry for entry in reversed(found)}
        return [entry for entry in found if first[statements.gist(entry.text)] is entry]

    @cached_property
    def workspaces(self) -> set[str]:
        return {entry.workspace_id for entry in self.entries}

    @cached_property
    def ranking(self) -> Ranking:
        return Ranking([self._features[entry.id] for entry in self.entries])

    @cached_property
    def by_gist(self) -> dict[str, Entry]:
        return {self._features[entry.id].gist: entry for entry in reversed(self.entries)}

    @cached_property
    def _by_slot(self) -> dict[str, list[Entry]]:
        found = defaultdict(list)
        for entry in self.entries:
            for slot in self._features[entry.id].slots:
                found[slot].append(entry)
        return found

    def outdated_by(self, new: Entry) -> Entry | None:
        """The one with its subject, or else the only one with its wording and another value."""

        def peers(entries: Iterable[Entry]) -> list[Entry]:
            return [entry for entry in entries if (entry.kind, entry.workspace_id) == (new.kind, new.workspace_id)]

        if new.subject and (same := peers(entry for entry in self.entries if entry.subject == new.subject)):
            return same[0]
        alike = peers({entry for slot in statements.slots(new.text) for entry in self._by_slot.get(slot, ())[:20]})
        # Two subjects that differ say that both hold.
        alike = [entry for entry in alike if not (new.subject and entry.subject)]
        return alike[0] if len(alike) == 1 else None

    def overruled(self, entry: Entry, workspace_id: str) -> bool:
        """It is a fact for every workspace, to which this one has since given another value."""
        if entry.workspace_id or entry.kind != FACT or workspace_id not in self.workspaces:
            return False
        own = self.outdated_by(replace(entry, workspace_id=workspace_id))
        return bool(own and own.id > entry.id)


@dataclass
class Shelf:
    owner: str
    # None for a user who has never had a memory.
    revision: UUID | None = None
    # Every version, highest rank first.
    entries: list[Entry] = field(default_factory=list)
    features: dict[str, Features] = field(default_factory=dict)
    _views: dict[tuple[str | None, bool], View] = field(default_factory=dict)

    def view(self, workspace_id: str | None, local_only: bool) -> View:
        """None is for every workspace at once, and "" for the memories that belong to none."""
        if workspace_id and workspace_id not in self._workspaces:
            workspace_id = ""
        if (key := (workspace_id, local_only)) not in self._views:
            here = (e for e in self.entries if workspace_id is None or e.workspace_id in ("", workspace_id))
            self._views[key] = View((entry for entry in here if local_only or not entry.local_only), self.features)
        return self._views[key]

    @cached_property
    def _workspaces(self) -> set[str]:
        return {entry.workspace_id for entry in self.entries}

    def get(self, memory_id: str) -> Entry:
        if not (entry := self.view(None, True).versions.get(memory_id)):
            raise no_memory(memory_id)
        return entry

    def history(self, entry: Entry) -> list[Entry]:
        return [version for version in self.entries if version.thread == entry.thread]

    def describe(self, entry: Entry) -> pb.Memory:
        """For its owner in person."""
        memory, current = entry.describe(), self.view(None, True).by_thread[entry.thread]
        if current.id != entry.id:
            memory.superseded_by = current.id
        return memory
