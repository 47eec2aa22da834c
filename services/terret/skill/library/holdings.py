"""One user's skills and the team's, and which of them are offered where."""

from bisect import insort
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime

from terret.foundation.codec import enum_number
from terret.v1 import skills_pb2 as pb

_SCOPES = ("workspace", "user", "team")
_KEPT_SHELVES = 8


@dataclass(frozen=True)
class Viewer:
    owner: str
    # Empty leaves out every workspace's skills.
    workspace_id: str = ""
    # Only a local-only viewer sees what came from local-only sessions.
    local_only: bool = False


@dataclass(frozen=True, slots=True)
class Offered:
    skill_id: str
    digest: str
    name: str
    description: str
    scope: str
    pinned: bool


@dataclass(frozen=True, slots=True)
class Entry(Offered):
    """A skill in the library, offered or not."""

    workspace_id: str
    origin: str
    source: str
    local_only: bool
    disabled: bool
    dismissed: bool
    by_name_only: bool
    trusted: bool | None
    problem: str
    warnings: list[str]
    updated_at: datetime

    def key(self) -> tuple[str, str]:
        return self.name, self.skill_id

    def rank(self) -> tuple[int, bool, str, str]:
        """The first of a name is offered. What was added comes before what is synced, and .agents before .claude."""
        return _SCOPES.index(self.scope), not self.local_only, self.source * (self.origin == "synced"), self.skill_id

    @property
    def is_vetted(self) -> bool:
        """It has a version that the user added or trusted. No other may go into a draft, or stand in for one."""
        return bool(self.digest) and (self.scope != "workspace" or bool(self.trusted))

    def obstacle(self) -> tuple[pb.SkillStatus, str] | None:
        """What keeps it from being offered, other than another skill."""
        if self.dismissed:
            return (
                pb.SKILL_STATUS_SKIPPED,
                "You removed it. `terret skills enable` reads its folder again.",
            )
        if self.problem:
            return pb.SKILL_STATUS_SKIPPED, self.problem
        if self.disabled:
            return pb.SKILL_STATUS_DISABLED, "You disabled it. `terret skills enable` offers it again."
        if self.scope == "workspace" and self.trusted is None:
            return pb.SKILL_STATUS_UNTRUSTED, "It is new or has changed. Review it with `terret skills trust`."
        if self.scope == "workspace" and not self.trusted:
            return pb.SKILL_STATUS_REFUSED, "You chose not to trust it. `terret skills trust` asks again."
        return None


@dataclass(frozen=True)
class Shelf:
    """What one viewer may use: nothing disabled, shadowed, untrusted or removed. No two have one name."""

    # Sorted by name.
    by_name: dict[str, Offered]
    by_id: dict[str, Offered]
    # Those that a model may not choose by itself. They are in neither of the above.
    by_name_only: dict[str, Offered]

    def named(self, name: str) -> Offered | None:
        """For a name that the user gave."""
        return self.by_name.get(name) or self.by_name_only.get(name)


