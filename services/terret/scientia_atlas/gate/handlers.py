"""The RPCs of findings, contradictions, regrets and overrides."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial

from terret.foundation.bus import Bus
from terret.foundation.contracts import read_contract
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.subjects import EVERYONE
from terret.scientia_atlas.editions.store import get_edition, load_manuscript
from terret.scientia_atlas.findings import novelty, store
from terret.scientia_atlas.findings.maker import current_findings
from terret.scientia_atlas.gate import calibration, contradictions, judgements
from terret.scientia_atlas.gate.gate import weigh
from terret.scientia_atlas.gate.limits import checked_reason
from terret.scientia_atlas.gate.scores import mean
from terret.scientia_atlas.gate.terms import SCORES, TERMS
from terret.scientia_atlas.turns import Turns
from terret.v1 import atlas_findings_pb2 as pb
from terret.v1 import atlas_gate_parts_pb2 as parts
from terret.v1.editions_pb2 import EDITION_KIND_SNAPSHOT


@dataclass(frozen=True)
class GateHandlers:
    pool: Pool
    bus: Bus
    peers: Peers
    turns: Turns = field(default_factory=Turns)

    def table(self) -> Handlers:
        return {
            pb.ListAtlasFindingsRequest: self.list_findings,
            pb.GetAtlasFindingRequest: self.get_finding,
            pb.SearchFindingNoveltyRequest: self.search,
            pb.ListContradictionsRequest: self.list_contradictions,
            pb.ResolveContradictionRequest: self.resolve,
            pb.RecordRegretRequest: self.regret,
            pb.OverrideGateRequest: self.override,
            pb.ListGateJudgementsRequest: self.list_judgements,
            pb.ProposeGateWeightsRequest: self.calibrate,
        }

    async def list_findings(self, request: pb.ListAtlasFindingsRequest, caller: Caller) -> pb.ListAtlasFindingsResponse:
        limit = page_size(request.limit)
        if not request.cursor:
            await self.turns.take("due", partial(current_findings, self.pool, self.peers))
        found = await store.page(self.pool, request.model, request.all, request.cursor, limit + 1)
        next_cursor = cursor_after(found, limit, lambda last: last.finding_id)
        return pb.ListAtlasFindingsResponse(findings=found[:limit], next_cursor=next_cursor)

    async def get_finding(
        self, request: pb.GetAtlasFindingRequest | pb.SearchFindingNoveltyRequest, caller: Caller
    ) -> pb.WeighedFinding:
        manuscript = await self._alone(request.finding_id)
        gate = await self.turns.take(manuscript.target_id, partial(weigh, self.pool, self.peers, manuscript))
        finding = await store.get(self.pool, request.finding_id)
        disputed = await contradictions.open_against(self.pool, [finding])
        return pb.WeighedFinding(finding=finding, gate=gate, contradictions=disputed)

    async def search(self, request: pb.SearchFindingNoveltyRequest, caller: Caller) -> pb.WeighedFinding:
        finding = await store.get(self.pool, request.finding_id)
        await novelty.search(self.pool, self.peers, finding, caller, outside=not request.local_only)
        await self.bus.tell_of_change(EVERYONE)
        return await self.get_finding(request, caller)

    async def list_contradictions(
        self, request: pb.ListContradictionsRequest, caller: Caller
    ) -> pb.ListContradictionsResponse:
        limit = page_size(request.limit)
        found = await contradictions.page(self.pool, request.all, request.cursor, limit + 1)
        next_cursor = cursor_after(found, limit, lambda last: last.contradiction_id)
        return pb.ListContradictionsResponse(contradictions=found[:limit], next_cursor=next_cursor)

    async def resolve(self, request: pb.ResolveContradictionRequest, caller: Caller) -> pb.Contradiction:
        resolution = checked_reason(request.resolution, "resolution")
        resolved = await contradictions.resolve(self.pool, request.contradiction_id, resolution, caller.owner)
        await self.bus.tell_of_change(EVERYONE)
        return resolved

    async def regret(self, request: pb.RecordRegretRequest, caller: Caller) -> pb.GateJudgement:
        if request.about not in ("", *SCORES):
            raise TerretError(Kind.INVALID, f"about must be one of {', '.join(SCORES)}.")
        made = _judgement("regret", request.should_have, request.reason, caller)
        made.about = request.about
        load = self._alone if request.target_id.startswith("fnd_") else self._edition
        await self._weigh_for(made, await load(request.target_id))
        return await self._keep(made, None)

    async def override(self, request: pb.OverrideGateRequest, caller: Caller) -> pb.GateJudgement:
        made = _judgement("override", request.decision, request.reason, caller)
        if request.target_id.startswith("fnd_"):
            raise TerretError(Kind.INVALID, "Only editions are published, so override an edition and not a finding.")
        result = await self._weigh_for(made, await self._edition(request.target_id))
        if result.red_lines and made.decision == parts.WORTHINESS_PUBLISH:
            raise TerretError(Kind.CONFLICT, f"No override passes a red line. {result.reason}")
        return await self._keep(made, result.manuscript_digest)

    async def list_judgements(
        self, request: pb.ListGateJudgementsRequest, caller: Caller
    ) -> pb.ListGateJudgementsResponse:
        limit = page_size(request.limit)
        found = await judgements.page(self.pool, request.cursor, limit + 1)
        next_cursor = cursor_after(found, limit, lambda last: last.judgement_id)
        return pb.ListGateJudgementsResponse(judgements=found[:limit], next_cursor=next_cursor)

    async def calibrate(self, request: pb.ProposeGateWeightsRequest, caller: Caller) -> pb.GateCalibration:
        now = datetime.now(UTC)
        recent = await judgements.since(self.pool, now - timedelta(days=TERMS.window_days))
        worthiness, blend = (read_contract(name).decode() for name in ("worthiness.json", "novelty.json"))
        return calibration.propose(recent, worthiness, blend, now.date())

    async def _edition(self, edition_id: str) -> parts.Manuscript:
        edition = await get_edition(self.pool, edition_id)
        if edition.kind == EDITION_KIND_SNAPSHOT:
            raise TerretError(Kind.CONFLICT, "The gate weighs drafts and candidates, and this is a snapshot.")
        return await load_manuscript(self.pool, edition.digest)

    async def _alone(self, finding_id: str) -> parts.Manuscript:
        return parts.Manuscript(findings=[await store.get(self.pool, finding_id)], target_id=finding_id)

    async def _weigh_for(self, made: pb.GateJudgement, manuscript: parts.Manuscript) -> parts.GateResult:
        result = await weigh(self.pool, self.peers, manuscript)
        if any(want.helps == "research" for want in result.wanted) and made.decision == parts.WORTHINESS_PUBLISH:
            raise TerretError(Kind.UNAVAILABLE, "The research service is down, so the red lines cannot be checked.")
        findings = await store.named(self.pool, [finding.finding_id for finding in manuscript.findings])
        made.target_id, made.gate_decision = manuscript.target_id, result.overridden or result.decision
        made.scores.extend(result.scores)
        made.lexical = mean(finding.novelty.lexical for finding in findings)
        made.semantic = mean(finding.novelty.semantic for finding in findings)
        return result

    async def _keep(self, made: pb.GateJudgement, manuscript_digest: str | None) -> pb.GateJudgement:
        kept = await judgements.add(self.pool, made, manuscript_digest)
        await self.bus.tell_of_change(EVERYONE)
        return kept


def _judgement(kind: str, decision: parts.Worthiness, reason: str, caller: Caller) -> pb.GateJudgement:
    if decision not in (parts.WORTHINESS_PUBLISH, parts.WORTHINESS_ABSTAIN):
        raise TerretError(Kind.INVALID, "The decision must be publish or abstain.")
    return pb.GateJudgement(kind=kind, decision=decision, reason=checked_reason(reason, "reason"), by=caller.owner)
