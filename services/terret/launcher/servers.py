"""Tries a server as the services will: with its own client and the URL's credentials."""

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from functools import partial
from urllib.parse import unquote, urlsplit

_SECONDS = 5
# The first that can count a word's rarity over one user's points.
_QDRANT_VERSION = [1, 19]


async def server_problem(key: str, url: str, api_key_env: str | None = None) -> str:
    """`key` is the server's key in `[servers]`. Gives "" if it works, and never repeats a password."""
    try:
        parts = urlsplit(url)
        address = f"{parts.hostname or ''}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        return "its host or port is malformed (a special character in a password must be percent-encoded)"
    attempts: dict[str, Callable[[str], Awaitable[None]]] = {
        "postgres_url": _try_postgres,
        "redis_url": _try_redis,
        "nats_url": _try_nats,
        "qdrant_url": partial(_try_qdrant, api_key_env),
    }
    try:
        async with asyncio.timeout(_SECONDS):
            await attempts[key](url)
    # Each client has many errors of its own, and all mean the same here.
    except Exception as error:
        cause = str(error) or ("no answer" if isinstance(error, TimeoutError) else type(error).__name__)
        if secret := parts.password:
            cause = cause.replace(secret, "***").replace(unquote(secret), "***")
        return f"the server at {address} cannot be used: {cause.rstrip('.')}"
    return ""


async def _try_postgres(url: str) -> None:
    import asyncpg

    await (await asyncpg.connect(url)).close()


async def _try_redis(url: str) -> None:
    from redis.asyncio import Redis

    async with Redis.from_url(url) as redis:
        await redis.ping()


async def _try_qdrant(api_key_env: str | None, url: str) -> None:
    """Over plain HTTP, since its client takes seconds to import."""
    import aiohttp

    key = os.environ.get(api_key_env or "", "").strip()
    if api_key_env and not key:
        raise ConnectionError(f"{api_key_env}, which servers.qdrant_api_key_env names, is not set")
    async with aiohttp.ClientSession(headers={"api-key": key} if key else None) as http:
        async with http.get(f"{url.rstrip('/')}/collections", allow_redirects=False) as response:
            if response.status in (401, 403):
                raise ConnectionError("it refuses the key" if key else "it needs servers.qdrant_api_key_env")
            if response.status != 200:
                raise ConnectionError(f"it does not answer as Qdrant does (HTTP {response.status})")
        async with http.get(url, allow_redirects=False) as response:
            version = (await response.json())["version"]
    if [*map(int, re.findall(r"\d+", version))] < _QDRANT_VERSION:
        raise ConnectionError(
            f"it is Qdrant {version}, and Terret needs {'.'.join(map(str, _QDRANT_VERSION))} or later"
        )


async def _try_nats(url: str) -> None:
    import nats
    from nats.js.errors import ServiceUnavailableError

    errors: list[Exception] = []

    async def keep(error: Exception) -> None:
        errors.append(error)

    try:
        client = await nats.connect(
            url, allow_reconnect=False, max_reconnect_attempts=1, reconnect_time_wait=0, error_cb=keep
        )
    except nats.errors.NoServersError as error:
        raise (errors or [error])[-1] from None
    try:
        await client.jetstream().account_info()
    except ServiceUnavailableError:
        raise ConnectionError("JetStream is off (start it with -js)") from None
    finally:
        await client.close()
