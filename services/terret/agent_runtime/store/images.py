"""Keeps images beside the log, whose events only refer to them."""

from collections.abc import Collection, Iterable

from terret.agent_runtime.images import Picture
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.v1.runs_pb2 import ReadImageResponse

# The update also locks the image against the deletion of another session that has it.
_PUT = """
WITH image AS (
    INSERT INTO images SELECT owner, $2, local_only, $3, $4 FROM sessions WHERE id = $1
    ON CONFLICT (owner, id) DO UPDATE SET local_only = images.local_only OR excluded.local_only
)
INSERT INTO session_images SELECT id, owner, local_only, $2 FROM sessions WHERE id = $1 ON CONFLICT DO NOTHING
"""
_LOCK = """
SELECT id FROM images JOIN session_images USING (owner) WHERE session_id = $1 AND id = image_id
ORDER BY id FOR UPDATE OF images
"""


async def put(database: Pool | Connection, session_id: str, pictures: Iterable[Picture]) -> None:
    for picture in sorted(pictures, key=lambda picture: picture.ref.image_id):
        await database.execute(_PUT, session_id, picture.ref.image_id, picture.ref.media_type, picture.data)


async def contents(pool: Pool, owner: str, ids: Collection[str]) -> dict[str, bytes]:
    rows = await pool.fetch("SELECT id, content FROM images WHERE owner = $1 AND id = ANY ($2)", owner, ids)
    return {row["id"]: row["content"] for row in rows}


async def read(pool: Pool, owner: str, image_id: str) -> ReadImageResponse:
    query = "SELECT media_type, content AS data, local_only FROM images WHERE owner = $1 AND id = $2"
    if row := await pool.fetchrow(query, owner, as_text(image_id)):
        return ReadImageResponse(**dict(row))
    raise TerretError(Kind.NOT_FOUND, f"There is no image {image_id[:60]}.")


async def share(connection: Connection, origin: str, fork: str, ids: Collection[str]) -> None:
    await connection.execute(
        """
        INSERT INTO session_images SELECT $2, owner, local_only, image_id
        FROM session_images WHERE session_id = $1 AND image_id = ANY ($3) ON CONFLICT DO NOTHING
        """,
        *(origin, fork, ids),
    )


async def label(connection: Connection, owner: str, session_id: str) -> None:
    ids = [row["id"] for row in await connection.fetch(_LOCK, session_id)]
    await connection.execute("UPDATE images SET local_only = true WHERE owner = $1 AND id = ANY ($2)", owner, ids)


async def release(connection: Connection, owner: str, session_id: str) -> None:
    """The session is being deleted. Locking comes first, so that what follows sees every other session's claim."""
    ids = [row["id"] for row in await connection.fetch(_LOCK, session_id)]
    await connection.execute("DELETE FROM session_images WHERE session_id = $1", session_id)
    await connection.execute(
        """
        DELETE FROM images WHERE owner = $1 AND id = ANY ($2)
            AND NOT EXISTS (SELECT FROM session_images WHERE owner = $1 AND image_id = id)
        """,
        *(owner, ids),
    )
