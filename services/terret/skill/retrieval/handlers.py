"""The RPCs of search."""

from dataclasses import dataclass

from terret.foundation.codec import enum_number
from terret.foundation.db import as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.skill_limits import BATCH_USES
from terret.skill.library.library import Entry, Library, Viewer
from terret.skill.reliability.reliability import Reliability
from terret.skill.retrieval import reading
from terret.skill.retrieval.finder import Finder
from terret.skill.retrieval.history import Use
from terret.v1 import skill_search_pb2 as pb
from terret.v1.skills_pb2 import SkillScope

_DEFAULT_LIMIT = 10
_WAIT_SECONDS = 1


@dataclass(frozen=True)
class SearchHandlers:
    library: Library
    reliability: Reliability
    finder: Finder

    def table(self) -> Handlers:
        return {
            pb.SearchSkillsRequest: self.search,
            pb.GetSkillIndexRequest: self.get_index,
            pb.ImportSkillUsesRequest: self.import_uses,
            pb.ForgetSkillUsesRequest: self.forget_uses,
        }

    async def search(self, request: pb.SearchSkillsRequest, caller: Caller) -> pb.SearchSkillsResponse:
        if not request.query.strip():
            raise TerretError(Kind.INVALID, "query is empty. Say what the skill is wanted for.")
        limit = page_size(request.limit or _DEFAULT_LIMIT)
        viewer = Viewer(caller.owner, request.workspace_id, request.local_only and not caller.agent)
        found = await self.finder.search(viewer, request.query, limit, request.model, patient=True)
        if found.problem and not found.matches:
            raise TerretError(Kind.UNAVAILABLE, found.problem)
        estimates = await self.reliability.estimates(viewer, request.model, [match.skill for match in found.matches])
        skills = [
            pb.FoundSkill(
                name=match.skill.name,
                description=match.skill.description,
                skill_id=match.skill.skill_id,
                scope=enum_number(SkillScope, match.skill.scope),
                close=match.close,
                relevance=round(match.relevance, 4),
                reliability=estimate,
            )
            for match, estimate in zip(found.matches, estimates, strict=True)
        ]
        return pb.SearchSkillsResponse(skills=skills, problem=found.problem)

    async def get_index(self, request: pb.GetSkillIndexRequest, caller: Caller) -> pb.SkillIndex:
        backlog = await self.finder.indexer.wait(caller.owner, _WAIT_SECONDS if request.wait else 0)
        problem = self.finder.embedder.problem
        return pb.SkillIndex(
            waiting_skills=backlog.unread + backlog.skills,
            waiting_uses=backlog.uses,
            imported_uses=await self.finder.history.imported(caller.owner),
            problem=problem and f"Skills are searched by keyword only, and past uses do not count. {problem}",
        )

    async def import_uses(self, request: pb.ImportSkillUsesRequest, caller: Caller) -> pb.ImportSkillUsesResponse:
        if len(request.uses) > BATCH_USES:
            raise TerretError(Kind.TOO_LARGE, f"Send at most {BATCH_USES} uses at a time.")
        for index, use in enumerate(request.uses):
            if not (use.request.strip() and use.skill.strip()):
                raise TerretError(Kind.INVALID, f"uses[{index}] needs both a request and a skill.")
        viewer = Viewer(caller.owner, request.workspace_id, request.local_only)
        skills = await self._named(viewer, {use.skill.strip() for use in request.uses})
        uses = [
            Use(skill.skill_id, as_text(reading.shortened(use.request.strip())), request.local_only or skill.local_only)
            for use in request.uses
            if (skill := skills[use.skill.strip()])
        ]
        added = await self.finder.history.add(caller.owner, uses)
        unknown = sorted(name for name, skill in skills.items() if not skill)
        return pb.ImportSkillUsesResponse(added=added, known=len(uses) - added, unknown_skills=unknown)

    async def forget_uses(self, request: pb.ForgetSkillUsesRequest, caller: Caller) -> pb.ForgetSkillUsesResponse:
        skill_id = ""
        if request.skill:
            viewer = Viewer(caller.owner, request.workspace_id, local_only=True)
            skill_id = (await self.library.find(viewer, request.skill)).skill_id
        return pb.ForgetSkillUsesResponse(forgotten=await self.finder.history.forget(caller.owner, skill_id))

    async def _named(self, viewer: Viewer, names: set[str]) -> dict[str, Entry | None]:
        """By id or name, or else by a name in other letter case. An offered skill comes before its namesakes."""
        holdings = await self.library.holdings(viewer.owner)
        exact = {name: holdings.offered(name, viewer) for name in names}
        if all(exact.values()):
            return exact
        others: dict[str, Entry] = {}
        for entry in holdings.seen_by(Viewer(viewer.owner, viewer.workspace_id, local_only=True)):
            for key in entry.skill_id, entry.name, entry.name.casefold():
                others.setdefault(key, entry)
        return {name: skill or others.get(name) or others.get(name.casefold()) for name, skill in exact.items()}
