"""Skills that users share. A skill instructs a model, so a shared one is only read until a copy of it is taken."""

import hashlib
from dataclasses import dataclass
from functools import partial
from typing import Any

from asyncpg import Record

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id, new_id
from terret.foundation.rpc import Caller, Handler, Handlers
from terret.foundation.shares import Shareable, ShareStore, granted_to, read_only
from terret.skill.library import store
from terret.skill.library.bundle import Bundle
from terret.skill.library.document import slug
from terret.skill.library.library import Library, Viewer, no_skill
from terret.skill.library.store import Place
from terret.v1 import sharing_pb2
from terret.v1 import skills_pb2 as pb

_OWN = "scope = 'user' AND NOT removed"
_SHAREABLE = Shareable(
    f"SELECT id, owner, name AS title, local_only, '' AS parent_id FROM skills WHERE {_OWN}", no_skill
)
_SHARED = f"""
SELECT id, owner, skills.name, description, skills.digest, local_only, by_name_only, updated_at
FROM skills JOIN skill_versions v ON skill_id = id AND v.digest = skills.digest
WHERE id = $2 AND {_OWN} AND NOT (local_only AND $3)
    AND EXISTS (SELECT FROM shares WHERE subject_id = $2 AND {granted_to("$1")})
"""
_COPY = """
SELECT id FROM skill_copies JOIN skills ON id = copy_id
WHERE original_id = $2 AND owner = $1 AND name = $3 AND NOT removed ORDER BY id DESC LIMIT 1
"""
_ADDED = """
SELECT id FROM skills WHERE keeper = $1 AND name = $2 AND origin != 'synced' AND NOT removed ORDER BY id LIMIT 1
"""
_NOT_SHARED = {
    "team": "is the team's, so everyone has it.",
    "workspace": "is in a workspace, and goes where its repository does. To share it alone, `terret skills add` it.",
}


