"""Probes, their tasks' results, and private sets."""

import hashlib
import secrets
from datetime import timedelta

from asyncpg import Record

from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.errors import BUSY_SECONDS, Kind, TerretError
from terret.foundation.ids import new_id, time_of
from terret.scientia_atlas.probes.private import TASKS, PrivateTask
from terret.scientia_atlas.probes.suite import PINNED, PRIVATE
from terret.v1.probes_pb2 import PROBE_STATUS_CANCELLED, PrivateSet, ProbeRun, ProbeTaskResult

LEASE = timedelta(seconds=6)
MAX_UNFINISHED = 20
_HELD = "id = $1 AND holder = $2 AND finished_at IS NULL"


def as_run(row: Record) -> ProbeRun:
    run = ProbeRun.FromString(row["run"])
    run.MergeFrom(ProbeRun(**{name: row[name] for name in ("status", "tasks_done", "cost_usd", "finished_at")}))
    run.notes[:] = row["notes"]
    return run


async def get(pool: Pool, probe_id: str) -> ProbeRun:
    if not (row := await pool.fetchrow("SELECT * FROM probes WHERE id = $1", probe_id)):
        raise TerretError(Kind.NOT_FOUND, f"There is no probe {probe_id}.")
    return as_run(row)


async def page(pool: Pool, model: str, before: str, limit: int) -> list[ProbeRun]:
    query = "SELECT * FROM probes WHERE ($1 = '' OR model = $1) AND ($2 = '' OR id < $2) ORDER BY id DESC LIMIT $3"
    return [as_run(row) for row in await pool.fetch(query, model, before, limit)]


async def add(pool: Pool, owner: str, run: ProbeRun, key: str = "") -> ProbeRun:
    run.probe_id = new_id("prb")
    run.created_at.FromDatetime(time_of(run.probe_id))
    async with pool.acquire() as connection, connection.transaction():
        await take_lock(connection, "add a probe")
        query = "SELECT * FROM probes WHERE owner = $1 AND idempotency_key = $2"
        if row := await connection.fetchrow(query, owner, key):
            return as_run(row)
        if await connection.fetchval("SELECT count(*) FROM probes WHERE finished_at IS NULL") >= MAX_UNFINISHED:
            message = f"{MAX_UNFINISHED} probes are under way. Wait for one, or stop one."
            raise TerretError(Kind.RATE_LIMITED, message, BUSY_SECONDS)
        await connection.execute(
            """INSERT INTO probes (id, owner, idempotency_key, model, suite_digest, run)
               VALUES ($1, $2, $3, $4, $5, $6)""",
            *(run.probe_id, owner, key or None, run.subject.model, run.suite_digest, run.SerializeToString()),
        )
    return run


async def claim(pool: Pool, holder: str) -> Record | None:
    """One probe of a model runs at a time, since they would slow each other and reach its profiles out of order."""
    return await pool.fetchrow(
        """UPDATE probes SET holder = $1, held_until = now() + $2 WHERE id = (
               SELECT id FROM probes p WHERE finished_at IS NULL AND held_until <= now() AND NOT EXISTS (
                   SELECT FROM probes WHERE finished_at IS NULL AND model = p.model AND id < p.id
               ) ORDER BY id LIMIT 1 FOR UPDATE SKIP LOCKED
           ) RETURNING *""",
        *(holder, LEASE),
    )


async def renew(pool: Pool, probe_id: str, holder: str) -> bool:
    """False once it has been stopped, or another replica has it."""
    query = "SELECT true FROM probes JOIN paused_owners USING (owner) WHERE id = $1"
    if await pool.fetchval(query, probe_id):
        await cancel(pool, probe_id, "It was stopped, since the user who started it may no longer work.")
    query = f"UPDATE probes SET held_until = now() + $3 WHERE {_HELD} RETURNING true"
    return bool(await pool.fetchval(query, probe_id, holder, LEASE))


async def cancel(pool: Pool, probe_id: str, note: str) -> None:
    await pool.execute(
        """UPDATE probes SET status = $2, finished_at = now(), notes = array_append(notes, $3)
           WHERE id = $1 AND finished_at IS NULL AND NOT closing""",
        *(probe_id, PROBE_STATUS_CANCELLED, note),
    )


