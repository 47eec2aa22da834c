"""Copies every service's schema into a backup and out of it. A backup holds rows alone: migrations make the tables."""

import tarfile
from collections.abc import Callable
from importlib.resources import files
from pathlib import Path
from typing import Any

import asyncpg

from terret.foundation.db import apply_migrations, migration_scripts
from terret.foundation.errors import Kind, TerretError
from terret.launcher.backup.archive import DATABASE, Manifest, Schema, Writer, damaged, newer

_PIECE_BYTES = 4 << 20
NO_TIMEOUTS = "SET statement_timeout = 0; SET lock_timeout = 0; SET idle_in_transaction_session_timeout = 0"
# Whatever the server's own settings, values are written in full and can be read anywhere.
SESSION = f"{NO_TIMEOUTS}; SET datestyle = ISO; SET intervalstyle = postgres; SET extra_float_digits = 3"

_COLUMNS = """
SELECT relname, array_agg(attname::text ORDER BY attnum) FROM pg_class c JOIN pg_attribute ON attrelid = c.oid
WHERE relnamespace = to_regnamespace($1) AND relkind = 'r' AND relname NOT IN ('migrations', 'schedule')
  AND attnum > 0 AND NOT attisdropped AND attgenerated = ''
GROUP BY relname ORDER BY relname
"""
_SEQUENCES = "SELECT sequencename, last_value FROM pg_sequences WHERE schemaname = $1 AND last_value IS NOT NULL"
# Each gives a statement that takes something out of the way of loading, and one that puts it back.
_CHECKS = """
SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
       format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname, pg_get_constraintdef(oid))
FROM pg_constraint WHERE contype = 'f' AND connamespace::regnamespace::text = ANY ($1)
UNION ALL
SELECT format('ALTER TABLE %s DISABLE TRIGGER %I', tgrelid::regclass, tgname),
       format('ALTER TABLE %s ENABLE %s TRIGGER %I', tgrelid::regclass,
              CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname)
FROM pg_trigger JOIN pg_class c ON c.oid = tgrelid
WHERE NOT tgisinternal AND relnamespace::regnamespace::text = ANY ($1)
"""


def known_schemas() -> list[str]:
    """A service's schema has the name of its package, which has the migrations."""
    return sorted(folder.parent.name for folder in Path(str(files("terret"))).glob("*/migrations"))


async def _tables(connection: Any, schema: str) -> dict[str, list[str]]:
    return dict(await connection.fetch(_COLUMNS, schema))


async def describe(connection: Any) -> dict[str, Schema]:
    """In the backup's transaction. No migration can change a table from here to its end."""
    schemas = {}
    for schema in known_schemas():
        if tables := await _tables(connection, schema):
            await connection.execute(f"LOCK {_names(schema, tables)} IN ACCESS SHARE MODE")
            versions = sorted(row[0] for row in await connection.fetch(f"SELECT version FROM {schema}.migrations"))
            if not set(versions) <= migration_scripts(schema).keys():
                raise TerretError(Kind.CONFLICT, f"A newer Terret wrote the {schema} data. Back it up with that one.")
            sequences = dict(await connection.fetch(_SEQUENCES, schema))
            schemas[schema] = Schema(migrations=versions, tables=tables, sequences=sequences)
    if not schemas:
        raise TerretError(Kind.NOT_FOUND, "The database holds nothing of Terret's, so there is nothing to back up.")
    return schemas


def _names(schema: str, tables: dict[str, list[str]]) -> str:
    return ", ".join(f'{schema}."{table}"' for table in tables)


async def dump(connection: Any, schemas: dict[str, Schema], writer: Writer) -> int:
    """Gives the number of rows."""
    folder = tarfile.TarInfo(DATABASE)
    folder.type, folder.mode = tarfile.DIRTYPE, 0o700
    writer.add(folder)
    rows = 0
    for schema, described in schemas.items():
        for table, columns in described.tables.items():
            rows += await _dump_table(connection, schema, table, columns, writer)
    return rows


async def _dump_table(connection: Any, schema: str, table: str, columns: list[str], writer: Writer) -> int:
    """In pieces of whole lines, since a member's size is written first. COPY gives a line for each row."""
    waiting, pieces = bytearray(), 0

    def write(end: int) -> None:
        nonlocal pieces
        pieces += 1
        writer.add_bytes(f"{DATABASE}/{schema}.{table}.{pieces}", bytes(waiting[:end]))
        del waiting[:end]

    async def receive(data: bytes) -> None:
        waiting.extend(data)
        if len(waiting) >= _PIECE_BYTES and (end := waiting.rfind(b"\n", len(waiting) - len(data)) + 1):
            write(end)

    status = await connection.copy_from_table(table, schema_name=schema, columns=columns, output=receive)
    if waiting:
        write(len(waiting))
    return int(status.split()[-1])


def refuse_newer(manifest: Manifest) -> None:
    for schema, described in manifest.schemas.items():
        if schema not in known_schemas() or not set(described.migrations) <= migration_scripts(schema).keys():
            raise newer(manifest.model_dump())


