"""A service's connection pool, confined to its own schema, and its migrations."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import asyncpg

from terret.foundation import wiring
from terret.foundation.errors import Kind, TerretError
from terret.foundation.telemetry import log

if TYPE_CHECKING:
    Pool: TypeAlias = asyncpg.Pool[asyncpg.Record]
    Connection: TypeAlias = asyncpg.pool.PoolConnectionProxy[asyncpg.Record]
else:
    Pool = asyncpg.Pool
    Connection = asyncpg.Connection

T = TypeVar("T")

# What asyncpg raises while Postgres is down or restarting.
OUTAGES = (
    ConnectionError,
    asyncpg.PostgresConnectionError,
    asyncpg.OperatorInterventionError,
    asyncpg.TooManyConnectionsError,
    asyncpg.InterfaceError,
    asyncpg.InternalClientError,
    asyncpg.IdleInTransactionSessionTimeoutError,
    # A newer replica has just migrated a table. The next attempt prepares its statement afresh.
    asyncpg.InvalidCachedStatementError,
)

DEFAULT_PAGE = 50
MAX_PAGE = 500
_START_SECONDS = 180

# Every service's schema has these. `schedule` is foundation/schedule.py's.
_COMMON_TABLES = """
CREATE TABLE IF NOT EXISTS migrations (version integer PRIMARY KEY);
CREATE TABLE IF NOT EXISTS schedule (
    name text PRIMARY KEY, holder text NOT NULL, held_until timestamptz NOT NULL,
    ended_at timestamptz NOT NULL DEFAULT 'epoch'
)
"""


@asynccontextmanager
async def open_database(url: str, schema: str) -> AsyncIterator[Pool]:
    """Connects, and applies `terret/<schema>/migrations/NNN_name.sql` in order."""
    pool = await asyncpg.create_pool(
        url,
        min_size=0,
        max_size=10,
        reset=_keep_session,
        connect=_connect,
        server_settings={
            "search_path": schema,
            "application_name": f"terret {schema}",
            # A frozen process must lose its row locks well before its leases lapse.
            "idle_in_transaction_session_timeout": "3s",
        },
    )
    try:
        await _wait_for(pool, _START_SECONDS if wiring.deployment() else 0)
        await _migrate(pool, schema)
        yield pool
    finally:
        pool.terminate()


async def _wait_for(pool: Pool, seconds: float) -> None:
    """Containers start in any order."""
    give_up = time.monotonic() + seconds
    while True:
        try:
            return await pool.release(await pool.acquire())
        except (ConnectionError, asyncpg.CannotConnectNowError) as error:
            if time.monotonic() >= give_up:
                raise
            log.warning("waiting for Postgres", error=str(error))
            await asyncio.sleep(1)


async def _connect(*arguments: Any, **options: Any) -> Any:
    """In a container, a Postgres that is down has no name or no route, rather than a closed port."""
    try:
        return await asyncpg.connect(*arguments, **options)
    except OSError as error:
        raise ConnectionError(f"Postgres cannot be reached: {error!r}") from error


async def _keep_session(_connection: Any) -> None:
    """No query leaves session state behind, and asyncpg's own reset would cost each a second round trip."""


def migration_scripts(schema: str) -> dict[int, str]:
    """By version."""
    folder = files(f"terret.{schema}").joinpath("migrations")
    return {int(file.name.split("_")[0]): file.read_text("utf-8") for file in folder.iterdir()}


async def _migrate(pool: Pool, schema: str) -> None:
    """All in one transaction, so that after a failure the older program still runs."""
    scripts = migration_scripts(schema)
    while True:
        try:
            async with pool.acquire() as connection, connection.transaction():
                return await apply_migrations(connection, schema, scripts)
        except (asyncpg.LockNotAvailableError, asyncpg.DeadlockDetectedError):
            log.warning("a migration waits for a table that is in use", schema=schema)
            await asyncio.sleep(1)


async def apply_migrations(connection: Connection, schema: str, scripts: dict[int, str]) -> None:
    """In the caller's transaction, with `schema` as its search path."""
    # A server's own limits are not meant for a migration, or for the replicas that wait for one.
    await connection.execute(
        """SET LOCAL statement_timeout = 0; SET LOCAL lock_timeout = 0;
           SET LOCAL idle_in_transaction_session_timeout = '20s'"""
    )
    await take_lock(connection, "migrate", schema)
    # The queries of running replicas queue behind a wait for a table, so it is given up and tried again.
    await connection.execute(f"SET LOCAL lock_timeout = '500ms'; CREATE SCHEMA IF NOT EXISTS {schema};{_COMMON_TABLES}")
    applied = {row["version"] for row in await connection.fetch("SELECT version FROM migrations")}
    if applied - scripts.keys():
        raise TerretError(Kind.CONFLICT, f"A newer Terret wrote the {schema} data. Upgrade Terret to open it.")
    for version in sorted(scripts.keys() - applied):
        await connection.execute(scripts[version])
        await connection.execute("INSERT INTO migrations VALUES ($1)", version)


async def take_lock(connection: Connection, name: str, key: str = "") -> None:
    """Waits for whoever holds `name` for `key`, on any replica, and holds it until the transaction ends.

    Locks belong to the database, not to a schema, so two services must not use one name.
    """
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))", name, key)


async def through_outages(attempt: Callable[[], Awaitable[T]]) -> T:
    """Repeats `attempt` until Postgres answers. An attempt whose reply was lost may have committed."""
    while True:
        try:
            return await attempt()
        except OUTAGES:
            await asyncio.sleep(0.2)


def page_size(limit: int) -> int:
    if not 0 <= limit <= MAX_PAGE:
        raise TerretError(Kind.INVALID, f"limit must be between 1 and {MAX_PAGE}.")
    return limit or DEFAULT_PAGE


def as_text(text: str) -> str:
    """Postgres text cannot hold NUL. What must be kept exactly is stored as bytes instead."""
    return text.replace("\0", "\ufffd")
