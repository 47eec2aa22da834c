"""Candidates, and their way from state to state."""

from collections.abc import Collection
from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum
from typing import Any

from asyncpg import Record

from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError


class State(StrEnum):
    FOUND = "found"
    DRAFTED = "drafted"
    TRIED = "tried"
    # For a person.
    WAITING = "waiting"
    PROMOTED = "promoted"
    REJECTED = "rejected"
    ROLLED_BACK = "rolled_back"
    # A skill in the library teaches it already.
    COVERED = "covered"


# No person has decided on these.
OPEN = (State.FOUND, State.DRAFTED, State.TRIED, State.WAITING, State.COVERED)


@dataclass(frozen=True)
class Candidate:
    """A row of `candidates`, whose migration explains the columns."""

    id: str
    owner: str
    local_only: bool
    state: State
    steps: list[str]
    skill_id: str
    name: str
    description: str
    draft: str
    drafted_from: list[str]
    trial_id: str
    report: bytes | None
    note: str
    asked: bool
    asked_usd: float | None
    asked_model: str
    failures: int
    due_at: datetime | None
    draft_usd: float
    trial_usd: float
    created_at: datetime
    updated_at: datetime


_COLUMNS = frozenset(field.name for field in fields(Candidate))
_AT_REST = {"note": "", "asked": False, "asked_usd": None, "asked_model": "", "failures": 0, "due_at": None}


def from_row(row: Record) -> Candidate:
    return Candidate(**{name: row[name] for name in _COLUMNS} | {"state": State(row["state"])})


def missing(candidate_id: str) -> TerretError:
    return TerretError(
        Kind.NOT_FOUND, f"There is no candidate {candidate_id[:80]}. `terret skills candidates` lists them."
    )


async def read(db: Pool | Connection, owner: str, candidate_id: str, lock: bool = False) -> Candidate:
    row = await db.fetchrow(
        f"SELECT * FROM candidates WHERE id = $1 AND owner = $2 {'FOR UPDATE' if lock else ''}",
        as_text(candidate_id),
        owner,
    )
    if not row:
        raise missing(candidate_id)
    return from_row(row)


async def move(
    db: Pool | Connection, candidate_id: str, before: Collection[State], after: State, **columns: Any
) -> Candidate | None:
    """Sets its state and `columns`, unless it is gone or in none of the states `before`. Gives it as it is then.

    What it was waiting for, and had been asked to do, ends with the move unless `columns` says otherwise.
    """
    columns = _AT_REST | columns
    assert columns.keys() <= _COLUMNS
    changes = ", ".join(f"{name} = ${number}" for number, name in enumerate(columns, 4))
    row = await db.fetchrow(
        f"""UPDATE candidates SET state = $3, updated_at = now(), {changes}
            WHERE id = $1 AND state = ANY ($2) RETURNING *""",
        *(candidate_id, list(before), after, *columns.values()),
    )
    return from_row(row) if row else None
