"""Refuses to spend for a user who may not have work done. A service that was down may not have heard of that yet."""

import time
from contextlib import suppress

from terret.foundation.db import OUTAGES, Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.patience import within
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.standing import set_may_work
from terret.v1.standing_pb2 import StandingTaken, TakeRouterStandingRequest

# How long another replica's news may take to count here. A query for each call would slow every step of every run.
_FRESH_SECONDS = 1
_QUERY_SECONDS = 0.5


class PausedOwners:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._owners: set[str] = set()
        self._fresh_until = 0.0

    def table(self) -> Handlers:
        return {TakeRouterStandingRequest: self.take_standing}

    async def take_standing(self, request: TakeRouterStandingRequest, caller: Caller) -> StandingTaken:
        await set_may_work(self._pool, caller.owner, request.standing.may_work)
        self._fresh_until = 0
        return StandingTaken()

    async def refuse(self, owner: str) -> None:
        if owner in self._owners or time.monotonic() >= self._fresh_until:
            # Calls that need no ledger go on while Postgres is away, by what was last known.
            with suppress(TerretError, *OUTAGES, OSError):
                rows = await within(_QUERY_SECONDS, self._pool.fetch("SELECT owner FROM paused_owners"))
                self._owners = {row["owner"] for row in rows}
            self._fresh_until = time.monotonic() + _FRESH_SECONDS
        if owner in self._owners:
            raise TerretError(Kind.FORBIDDEN, f"No model is called for {owner}, who is disabled or only a viewer.")
