"""Registers and finds workspaces."""

from pathlib import Path, PurePath

from asyncpg import Record

from terret.agent_runtime.store.no_folder import HAS_FOLDER
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.sessions_pb2 import Workspace


def no_workspace(workspace_id: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no workspace {workspace_id[:60]}.")


async def root_of(pool: Pool, owner: str, workspace_id: str) -> Path:
    """Raises unless it is the owner's."""
    query = "SELECT path FROM workspaces WHERE id = $1 AND owner = $2"
    if path := await pool.fetchval(query, as_text(workspace_id), owner):
        return Path(path)
    raise no_workspace(workspace_id)


async def register(database: Pool | Connection, owner: str, path: str) -> Workspace:
    row = await database.fetchrow(
        """
        INSERT INTO workspaces (id, owner, path) VALUES ($1, $2, $3)
        ON CONFLICT (owner, path) DO UPDATE SET path = $3 RETURNING *
        """,
        new_id("wsp"),
        owner,
        path,
    )
    assert row
    return _workspace(row)


async def page(pool: Pool, owner: str, before: str, limit: int) -> list[Workspace]:
    rows = await pool.fetch(
        f"""
        SELECT * FROM workspaces WHERE owner = $1 AND id < $2 AND copy_of IS NULL AND {HAS_FOLDER}
        ORDER BY id DESC LIMIT $3
        """,
        owner,
        as_text(before) or "~",
        limit,
    )
    return [_workspace(row) for row in rows]


async def refuse_trial(connection: Connection, workspace_id: str) -> None:
    if await connection.fetchval("SELECT copy_of FROM workspaces WHERE id = $1", workspace_id):
        raise TerretError(Kind.CONFLICT, "This is a trial's run in a copy of a workspace. It can only be read.")


async def require_ready(database: Pool | Connection, workspace_id: str) -> None:
    """In a transaction, no removal begins until that ends."""
    if await database.fetchval("SELECT NOT ready FROM workspaces WHERE id = $1 FOR KEY SHARE", workspace_id):
        raise TerretError(
            Kind.CONFLICT, "This workspace has not been cloned yet, or is being removed. See `terret workspaces list`."
        )


def _workspace(row: Record) -> Workspace:
    path = row["path"]
    return Workspace(
        workspace_id=row["id"],
        path=path,
        name=PurePath(path).name,
        url=row["url"],
        unready=not row["ready"],
        created_at=row["created_at"],
    )
