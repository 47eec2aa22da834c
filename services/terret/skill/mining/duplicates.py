"""Whether a draft says what a skill or another candidate says already, although its steps differ.

A draft with the name or the meaning of one is covered by it, and gets no trial. A workspace's skill counts only while
it is trusted.
"""

import asyncio
from contextlib import suppress
from typing import Any

from terret.foundation.db import Pool
from terret.foundation.errors import TerretError
from terret.skill.library.document import Document
from terret.skill.library.library import Library, Viewer
from terret.skill.mining import store
from terret.skill.mining.store import Candidate
from terret.skill.retrieval.finder import Finder, Nearest

# Between the embeddings of two descriptions.
_SAME_MEANING = 0.9
_MAX_COMPARED = 100
_INDEX_TRIES = 60


async def cover(
    pool: Pool, library: Library, finder: Finder, viewer: Viewer, candidate: Candidate, draft: Document
) -> dict[str, Any]:
    """The columns that name what covers it, or none."""
    named = [entry for entry in (await library.holdings(viewer.owner)).named(draft.name, viewer) if entry.is_vetted]
    nearest = None if named else await _nearest(finder, viewer, draft)
    if skill := named[0] if named else nearest.skill if nearest and nearest.same else None:
        return {"skill_id": skill.skill_id, "note": f"The skill {skill.name} teaches this already."}
    if other := await _same_candidate(pool, finder, candidate, draft):
        refused = other.state in ("rejected", "rolled_back")
        return {"same_as": other.id, "note": f"It is the same as {other.id}{', which was turned down' * refused}."}
    return {}


async def _nearest(finder: Finder, viewer: Viewer, draft: Document) -> Nearest | None:
    """Waits for an index that is behind, since the draft has been paid for."""
    for _ in range(_INDEX_TRIES):
        with suppress(TerretError):
            return await finder.nearest(viewer, draft.name, draft.description, draft.body)
        await asyncio.sleep(5)
    return await finder.nearest(viewer, draft.name, draft.description, draft.body)


async def _same_candidate(pool: Pool, finder: Finder, candidate: Candidate, draft: Document) -> Candidate | None:
    others = await store.select(
        pool,
        f"""owner = $1 AND id <> $2 AND name <> '' AND stage <> 'covered'
            AND (state IN ('rejected', 'rolled_back') OR {store.UNDECIDED} AND local_only <= $3)
            ORDER BY name = $4 DESC, id DESC LIMIT {_MAX_COMPARED}""",
        *(candidate.owner, candidate.id, candidate.local_only, draft.name),
    )
    if others and others[0].name == draft.name:
        return others[0]
    if others and (own := await finder.embedder.embed(draft.description)) is not None:
        for other in others:
            theirs = await finder.embedder.embed(other.description)
            if theirs is not None and own @ theirs >= _SAME_MEANING:
                return other
    return None
