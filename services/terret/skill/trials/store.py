"""Stored trials. A report is worked out from its attempts whenever it is read."""

from collections.abc import Sequence
from dataclasses import dataclass

from asyncpg import Record

from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.skill.trials.verdicts import conclude
from terret.v1.facts_pb2 import RUN_FACT_KIND_DELETED, RUN_FACT_KIND_MADE_LOCAL_ONLY, RunFact
from terret.v1.skill_parts_pb2 import SkillContent
from terret.v1.trial_runs_pb2 import TryTaskResponse
from terret.v1.trials_pb2 import ListTrialsRequest, Trial, TrialTask

MAX_SOURCE_RUNS = 50
ARMS = "without_draft", "with_draft"


@dataclass(frozen=True)
class Order:
    owner: str
    local_only: bool
    draft: SkillContent
    # The runs whose tasks are done again, best first.
    run_ids: Sequence[str]
    budget_usd: float
    candidate_id: str = ""
    # The version that the draft would replace.
    rival: SkillContent | None = None


async def add(connection: Connection, order: Order, key: str | None = None, digest: bytes | None = None) -> str:
    trial_id, draft, rival = new_id("trl"), order.draft, order.rival or SkillContent()
    await connection.execute(
        """
        WITH trial AS (
            INSERT INTO trials (id, owner, local_only, candidate_id, name, draft, budget_usd, key, digest,
                                rival, replaces)
            VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $11, $12)
        )
        INSERT INTO trial_tasks SELECT $1, number, $2, $3, id FROM unnest($10::text[]) WITH ORDINALITY run (id, number)
        """,
        *(trial_id, order.owner, order.local_only, order.candidate_id, as_text(draft.skill.name)),
        *(draft.SerializeToString(), order.budget_usd, key, digest),
        [as_text(run_id) for run_id in dict.fromkeys(order.run_ids)][:MAX_SOURCE_RUNS],
        *(rival.SerializeToString(), rival.skill.digest),
    )
    return trial_id


async def get(database: Pool | Connection, owner: str, trial_id: str, agent: bool = False) -> Trial:
    query = "SELECT * FROM trials WHERE id = $1 AND owner = $2 AND NOT (local_only AND $3)"
    rows = await database.fetch(query, as_text(trial_id), owner, agent)
    if not rows:
        raise TerretError(Kind.NOT_FOUND, f"There is no trial {trial_id[:60]}. See `terret skills trials`.")
    return (await _reports(database, rows))[0]


async def page(pool: Pool, owner: str, request: ListTrialsRequest, limit: int, agent: bool = False) -> list[Trial]:
    rows = await pool.fetch(
        """
        SELECT * FROM trials WHERE owner = $1 AND id < $2 AND $3 IN ('', candidate_id) AND NOT (local_only AND $5)
        ORDER BY id DESC LIMIT $4
        """,
        *(owner, as_text(request.cursor) or "~", as_text(request.candidate_id), limit, agent),
    )
    return await _reports(pool, rows)


async def _reports(database: Pool | Connection, rows: list[Record]) -> list[Trial]:
    same = "candidate_id", "name", "replaces", "budget_usd", "local_only", "created_at", "finished_at"
    trials = {row["id"]: Trial(trial_id=row["id"], **{name: row[name] for name in same}) for row in rows}
    query = """
    SELECT * FROM trial_tasks WHERE trial_id = ANY ($1) AND coalesce(with_draft, without_draft) IS NOT NULL
    ORDER BY number
    """
    for row in await database.fetch(query, list(trials)):
        trial = trials[row["trial_id"]]
        task: TrialTask = trial.tasks.add(source_run_id=row["source_run_id"])
        for arm, result in results(row).items():
            if result.HasField("attempt"):
                getattr(task, arm).CopyFrom(result.attempt)
            task.unusable = task.unusable or result.unusable
            task.notes.extend([note for note in result.notes if note not in task.notes])
            trial.cost_usd += result.attempt.cost_usd
            trial.unpriced |= result.attempt.unpriced
            trial.out_of_budget |= result.out_of_budget
    for trial in trials.values():
        conclude(trial)
    return list(trials.values())


def results(task: Record) -> dict[str, TryTaskResponse]:
    return {arm: TryTaskResponse.FromString(task[arm]) for arm in ARMS if task[arm] is not None}


async def record(pool: Pool, task: Record, arm: str, result: TryTaskResponse) -> None:
    async with pool.acquire() as connection, connection.transaction():
        key = task["trial_id"], task["number"]
        where = "WHERE trial_id = $1 AND number = $2"
        if not await connection.fetchval(f"SELECT source_run_id FROM trial_tasks {where} FOR UPDATE", *key):
            result = _without_text(result)
        await connection.execute(
            f"UPDATE trial_tasks SET {arm} = coalesce({arm}, $3) {where}", *key, result.SerializeToString()
        )
        if result.local_only:
            await _label(connection, task["source_run_id"], task["trial_id"])


async def note_fact(connection: Connection, fact: RunFact) -> None:
    """Follows a source run's deletion and its label."""
    if fact.kind == RUN_FACT_KIND_DELETED:
        await _forget(connection, fact.run_id)
    elif fact.kind == RUN_FACT_KIND_MADE_LOCAL_ONLY:
        await _label(connection, fact.run_id)


async def _label(connection: Connection, run_id: str, trial_id: str = "") -> None:
    """Makes the trials of this run local-only, or only the one that is named."""
    await connection.execute(
        """
        WITH labelled AS (
            UPDATE trials SET local_only = true WHERE NOT local_only AND $2 IN ('', id)
                AND id IN (SELECT trial_id FROM trial_tasks WHERE source_run_id = $1)
            RETURNING id
        )
        UPDATE trial_tasks SET local_only = true FROM labelled WHERE trial_id = labelled.id
        """,
        *(run_id, trial_id),
    )


async def _forget(connection: Connection, run_id: str) -> None:
    """Keeps only the figures of the attempts at a run that was deleted."""
    query = "UPDATE trial_tasks SET source_run_id = '' WHERE source_run_id = $1 RETURNING *"
    for task in await connection.fetch(query, run_id):
        for arm, result in results(task).items():
            await connection.execute(
                f"UPDATE trial_tasks SET {arm} = $3 WHERE trial_id = $1 AND number = $2",
                *(task["trial_id"], task["number"], _without_text(result).SerializeToString()),
            )


def _without_text(result: TryTaskResponse) -> TryTaskResponse:
    del result.notes[:]
    if result.unusable:
        result.unusable = "The source run's session has been deleted."
    if result.HasField("attempt"):
        del result.attempt.faults[:]
        result.attempt.run_id = ""
    return result
