"""The RPCs of the library."""

from bisect import bisect
from dataclasses import dataclass

from terret.foundation.codec import enum_name
from terret.foundation.db import as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.skill.library import intake, store
from terret.skill.library.document import slug
from terret.skill.library.holdings import Holdings
from terret.skill.library.library import Entry, Library, Viewer, no_skill
from terret.skill.library.store import Place
from terret.skill.reliability.reliability import Reliability
from terret.v1 import skills_pb2 as pb

_SHOWN_VERSIONS = 100
_SHOWN_NAMESAKES = 100


def _person(caller: Caller, workspace_id: str = "") -> Viewer:
    """The label keeps a skill from models, not from its owner."""
    return Viewer(caller.owner, workspace_id, local_only=not caller.agent)


def _check_own(entry: Entry, doing: str) -> None:
    if entry.scope == "team":
        raise TerretError(
            Kind.FORBIDDEN,
            f"{entry.name} is the team's. An admin can {doing} with --team, and you can disable it for yourself.",
        )


@dataclass(frozen=True)
class LibraryHandlers:
    library: Library
    reliability: Reliability

    def table(self) -> Handlers:
        return {
            pb.ListSkillsRequest: self.list_skills,
            pb.GetSkillRequest: self.get_skill,
            pb.ExportSkillRequest: self.export_skill,
            pb.AddSkillsRequest: self.add_skills,
            pb.AddTeamSkillsRequest: self.add_skills,
            pb.UpdateSkillRequest: self.update_skill,
            pb.UpdateTeamSkillRequest: self.update_team_skill,
            pb.RemoveSkillRequest: self.remove_skill,
            pb.RemoveTeamSkillRequest: self.remove_team_skill,
            pb.SyncSkillsRequest: self.sync_skills,
            pb.SyncWorkspaceSkillsRequest: self.sync_workspace_skills,
            pb.TrustSkillsRequest: self.trust_skills,
        }

    async def list_skills(self, request: pb.ListSkillsRequest, caller: Caller) -> pb.ListSkillsResponse:
        size, viewer = page_size(request.limit), _person(caller, request.workspace_id)
        holdings, scope = await self.library.holdings(caller.owner), enum_name(pb.SkillScope, request.scope)
        found = holdings.listed(viewer, scope, request.status)
        # No name has a slash.
        start = bisect(found, request.cursor.partition("/")[::2], key=Entry.key)
        page = found[start : start + size]
        return pb.ListSkillsResponse(
            skills=await self._with_reliability(holdings, viewer, page),
            next_cursor="/".join(page[-1].key()) if start + size < len(found) else "",
            total=len(found),
        )

    async def _with_reliability(self, holdings: Holdings, viewer: Viewer, entries: list[Entry]) -> list[pb.Skill]:
        skills = [holdings.describe(entry, viewer) for entry in entries]
        for skill, estimate in zip(skills, await self.reliability.estimates(viewer, "", entries), strict=True):
            skill.reliability.CopyFrom(estimate)
        return skills

    async def get_skill(self, request: pb.GetSkillRequest, caller: Caller) -> pb.SkillDetail:
        viewer = _person(caller, request.workspace_id)
        entry = await self.library.find(viewer, request.skill)
        if caller.agent and entry.obstacle():
            # What is disabled or not trusted is kept from every model.
            raise TerretError(Kind.FORBIDDEN, await self.library.why_not(viewer, request.skill, agent=True))
        if caller.agent and request.version:
            raise TerretError(Kind.FORBIDDEN, "An agent's token reads only the version that is in use.")
        digest = await self._version(entry, request.version)
        versions = await self.library.pool.fetch(
            """
            SELECT digest, source, created_at, count(*) OVER () FROM skill_versions WHERE skill_id = $1
            ORDER BY created_at DESC LIMIT $2
            """,
            *(entry.skill_id, _SHOWN_VERSIONS),
        )
        holdings = await self.library.holdings(caller.owner)
        others = [other for other in holdings.named(entry.name, viewer) if other.skill_id != entry.skill_id]
        return pb.SkillDetail(
            skill=(await self._with_reliability(holdings, viewer, [entry]))[0],
            namesakes=[holdings.describe(other, viewer) for other in others[:_SHOWN_NAMESAKES]],
            versions=[
                pb.SkillVersion(digest=row["digest"], source=row["source"], created_at=row["created_at"])
                for row in versions
            ],
            version_count=versions[0]["count"] if versions else 0,
            content=await self.library.content(entry.skill_id, digest) if digest else None,
        )

    async def export_skill(self, request: pb.ExportSkillRequest, caller: Caller) -> pb.ExportSkillResponse:
        viewer = _person(caller, request.workspace_id)
        entry = await self.library.find(viewer, request.skill)
        if not (digest := await self._version(entry, request.version)):
            raise TerretError(Kind.CONFLICT, await self.library.why_not(viewer, request.skill))
        content = await self.library.content(entry.skill_id, digest)
        return pb.ExportSkillResponse(
            folder=slug(content.skill.name), files=await self.library.files(entry.skill_id, digest)
        )

    async def _version(self, entry: Entry, start: str) -> str:
        if not start:
            return entry.digest
        rows = await self.library.pool.fetch(
            "SELECT digest FROM skill_versions WHERE skill_id = $1 AND starts_with(digest, $2) LIMIT 2",
            *(entry.skill_id, as_text(start.lower())),
        )
        if len(rows) != 1:
            kind, count = (Kind.INVALID, "several versions") if rows else (Kind.NOT_FOUND, "no version")
            raise TerretError(kind, f"{entry.name} has {count} starting with {start[:64]}. See `terret skills show`.")
        return str(rows[0]["digest"])

    async def add_skills(
        self, request: pb.AddSkillsRequest | pb.AddTeamSkillsRequest, caller: Caller
    ) -> pb.AddSkillsResponse:
        scope = "team" if isinstance(request, pb.AddTeamSkillsRequest) else "user"
        place = Place(caller.owner, scope, "added", request.local_only)
        taken = await intake.add(self.library.pool, place, request.folders, request.upload_id)
        holdings = await self.library.holdings(caller.owner)
        response = pb.AddSkillsResponse()
        for one in taken:
            entry = holdings.by_id.get(one.skill_id)
            skill = holdings.describe(entry, _person(caller)) if entry else None
            response.added.add(skill=skill, change=one.change, previous_source=one.previous_source)
        return response

    async def update_skill(self, request: pb.UpdateSkillRequest, caller: Caller) -> pb.Skill:
        viewer = _person(caller, request.workspace_id)
        entry = await self.library.find(viewer, request.skill)
        holdings = await self.library.holdings(caller.owner)
        meant = [other.skill_id for other in holdings.named(request.skill, viewer)] or [entry.skill_id]
        if request.version:
            _check_own(entry, "choose its version")
        digest = await self._version(entry, request.version)
        async with self.library.pool.acquire() as connection, connection.transaction():
            if request.version:
                await store.use_version(connection, entry.skill_id, digest)
            if request.HasField("pinned"):
                await store.choose(
                    connection, caller.owner, [entry.skill_id] if request.pinned else meant, request.pinned, None
                )
            if request.HasField("disabled"):
                await store.choose(connection, caller.owner, meant, None, request.disabled)
                if not request.disabled:
                    await store.readmit(connection, meant)
        return await self._describe(viewer, entry.skill_id)

    async def update_team_skill(self, request: pb.UpdateTeamSkillRequest, caller: Caller) -> pb.Skill:
        entry = await self.library.find(_person(caller), request.skill, "team")
        digest = await self._version(entry, request.version)
        async with self.library.pool.acquire() as connection, connection.transaction():
            await store.use_version(connection, entry.skill_id, digest)
        return await self._describe(_person(caller), entry.skill_id)

    async def _describe(self, viewer: Viewer, skill_id: str) -> pb.Skill:
        holdings = await self.library.holdings(viewer.owner)
        if skill_id not in holdings.by_id:
            raise no_skill(skill_id)
        return holdings.describe(holdings.by_id[skill_id], viewer)

    async def remove_skill(self, request: pb.RemoveSkillRequest, caller: Caller) -> pb.RemoveSkillResponse:
        viewer = _person(caller, request.workspace_id)
        entry = await self.library.find(viewer, request.skill)
        _check_own(entry, "remove it")
        return await self._remove(viewer, entry)

    async def remove_team_skill(self, request: pb.RemoveTeamSkillRequest, caller: Caller) -> pb.RemoveSkillResponse:
        return await self._remove(_person(caller), await self.library.find(_person(caller), request.skill, "team"))

    async def _remove(self, viewer: Viewer, entry: Entry) -> pb.RemoveSkillResponse:
        removed = await self._describe(viewer, entry.skill_id)
        async with self.library.pool.acquire() as connection, connection.transaction():
            await store.remove(connection, entry.skill_id)
        holdings = await self.library.holdings(viewer.owner)
        successor = holdings.offered(entry.name, viewer)
        return pb.RemoveSkillResponse(
            removed=removed, successor=holdings.describe(successor, viewer) if successor else None
        )

    async def sync_skills(self, request: pb.SyncSkillsRequest, caller: Caller) -> pb.SyncSkillsResponse:
        intake.check_label("machine", request.machine)
        return await self._sync(Place(caller.owner, "user", "synced", machine=request.machine), request)

    async def sync_workspace_skills(
        self, request: pb.SyncWorkspaceSkillsRequest, caller: Caller
    ) -> pb.SyncSkillsResponse:
        place = Place(caller.owner, "workspace", "synced", workspace_id=request.workspace_id)
        response = await self._sync(place, request)
        response.workspace.CopyFrom(await self._in_workspace(caller, request.workspace_id))
        return response

    async def _sync(
        self, place: Place, request: pb.SyncSkillsRequest | pb.SyncWorkspaceSkillsRequest
    ) -> pb.SyncSkillsResponse:
        response = pb.SyncSkillsResponse()
        if request.folders and (skipped := await intake.sync(self.library.pool, place, request.folders)):
            holdings = await self.library.holdings(place.owner)
            entries = filter(None, map(holdings.by_id.get, skipped))
            response.skipped.extend(holdings.describe(entry, Viewer(place.owner)) for entry in entries)
        if request.HasField("listing"):
            response.wanted.extend(await intake.compare_listing(self.library.pool, place, request.listing.stamps))
        return response

    async def _in_workspace(self, caller: Caller, workspace_id: str) -> pb.WorkspaceSkills:
        entries = (await self.library.holdings(caller.owner)).in_workspace(workspace_id)
        waiting = [entry.name for entry in entries if (no := entry.obstacle()) and no[0] == pb.SKILL_STATUS_UNTRUSTED]
        return pb.WorkspaceSkills(total=len(entries), untrusted=list(dict.fromkeys(waiting)))

    async def trust_skills(self, request: pb.TrustSkillsRequest, caller: Caller) -> pb.WorkspaceSkills:
        holdings = await self.library.holdings(caller.owner)
        here = {entry.skill_id: entry for entry in holdings.in_workspace(request.workspace_id)}
        for shown in request.skills:
            if not (entry := here.get(shown.skill_id)):
                raise no_skill(shown.name or shown.skill_id)
            if entry.digest != shown.digest:
                raise TerretError(Kind.CONFLICT, f"{entry.name} has changed since it was shown. Review it again.")
        async with self.library.pool.acquire() as connection, connection.transaction():
            versions = sorted({(shown.skill_id, shown.digest) for shown in request.skills})
            await store.trust(connection, versions, not request.refuse)
        return await self._in_workspace(caller, request.workspace_id)
