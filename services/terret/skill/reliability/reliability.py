"""How well each skill has worked."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from terret.foundation.bus import Bus
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.run_facts import Page, follow_run_facts
from terret.skill.reliability import estimate, tallies, uses
from terret.v1 import skill_reliability_pb2 as pb
from terret.v1.facts_pb2 import RUN_FACT_KIND_FINISHED


class Judge(Protocol):
    """Whose runs count. Those that are local-only count only for a judge with that label."""

    @property
    def owner(self) -> str: ...
    @property
    def local_only(self) -> bool: ...


class Version(Protocol):
    @property
    def skill_id(self) -> str: ...
    @property
    def digest(self) -> str: ...


@dataclass(frozen=True)
class Reliability:
    """An empty `model` stands for all models together."""

    pool: Pool
    bus: Bus
    peers: Peers

    def table(self) -> Handlers:
        return {pb.ListSkillUsesRequest: self.list_uses}

    async def keep_up(self) -> None:
        await follow_run_facts(self.pool, self.bus, self.peers, "skill-reliability", "use_cursor", self._take)

    async def factors(self, viewer: Judge, model: str, skills: Sequence[Version]) -> list[float]:
        """What to multiply each one's relevance by. It is 1 for a skill that has not been used."""
        known = await tallies.of(self.pool, viewer.owner, viewer.local_only, [skill.skill_id for skill in skills])
        return [
            estimate.factor(estimate.posterior(own, skill.digest, model)) if (own := known.get(skill.skill_id)) else 1.0
            for skill in skills
        ]

    async def estimates(self, viewer: Judge, model: str, skills: Sequence[Version]) -> list[pb.SkillReliability]:
        known = await tallies.of(self.pool, viewer.owner, viewer.local_only, [skill.skill_id for skill in skills])
        return [estimate.describe(known.get(skill.skill_id, ()), skill.digest, model) for skill in skills]

    async def failing(self, viewer: Judge, model: str) -> set[tuple[str, str]]:
        """The id and digest of each version that is flagged."""
        known = await tallies.doubtful(self.pool, viewer.owner, viewer.local_only)
        return {
            (skill_id, digest)
            for skill_id, own in known.items()
            for digest in {tally.digest for tally in own}
            if estimate.is_failing(estimate.posterior(own, digest, model))
        }

    async def list_uses(self, request: pb.ListSkillUsesRequest, caller: Caller) -> pb.ListSkillUsesResponse:
        size, skill_id = page_size(request.limit), as_text(request.skill_id)
        found = await uses.page(self.pool, caller.owner, skill_id, before=request.cursor, limit=size + 1)
        reply = pb.ListSkillUsesResponse(
            uses=found[:size], next_cursor=cursor_after(found, size, lambda last: last.run_id)
        )
        if not request.cursor:
            own = (await tallies.of(self.pool, caller.owner, True, [skill_id])).get(skill_id, [])
            for tally in own:
                reliability = estimate.describe(own, tally.digest, tally.model)
                reply.by_model.add(digest=tally.digest, model=tally.model, reliability=reliability)
        return reply

    async def _take(self, page: Page) -> None:
        async with self.pool.acquire() as connection, connection.transaction():
            if await page.claim(connection):
                await uses.record(connection, page.facts)
        # A deletion or a label names no skills, but may change their uses.
        for owner in {fact.owner for fact in page.facts if fact.skills or fact.kind != RUN_FACT_KIND_FINISHED}:
            await self.bus.tell_of_change(owner)