class Holdings:
    def __init__(self) -> None:
        # The number of the last change that it has.
        self.position = 0
        self.by_id: dict[str, Entry] = {}
        # Each list is in the order of rank.
        self._by_name: dict[str, list[Entry]] = {}
        # The ids of the skills that only some viewers see.
        self._in_workspace: dict[str, set[str]] = {}
        self._local_only: set[str] = set()
        self._shelves: dict[tuple[str, bool], Shelf] = {}
        self._listed: tuple[object, list[Entry]] | None = None

    def put(self, skill_id: str, entry: Entry | None) -> None:
        old = self.by_id.get(skill_id)
        if old == entry:
            return
        self._shelves.clear()
        self._listed = None
        if old:
            del self.by_id[skill_id]
            self._by_name[old.name].remove(old)
            if not self._by_name[old.name]:
                del self._by_name[old.name]
            self._in_workspace.get(old.workspace_id, set()).discard(skill_id)
            self._local_only.discard(skill_id)
        if entry:
            self.by_id[skill_id] = entry
            insort(self._by_name.setdefault(entry.name, []), entry, key=Entry.rank)
            if entry.workspace_id:
                self._in_workspace.setdefault(entry.workspace_id, set()).add(skill_id)
            if entry.local_only:
                self._local_only.add(skill_id)

    def named(self, name: str, viewer: Viewer) -> list[Entry]:
        return [entry for entry in self._by_name.get(name, ()) if sees(viewer, entry)]

    def seen_by(self, viewer: Viewer) -> Iterator[Entry]:
        """Offered or not. By name, and then by rank."""
        return (entry for name in sorted(self._by_name) for entry in self._by_name[name] if sees(viewer, entry))

    def listed(self, viewer: Viewer, scope: str, status: pb.SkillStatus) -> list[Entry]:
        """In the order of `Entry.key`. The last list is kept for its further pages."""
        if self._listed is None or self._listed[0] != (viewer, scope, status):
            found = (entry for entry in self.seen_by(viewer) if scope in ("", entry.scope))
            fitting = (entry for entry in found if not status or self.status(entry, viewer)[0] == status)
            self._listed = (viewer, scope, status), sorted(fitting, key=Entry.key)
        return self._listed[1]

    def in_workspace(self, workspace_id: str) -> list[Entry]:
        entries = (self.by_id[skill_id] for skill_id in self._in_workspace.get(workspace_id, ()))
        return sorted(entries, key=lambda entry: (entry.name, entry.rank()))

    def offered(self, name: str, viewer: Viewer) -> Entry | None:
        namesakes = self._by_name.get(name, ())
        return next((entry for entry in namesakes if sees(viewer, entry) and not entry.obstacle()), None)

    def shelf(self, viewer: Viewer) -> Shelf:
        workspace_id = viewer.workspace_id if self._in_workspace.get(viewer.workspace_id) else ""
        key = workspace_id, viewer.local_only and bool(self._local_only)
        shelf = self._shelves.pop(key, None) or self._fill_shelf(viewer)
        self._shelves[key] = shelf
        if len(self._shelves) > _KEPT_SHELVES:
            del self._shelves[next(iter(self._shelves))]
        return shelf

    def _fill_shelf(self, viewer: Viewer) -> Shelf:
        shelf = Shelf({}, {}, {})
        for name in sorted(self._by_name):
            if (entry := self.offered(name, viewer)) is None:
                continue
            if entry.by_name_only and not entry.pinned:
                shelf.by_name_only[name] = entry
            else:
                shelf.by_name[name] = shelf.by_id[entry.skill_id] = entry
        return shelf

    def status(self, entry: Entry, viewer: Viewer) -> tuple[pb.SkillStatus, str]:
        if obstacle := entry.obstacle():
            return obstacle
        # A local-only skill shadows nothing in other sessions.
        first = self.offered(entry.name, Viewer(viewer.owner, viewer.workspace_id, entry.local_only))
        if first is None or first.skill_id == entry.skill_id:
            return pb.SKILL_STATUS_ACTIVE, ""
        return pb.SKILL_STATUS_SHADOWED, f"The {first.scope} skill from {first.source or first.skill_id} has its name."

    def describe(self, entry: Entry, viewer: Viewer) -> pb.Skill:
        status, reason = self.status(entry, viewer)
        return pb.Skill(
            skill_id=entry.skill_id,
            name=entry.name,
            description=entry.description,
            digest=entry.digest,
            scope=enum_number(pb.SkillScope, entry.scope),
            origin=enum_number(pb.SkillOrigin, entry.origin),
            source=entry.source,
            status=status,
            reason=reason,
            warnings=entry.warnings,
            pinned=entry.pinned,
            local_only=entry.local_only,
            by_name_only=entry.by_name_only,
            updated_at=entry.updated_at,
        )


def sees(viewer: Viewer, entry: Entry) -> bool:
    return entry.workspace_id in ("", viewer.workspace_id) and (viewer.local_only or not entry.local_only)
