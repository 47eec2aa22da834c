"""A service's connection pool, confined to its own schema, and its migrations."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from importlib.resources import files
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

import asyncpg

from terret.foundation.errors import Kind, TerretError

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
)

DEFAULT_PAGE = 50
MAX_PAGE = 500


@asynccontextmanager
async def open_database(url: str, schema: str) -> AsyncIterator[Pool]:
    """Connects, and applies `terret/<schema>/migrations/NNN_name.sql` in order."""
    pool = await asyncpg.create_pool(
        url,
        min_size=1,
        max_size=10,
        reset=_keep_session,
        server_settings={
            "search_path": schema,
            "application_name": f"terret {schema}",
            # A frozen process must lose its row locks well before its leases lapse.
            "idle_in_transaction_session_timeout": "3s",
        },
    )
    try:
        async with pool.acquire() as connection, connection.transaction():
            await _migrate(connection, schema)
        yield pool
    finally:
        pool.terminate()


async def _keep_session(_connection: Any) -> None:
    """No query leaves session state behind, and asyncpg's own reset would cost each a second round trip."""


async def _migrate(connection: Connection, schema: str) -> None:
    # Replicas may start together.
    await connection.execute("SELECT pg_advisory_xact_lock(hashtext($1))", f"migrate {schema}")
    await connection.execute(
        f"CREATE SCHEMA IF NOT EXISTS {schema}; CREATE TABLE IF NOT EXISTS migrations (version integer PRIMARY KEY)"
    )
    applied = await connection.fetchval("SELECT coalesce(max(version), 0) FROM migrations")
    scripts = {
        int(file.name.split("_")[0]): file for file in files(f"terret.{schema}").joinpath("migrations").iterdir()
    }
    if applied > max(scripts):
        raise TerretError(Kind.CONFLICT, f"A newer Terret wrote the {schema} data. Upgrade Terret to open it.")
    for version in sorted(version for version in scripts if version > applied):
        await connection.execute(scripts[version].read_text("utf-8"))
        await connection.execute("INSERT INTO migrations VALUES ($1)", version)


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
