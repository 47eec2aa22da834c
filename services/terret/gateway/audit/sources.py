"""Brings into the log what was first written elsewhere.

The approval service records a decision or a rule in the transaction that makes it. Those are copied by cursor: before
each read, soon after each decision, and every five minutes. While that service is down, a list says that the latest may
be missing, and an export fails.
"""

import asyncio
import time
from contextlib import suppress
from datetime import UTC
from typing import NoReturn

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.db import OUTAGES, Pool
from terret.foundation.errors import TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import NO_ONE
from terret.foundation.subjects import APPROVAL_DECIDED, EVERYONE
from terret.foundation.telemetry import log
from terret.gateway.audit.log import record
from terret.gateway.audit.settings import note_edits
from terret.v1.audit_pb2 import FollowDecisionLogRequest, FollowDecisionLogResponse

# A look at the settings file costs one stat.
_LOOK_SECONDS = 5
_SWEEP_SECONDS = 300
_CALL_SECONDS = 10


class Sources:
    def __init__(self, pool: Pool, peers: Peers, bus: Bus) -> None:
        self._pool, self._peers, self._bus = pool, peers, bus
        self._settings_seen: object = None
        self._sweep_at = 0.0

    async def keep_up(self) -> NoReturn:
        """Reading the log catches up too, so this is for those who read the table, and for the time of an edit."""

        async def stir(_: object) -> None:
            self._sweep_at = 0

        async with self._bus.listen(APPROVAL_DECIDED, stir):
            while True:
                try:
                    await self._note_settings()
                    if time.monotonic() >= self._sweep_at:
                        self._sweep_at = time.monotonic() + _SWEEP_SECONDS
                        with suppress(TerretError):
                            await self.catch_up()
                except (*OUTAGES, OSError) as error:
                    log.warning("the audit log is behind", error=repr(error))
                await asyncio.sleep(_LOOK_SECONDS)

    async def catch_up(self) -> None:
        await self._note_settings()
        await self._close_lapsed()
        await self._copy_decisions()

    async def _note_settings(self) -> None:
        """Only when this replica's file changes. Another's may be ahead of it for a while."""
        if (settings := live_settings.current()) is not self._settings_seen:
            await note_edits(self._pool)
            if self._settings_seen:
                await self._bus.tell_of_change(EVERYONE)
            self._settings_seen = settings

    async def _close_lapsed(self) -> None:
        async with self._pool.acquire() as connection, connection.transaction():
            await connection.execute(
                """
                WITH lapsed AS (DELETE FROM audit_begun WHERE created_at < now() - interval '2 minutes' RETURNING *)
                INSERT INTO audit SELECT * FROM lapsed
                """
            )
            for row in await connection.fetch(
                "DELETE FROM audit_refusals WHERE hour < now() - interval '61 minutes' RETURNING *"
            ):
                if row["unlisted"]:
                    detail = f"{row['unlisted']:,} more refusals in the hour from {row['hour']:%Y-%m-%d %H:%M} UTC"
                    await record(connection, "access.unlisted", actor=row["actor"], detail=detail, outcome="refused")

    async def _copy_decisions(self) -> None:
        position = await self._pool.fetchval("SELECT approval_position FROM audit_sources")
        while True:
            request = FollowDecisionLogRequest(after_position=position)
            page = await self._peers.call_once(
                request, FollowDecisionLogResponse, NO_ONE, _CALL_SECONDS, wait_for_ready=False
            )
            if page.entries:
                await self._store(page)
            if not page.more:
                return
            position = page.position

    async def _store(self, page: FollowDecisionLogResponse) -> None:
        async with self._pool.acquire() as connection, connection.transaction():
            # First, so that replicas take turns.
            await connection.execute(
                "UPDATE audit_sources SET approval_position = greatest(approval_position, $1)", page.position
            )
            await connection.executemany(
                "INSERT INTO audit VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT (id) DO NOTHING",
                [
                    (
                        *(each.entry_id, each.created_at.ToDatetime(UTC), each.action, each.outcome),
                        *(each.actor, each.owner, each.target, each.detail, each.session_id),
                    )
                    for each in page.entries
                ],
            )
