"""Decides which worker may write to a run."""

import time
from collections.abc import Collection
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path

from asyncpg import Record

from terret.agent_runtime.clones.folders import as_cloned
from terret.agent_runtime.workspace.workspace import Original
from terret.foundation.codec import enum_number
from terret.foundation.db import Pool, as_text
from terret.v1.common_pb2 import Mode
from terret.v1.runs_pb2 import StartRunRequest

LEASE = timedelta(seconds=7)
# The watchdog acts this long before Postgres lets a successor in.
_WATCHDOG_LEAD_SECONDS = 0.5
# Beside `workspaces`, these give what `trial_lease` reads. An attempt has the id of its copy.
TRIAL_JOIN = """
LEFT JOIN attempts ON attempts.id = workspaces.id
LEFT JOIN (SELECT id, path AS original FROM workspaces) originals ON originals.id = copy_of
"""
TRIAL_COLUMNS = "copy_of, original, source_session_id, skill_name, borrowed, git_objects, max_steps"


class LeaseLost(Exception):
    """Another worker has the run now."""


@dataclass(frozen=True)
class TrialLease:
    """What a run in a trial's copy has beside its lease."""

    # The source run's, whose rules and skills hold.
    session_id: str
    workspace_id: str
    # No skill of the library with this name is given to the run.
    skill_name: str
    original: Original
    max_steps: int


def trial_lease(row: Record) -> TrialLease | None:
    if not row["copy_of"]:
        return None
    original = Original(row["original"], tuple(row["borrowed"]), row["git_objects"])
    return TrialLease(row["source_session_id"] or "", row["copy_of"], row["skill_name"], original, row["max_steps"])


@dataclass
class Lease:
    run_id: str
    fence: int
    session_id: str
    workspace_id: str
    owner: str
    # The writer sets these two when the session becomes local-only.
    local_only: bool
    local_only_reason: str
    # A digest of the privacy patterns that the session's log has been searched for.
    screened: str
    root: Path
    mode: Mode
    request: StartRunRequest
    traceparent: str
    last_seq: int
    # The last holder died with it. `recoveries` counts how often that has happened.
    recovered: bool
    recoveries: int
    trial: TrialLease | None = None
    # It was at work when the backup that it came from was made.
    restored: bool = False
    # Its owner has some of their own. Read with the claim, so that others pay for no query.
    has_mcp_servers: bool = False
    # Set where it works in a clone of the workspace at `root`, with the clone's root and what that stands for.
    clone_id: str = ""
    clone: tuple[Path, Original] | None = None
    has_agents: bool = False
    # Or has trusted some in this workspace.
    has_hooks: bool = False


def lease_end() -> float:
    """Read before the query that takes or renews a lease, so that it is never later than Postgres's own end."""
    return time.monotonic() + LEASE.total_seconds() - _WATCHDOG_LEAD_SECONDS


async def claim(pool: Pool, limit: int, held: Collection[Lease], passed: Collection[str] = ()) -> list[Lease]:
    """Takes runs that are queued, due to wake, or whose lease has lapsed: each user's oldest, then their next, and on.

    No lease can be renewed while Postgres is down, so their holders get a moment after it starts. The runs in `passed`
    are left to other workers.
    """
    rows = await pool.fetch(
        f"""
        WITH turns AS (
            SELECT id, row_number() OVER (PARTITION BY owner ORDER BY id) AS turn FROM runs
            WHERE status IN ('queued', 'running') OR status = 'waiting' AND wake_at <= now()
        ), due AS (
            SELECT id, status = 'running' AS recovered FROM runs JOIN turns USING (id)
            WHERE id <> ALL ($4) AND (
                status = 'queued' OR status = 'waiting' AND wake_at <= now()
                OR status = 'running' AND lease_until < now() AND id <> ALL ($3)
                    AND pg_postmaster_start_time() < now() - interval '3 s'
            )
            ORDER BY turn, id LIMIT $1 FOR NO KEY UPDATE OF runs SKIP LOCKED
        )
        UPDATE runs
        SET status = 'running', fence = fence + 1, lease_until = now() + $2, recoveries = recoveries + recovered::int,
            waiting_for = '', wake_at = NULL
        FROM due, sessions, workspaces {TRIAL_JOIN}
        WHERE runs.id = due.id AND workspaces.id = runs.workspace_id AND sessions.id = session_id
        RETURNING runs.*, recovered, path, local_only_reason, screened, {TRIAL_COLUMNS},
            (SELECT git_objects || borrowed FROM clones WHERE id = runs.clone_id) AS lent,
            EXISTS (SELECT FROM hooks WHERE owner = runs.owner) OR EXISTS (
                SELECT FROM workspace_trust t WHERE t.workspace_id IN (runs.workspace_id, copy_of) AND t.kind = 'hooks'
            ) AS has_hooks,
            EXISTS (SELECT FROM mcp_servers WHERE owner = runs.owner) AS has_mcp_servers,
            EXISTS (SELECT FROM agents WHERE owner = runs.owner) AS has_agents
        """,
        limit,
        LEASE,
        [lease.run_id for lease in held],
        list(passed),
    )
    return [
        Lease(
            run_id=row["id"],
            fence=row["fence"],
            session_id=row["session_id"],
            workspace_id=row["workspace_id"],
            owner=row["owner"],
            local_only=row["local_only"],
            local_only_reason=row["local_only_reason"],
            screened=row["screened"],
            root=Path(row["path"]),
            mode=enum_number(Mode, row["mode"]),
            request=StartRunRequest.FromString(row["request"]),
            traceparent=row["traceparent"],
            last_seq=row["last_seq"],
            recovered=row["recovered"],
            recoveries=row["recoveries"],
            trial=trial_lease(row),
            restored=row["restored"],
            has_mcp_servers=row["has_mcp_servers"],
            clone_id=row["clone_id"] or "",
            clone=row["clone_id"] and as_cloned(row["clone_id"], row["path"], row["lent"][1:], row["lent"][0]),
            has_agents=row["has_agents"],
            has_hooks=row["has_hooks"],
        )
        for row in rows
    ]


async def renew(pool: Pool, leases: Collection[Lease]) -> dict[tuple[str, int], bool]:
    """Gives the run id and fence of each lease still held, and whether its inbox holds anything."""
    rows = await pool.fetch(
        """
        WITH held AS (
            SELECT id FROM runs JOIN unnest($1::text[], $2::int[]) asked (id, fence) USING (id, fence)
            -- A child locks its own row and then its ancestors', which are older.
            ORDER BY runs.id DESC FOR NO KEY UPDATE OF runs
        )
        UPDATE runs SET lease_until = now() + $3 FROM held WHERE runs.id = held.id
        RETURNING runs.id, runs.fence, mail > 0 AS mail
        """,
        [lease.run_id for lease in leases],
        [lease.fence for lease in leases],
        LEASE,
    )
    return {(row["id"], row["fence"]): row["mail"] for row in rows}


async def release(pool: Pool, lease: Lease, status: str, waiting_for: str = "", seconds: float | None = None) -> None:
    """Leaves the run `queued` or `waiting`. It never waits with something in its inbox, or for over `seconds`."""
    await pool.execute(
        """
        UPDATE runs SET status = CASE WHEN mail > 0 THEN 'queued' ELSE $3 END,
            waiting_for = $4, wake_at = now() + make_interval(secs => $5)
        WHERE id = $1 AND fence = $2 AND status = 'running'
        """,
        lease.run_id,
        lease.fence,
        status,
        as_text(waiting_for),
        seconds,
    )
