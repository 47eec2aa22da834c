"""Imports in Postgres. One is filled batch by batch, and a single transaction puts it to use."""

from collections.abc import Sequence
from typing import NamedTuple

from asyncpg import Record

from terret.foundation.db import Connection, Pool, as_text, take_lock
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.outcome_limits import MAX_IMPORTS, MAX_OUTCOMES, MAX_PROMPTS
from terret.router.learning import versions
from terret.router.learning.versions import SHARED
from terret.v1.outcomes_pb2 import BeginImportRequest, Import

# A command that was killed leaves its import open.
_MAX_OPEN = 8


class Described(NamedTuple):
    digest: bytes
    category: str
    complexity: float
    embedder: str
    features: bytes
    models: list[str]
    scores: list[float]


def as_message(row: Record) -> Import:
    return Import(
        import_id=row["id"],
        name=row["name"],
        models=sorted(set(row["models"])),
        prompts=row["prompts"],
        outcomes=row["outcomes"],
        shared=row["scope"] == SHARED,
        created_at=row["created_at"],
    )


async def begin(pool: Pool, owner: str, request: BeginImportRequest, models: list[str]) -> str:
    async with pool.acquire() as connection, connection.transaction():
        await _lock(connection, owner)
        if not request.trial:
            # One of the same size may be the same file, which this would replace.
            await _check_room(connection, owner, request.prompts, request.outcomes, spare_same_size=True)
        await connection.execute(
            f"""DELETE FROM imports WHERE scope IS NULL AND (created_at < now() - interval '1 day' OR id IN (
                    SELECT id FROM imports WHERE owner = $1 AND scope IS NULL ORDER BY id DESC OFFSET {_MAX_OPEN - 1}
                ))""",
            owner,
        )
        import_id: str = await connection.fetchval(
            """INSERT INTO imports (id, owner, idempotency_key, name, models, prompts, outcomes)
               VALUES ($1, $2, $3, $4, $5, $6, $7)
               ON CONFLICT (owner, idempotency_key) DO UPDATE SET owner = $2 RETURNING id""",
            new_id("import"),
            owner,
            as_text(request.idempotency_key) or new_id("key"),
            as_text(request.name),
            models,
            request.prompts,
            request.outcomes,
        )
        return import_id


async def get(database: Pool | Connection, owner: str, import_id: str) -> Record:
    if row := await database.fetchrow("SELECT * FROM imports WHERE id = $1 AND owner = $2", as_text(import_id), owner):
        return row
    raise _unknown(import_id)


async def known_features(pool: Pool, owner: str, digests: list[bytes], embedder: str) -> dict[bytes, bytes]:
    rows = await pool.fetch(
        "SELECT digest, features FROM imported_prompts WHERE owner = $1 AND digest = ANY($2) AND embedder = $3",
        owner,
        digests,
        embedder,
    )
    return {row["digest"]: row["features"] for row in rows}


async def add(pool: Pool, owner: str, import_id: str, prompts: Sequence[Described]) -> None:
    async with pool.acquire() as connection, connection.transaction():
        await _lock(connection, owner)
        row = await get(connection, owner, import_id)
        added = await connection.fetchmany(
            """INSERT INTO imported_prompts
                   (import_id, owner, digest, category, complexity, embedder, features, models, scores)
               VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9) ON CONFLICT DO NOTHING RETURNING cardinality(scores)""",
            [(import_id, owner, *prompt) for prompt in prompts],
        )
        received = row["received_prompts"] + len(added), row["received_outcomes"] + sum(each[0] for each in added)
        if received[0] > row["prompts"] or received[1] > row["outcomes"]:
            raise TerretError(Kind.CONFLICT, f"This is more than the {_size(row)} that the import began with.")
        await connection.execute(
            "UPDATE imports SET received_prompts = $2, received_outcomes = $3 WHERE id = $1", import_id, *received
        )


