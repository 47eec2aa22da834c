"""Facts about turns, for other services. Each is written in the transaction of its cause."""

from collections.abc import Sequence

from asyncpg import Record

from terret.foundation.bus import Bus
from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.subjects import RUN_FACT
from terret.v1.events_pb2 import Event
from terret.v1.facts_pb2 import RUN_CHECK_FAILED, RUN_CHECK_PASSED, ListRunFactsResponse, Rating, RunFact, RunFactKind
from terret.v1.runs_pb2 import RunRef

PROMPT_CHARACTERS = 4000
_PAGE_FACTS = 200
_PAGE_BYTES = 8 * 1024 * 1024

_ADD = "INSERT INTO facts (kind, owner, local_only, session_id, run_id, rating)"
_OF_RUN = "owner, local_only, session_id, id, rating"


async def rate(pool: Pool, owner: str, run_id: str, rating: Rating) -> bool:
    """Says whether the run is a finished turn of the owner's, and not a fork's copy of one."""
    return bool(
        await pool.fetchval(
            f"""
            WITH rated AS (
                UPDATE runs SET rating = $3
                WHERE id = $1 AND owner = $2 AND rating <> $3
                  AND finished_at IS NOT NULL AND kind = 'turn' AND NOT copied
                RETURNING *
            ), told AS ({_ADD} SELECT 'rated', {_OF_RUN} FROM rated)
            SELECT true FROM facts WHERE run_id = $1 AND owner = $2 AND kind = 'finished'
            """,
            *(as_text(run_id), owner, rating),
        )
    )


async def after_undo(connection: Connection, operations: Sequence[str]) -> None:
    """For the runs of these entries: tells of each whose first change is now undone, or whose last is back."""
    await connection.execute(
        f"""
        WITH turned AS (
            UPDATE runs SET undone = NOT undone
            WHERE id = ANY (ARRAY(SELECT unnest(ARRAY[run_id, run_root(run_id)]) FROM operations WHERE id = ANY ($1)))
              AND undone <> EXISTS (
                  SELECT FROM operations WHERE run_id = ANY (ARRAY(SELECT run_tree(runs.id))) AND operations.undone
              )
            RETURNING *
        )
        {_ADD} SELECT CASE WHEN undone THEN 'undone' ELSE 'redone' END, {_OF_RUN} FROM turned ORDER BY id
        """,
        operations,
    )


async def after_check(connection: Connection, run_id: str, passed: bool) -> None:
    """Serialised messages merge when joined, so every fact of the run now has the verdict."""
    await connection.execute(
        f"""
        WITH checked AS (
            UPDATE facts SET outcome = outcome || $2 WHERE run_id = $1 AND kind = 'finished' RETURNING run_id
        )
        {_ADD} SELECT 'checked', {_OF_RUN} FROM runs JOIN checked ON id = run_id
        """,
        *(run_id, RunFact(check=RUN_CHECK_PASSED if passed else RUN_CHECK_FAILED).SerializeToString()),
    )


async def after_labelling(connection: Connection, session_id: str) -> None:
    await connection.execute(
        f"""
        WITH labelled AS (UPDATE facts SET local_only = true WHERE session_id = $1 AND NOT local_only RETURNING *)
        {_ADD} SELECT 'made_local_only', runs.owner, true, $1, id, runs.rating
        FROM labelled JOIN runs ON id = run_id WHERE labelled.kind = 'finished' ORDER BY id
        """,
        session_id,
    )


async def after_deletion(connection: Connection, session_id: str) -> None:
    await connection.execute(
        f"""
        WITH gone AS (DELETE FROM facts WHERE session_id = $1 RETURNING *)
        {_ADD} SELECT 'deleted', owner, local_only, session_id, run_id, 0
        FROM gone WHERE kind = 'finished' ORDER BY run_id
        """,
        session_id,
    )


async def announce(pool: Pool, bus: Bus) -> None:
    """Call this after the commit. Consumers read on from their cursors, so the newest fact stands for all."""
    if row := await pool.fetchrow("SELECT owner, run_id, local_only FROM facts ORDER BY position DESC LIMIT 1"):
        await bus.publish(RUN_FACT, RunRef(run_id=row["run_id"]), **dict(row))


async def after(pool: Pool, position: int) -> ListRunFactsResponse:
    rows = await pool.fetch(
        """
        SELECT * FROM (
            SELECT page.*, finish.outcome, event, count(*) OVER () AS found, coalesce(sum(length(event)) OVER (
                ORDER BY page.position ROWS UNBOUNDED PRECEDING EXCLUDE CURRENT ROW
            ), 0) AS bytes_before
            FROM (
                SELECT position, time, kind, owner, local_only, session_id, run_id, rating
                FROM facts WHERE position > $1 ORDER BY position LIMIT $2
            ) page
            LEFT JOIN facts finish ON finish.run_id = page.run_id AND finish.kind = 'finished'
            LEFT JOIN run_events ON run_events.run_id = page.run_id AND seq = 1
        ) sized
        WHERE bytes_before < $3 ORDER BY position
        """,
        *(position, _PAGE_FACTS, _PAGE_BYTES),
    )
    more = bool(rows) and (len(rows) == _PAGE_FACTS or len(rows) < rows[0]["found"])
    return ListRunFactsResponse(facts=map(_fact, rows), more=more)


def _fact(row: Record) -> RunFact:
    fact = RunFact(
        kind=enum_number(RunFactKind, row["kind"]),
        prompt=Event.FromString(row["event"] or b"").run_started.prompt[:PROMPT_CHARACTERS],
        **{name: row[name] for name in ("position", "time", "owner", "local_only", "session_id", "run_id", "rating")},
    )
    fact.MergeFromString(row["outcome"] or b"")
    return fact