@dataclass(frozen=True)
class SkillSharing:
    library: Library
    bus: Bus

    def table(self) -> Handlers:
        kept = ShareStore(self.library.pool, self.bus, {sharing_pb2.SHARED_KIND_SKILL: _SHAREABLE})
        return {
            sharing_pb2.KeepSkillSharesRequest: partial(self._keep, kept),
            sharing_pb2.ListSkillSharedRequest: lambda request, caller: kept.page(request.query, caller),
            sharing_pb2.TakeSkillRequest: self.take,
        }

    def around(self, handlers: Handlers) -> Handlers:
        """A shared skill is reached only by its id, and only through these. No library holds it."""
        readers = {
            pb.GetSkillRequest: self._show,
            pb.ExportSkillRequest: self._export,
            pb.UpdateSkillRequest: self._refuse,
            pb.RemoveSkillRequest: self._refuse,
        }
        return {**handlers, **{kind: partial(self._either, handlers[kind], read) for kind, read in readers.items()}}

    async def _either(self, for_owner: Handler, for_reader: Any, request: Any, caller: Caller) -> Any:
        # No model reads it until its user has taken a copy.
        by_id = is_id(request.skill) and not caller.agent
        shared = await _shared(self.library.pool, caller, request.skill) if by_id else None
        return await (for_reader(request, caller, shared) if shared else for_owner(request, caller))

    async def _keep(
        self, kept: ShareStore, request: sharing_pb2.KeepSkillSharesRequest, caller: Caller
    ) -> sharing_pb2.Shares:
        entry = (await self.library.holdings(caller.owner)).by_id.get(request.change.id)
        if entry and entry.scope in _NOT_SHARED:
            raise TerretError(Kind.CONFLICT, f"{entry.name} {_NOT_SHARED[entry.scope]}")
        if entry and not entry.digest and request.change.HasField("add"):
            raise TerretError(Kind.CONFLICT, f"{entry.name} was skipped, so it has nothing to share.")
        return await kept.keep(request.change, caller)

    async def _show(self, request: pb.GetSkillRequest, caller: Caller, shared: Record) -> pb.SkillDetail:
        same = "name", "description", "digest", "local_only", "by_name_only", "updated_at"
        skill = pb.Skill(
            skill_id=shared["id"],
            shared_by=shared["owner"],
            status=pb.SKILL_STATUS_SHARED,
            reason=f"{shared['owner']} shared it. No model is offered it until you take a copy.",
            **{name: shared[name] for name in same},
        )
        holdings, viewer = await self.library.holdings(caller.owner), Viewer(caller.owner, local_only=True)
        return pb.SkillDetail(
            skill=skill,
            content=await self.library.content(shared["id"], _version(shared, request.version)),
            namesakes=[holdings.describe(entry, viewer) for entry in holdings.named(shared["name"], viewer)],
            copy_id=await self.library.pool.fetchval(_COPY, caller.owner, shared["id"], shared["name"]),
        )

    async def _export(self, request: pb.ExportSkillRequest, _caller: Caller, shared: Record) -> pb.ExportSkillResponse:
        files = await self.library.files(shared["id"], _version(shared, request.version))
        return pb.ExportSkillResponse(folder=slug(shared["name"]), files=files)

    async def _refuse(self, _request: object, _caller: Caller, shared: Record) -> None:
        raise read_only(shared["owner"], "skill", f"`terret skills take {shared['id']}` gives you a copy.")

    async def take(self, request: sharing_pb2.TakeSkillRequest, caller: Caller) -> pb.Skill:
        pool, viewer = self.library.pool, Viewer(caller.owner, local_only=True)
        if not (shared := await _shared(pool, caller, request.skill_id)):
            raise no_skill(request.skill_id)
        if not request.digest:
            raise TerretError(Kind.INVALID, "Give the digest of the version that you have read.")
        skill_id, name, digest = shared["id"], shared["name"], _version(shared, request.digest)
        _, *files = await self.library.files(skill_id, digest)
        hashed = [(file, hashlib.sha256(file.data).digest()) for file in files]
        document = await self.library.document(skill_id, digest)
        bundle = Bundle(f"shared by {shared['owner']}", "", document, hashed, digest, [])
        namesakes = (await self.library.holdings(caller.owner)).named(name, viewer)
        async with pool.acquire() as connection, connection.transaction():
            await store.lock(connection)
            # Read again under the lock, since a label that came in between would miss this copy.
            if not (shared := await _shared(connection, caller, skill_id)):
                raise no_skill(skill_id)
            copy_id = await connection.fetchval(_COPY, caller.owner, skill_id, name)
            if not (copy_id or request.replace) and namesakes:
                whose = "The team has" if namesakes[0].scope == "team" else "You have"
                raise TerretError(
                    Kind.CONFLICT, f"{whose} a skill named {name} already. Use --replace to take this one in its place."
                )
            copy_id = copy_id or await connection.fetchval(_ADDED, caller.owner, name) or new_id("skl")
            place = Place(caller.owner, "user", "added", shared["local_only"])
            await store.put(connection, place, [(copy_id, bundle)])
            await connection.execute(
                "INSERT INTO skill_copies VALUES ($1, $2) ON CONFLICT DO NOTHING", skill_id, copy_id
            )
        holdings = await self.library.holdings(caller.owner)
        return holdings.describe(await self.library.find(viewer, copy_id), viewer)


async def _shared(database: Pool | Connection, caller: Caller, skill_id: str) -> Record | None:
    return await database.fetchrow(_SHARED, caller.owner, as_text(skill_id), caller.agent)


def _version(shared: Record, start: str) -> str:
    """Only the one in use is shared, since an earlier one may hold what its owner took out."""
    digest: str = shared["digest"]
    if not digest.startswith(start.lower()):
        raise TerretError(Kind.CONFLICT, f"{shared['name']} is at version {digest[:8]} now. Read that one first.")
    return digest
