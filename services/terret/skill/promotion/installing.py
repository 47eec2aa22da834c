"""Puts an approved text into the library, and takes it out again."""

from dataclasses import dataclass, replace

from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.skill_limits import MANIFEST
from terret.skill.library import bundle, document, store
from terret.skill.library.bundle import Bundle
from terret.skill.library.library import Entry, Library, Viewer
from terret.skill.promotion.offers import UNDECIDED, Standing
from terret.v1.approvals_pb2 import Approval
from terret.v1.skill_parts_pb2 import SkillFile, SkillFolder

_CHANGED = "The skill that it replaces has changed since you were asked. Review the new request."


@dataclass(frozen=True)
class Installer:
    pool: Pool
    library: Library

    async def base(self, standing: Standing) -> Entry | None:
        """The skill that the draft would replace, if that is still there."""
        return await self.library.vetted(standing.owner, standing.skill_id)

    async def namesake(self, standing: Standing, name: str) -> Entry | None:
        """A skill that the draft was not meant to replace, but would by having its name."""
        holdings = await self.library.holdings(standing.owner)
        named = [
            entry for entry in holdings.named(name, Viewer(standing.owner, "", standing.local_only)) if entry.digest
        ]
        return None if any(entry.skill_id == standing.skill_id for entry in named) else next(iter(named), None)

    async def prepare(self, standing: Standing, text: str, edited: bool) -> Bundle:
        """Raises the reason why this text cannot be promoted."""
        read = document.parse(text.encode())
        if faults := read.warnings + ["It has no instructions after its front matter."] * (not read.body):
            raise TerretError(Kind.INVALID, f"This is not a valid {MANIFEST}. {' '.join(faults)}")
        base = await self.base(standing)
        if (base.digest if base else "") != standing.previous_digest:
            raise TerretError(Kind.CONFLICT, _CHANGED)
        source = f"candidate {standing.candidate_id}{', edited and not tried' * edited}"
        files = [SkillFile(path=MANIFEST, data=document.write(read).encode())]
        if base:
            files += (await self.library.files(base.skill_id, base.digest))[1:]
        folder = bundle.read(SkillFolder(source=read.name, files=files))
        # A skill that was read leniently may have a name that no valid draft can spell.
        name = base.name if base and document.slug(base.name) == read.name else read.name
        if await self.namesake(standing, name):
            raise TerretError(
                Kind.CONFLICT,
                f"You already have a skill named {name}. Rename the draft: terret skills promote --edit "
                + standing.candidate_id,
            )
        return replace(folder, source=source, document=replace(folder.document, name=name))

    async def install(self, standing: Standing, approval: Approval) -> None:
        edited = bool(approval.edited_text)
        folder = await self.prepare(standing, approval.edited_text or approval.proposal.text, edited)
        async with self.pool.acquire() as connection, connection.transaction():
            row = await connection.fetchrow(
                f"""
                SELECT status, local_only FROM promotions
                WHERE candidate_id = $1 AND {UNDECIDED} AND void_approval_id < $2 FOR UPDATE
                """,
                *(standing.candidate_id, approval.approval_id),
            )
            if not row:
                # Another replica got there first.
                return
            if row["status"] != "waiting":
                raise TerretError(Kind.CONFLICT, "The candidate was taken back before it could be promoted.")
            kept = await store.keep(connection, standing.owner, folder, row["local_only"])
            if kept.previous not in ("", standing.previous_digest):
                raise TerretError(Kind.CONFLICT, _CHANGED)
            await connection.execute(
                """
                UPDATE promotions
                SET status = 'promoted', name = $2, skill_id = $3, digest = $4, previous_digest = $5, approval_id = $6,
                    edited = $7, problem = '', decided_at = now()
                WHERE candidate_id = $1
                """,
                *(standing.candidate_id, folder.name, kept.skill_id, kept.digest, kept.previous),
                *(approval.approval_id, edited),
            )

    async def roll_back(self, standing: Standing) -> None:
        async with self.pool.acquire() as connection, connection.transaction():
            if not await connection.fetchval(
                """
                UPDATE promotions SET status = 'rolled_back', decided_at = now()
                WHERE candidate_id = $1 AND status = 'promoted' RETURNING true
                """,
                standing.candidate_id,
            ):
                return
            await store.lock(connection)
            current = await connection.fetchval("SELECT digest FROM skills WHERE id = $1", standing.skill_id)
            if current in ("", standing.previous_digest):
                # Its owner has removed it already, or gone back by hand.
                return
            if current != standing.digest:
                raise TerretError(
                    Kind.CONFLICT,
                    f"{standing.name} has a newer version than this promotion, which a rollback would lose. Roll back "
                    f"the later promotion first, or see `terret skills show {standing.name}`.",
                )
            if standing.previous_digest:
                await store.use_version(connection, standing.skill_id, standing.previous_digest)
            else:
                await store.remove(connection, standing.skill_id)
