"""The RPCs about claims."""

from dataclasses import dataclass
from datetime import timedelta

from asyncpg import Record

from terret.agent_runtime.claims import store
from terret.agent_runtime.claims.rules import PERSON
from terret.agent_runtime.claims.writing import lineage_of
from terret.agent_runtime.store import workspaces
from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import claims_pb2 as pb

PERSONS_TIME = timedelta(hours=1)
_SELECT = f"""
SELECT claims.*, workspaces.path AS workspace, {store.AT_WORK} AS at_work
FROM claims JOIN workspaces ON workspaces.id = workspace_id WHERE claims.owner = $1 AND {store.LIVE}
"""
_AGENT = """
SELECT id, label FROM runs WHERE owner = $1 AND workspace_id = $2 AND $3 IN (id, task_id) AND finished_at IS NULL
    AND (task_id <> '' OR parent_run_id <> '') ORDER BY id LIMIT 1
"""


@dataclass(frozen=True)
class ClaimHandlers:
    pool: Pool
    bus: Bus

    def table(self) -> Handlers:
        return {
            pb.ListClaimsRequest: self.list_claims,
            pb.ReleaseClaimRequest: self.release,
            pb.TransferClaimRequest: self.transfer,
        }

    async def list_claims(self, request: pb.ListClaimsRequest, caller: Caller) -> pb.ListClaimsResponse:
        if request.workspace_id:
            await workspaces.root_of(self.pool, caller.owner, request.workspace_id)
        size = page_size(request.limit)
        query = f"{_SELECT} AND $2 IN ('', workspace_id) AND claims.id < $3 ORDER BY claims.id DESC LIMIT $4"
        rows = await self.pool.fetch(
            query, caller.owner, request.workspace_id, as_text(request.cursor) or "~", size + 1
        )
        waits = await self.pool.fetch("SELECT * FROM claim_waits WHERE owner = $1 ORDER BY since", caller.owner)
        claims = [_shown(row, [wait for wait in waits if wait["workspace_id"] == row["workspace_id"]]) for row in rows]
        return pb.ListClaimsResponse(
            claims=claims[:size], next_cursor=cursor_after(rows, size, lambda last: last["id"])
        )

    async def release(self, request: pb.ReleaseClaimRequest, caller: Caller) -> pb.FileClaim:
        async with self.pool.acquire() as connection, connection.transaction():
            row = await _locked(connection, caller, request.claim_id)
            await connection.execute("DELETE FROM claims WHERE id = $1", row["id"])
            woken = await store.wake(connection, [row])
        for posted in woken:
            await posted.announce(self.bus)
        return _shown(row, [])

    async def transfer(self, request: pb.TransferClaimRequest, caller: Caller) -> pb.FileClaim:
        async with self.pool.acquire() as connection, connection.transaction():
            row = await _locked(connection, caller, request.claim_id)
            if request.to == "me":
                holder, label, lasts = PERSON, caller.owner, PERSONS_TIME
            elif run := await connection.fetchrow(_AGENT, caller.owner, row["workspace_id"], as_text(request.to)):
                holder, label = (await lineage_of(connection, run["id"]))[0], run["label"]
                lasts = store.grace_of(holder)
            else:
                raise TerretError(
                    Kind.INVALID, f'{request.to[:60]!r} is not "me", nor an agent or a task at work in this workspace.'
                )
            query = "UPDATE claims SET holder = $2, label = $3, expires_at = now() + $4 WHERE id = $1"
            await connection.execute(query, row["id"], holder, label, lasts)
            woken = await store.wake(connection, [row])
            row = await _locked(connection, caller, row["id"])
        for posted in woken:
            await posted.announce(self.bus)
        return _shown(row, [])


async def _locked(connection: Connection, caller: Caller, claim_id: str) -> Record:
    query, values = f"{_SELECT} AND claims.id = $2", (caller.owner, as_text(claim_id))
    if row := await connection.fetchrow(query, *values):
        await store.lock(connection, row["workspace_id"])
        if row := await connection.fetchrow(query, *values):
            return row
    raise TerretError(
        Kind.NOT_FOUND, f"There is no claim {claim_id[:60]}. It may have ended: see `terret claims list`."
    )


def _shown(row: Record, waits: list[Record]) -> pb.FileClaim:
    same = "workspace_id", "workspace", "holder", "label", "clone_id", "created_at"
    return pb.FileClaim(
        claim_id=row["id"],
        path=row["path"] or ".",
        expires_at=None if row["at_work"] else row["expires_at"],
        waiting=[wait["label"] for wait in waits if store.is_for(wait, row) and row["holder"] not in wait["lineage"]],
        **{name: row[name] for name in same},
    )
