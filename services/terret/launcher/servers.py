"""Tries a server as the services will: with its own client and the URL's credentials."""

import asyncio
from urllib.parse import unquote, urlsplit

_SECONDS = 5


async def server_problem(key: str, url: str) -> str:
    """`key` is the server's key in `[servers]`. Gives "" if it works, and never repeats a password."""
    try:
        parts = urlsplit(url)
        address = f"{parts.hostname or ''}:{parts.port}" if parts.port else parts.hostname
    except ValueError:
        return "its host or port is malformed (a special character in a password must be percent-encoded)"
    try:
        async with asyncio.timeout(_SECONDS):
            await {"postgres_url": _try_postgres, "redis_url": _try_redis, "nats_url": _try_nats}[key](url)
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
