"""What replicas share through Redis. All of it can be lost, so an outage reads as "nothing known"."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from redis.asyncio import Redis
from redis.exceptions import RedisError

from terret.foundation.presence import REDIS, check
from terret.foundation.telemetry import log
from terret.v1.system_pb2 import Presence

_PATIENCE_SECONDS = 0.1
# After a failure Redis is left alone for this long, so that an outage costs one wait and not one a call.
_REST_SECONDS = 5


class Hot:
    def __init__(self, url: str) -> None:
        self._redis = Redis.from_url(url)
        self._resting_until = 0.0
        self._writes: set[asyncio.Task[Any]] = set()
        self._in_order = asyncio.Lock()

    async def get(self, keys: Sequence[str]) -> list[bytes | None]:
        values = await self._try(lambda: self._redis.mget(keys)) if keys else None
        return values or [None] * len(keys)

    def put(self, key: str, value: bytes, seconds: int) -> None:
        self._write(lambda: self._redis.set(key, value, ex=seconds))

    async def tables(self, keys: Sequence[str]) -> list[dict[bytes, bytes]]:
        """Each key's hash, in one trip."""

        def read() -> Awaitable[Any]:
            batch = self._redis.pipeline(transaction=False)
            for key in keys:
                batch.hgetall(key)
            return batch.execute()

        return (await self._try(read) if keys else None) or [{} for _ in keys]

    def update(self, key: str, name: str, change: Callable[[bytes | None], bytes | None], seconds: int) -> None:
        """Replaces one value of a hash, unless `change` gives None. Of two replicas at once, the later wins."""

        async def read_and_write() -> None:
            stored: Any = self._redis.hget(key, name)
            if (value := change(await stored)) is not None:
                batch = self._redis.pipeline(transaction=False)
                batch.hset(key, mapping={name: value})
                batch.expire(key, seconds)
                await batch.execute()

        self._write(read_and_write)

    async def report(self, presence: Presence) -> None:
        async def version() -> str:
            said = await self._redis.info("server")
            return f"Valkey {said['valkey_version']}" if "valkey_version" in said else str(said["redis_version"])

        await check(presence, REDIS, version)

    async def aclose(self) -> None:
        await asyncio.gather(*self._writes)
        await self._redis.aclose()

    def _write(self, command: Callable[[], Awaitable[Any]]) -> None:
        task = asyncio.create_task(self._try(command))
        self._writes.add(task)
        task.add_done_callback(self._writes.discard)

    async def _try(self, command: Callable[[], Awaitable[Any]]) -> Any:
        async with self._in_order:
            if time.monotonic() < self._resting_until:
                return None
            try:
                async with asyncio.timeout(_PATIENCE_SECONDS):
                    return await command()
            except (RedisError, OSError) as error:
                self._resting_until = time.monotonic() + _REST_SECONDS
                log.warning("redis unreachable", error=type(error).__name__)
                return None
