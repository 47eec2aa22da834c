"""Reads the library: the skills that are stored, and who may use which."""

import json

from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_limits import MANIFEST
from terret.skill.library.document import Document, write
from terret.skill.library.holdings import Entry, Holdings, Offered, Shelf, Viewer, sees
from terret.v1.skill_parts_pb2 import SkillContent, SkillFile, SkillRef

__all__ = ["Entry", "Library", "Offered", "Shelf", "Viewer"]

_KEPT_OWNERS = 64
# Postgres plans `_CHANGES` anew each time, which costs several times as much as this. With `keeper = who` here, it
# might go through everyone's changes.
_LAST_CHANGE = """
SELECT coalesce(max(changed), 0) FROM (VALUES (''), ($1)) keepers (who), LATERAL (
    SELECT changed FROM skills WHERE keeper BETWEEN who AND who ORDER BY keeper DESC, changed DESC LIMIT 1
) last
"""
_CHANGES = """
SELECT changed, removed, id AS skill_id, s.digest, s.name, coalesce(description, '') AS description, scope,
       coalesce(pinned, false) AS pinned, workspace_id, origin, s.source, local_only,
       coalesce(disabled, false) AS disabled, dismissed, coalesce(by_name_only, false) AS by_name_only, trusted,
       problem, s.warnings, updated_at
FROM skills s
LEFT JOIN skill_versions v ON v.skill_id = id AND v.digest = s.digest
LEFT JOIN skill_choices c ON c.skill_id = id AND c.owner = $1
WHERE keeper IN ('', $1) AND changed > $2 ORDER BY changed
"""


def no_skill(skill: str) -> TerretError:
    return TerretError(Kind.NOT_FOUND, f"There is no skill {skill[:200]}. See `terret skills list`.")


class Library:
    def __init__(self, pool: Pool) -> None:
        self.pool = pool
        # The last that was used comes last.
        self._holdings: dict[str, Holdings] = {}

    async def holdings(self, owner: str) -> Holdings:
        """Up to date with every change that was committed before the call."""
        holdings = self._holdings.pop(owner) if owner in self._holdings else Holdings()
        self._holdings[owner] = holdings
        if len(self._holdings) > _KEPT_OWNERS:
            del self._holdings[next(iter(self._holdings))]
        if await self.pool.fetchval(_LAST_CHANGE, owner) <= holdings.position:
            return holdings
        for row in await self.pool.fetch(_CHANGES, owner, holdings.position):
            fields = dict(row)
            changed, removed = fields.pop("changed"), fields.pop("removed")
            # Another call may have got further meanwhile.
            if changed > holdings.position:
                holdings.put(row["skill_id"], None if removed else Entry(**fields))
                holdings.position = changed
        return holdings

    async def shelf(self, viewer: Viewer) -> Shelf:
        """Checked against Postgres with one small query, and the same object until something changes."""
        return (await self.holdings(viewer.owner)).shelf(viewer)

    async def find(self, viewer: Viewer, skill: str, scope: str = "") -> Entry:
        """By id or name, offered or not. Of several with the name, the one that is offered, or else the first."""
        holdings = await self.holdings(viewer.owner)
        found = [holdings.by_id[skill]] if skill in holdings.by_id else holdings.named(skill, viewer)
        found = [entry for entry in found if sees(viewer, entry) and scope in ("", entry.scope)]
        if not found:
            raise no_skill(skill)
        return min(found, key=lambda entry: (bool(entry.obstacle()), not entry.digest))

    async def vetted(self, owner: str, skill_id: str) -> Entry | None:
        """The skill that a draft is to be the next version of, if it can still be built on."""
        entry = (await self.holdings(owner)).by_id.get(skill_id)
        return entry if entry and entry.is_vetted else None

    async def why_not(self, viewer: Viewer, name: str, agent: bool = False) -> str:
        """Tells the user why a name is not on the viewer's shelf."""
        try:
            entry = await self.find(Viewer(viewer.owner, viewer.workspace_id, local_only=not agent), name)
        except TerretError as error:
            return error.message
        obstacle = entry.obstacle()
        return f"The skill {name} is not offered. {obstacle[1] if obstacle else 'It is for local-only sessions.'}"

    async def content(self, skill_id: str, digest: str) -> SkillContent:
        document = await self.document(skill_id, digest)
        paths = await self.pool.fetch(
            "SELECT path FROM skill_files WHERE skill_id = $1 AND digest = $2 ORDER BY path", skill_id, digest
        )
        skill = SkillRef(skill_id=skill_id, digest=digest, name=document.name)
        return document.content(skill, [row["path"] for row in paths])

    async def files(self, skill_id: str, digest: str) -> list[SkillFile]:
        """The whole folder. SKILL.md comes first, written strictly."""
        rows = await self.pool.fetch(
            """
            SELECT path, data, executable FROM skill_files JOIN skill_blobs USING (skill_id, sha256)
            WHERE skill_id = $1 AND digest = $2 ORDER BY path
            """,
            *(as_text(skill_id), as_text(digest)),
        )
        # Read second, so that a removal in between is an error and not a folder without its files.
        manifest = write(await self.document(skill_id, digest))
        return [SkillFile(path=MANIFEST, data=manifest.encode()), *(SkillFile(**row) for row in rows)]

    async def document(self, skill_id: str, digest: str) -> Document:
        row = await self.pool.fetchrow(
            "SELECT name, description, body, fields FROM skill_versions WHERE skill_id = $1 AND digest = $2",
            *(as_text(skill_id), as_text(digest)),
        )
        if row is None:
            raise TerretError(Kind.NOT_FOUND, "That skill has been removed.")
        return Document(row["name"], row["description"], row["body"], json.loads(row["fields"]))
