"""Users' own servers, which are stored encrypted, and what each server last listed."""

import hmac
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import orjson

from terret.agent_runtime.mcp.config import MAX_SERVERS, Server
from terret.foundation import cipher, wiring
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.v1.mcp_client_pb2 import McpTool, McpTools

_ONE = "owner = $1 AND name = $2 AND workspace_id IS NOT DISTINCT FROM $3"


@dataclass(frozen=True)
class Listing:
    tools: Sequence[McpTool]
    # Why the last try failed. `tools` are then from before.
    problem: str
    tried_at: datetime


def _secret() -> str:
    return wiring.require(wiring.CREDENTIAL_SECRET)


def _purpose(owner: str, name: str) -> bytes:
    return orjson.dumps(["mcp", owner, name])


def fingerprint(server: Server) -> str:
    """Keyed, since it covers secrets. It is the same in a workspace and its clones, which share one list of tools."""
    fields = orjson.dumps(replace(server, cloned=None))
    if server.cloned:
        clone, original = (orjson.dumps(folder)[1:-1] for folder in server.cloned)
        fields = fields.replace(clone, original)
    return hmac.new(_secret().encode(), fields, "sha256").hexdigest()


async def own(pool: Pool, owner: str) -> dict[str, tuple[Any, dict[str, str]] | None]:
    """Each one's entry and variables, or None where it cannot be decrypted."""
    rows = await pool.fetch("SELECT name, sealed FROM mcp_servers WHERE owner = $1 ORDER BY name", owner)
    opened = {row["name"]: cipher.unseal(_secret(), row["sealed"], _purpose(owner, row["name"])) for row in rows}
    return {name: orjson.loads(data) if data else None for name, data in opened.items()}


async def add(pool: Pool, owner: str, name: str, entry: Any, variables: Mapping[str, str], *, overwrite: bool) -> str:
    """Says why it was not stored, if it was not."""
    sealed = cipher.seal(_secret(), orjson.dumps([entry, variables]), _purpose(owner, name))
    if (
        await pool.fetchval("SELECT count(*) FROM mcp_servers WHERE owner = $1 AND name <> $2", owner, name)
        >= MAX_SERVERS
    ):
        return f"You have {MAX_SERVERS} servers, the most. Remove one first."
    query = """
    INSERT INTO mcp_servers VALUES ($1, $2, $3) ON CONFLICT (owner, name) DO UPDATE SET sealed = $3 WHERE $4 RETURNING 1
    """
    if not await pool.fetchval(query, owner, name, sealed, overwrite):
        return "You have a server of this name. Remove it, or ask for it to be replaced."
    await forget(pool, owner, name=name)
    return ""


async def remove(pool: Pool, owner: str, name: str) -> None:
    if not await pool.fetchval(
        "DELETE FROM mcp_servers WHERE owner = $1 AND name = $2 RETURNING 1", owner, as_text(name)
    ):
        raise TerretError(Kind.NOT_FOUND, f"You have no MCP server {name[:100]!r}. See `terret mcp list`.")
    await forget(pool, owner, name=name)


async def forget(pool: Pool, owner: str, *, name: str | None = None, workspace_id: str | None = None) -> None:
    """Each worker then stops these servers."""
    await pool.execute(
        """
        DELETE FROM mcp_listings
        WHERE owner = $1 AND ($2::text IS NULL OR name = $2) AND ($3::text IS NULL OR workspace_id = $3)
        """,
        *(owner, name, workspace_id),
    )


async def listings(pool: Pool, owner: str, servers: Sequence[Server]) -> dict[str, Listing]:
    """Of those that have been tried with the settings that they have now."""
    query = "SELECT * FROM mcp_listings WHERE owner = $1 AND fingerprint = ANY ($2)"
    rows = await pool.fetch(query, owner, [*map(fingerprint, servers)]) if servers else []
    return {
        row["name"]: Listing(McpTools.FromString(row["tools"]).tools, row["problem"], row["tried_at"]) for row in rows
    }


async def is_current(pool: Pool, owner: str, server: Server) -> bool:
    query = f"SELECT fingerprint FROM mcp_listings WHERE {_ONE}"
    return bool(await pool.fetchval(query, owner, server.name, server.workspace_id or None) == fingerprint(server))


async def note(pool: Pool, owner: str, server: Server, tools: Sequence[McpTool] | None, problem: str = "") -> None:
    """Without `tools`, those from before are kept."""
    await pool.execute(
        """
        INSERT INTO mcp_listings AS old VALUES ($1, $2, $3, $4, coalesce($5, ''::bytea), $6)
        ON CONFLICT (owner, name, workspace_id) DO UPDATE SET fingerprint = $4, problem = $6, tried_at = now(),
            tools = coalesce($5, CASE WHEN old.fingerprint = $4 THEN old.tools ELSE '' END)
        """,
        *(owner, server.name, server.workspace_id or None, fingerprint(server)),
        None if tools is None else McpTools(tools=tools).SerializeToString(),
        as_text(problem),
    )


async def note_if_untried(pool: Pool, owner: str, server: Server, problem: str) -> None:
    await pool.execute(
        """
        INSERT INTO mcp_listings AS old VALUES ($1, $2, $3, $4, '', $5) ON CONFLICT (owner, name, workspace_id)
        DO UPDATE SET fingerprint = $4, tools = '', problem = $5, tried_at = now() WHERE old.fingerprint <> $4
        """,
        *(owner, server.name, server.workspace_id or None, fingerprint(server), problem),
    )
