"""Finds runs."""

from datetime import UTC, datetime

from asyncpg import Record

from terret.agent_runtime.store.no_folder import NO_FOLDER
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import first_id_at
from terret.foundation.rpc import Caller
from terret.foundation.shares import granted_to
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED, RunKind, RunStatus
from terret.v1.runs_pb2 import ListRunsRequest, Run, Spend

_SELECT = "SELECT runs.*, path FROM runs JOIN workspaces ON workspaces.id = workspace_id"
# The ids of the runs that the user $1 reads, without the copies that a fork of a session has.
SHARED = f"""
SELECT run_id FROM shares WHERE {granted_to("$1")}
UNION ALL SELECT runs.id FROM shares JOIN runs USING (session_id) WHERE {granted_to("$1")} AND NOT copied
"""
# A search first looks through this many pages of the newest runs.
_NEWEST_PAGES = 20
# A later time would need another digit in an id.
_LAST_ID_SECONDS = 16**13 // 1_000_000


def no_run(run_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no run {run_id[:60]}. See `terret runs list`.")


async def get(database: Pool | Connection, owner: str, run_id: str) -> Run:
    row = await database.fetchrow(f"{_SELECT} WHERE runs.id = $1 AND runs.owner = $2", as_text(run_id), owner)
    if row is None:
        raise no_run(run_id)
    return _run(row)


async def page(pool: Pool, caller: Caller, request: ListRunsRequest, words: list[str], limit: int) -> list[Run]:
    """`words` has a tsquery for each word that is searched for."""
    where, values = _filters(caller, request)
    tail = f"ORDER BY runs.id DESC LIMIT {limit}"
    if not words:
        return [_listed(row, caller) for row in await pool.fetch(f"{_SELECT} WHERE {where} {tail}", *values)]
    wanted = f"${len(values) + 1}::text[]"
    matches = f"""NOT EXISTS (
        SELECT FROM unnest({wanted}) word
        WHERE NOT EXISTS (SELECT FROM run_words WHERE run_id = found.id AND words @@ word::tsquery)
    )"""
    # The planner cannot know how common a prefix is. Common words fill a page from the newest runs, and the index is
    # quick for the others. A run with several parts may have each word in another.
    newest = f"SELECT id FROM runs WHERE {where} ORDER BY id DESC LIMIT {limit * _NEWEST_PAGES}"
    whose = "owner <> $1" if request.shared else "owner = $1"
    indexed = f"""
        WITH hits AS MATERIALIZED (
            SELECT run_id FROM run_words WHERE {whose} AND words @@ array_to_string({wanted}, ' & ')::tsquery
            UNION SELECT run_id FROM run_words WHERE {whose} AND part = 1
        )
        SELECT id FROM hits JOIN runs ON id = run_id WHERE {where} ORDER BY id DESC OFFSET 0
    """
    for candidates in newest, indexed:
        chosen = f"SELECT id FROM ({candidates}) found WHERE {matches} ORDER BY id DESC LIMIT {limit}"
        rows = await pool.fetch(f"{_SELECT} WHERE runs.id = ANY (ARRAY({chosen})) {tail}", *values, words)
        if len(rows) == limit:
            break
    return [_listed(row, caller) for row in rows]


def _listed(row: Record, caller: Caller) -> Run:
    run = _run(row)
    if row["owner"] != caller.owner:
        run.shared_by = row["owner"]
    return run


def _filters(caller: Caller, request: ListRunsRequest) -> tuple[str, list[object]]:
    """A filter that is not in use stays out of the text, so that each combination gets its own plan and index."""
    texts = {
        "runs.id <": request.cursor,
        "session_id =": request.session_id,
        "workspace_id =": request.workspace_id,
        "model =": request.model,
    }
    given: list[tuple[str, object]] = [("runs.owner <>" if request.shared else "runs.owner =", caller.owner)]
    given += [(test, as_text(value)) for test, value in texts.items() if value]
    for sign, is_set, time in (
        (">=", request.HasField("since"), request.since),
        ("<", request.HasField("until"), request.until),
    ):
        if is_set:
            moment = datetime.fromtimestamp(min(max(time.seconds + time.nanos / 1e9, 0), _LAST_ID_SECONDS), UTC)
            # Ids sort by age and have an index, but a fork's copy is older than its id.
            by_id = f"runs.id {sign}", first_id_at("run", moment)
            given.append((f"runs.created_at {sign}", moment) if request.session_id else by_id)
    conditions = [f"{test} ${place}" for place, (test, _) in enumerate(given, 1)]
    if request.status:
        conditions.append(f"status = '{enum_name(RunStatus, request.status)}'")
    if request.unfinished or 0 < request.status < RUN_STATUS_COMPLETED:
        conditions.append("finished_at IS NULL")
    if request.rating:
        conditions.append(f"rating = {request.rating:d}")
    if caller.agent:
        conditions.append("NOT runs.local_only")
    if request.shared:
        conditions.append(f"runs.id IN ({SHARED})")
    elif not request.session_id:
        conditions.append("NOT copied AND kind <> 'trial' AND parent_run_id = '' AND task_id = ''")
    return " AND ".join(conditions), [value for _, value in given]


async def reaching_back(pool: Pool, session_id: str, after: int, last: int, events: int) -> dict[int, Run]:
    """A session's runs by their numbers, from `last` backwards, until those before it have this many events."""
    rows = await pool.fetch(
        f"""
        WITH RECURSIVE back (id, number, events) AS (
            SELECT ''::text COLLATE "C", $3::integer + 1, 0::bigint
            UNION ALL
            SELECT run.id, run.number, events + CASE run.number WHEN $3 THEN 0 ELSE last_seq END FROM back, LATERAL (
                SELECT id, number, last_seq FROM runs WHERE session_id = $1 AND number > $2 AND number < back.number
                ORDER BY number DESC LIMIT 1
            ) run WHERE events < $4
        )
        {_SELECT} WHERE runs.id = ANY (ARRAY(SELECT id FROM back WHERE id <> '' LIMIT $4)) ORDER BY number DESC
        """,
        *(session_id, after, last, events),
    )
    return {row["number"]: _run(row) for row in rows}


async def spend_today(pool: Pool, caller: Caller) -> Spend:
    row = await pool.fetchrow(
        """
        SELECT count(*) FILTER (WHERE kind <> 'trial' AND parent_run_id = '') AS runs,
               sum(input_tokens)::bigint AS input_tokens,
               sum(output_tokens)::bigint AS output_tokens, sum(cost_usd) AS cost_usd, bool_or(unpriced) AS unpriced
        FROM runs WHERE owner = $1 AND id >= $2 AND NOT copied AND NOT (local_only AND $3)
            -- A child that has finished is in its parent's figures.
            AND (parent_run_id = '' OR finished_at IS NULL)
        """,
        caller.owner,
        first_id_at("run", datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)),
        caller.agent,
    )
    return Spend(**dict(row or {}))


def _run(row: Record) -> Run:
    same_name = set(Run.DESCRIPTOR.fields_by_name) & set(row.keys()) - {"status", "mode", "kind"}
    run = Run(
        run_id=row["id"],
        workspace=row["path"],
        status=enum_number(RunStatus, row["status"]),
        mode=enum_number(Mode, row["mode"]),
        kind=enum_number(RunKind, row["kind"]),
        trace_id=row["traceparent"][3:35],
        **{name: row[name] for name in same_name},
    )
    if run.workspace == str(NO_FOLDER):
        run.workspace = run.workspace_id = ""
    return run
