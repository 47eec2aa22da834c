"""Who is in a team, and who speaks to it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

from terret.agent_runtime.tools.wording import counted, listed
from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.modes import is_above
from terret.v1.common_pb2 import MODE_UNSPECIFIED, Mode

if TYPE_CHECKING:
    from terret.agent_runtime.turn import Turn

PERSON, OUTSIDE, EVERYONE, PARENT = "user", "outside", "all", "parent"

# A task is one member, whichever agent has it.
_MEMBERS = """
SELECT * FROM (
    SELECT id, label, '' AS alias, id AS run_id, parent_run_id, session_id, team_id, workspace_id, local_only,
           prompt AS work, status, false AS is_task, true AS started,
           (SELECT mode FROM runs top WHERE top.id = run_root(runs.id)) AS top_mode
    FROM runs WHERE owner = $1 AND finished_at IS NULL AND team_id <> '' AND task_id = ''
    UNION ALL
    SELECT t.id, coalesce(r.label, nullif(t.name, ''), t.id), t.name,
           CASE WHEN r.finished_at IS NULL THEN coalesce(r.id, '') ELSE '' END, '', NULL, t.workspace_id,
           t.workspace_id, t.local_only_reason <> '' OR coalesce(r.local_only, false), t.prompt_start, r.status, true,
           r.id IS NOT NULL, t.mode
    FROM tasks t LEFT JOIN LATERAL (
        SELECT * FROM runs WHERE task_id = t.id AND task_id <> '' ORDER BY id DESC LIMIT 1
    ) r ON true
    WHERE t.owner = $1 AND t.finished_at IS NULL
) members WHERE $2 IN ('', workspace_id) AND $3 IN ('', team_id) ORDER BY substr(id, 5)
"""


@dataclass(frozen=True)
class Member:
    id: str
    label: str
    # A task's own name.
    alias: str
    # Empty for a task that has no run at the moment.
    run_id: str
    parent_run_id: str
    # None for a task, which outlives its sessions.
    session_id: str | None
    team_id: str
    workspace_id: str
    local_only: bool
    work: str
    status: str | None
    is_task: bool
    started: bool
    # That of its task, or of the run at the top of its tree.
    top_mode: str

    @property
    def name(self) -> str:
        return name_for(self.label)

    @property
    def mode(self) -> Mode:
        mode: Mode = enum_number(Mode, self.top_mode)
        return mode

    @property
    def state(self) -> str:
        if not self.started:
            return "not started"
        return "working" if self.status in ("queued", "running") else "waiting"


@dataclass(frozen=True)
class Speaker:
    """An agent in one of its calls, a person, or an agent's token."""

    owner: str
    name: str
    # Empty where it is every one of the owner's.
    workspace_id: str
    team_id: str
    local_only: bool = False
    # The rest is an agent's, but for the session of the run to whose team a person speaks.
    session_id: str | None = None
    id: str = ""
    run_id: str = ""
    call_id: str = ""
    # The runs above it, its parent first.
    ancestors: Sequence[str] = ()
    # As a member's is, and none for a person. Its words reach no freer one, where they could do what it may not.
    mode: Mode = MODE_UNSPECIFIED

    def may_move(self, member: Member) -> bool:
        # A named agent can be stricter than its task.
        return member.run_id in self.ancestors or not (self.mode and is_above(member.mode, self.mode))

    @property
    def unheard(self) -> list[Mode]:
        """The modes of those whose posts and keys it is not given."""
        modes = cast(list[Mode], Mode.values())
        return [mode for mode in modes if self.id and mode and is_above(self.mode, mode)]

    @property
    def sees_local(self) -> bool:
        return self.local_only if self.id else self.name == PERSON

    async def as_labelled(self, connection: Connection) -> "Speaker":
        """In a transaction. A label that comes later waits for it, and so finds what it wrote."""
        label = await connection.fetchval("SELECT local_only FROM sessions WHERE id = $1 FOR SHARE", self.session_id)
        return replace(self, local_only=self.local_only or bool(label))


def name_for(label: str) -> str:
    """A model chooses its children's labels, and none may pass for the user."""
    label = as_text(" ".join(label.split())) or "lead"
    return f"{label}-agent" if label.casefold() in (PERSON, OUTSIDE, EVERYONE, PARENT) else label


def speaker_of(turn: "Turn", call_id: str = "") -> Speaker:
    lease, role = turn.lease, turn.role
    return Speaker(
        *(lease.owner, name_for(role.label), lease.workspace_id, turn.team_id, lease.local_only, lease.session_id),
        *(role.task_id or lease.run_id, lease.run_id, call_id, tuple(role.ancestors), role.top_mode or lease.mode),
    )


@dataclass(frozen=True)
class Roster:
    """The others who have not finished, oldest first."""

    speaker: Speaker
    members: list[Member]

    @classmethod
    async def read(cls, database: Pool | Connection, speaker: Speaker) -> "Roster":
        rows = await database.fetch(_MEMBERS, speaker.owner, speaker.workspace_id, speaker.team_id)
        return cls(speaker, [Member(**row) for row in rows if row["id"] != speaker.id])

    def knows(self, member: Member) -> bool:
        """A local-only agent's name and work are local-only too, though its parent wrote them."""
        own = bool(member.parent_run_id) and member.parent_run_id == self.speaker.run_id
        return self.speaker.sees_local or not member.local_only or own

    @property
    def known(self) -> list[Member]:
        return list(filter(self.knows, self.members))

    @property
    def unknown(self) -> str:
        """A sentence, if there are any."""
        hidden = len(self.members) - len(self.known)
        return f"Left out, as local-only: {counted(hidden, 'agent')}." if hidden and self.speaker.id else ""

    def by_id(self, member_id: str) -> Member | None:
        return next((member for member in self.members if member.id == member_id), None)

    def find(self, address: str) -> Member:
        wanted, speaker = " ".join(address.split()).casefold(), self.speaker
        parent = speaker.ancestors[0] if speaker.ancestors else ""
        if wanted == PARENT and parent:
            wanted = parent
        found = [m for m in self.known if wanted and wanted in (m.id, m.run_id, m.name.casefold(), m.alias.casefold())]
        # A label is unique among one run's children, and an agent's name among the tasks that are being worked on.
        for nearer in (
            lambda member: speaker.run_id and member.parent_run_id == speaker.run_id,
            lambda member: speaker.run_id and member.parent_run_id == parent,
            lambda member: member.run_id,
        ):
            found = list(filter(nearer, found)) or found
        if len(found) == 1:
            return found[0]
        if found:
            ids = listed([member.id for member in found], 10)
            raise TerretError(Kind.INVALID, f"Several agents are called {address[:60]!r}. Give one of their ids: {ids}")
        names = listed([member.name for member in self.known], 20) or "nobody"
        raise TerretError(
            Kind.NOT_FOUND,
            f"There is no other agent {address[:60]!r}, or it has finished. At work: {names}. {self.unknown}".strip(),
        )