async def keep(
    pool: Pool, probe_id: str, holder: str, done: dict[int, ProbeTaskResult], notes: list[str], cost_usd: float
) -> bool:
    """Safe to repeat. False where the probe is no longer this holder's."""
    async with pool.acquire() as connection, connection.transaction():
        if not await connection.fetchval(f"SELECT true FROM probes WHERE {_HELD} FOR UPDATE", probe_id, holder):
            return False
        await connection.execute(
            """WITH added AS (
                   INSERT INTO probe_tasks SELECT $1, * FROM unnest($2::int[], $3::bool[], $4::bytea[])
                   ON CONFLICT DO NOTHING RETURNING 1
               ) UPDATE probes SET tasks_done = tasks_done + (SELECT count(*) FROM added), notes = $5, cost_usd = $6
               WHERE id = $1""",
            probe_id,
            list(done),
            [result.probe == PRIVATE for result in done.values()],
            [result.SerializeToString() for result in done.values()],
            [as_text(note) for note in notes],
            cost_usd,
        )
    return True


async def begin_closing(pool: Pool, probe_id: str, holder: str) -> bool:
    return bool(await pool.fetchval(f"UPDATE probes SET closing = true WHERE {_HELD} RETURNING true", probe_id, holder))


async def finish(pool: Pool, run: ProbeRun, holder: str) -> None:
    await pool.execute(
        f"UPDATE probes SET run = $3, status = $4, notes = $5, finished_at = now() WHERE {_HELD}",
        *(run.probe_id, holder, run.SerializeToString(), run.status, [as_text(note) for note in run.notes]),
    )


async def results(
    db: Pool | Connection, probe_id: str, *, private: bool, after: int = -1, limit: int | None = None
) -> dict[int, ProbeTaskResult]:
    """By place."""
    rows = await db.fetch(
        """SELECT place, result FROM probe_tasks WHERE probe_id = $1 AND place > $2 AND ($3 OR NOT private)
           ORDER BY place LIMIT $4""",
        *(probe_id, after, private, limit),
    )
    return {place: ProbeTaskResult.FromString(result) for place, result in rows}


async def is_pinned(db: Pool | Connection, digest: str) -> bool:
    """Today's suite, one that an earlier Terret pinned and ran here, or a private set."""
    query = """SELECT EXISTS (SELECT FROM probes WHERE suite_digest = $1)
               OR EXISTS (SELECT FROM private_sets WHERE digest = $1)"""
    return digest == PINNED or bool(await db.fetchval(query, digest))


def as_set(row: Record) -> PrivateSet:
    return PrivateSet(
        digest=row["digest"],
        tasks=row["task_count"],
        added_by=row["added_by"],
        added_at=time_of(row["id"]),
        retired_at=row["retired_at"],
    )


async def private_set(pool: Pool) -> tuple[str, dict[int, PrivateTask]]:
    """The digest and the tasks of the one in use, if any."""
    row = await pool.fetchrow("SELECT digest, tasks FROM private_sets WHERE retired_at IS NULL")
    return (row["digest"], TASKS.validate_json(row["tasks"])) if row else ("", {})


async def rotate(pool: Pool, owner: str, tasks: dict[int, PrivateTask]) -> PrivateSet:
    """The tasks that are in use already keep their digest, and so their profiles' history."""
    data = TASKS.dump_json(tasks)
    async with pool.acquire() as connection, connection.transaction():
        await take_lock(connection, "rotate the private set")
        if not (row := await connection.fetchrow("SELECT * FROM private_sets WHERE tasks = $1", data)):
            await retire(connection)
            row = await connection.fetchrow(
                "INSERT INTO private_sets VALUES ($1, $2, $3, $4, $5) RETURNING *",
                *(new_id("set"), hashlib.sha3_256(secrets.token_bytes() + data).hexdigest(), len(tasks), data, owner),
            )
    assert row
    return as_set(row)


async def retire(db: Pool | Connection) -> PrivateSet | None:
    row = await db.fetchrow(
        "UPDATE private_sets SET tasks = NULL, retired_at = now() WHERE retired_at IS NULL RETURNING *"
    )
    return as_set(row) if row else None