def table_of(member: str, manifest: Manifest) -> tuple[str, str]:
    schema, table, *_ = *member.partition("/")[2].split("."), ""
    if schema not in manifest.schemas or table not in manifest.schemas[schema].tables:
        raise damaged(f"its manifest does not list {member[:200]!r}")
    return schema, table


async def was_restored(connection: Any, manifest: Manifest) -> bool:
    query = "SELECT obj_description(to_regnamespace($1), 'pg_namespace')"
    return bool(await connection.fetchval(query, known_schemas()[0]) == f"Restored from {manifest.id}")


async def refuse_used(connection: Any) -> None:
    """Everything that a person makes has an owner, and nothing that a migration makes has one."""
    for schema in known_schemas():
        for table, columns in (await _tables(connection, schema)).items():
            if "owner" in columns and await connection.fetchval(f'SELECT true FROM {schema}."{table}" LIMIT 1'):
                raise TerretError(
                    Kind.CONFLICT,
                    f"The database already has data, in {schema}.{table}. Restore into an empty one, which "
                    "servers.postgres_url in the new home's config.toml can name.",
                )
    if service := await connection.fetchval(
        """SELECT application_name FROM pg_stat_activity
           WHERE datname = current_database() AND application_name = ANY ($1) LIMIT 1""",
        [f"terret {schema}" for schema in known_schemas()],
    ):
        raise TerretError(Kind.CONFLICT, f"A service ({service}) is using the database. Stop the services first.")


class Loader:
    """Works in one transaction, which its caller commits."""

    def __init__(self, connection: Any, manifest: Manifest) -> None:
        self._connection, self._manifest = connection, manifest
        self._checks: list[asyncpg.Record] = []

    async def _migrate(self, schema: str, scripts: dict[int, str]) -> None:
        await self._connection.execute(f"SET LOCAL search_path = {schema}")
        await apply_migrations(self._connection, schema, scripts)
        await self._connection.execute(f"SET LOCAL search_path = ''; {NO_TIMEOUTS}")

    async def begin(self) -> None:
        """Makes the tables as they were when the backup was made, and empty."""
        connection, schemas = self._connection, self._manifest.schemas
        await connection.execute(f"DROP SCHEMA IF EXISTS {', '.join(known_schemas())} CASCADE")
        for schema, described in schemas.items():
            scripts = migration_scripts(schema)
            await self._migrate(schema, {version: scripts[version] for version in described.migrations})
        self._checks = await connection.fetch(_CHECKS, list(schemas))
        await connection.execute(";".join(["SELECT", *(lift for lift, _ in self._checks)]))
        for schema, described in schemas.items():
            tables = await _tables(connection, schema)
            if {name: set(each) for name, each in tables.items()} != {
                name: set(each) for name, each in described.tables.items()
            }:
                raise damaged(f"its {schema} tables are not those that Terret's migrations make")
            await connection.execute(f"TRUNCATE {_names(schema, tables)}")
            for sequence, value in described.sequences.items():
                await connection.execute(
                    "SELECT setval(format('%I.%I', $1::text, $2::text), $3)", schema, sequence, value
                )

    async def load(self, member: str, rows: bytes) -> None:
        schema, table = table_of(member, self._manifest)
        columns = self._manifest.schemas[schema].tables[table]
        # asyncpg would keep a file object, with its contents, until the next full collection.
        await self._connection.copy_to_table(table, schema_name=schema, columns=columns, source=memoryview(rows))

    async def finish(self, moved: Callable[[str], str]) -> None:
        connection = self._connection
        for schema, described in self._manifest.schemas.items():
            for table in (table for table, columns in described.tables.items() if "path" in columns):
                await self._move(f'{schema}."{table}"', moved)
            if "vector_collections" in described.tables:
                # The index is then built anew, whatever a Qdrant server still holds of the old one.
                await connection.execute(f"UPDATE {schema}.vector_collections SET identity = DEFAULT")
        await connection.execute(";".join(["SELECT", *(restore for _, restore in self._checks)]))
        for schema in known_schemas():
            await self._migrate(schema, migration_scripts(schema))
        await connection.execute(files(__package__).joinpath("settle.sql").read_text("utf-8"))
        comment = "SELECT format('COMMENT ON SCHEMA %I IS %L', $1::text, 'Restored from ' || $2::text)"
        await connection.execute(await connection.fetchval(comment, known_schemas()[0], self._manifest.id))

    async def _move(self, table: str, moved: Callable[[str], str]) -> None:
        # A conflict's path is bytes, and relative.
        query = f"SELECT DISTINCT path FROM {table} WHERE path::text ^@ '/'"
        if not (old := [row[0] for row in await self._connection.fetch(query)]):
            return
        await self._connection.execute(
            f"""UPDATE {table} SET path = after FROM unnest($1::text[], $2::text[]) moves (before, after)
                WHERE path = before AND before <> after""",
            *(old, [*map(moved, old)]),
        )
