"""Candidates, and their way from stage to stage."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, fields
from datetime import datetime
from enum import StrEnum
from typing import Any

from asyncpg import Record

from terret.foundation.db import Connection, Pool
from terret.foundation.trial_report import render
from terret.skill.promotion import offers
from terret.skill.promotion.offers import DECIDED, Offer
from terret.skill.trials import store as trials


class Stage(StrEnum):
    FOUND = "found"
    DRAFTED = "drafted"
    TRIED = "tried"
    # Its trial rejected it.
    HARMFUL = "harmful"
    # A skill or another candidate teaches it already.
    COVERED = "covered"


@dataclass(frozen=True)
class Candidate:
    """A row of `candidates`, whose migration explains the columns."""

    id: str
    owner: str
    local_only: bool
    stage: Stage
    steps: list[str]
    skill_id: str
    same_as: str | None
    name: str
    description: str
    draft: str
    drafted_from: list[str]
    tried_on: list[str]
    trial_id: str
    note: str
    asked_at: datetime | None
    asked_usd: float
    asked_model: str
    attempts: int
    due_at: datetime | None
    # By a person, and so for good.
    decided: bool
    # As its owner sees it, with any decision.
    state: str

    @property
    def on_trial(self) -> bool:
        return self.stage is Stage.DRAFTED and bool(self.trial_id)


# To select from, in place of the table.
CANDIDATES = f"""(
    SELECT candidates.*, coalesce(approval_id, '') AS approval_id, coalesce(reason, '') AS reason,
           CASE WHEN status = 'promoted' THEN promotions.skill_id ELSE candidates.skill_id END AS linked_skill_id,
           CASE WHEN status = 'promoted' THEN promotions.name ELSE candidates.name END AS shown_name,
           coalesce(status IN {DECIDED}, false) AS decided,
           CASE WHEN status IN {DECIDED} THEN status
                ELSE CASE stage WHEN 'tried' THEN 'waiting' WHEN 'harmful' THEN 'rejected' ELSE stage END END AS state
    FROM candidates LEFT JOIN promotions ON candidate_id = id
) candidates"""
UNDECIDED = "state IN ('found', 'drafted', 'waiting')"
AT_REST: dict[str, Any] = {"asked_at": None, "asked_usd": 0, "asked_model": "", "attempts": 0, "due_at": None}
NO_DRAFT: dict[str, Any] = {
    "name": "",
    "description": "",
    "draft": "",
    "drafted_from": [],
    "tried_on": [],
    "trial_id": "",
}

_COLUMNS = frozenset(field.name for field in fields(Candidate))


def from_row(row: Record) -> Candidate:
    return Candidate(stage=Stage(row["stage"]), **{name: row[name] for name in _COLUMNS - {"stage"}})


@asynccontextmanager
async def changing(pool: Pool, owner: str) -> AsyncIterator[Connection]:
    async with pool.acquire() as connection, connection.transaction():
        await connection.execute("SELECT FROM mining_owners WHERE owner = $1 FOR UPDATE", owner)
        yield connection


async def select(db: Pool | Connection, condition: str, *values: object) -> list[Candidate]:
    return [from_row(row) for row in await db.fetch(f"SELECT * FROM {CANDIDATES} WHERE {condition}", *values)]


async def update(connection: Connection, candidate_id: str, **columns: Any) -> None:
    assert columns.keys() <= _COLUMNS
    changes = ", ".join(f"{name} = ${number}" for number, name in enumerate(columns, 2))
    await connection.execute(
        f"UPDATE candidates SET {changes}, updated_at = now() WHERE id = $1", candidate_id, *columns.values()
    )


async def remove(connection: Connection, candidate_id: str) -> None:
    await offers.withdraw(connection, candidate_id)
    await connection.execute("DELETE FROM candidates WHERE id = $1", candidate_id)


async def supporting_runs(db: Pool | Connection, candidate_id: str) -> list[Record]:
    """The latest of each session come first."""
    return await db.fetch(
        """SELECT mined_runs.* FROM evidence JOIN mined_runs USING (run_id) WHERE candidate_id = $1 AND succeeded
           ORDER BY row_number() OVER (PARTITION BY session_id ORDER BY run_id DESC), run_id DESC""",
        candidate_id,
    )


COUNTS = """LATERAL (
    SELECT count(*) FILTER (WHERE succeeded) AS supporting_runs,
           count(DISTINCT session_id) FILTER (WHERE succeeded) AS sessions,
           count(*) FILTER (WHERE NOT succeeded) AS failed_runs
    FROM evidence JOIN mined_runs USING (run_id) WHERE candidate_id = candidates.id
) counts"""


async def offer(connection: Connection, candidate_id: str) -> None:
    """Brings what a person is asked up to date with the candidate. The promoter must be woken after the commit."""
    row = await connection.fetchrow(f"SELECT * FROM {CANDIDATES}, {COUNTS} WHERE id = $1", candidate_id)
    assert row
    if not row["draft"] or row["stage"] not in (Stage.DRAFTED, Stage.TRIED):
        await offers.withdraw(connection, candidate_id)
        return
    evidence = (
        f"{row['supporting_runs']} successful runs in {row['sessions']} sessions took these steps"
        + f", as did {row['failed_runs']} without success" * bool(row["failed_runs"])
        + f": {' > '.join(step.removeprefix('shell ') for step in row['steps'])}"
    )
    tried = row["stage"] == Stage.TRIED
    trial = render(await trials.get(connection, row["owner"], row["trial_id"])) if tried else "It has not been tried."
    notes = [("Evidence", evidence), ("Trial", trial)]
    await offers.put(
        connection,
        Offer(candidate_id, row["owner"], row["local_only"], row["name"], row["draft"], notes, tried, row["skill_id"]),
    )
