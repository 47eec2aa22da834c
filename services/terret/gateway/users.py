"""The people who may use this server."""

from collections.abc import Collection

from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError


async def require(pool: Pool, names: Collection[str]) -> None:
    """Refuses unless each is an enabled user's name."""
    rows = await pool.fetch("SELECT id FROM users WHERE id = ANY($1) AND disabled_at IS NULL", [*map(as_text, names)])
    if unknown := sorted({*names} - {row["id"] for row in rows}):
        raise TerretError(
            Kind.NOT_FOUND, f"There is no user {unknown[0][:60]!r}. `terret users list` shows who there is."
        )
