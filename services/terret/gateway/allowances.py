"""Allowances that refill over a minute, and that replicas share through Redis.

An allowance is kept as a debt in seconds: with a limit of 600 a minute, each use adds a tenth of a second, time pays it
off, and nobody may owe more than a minute. A replica decides from its own copy, so no request waits for Redis.
"""

import asyncio
import time
from dataclasses import dataclass
from importlib import import_module
from typing import Any, NoReturn

from terret.foundation.telemetry import log

_MINUTE = 60.0
# Debt is reported in pieces of this size, so that a user far below the limit hardly ever causes a trip to Redis.
_WORTH_TELLING = 0.25
_BETWEEN_TRIPS_SECONDS = 0.02
_PATIENCE_SECONDS = 1
_REST_SECONDS = 5
_MAX_KEYS = 50_000
# Adds to the debt and gives the whole. The key's time to live is the debt, so Redis's clock is the only one.
_ADD = """
local debt = math.min(math.max(redis.call('PTTL', KEYS[1]), 0) + ARGV[1], 120000)
redis.call('SET', KEYS[1], '', 'PX', debt)
return debt
"""


@dataclass(slots=True)
class _Debt:
    paid_at: float = 0.0
    untold: float = 0.0


class Allowances:
    def __init__(self, redis_url: str) -> None:
        self._redis_url = redis_url
        self._debts: dict[str, _Debt] = {}
        self._to_tell: dict[str, _Debt] = {}
        self._news = asyncio.Event()

    def wait(self, key: str, per_minute: int) -> float:
        """How long until there is room for one more use. 0 where there is now."""
        debt = self._debts.get(key)
        return max(debt.paid_at - time.monotonic() + _MINUTE / per_minute - _MINUTE, 0) if debt else 0

    def use(self, key: str, per_minute: int) -> None:
        # The least recently used comes first, and is the one to go.
        self._debts[key] = debt = self._debts.pop(key, _Debt())
        if len(self._debts) > _MAX_KEYS:
            del self._debts[next(iter(self._debts))]
        debt.paid_at = max(debt.paid_at, time.monotonic()) + _MINUTE / per_minute
        debt.untold += _MINUTE / per_minute
        if debt.untold >= _WORTH_TELLING:
            self._to_tell[key] = debt
            self._news.set()

    async def share(self) -> NoReturn:
        """While Redis is away, each replica keeps the limits by itself."""
        await self._news.wait()
        # Most gateways never need it.
        library = await asyncio.to_thread(import_module, "redis.asyncio")
        async with library.Redis.from_url(self._redis_url) as redis:
            while True:
                await self._news.wait()
                self._news.clear()
                try:
                    await self._tell(redis)
                    await asyncio.sleep(_BETWEEN_TRIPS_SECONDS)
                except (library.RedisError, OSError) as error:
                    log.warning("redis unreachable", error=type(error).__name__)
                    await asyncio.sleep(_REST_SECONDS)

    async def _tell(self, redis: Any) -> None:
        debts, self._to_tell = self._to_tell, {}
        batch, now = redis.pipeline(transaction=False), time.monotonic()
        for key, debt in debts.items():
            # What time has paid off since is no longer owed.
            owed, debt.untold = min(debt.untold, debt.paid_at - now), 0
            batch.eval(_ADD, 1, f"terret:rate:{key}", max(round(owed * 1000), 1))
        async with asyncio.timeout(_PATIENCE_SECONDS):
            totals = await batch.execute()
        for debt, milliseconds in zip(debts.values(), totals, strict=True):
            debt.paid_at = max(debt.paid_at, now + milliseconds / 1000 + debt.untold)
