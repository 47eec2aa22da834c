"""Finds runs."""

from datetime import UTC, datetime

from asyncpg import Record

from terret.foundation.codec import enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import first_id_at
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import RunKind, RunStatus
from terret.v1.runs_pb2 import ListRunsRequest, Run, Spend

_SELECT = "SELECT runs.*, path FROM runs JOIN workspaces ON workspaces.id = workspace_id"


def no_run(run_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no run {run_id[:60]}. See `terret runs list`.")


async def get(database: Pool | Connection, owner: str, run_id: str) -> Run:
    row = await database.fetchrow(f"{_SELECT} WHERE runs.id = $1 AND runs.owner = $2", as_text(run_id), owner)
    if row is None:
        raise no_run(run_id)
    return _run(row)


async def page(pool: Pool, owner: str, request: ListRunsRequest, limit: int) -> list[Run]:
    # A filter that is not in use stays out of the text, so that each combination gets its own plan and index.
    filters = {"runs.owner": owner, "session_id": request.session_id, "workspace_id": request.workspace_id}
    used = {column: as_text(value) for column, value in filters.items() if value or column == "runs.owner"}
    conditions = " AND ".join(f"{column} = ${index}" for index, column in enumerate(used, 3))
    conditions += " AND finished_at IS NULL" * request.unfinished + " AND NOT copied AND kind <> 'trial'" * (
        not request.session_id
    )
    rows = await pool.fetch(
        f"{_SELECT} WHERE runs.id < $1 AND {conditions} ORDER BY runs.id DESC LIMIT $2",
        as_text(request.cursor) or "~",
        limit,
        *used.values(),
    )
    return [_run(row) for row in rows]


async def reaching_back(pool: Pool, session_id: str, after: int, last: int, events: int) -> dict[int, Run]:
    """A session's runs by their numbers, from `last` backwards, until those before it have this many events."""
    rows = await pool.fetch(
        f"""
        SELECT * FROM (
            SELECT *, sum(CASE number WHEN $3 THEN 0 ELSE last_seq END) OVER (ORDER BY number DESC) - last_seq AS later
            FROM ({_SELECT} WHERE session_id = $1 AND number > $2 AND number <= $3 ORDER BY number DESC LIMIT $4) newest
        ) counted WHERE later < $4 ORDER BY number DESC
        """,
        *(session_id, after, last, events),
    )
    return {row["number"]: _run(row) for row in rows}


async def spend_today(pool: Pool, owner: str) -> Spend:
    row = await pool.fetchrow(
        """
        SELECT count(*) FILTER (WHERE kind <> 'trial') AS runs, sum(input_tokens)::bigint AS input_tokens,
               sum(output_tokens)::bigint AS output_tokens, sum(cost_usd) AS cost_usd, bool_or(unpriced) AS unpriced
        FROM runs WHERE owner = $1 AND id >= $2 AND NOT copied
        """,
        owner,
        first_id_at("run", datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)),
    )
    return Spend(**dict(row or {}))


def _run(row: Record) -> Run:
    same_name = set(Run.DESCRIPTOR.fields_by_name) & set(row.keys()) - {"status", "mode", "kind"}
    return Run(
        run_id=row["id"],
        workspace=row["path"],
        status=enum_number(RunStatus, row["status"]),
        mode=enum_number(Mode, row["mode"]),
        kind=enum_number(RunKind, row["kind"]),
        trace_id=row["traceparent"][3:35],
        **{name: row[name] for name in same_name},
    )
