"""Check commands, checks and their output."""

from dataclasses import dataclass

from asyncpg import Record

from terret.agent_runtime.store.leases import LEASE
from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1 import checks_pb2 as pb

KEPT_CHECKS = 20
KEPT_CHARACTERS = 500_000
LOST = "Its worker stopped, so the command was ended."


@dataclass(frozen=True)
class Ending:
    status: str
    note: str = ""
    exit_code: int | None = None
    files_digest: str = ""


async def command_of(pool: Pool, workspace_id: str) -> pb.CheckCommand:
    query = "SELECT command, timeout_seconds, after_runs FROM check_commands WHERE workspace_id = $1"
    return pb.CheckCommand(**dict(await pool.fetchrow(query, workspace_id) or {}))


async def set_command(pool: Pool, owner: str, workspace_id: str, command: pb.CheckCommand) -> None:
    if not command.command:
        await pool.execute("DELETE FROM check_commands WHERE workspace_id = $1", workspace_id)
        return
    await pool.execute(
        """
        INSERT INTO check_commands VALUES ($1, $2, $3, $4, $5)
        ON CONFLICT (workspace_id) DO UPDATE SET command = $3, timeout_seconds = $4, after_runs = $5
        """,
        *(workspace_id, owner, command.command, command.timeout_seconds, command.after_runs),
    )


async def begin(
    pool: Pool, owner: str, workspace_id: str, command: pb.CheckCommand, *, run_id: str | None, unsandboxed: bool
) -> Record | None:
    """Gives nothing where another is unfinished."""
    return await pool.fetchrow(
        """
        INSERT INTO checks (id, owner, workspace_id, command, timeout_seconds, automatic, run_id, unsandboxed,
                            lease_until)
        VALUES ($1, $2, $3, $4, $5, $6::text IS NOT NULL, (SELECT id FROM runs WHERE id = $6), $7, now() + $8)
        ON CONFLICT DO NOTHING RETURNING *
        """,
        *(new_id("chk"), owner, workspace_id, command.command, command.timeout_seconds, run_id, unsandboxed, LEASE),
    )


async def mark_running(pool: Pool, check_id: str) -> None:
    query = "UPDATE checks SET status = 'running', started_at = now() WHERE id = $1 AND finished_at IS NULL"
    await pool.execute(query, check_id)


async def renew(pool: Pool, check_id: str) -> str:
    """Gives what the worker is asked to do. A check that has been given up for lost is to stop."""
    query = "UPDATE checks SET lease_until = now() + $2 WHERE id = $1 AND finished_at IS NULL RETURNING request"
    request: str | None = await pool.fetchval(query, check_id, LEASE)
    return "stop" if request is None else request


async def ask_to_stop(pool: Pool, workspace_id: str) -> str:
    query = "UPDATE checks SET request = 'stop' WHERE workspace_id = $1 AND finished_at IS NULL RETURNING id"
    return await pool.fetchval(query, workspace_id) or ""


async def ask_to_give_way(pool: Pool, workspace_id: str) -> None:
    """A check that nobody asked for must not hold up a run or an undo."""
    await pool.execute(
        """
        UPDATE checks SET request = 'give way'
        WHERE workspace_id = $1 AND finished_at IS NULL AND automatic AND request = ''
        """,
        workspace_id,
    )


async def gave_way(pool: Pool, check_id: str) -> None:
    await pool.execute(
        """
        UPDATE checks SET status = 'waiting', request = replace(request, 'give way', '')
        WHERE id = $1 AND finished_at IS NULL
        """,
        check_id,
    )


async def has_run_at_work(pool: Pool, workspace_id: str) -> bool:
    query = "SELECT EXISTS (SELECT FROM runs WHERE workspace_id = $1 AND status IN ('queued', 'running'))"
    return bool(await pool.fetchval(query, workspace_id))


async def finish(pool: Pool, check: Record, ending: Ending) -> None:
    await pool.execute(
        f"""
        WITH dropped AS (
            DELETE FROM checks WHERE workspace_id = $2 AND finished_at IS NOT NULL
            AND id NOT IN (SELECT id FROM checks WHERE workspace_id = $2 ORDER BY id DESC LIMIT {KEPT_CHECKS})
        )
        UPDATE checks SET finished_at = now(), status = $3, note = $4, exit_code = $5, files_digest = $6
        WHERE id = $1 AND finished_at IS NULL
        """,
        *(check["id"], check["workspace_id"], ending.status, as_text(ending.note)),
        *(ending.exit_code, ending.files_digest),
    )


async def give_up_lost(pool: Pool) -> set[str]:
    """Records the checks whose workers have died. Gives their owners."""
    rows = await pool.fetch(
        """
        UPDATE checks SET finished_at = now(), status = 'interrupted', note = $1
        WHERE finished_at IS NULL AND lease_until < now() RETURNING owner
        """,
        LOST,
    )
    return {row["owner"] for row in rows}


async def any_unfinished(pool: Pool) -> bool:
    return bool(await pool.fetchval("SELECT EXISTS (SELECT FROM checks WHERE finished_at IS NULL)"))


async def latest(pool: Pool, workspace_id: str) -> list[Record]:
    query = f"SELECT * FROM checks WHERE workspace_id = $1 ORDER BY id DESC LIMIT {KEPT_CHECKS}"
    return await pool.fetch(query, workspace_id)


async def one(pool: Pool, workspace_id: str, check_id: str) -> Record:
    """The latest, if `check_id` is empty."""
    query = "SELECT * FROM checks WHERE workspace_id = $1 AND $2 IN ('', id) ORDER BY id DESC LIMIT 1"
    if row := await pool.fetchrow(query, workspace_id, as_text(check_id)):
        return row
    if check_id:
        raise TerretError(Kind.NOT_FOUND, f"There is no check {check_id[:60]}. The last {KEPT_CHECKS} are kept.")
    raise TerretError(Kind.NOT_FOUND, "No check has been run in this workspace.")


async def add_output(pool: Pool, check_id: str, start: int, text: str) -> None:
    """It can be sent again, with more text, if no answer came."""
    await pool.execute(
        f"""
        WITH dropped AS (
            DELETE FROM check_output WHERE check_id = $1 AND start <> $2 AND stop < $3::bigint - {KEPT_CHARACTERS}
        )
        INSERT INTO check_output SELECT id, $2, $3, $4 FROM checks WHERE id = $1
        ON CONFLICT (check_id, start) DO UPDATE SET stop = $3, text = $4
        """,
        *(check_id, start, start + len(text), text),
    )


async def output(pool: Pool, check_id: str, offset: int) -> tuple[int, str]:
    """Where the text starts, and the text."""
    query = "SELECT * FROM check_output WHERE check_id = $1 AND stop > $2 ORDER BY start DESC"
    rows = await pool.fetch(query, check_id, offset)
    start = rows[0]["stop"] if rows else offset
    first, pieces = max(offset, start - KEPT_CHARACTERS), []
    for row in rows:
        if row["stop"] < start or start <= first:
            break
        pieces.append(row["text"][max(first - row["start"], 0) : start - row["start"]])
        start = max(first, row["start"])
    return start, "".join(reversed(pieces))


def as_check(row: Record) -> pb.Check:
    same = "command", "started_at", "finished_at", "exit_code", "automatic", "run_id", "unsandboxed", "note"
    status = enum_number(pb.CheckStatus, row["status"])
    return pb.Check(check_id=row["id"], status=status, **{name: row[name] for name in same})
