"""Takes back what came from a session that was deleted, and labels what came from one that became local-only."""

from collections.abc import Set

from terret.scientia_atlas.editions.withholding import withhold
from terret.scientia_atlas.traits.store import Edit
from terret.scientia_atlas.traits.windows import put_samples, read_samples
from terret.v1.atlas_traits_pb2 import AtlasNote


async def withdraw(edit: Edit, session_ids: Set[str], *, deleted: bool) -> None:
    connection = edit.connection
    if not (named := sorted(session_ids - {""})):
        return
    rows = await connection.fetch(
        """INSERT INTO withdrawn_sessions SELECT unnest($1::text[]), $2, now()
           ON CONFLICT (session_id) DO UPDATE SET deleted = true, at = now() WHERE $2 AND NOT withdrawn_sessions.deleted
           RETURNING session_id""",
        *(named, deleted),
    )
    if not (sessions := [row[0] for row in rows]):
        return
    await withhold(edit, sessions)
    mine = "session_id = ANY($1) AND session_id <> ''"
    if deleted:
        gone = await connection.fetch(f"DELETE FROM observations WHERE {mine} RETURNING id", sessions)
        await _uncite(edit, sessions, {row[0] for row in gone})
    else:
        await connection.execute(f"UPDATE observations SET local_only = true WHERE {mine} AND NOT local_only", sessions)
        await connection.execute("UPDATE notes SET local_only = true WHERE sessions && $1", sessions)

    withdrawn = set(sessions)
    for row in await connection.fetch("SELECT * FROM windows WHERE sessions && $1", sessions):
        before = read_samples(row["samples"])
        after = [
            each._replace(local_only=True) if each.session_id in withdrawn else each
            for each in before
            if not (deleted and each.session_id in withdrawn)
        ]
        if after != before:
            await put_samples(
                connection, row["profile_id"], row["id"], after, one_user=row["one_user"], closes_at=row["closes_at"]
            )
            edit.touched.add(row["profile_id"])


async def _uncite(edit: Edit, sessions: list[str], gone: Set[str]) -> None:
    """A note is its author's, and stays. It says that what it cited has gone."""
    for row in await edit.connection.fetch("SELECT id, body FROM notes WHERE sessions && $1", sessions):
        note = AtlasNote.FromString(row["body"])
        note.evidence[:] = ["(deleted with its session)" if each in gone else each for each in note.evidence]
        await edit.connection.execute(
            """UPDATE notes SET body = $2, sessions = ARRAY(SELECT unnest(sessions) EXCEPT SELECT unnest($3::text[]))
               WHERE id = $1""",
            *(row["id"], note.SerializeToString(), sessions),
        )
