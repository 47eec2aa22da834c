"""Withholds an edition's files once a session whose samples they hold is deleted or becomes local-only.

The files are bound by their digest, so the samples cannot be taken out of them. A window that goes with age
withholds nothing.
"""

from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.traits.store import Edit
from terret.scientia_atlas.traits.windows import read_samples
from terret.v1.atlas_parts_pb2 import EVIDENCE_SOURCE_TRAFFIC
from terret.v1.editions_pb2 import EditionData


async def record_sessions(edit: Edit, data: EditionData) -> None:
    """For a new edition. No session can be withdrawn during an Edit, but one may have been since `data` was read."""
    sessions: set[str] = set()
    for claim in data.claims:
        windows = claim.evidence.windows
        sizes = {each.window_id: len(each.samples) for each in windows if each.source == EVIDENCE_SOURCE_TRAFFIC}
        if not sizes:
            continue
        query = "SELECT id, samples FROM windows WHERE profile_id = $1 AND id = ANY($2)"
        rows = await edit.connection.fetch(query, claim.evidence.profile.profile_id, [*sizes])
        held = {row["id"]: [each for each in read_samples(row["samples"]) if not each.local_only] for row in rows}
        if {name: len(samples) for name, samples in held.items()} != sizes:
            raise TerretError(
                Kind.CONFLICT, "Some of the evidence was withdrawn while the edition was made. Try again."
            )
        sessions.update(each.session_id for samples in held.values() for each in samples)
    query = "UPDATE editions SET sessions = $2 WHERE edition_id = $1"
    await edit.connection.execute(query, data.edition.edition_id, sorted(sessions - {""}))


async def withhold(edit: Edit, sessions: list[str]) -> None:
    await edit.connection.execute("UPDATE editions SET withheld = true, sessions = '{}' WHERE sessions && $1", sessions)


async def refuse_if_withheld(pool: Pool, edition_id: str) -> None:
    if await pool.fetchval("SELECT withheld FROM editions WHERE edition_id = $1", edition_id):
        raise TerretError(
            Kind.CONFLICT,
            "This edition's files are withheld: they hold figures from a session that has since been deleted or made "
            "local-only. An admin can make a new edition without them.",
        )