async def read_prompts(pool: Pool, import_id: str) -> list[Described]:
    columns = ", ".join(Described._fields)
    rows = await pool.fetch(f"SELECT {columns} FROM imported_prompts WHERE import_id = $1 ORDER BY digest", import_id)
    return [Described(*row) for row in rows]


def check_complete(row: Record) -> None:
    if (row["received_prompts"], row["received_outcomes"]) != (row["prompts"], row["outcomes"]):
        raise TerretError(
            Kind.CONFLICT, f"The import has {_size(row, 'received_')} of its {_size(row)}. Add the rest first."
        )


async def put_to_use(pool: Pool, owner: str, import_id: str, scope: str) -> tuple[Import, bool]:
    """Also says whether it replaced an import of the same outcomes, whose age it then keeps."""
    async with pool.acquire() as connection, connection.transaction():
        await _lock(connection, owner)
        row = await get(connection, owner, import_id)
        if row["scope"] == scope:
            return as_message(row), False
        if row["scope"] is not None:
            raise TerretError(Kind.CONFLICT, "The import is in use already. Remove it, and import its file again.")
        check_complete(row)
        digest = await connection.fetchval(
            """SELECT sha256(string_agg(digest || sha256(convert_to(models::text || scores::text, 'UTF8')), ''
                                        ORDER BY digest))
               FROM imported_prompts WHERE import_id = $1""",
            import_id,
        )
        first_imported = await connection.fetchval(
            "DELETE FROM imports WHERE owner = $1 AND scope = $2 AND digest = $3 RETURNING created_at",
            owner,
            scope,
            digest,
        )
        await _check_room(connection, owner, row["prompts"], row["outcomes"], spare_same_size=False)
        await connection.execute(
            """UPDATE imports SET scope = $2, digest = $3, position = nextval('import_positions'),
                                  created_at = coalesce($4, created_at) WHERE id = $1""",
            import_id,
            scope,
            digest,
            first_imported,
        )
        await versions.advance(connection, scope, "imports")
        return as_message(await get(connection, owner, import_id)), bool(first_imported)


async def remove(pool: Pool, import_id: str, *, owner: str | None) -> Import:
    """Without an owner, it must be a shared one."""
    async with pool.acquire() as connection, connection.transaction():
        row = await connection.fetchrow(
            "DELETE FROM imports WHERE id = $1 AND (owner = $2 OR ($2 IS NULL AND scope = '')) RETURNING *",
            as_text(import_id),
            owner,
        )
        if not row:
            raise _unknown(import_id)
        if row["scope"] is not None:
            await versions.advance(connection, row["scope"], "imports")
        return as_message(row)


async def _lock(connection: Connection, owner: str) -> None:
    await take_lock(connection, "imports", owner)


async def _check_room(
    connection: Connection, owner: str, prompts: int, outcomes: int, *, spare_same_size: bool
) -> None:
    held = await connection.fetch("SELECT prompts, outcomes FROM imports WHERE owner = $1 AND scope IS NOT NULL", owner)
    sizes = [(row["prompts"], row["outcomes"]) for row in held]
    if not (spare_same_size and (prompts, outcomes) in sizes):
        sizes.append((prompts, outcomes))
    all_prompts, all_outcomes = map(sum, zip(*sizes, strict=True))
    if len(sizes) > MAX_IMPORTS or all_prompts > MAX_PROMPTS or all_outcomes > MAX_OUTCOMES:
        raise TerretError(
            Kind.TOO_LARGE,
            f"A user can keep {MAX_IMPORTS:,} imports, with {MAX_PROMPTS:,} prompts and {MAX_OUTCOMES:,} outcomes in "
            "all. `terret models outcomes` lists yours, and `terret models forget IMPORT` removes one.",
        )


def _size(row: Record, prefix: str = "") -> str:
    return f"{row[prefix + 'prompts']:,} prompts and {row[prefix + 'outcomes']:,} outcomes"


def _unknown(import_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no import {import_id[:100]!r}. `terret models outcomes` lists them.")
