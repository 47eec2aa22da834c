"""Tells the services when a user's work is to end, and when it may go on. What is still to be told is stored.

Work ends for a user who is disabled or made a viewer: runs are cancelled, their approvals withdrawn, and background
commands, checks, drafts and trials stopped. None of it comes back when the user does.
"""

import asyncio
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any, NoReturn

from asyncpg import Record

from terret.foundation.api import RPCS
from terret.foundation.db import OUTAGES, Connection, Pool
from terret.foundation.errors import TerretError
from terret.foundation.following import doze
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.telemetry import log
from terret.v1.standing_pb2 import StandingTaken, UserStanding

LISTENERS: dict[str, Any] = {rpc.served_by: rpc.request for rpc in RPCS if rpc.response is StandingTaken}

_CALL_SECONDS = 6
_LEASE = timedelta(seconds=_CALL_SECONDS + 2)
_RETRY = timedelta(seconds=0.5)
# A request that was admitted just before the change may still start work, so each service is told again after this.
_STRAGGLERS = timedelta(seconds=30)
# For what another replica left.
_SWEEP_SECONDS = 15
_NEVER = datetime(9000, 1, 1, tzinfo=UTC)
_MAY_WORK = "(disabled_at IS NULL AND role <> 'viewer' AND (subject IS NULL OR vouched_at IS NOT NULL))"


@dataclass(frozen=True)
class Standings:
    pool: Pool
    peers: Peers
    _wake: asyncio.Event = field(default_factory=asyncio.Event)

    async def note(self, connection: Connection, name: str) -> bool:
        """Call it last in a transaction that changed the user. Says whether there is anything to tell."""
        rows = await connection.fetch(
            f"""
            WITH changed AS (
                UPDATE users SET works_since = CASE WHEN {_MAY_WORK} THEN now() END
                WHERE id = $1 AND (works_since IS NOT NULL) <> {_MAY_WORK} RETURNING id
            )
            INSERT INTO standings (owner, service) SELECT id, unnest($2::text[]) FROM changed
            ON CONFLICT (owner, service) DO UPDATE SET changed_at = DEFAULT, told = false, due_at = now()
            RETURNING service
            """,
            *(name, [*LISTENERS]),
        )
        return bool(rows)

    async def tell(self, name: str) -> None:
        """Tries each service once, and leaves the rest to `keep_up`."""
        try:
            await self._tell_due(name)
        finally:
            self._wake.set()

    async def keep_up(self) -> NoReturn:
        query = "SELECT min(greatest(due_at, held_until)) - now() FROM standings WHERE service = ANY ($1)"
        while True:
            self._wake.clear()
            seconds: float = _SWEEP_SECONDS
            with suppress(*OUTAGES, OSError):
                if (wait := await self.pool.fetchval(query, [*LISTENERS])) is not None:
                    if wait <= timedelta():
                        await self._tell_due("")
                    seconds = min(wait.total_seconds(), seconds)
            await doze(self._wake, seconds)

    async def _tell_due(self, name: str) -> None:
        rows = await self.pool.fetch(
            """
            UPDATE standings SET held_until = now() + $3 FROM users
            WHERE users.id = owner AND $1 IN ('', owner) AND service = ANY ($2)
                AND due_at <= now() AND held_until <= now()
            RETURNING owner, service, changed_at, works_since, changed_at + $4 <= now() AS last
            """,
            *(name, [*LISTENERS], _LEASE, _STRAGGLERS),
        )
        await asyncio.gather(*map(self._tell_one, rows))

    async def _tell_one(self, row: Record) -> None:
        standing = UserStanding(may_work=bool(row["works_since"]), end_before=row["works_since"] or _NEVER)
        request, key = LISTENERS[row["service"]](standing=standing), (row["owner"], row["service"])
        unchanged = "owner = $1 AND service = $2 AND changed_at = $3"
        pause = timedelta()
        try:
            await self.peers.call_once(request, StandingTaken, Caller(key[0]), _CALL_SECONDS, wait_for_ready=False)
        except TerretError as error:
            log.debug("a user's standing must be told again", service=row["service"], error=error.message)
            pause = _RETRY
        else:
            if row["last"] or standing.may_work:
                await self.pool.execute(f"DELETE FROM standings WHERE {unchanged}", *key, row["changed_at"])
            else:
                query = f"UPDATE standings SET told = true, due_at = changed_at + $4 WHERE {unchanged}"
                await self.pool.execute(query, *key, row["changed_at"], _STRAGGLERS)
        query = "UPDATE standings SET held_until = now() + $3 WHERE owner = $1 AND service = $2"
        await self.pool.execute(query, *key, pause)
