"""What replicas share about outside services: whose turn it is, which has asked for a rest, and recent answers.

It is kept in Redis, and while that is down the limits are kept in Postgres.
"""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any

from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.telemetry import log

if TYPE_CHECKING:
    from redis.asyncio import Redis

_PATIENCE_SECONDS = 1
# After a failure Redis is left alone for this long, so that an outage costs one wait and not one a call.
_LEAVE_SECONDS = 5
_POLL_SECONDS = 0.05


@dataclass
class Turn:
    # Before the next request. An answer may change it.
    pause: float


class Pace:
    """While Redis is down, turns and rests are kept in Postgres, and nothing is cached."""

    def __init__(self, redis_url: str, pool: Pool) -> None:
        self._url, self._pool = redis_url, pool
        self._redis: Redis | None = None
        self._left_until = 0.0
        self._queues: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        # This replica's own marks, which hold through a change from one store to the other.
        self._own: dict[str, tuple[str, float]] = {}

    @asynccontextmanager
    async def turn(self, service: str, pause: float, patience: float, alone_for: float = 0) -> AsyncIterator[Turn]:
        """With `alone_for`, the longest that a request can take, no other starts until `pause` after its end."""
        key, turn = f"turn:{service}", Turn(pause)
        try:
            async with asyncio.timeout(patience), self._queues[key]:
                while left := await self._claim(key, alone_for + pause):  # noqa: ASYNC110
                    # A turn that is under way ends sooner than its mark says.
                    await asyncio.sleep(left if left <= pause else _POLL_SECONDS)
        except TimeoutError:
            raise TerretError(Kind.PROVIDER, "has more requests waiting than its rate limit lets through") from None
        try:
            yield turn
        finally:
            if alone_for:
                await asyncio.shield(self._mark(key, "", turn.pause))

    async def rest(self, service: str, reason: str, seconds: float) -> None:
        await self._mark(f"rest:{service}", reason, seconds)

    async def check_rest(self, service: str) -> None:
        reason, left = await self._read(f"rest:{service}")
        if left:
            raise resting(reason, left)

    async def cached(self, digest: str) -> bytes | None:
        value: bytes | None = await self._try(lambda redis: redis.get(f"research:answer:{digest}"))
        return value

    async def cache(self, digest: str, value: bytes, seconds: int) -> None:
        await self._try(lambda redis: redis.set(f"research:answer:{digest}", value, ex=seconds))

    async def aclose(self) -> None:
        if self._redis:
            await self._redis.aclose()

    async def _claim(self, key: str, seconds: float) -> float:
        """Gives 0 if the mark is now this replica's, and otherwise how long the present one lasts."""
        if left := self._read_own(key)[1]:
            return left
        name = f"research:{key}"
        if said := await self._try(lambda r: r.pipeline().set(name, "", nx=True, px=_ms(seconds)).pttl(name).execute()):
            left = 0 if said[0] else max(said[1], 1) / 1000
        elif not await self._pool.fetchval(
            f"{_MARK} WHERE source_marks.until <= now() RETURNING true", key, "", seconds
        ):
            left = _POLL_SECONDS
        if not left:
            self._own[key] = "", time.monotonic() + seconds
        return left

    async def _mark(self, key: str, value: str, seconds: float) -> None:
        self._own[key] = value, time.monotonic() + seconds
        if not await self._try(lambda redis: redis.set(f"research:{key}", value, px=_ms(seconds))):
            await self._pool.execute(_MARK, key, value, seconds)

    async def _read(self, key: str) -> tuple[str, float]:
        if (own := self._read_own(key))[1]:
            return own
        name = f"research:{key}"
        if said := await self._try(lambda redis: redis.pipeline().get(name).pttl(name).execute()):
            return (said[0] or b"").decode(), max(said[1], 0) / 1000
        query = "SELECT value, extract(epoch FROM until - now())::float8 FROM source_marks WHERE key = $1"
        row = await self._pool.fetchrow(query, key)
        return (row[0], max(row[1], 0)) if row else ("", 0)

    def _read_own(self, key: str) -> tuple[str, float]:
        value, until = self._own.get(key, ("", 0))
        return value, max(until - time.monotonic(), 0)

    async def _try(self, command: Callable[[Any], Awaitable[Any]]) -> Any:
        from redis.asyncio import Redis
        from redis.exceptions import RedisError

        if time.monotonic() < self._left_until:
            return None
        self._redis = self._redis or Redis.from_url(self._url)
        try:
            async with asyncio.timeout(_PATIENCE_SECONDS):
                return await command(self._redis)
        except (RedisError, OSError) as error:
            self._left_until = time.monotonic() + _LEAVE_SECONDS
            log.warning("redis unreachable", error=type(error).__name__)
            return None


_MARK = """
    INSERT INTO source_marks VALUES ($1, $2, now() + make_interval(secs => $3))
    ON CONFLICT (key) DO UPDATE SET value = excluded.value, until = excluded.until
"""


def resting(reason: str, seconds: float) -> TerretError:
    until = datetime.now(UTC) + timedelta(seconds=seconds + 0.5)
    return TerretError(Kind.PROVIDER, f"{reason}, and is left alone until {until:%Y-%m-%d %H:%M:%S} UTC")


def _ms(seconds: float) -> int:
    return max(math.ceil(seconds * 1000), 1)
