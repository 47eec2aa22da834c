"""The RPCs that decide on a candidate."""

from dataclasses import dataclass

from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.skill.promotion import offers
from terret.skill.promotion.offers import Standing
from terret.skill.promotion.promoter import Promoter
from terret.v1 import promotion_pb2 as pb
from terret.v1.approvals_pb2 import Approval, ApproveRequest, DenyRequest

_MAX_REASON_CHARACTERS = 10_000
_STANDS = {
    "held": "has not passed a trial. `terret skills develop` drafts and tries it",
    "waiting": "still waits for your decision",
    "withdrawn": "was taken back. `terret skills candidate` says why",
    "promoted": "has been promoted. `terret skills rollback` takes that back",
    "rejected": "was rejected",
    "rolled_back": "was rolled back",
}
_ANOTHER_DRAFT = "The draft has changed since you read it. Review it again with `terret approvals list`."


def _refusal(standing: Standing) -> TerretError:
    return TerretError(Kind.CONFLICT, f"Candidate {standing.candidate_id} {_STANDS[standing.status]}.")


@dataclass(frozen=True)
class PromotionHandlers:
    promoter: Promoter

    def table(self) -> Handlers:
        return {
            pb.GetPromotionRequest: self.get_promotion,
            pb.PromoteCandidateRequest: self.promote,
            pb.RejectCandidateRequest: self.reject,
            pb.RollBackCandidateRequest: self.roll_back,
            pb.CheckSkillProposalRequest: self.check,
            pb.SettleSkillProposalRequest: self.settle,
        }

    async def get_promotion(self, request: pb.GetPromotionRequest, caller: Caller) -> pb.Promotion:
        candidate_id = await offers.id_for(self.promoter.pool, caller.owner, request.candidate_id, request.promoted)
        return (await self._asked(caller, candidate_id)).describe()

    async def promote(self, request: pb.PromoteCandidateRequest, caller: Caller) -> pb.Promotion:
        standing = await self._asked(caller, request.candidate_id)
        repeated = standing.status == "promoted" and (request.text or not standing.edited)
        if standing.status != "waiting" and not repeated:
            raise _refusal(standing)
        if standing.status == "waiting" and request.draft_digest not in ("", standing.draft_digest):
            raise TerretError(Kind.CONFLICT, _ANOTHER_DRAFT)
        approving = ApproveRequest(approval_id=standing.approval_id, text=request.text)
        await self.promoter.peers.call(approving, Approval, caller)
        return (await self._get(caller, request.candidate_id)).describe()

    async def reject(self, request: pb.RejectCandidateRequest, caller: Caller) -> pb.Promotion:
        if len(request.reason) > _MAX_REASON_CHARACTERS:
            raise TerretError(Kind.TOO_LARGE, f"A reason is at most {_MAX_REASON_CHARACTERS:,} characters.")
        standing = await self._asked(caller, request.candidate_id)
        if standing.status == "waiting":
            denying = DenyRequest(approval_id=standing.approval_id, reason=request.reason)
            await self.promoter.peers.call(denying, Approval, caller)
        else:
            await offers.reject(self.promoter.pool, standing, request.reason, "")
            self.promoter.wake()
        standing = await self._get(caller, request.candidate_id)
        if standing.status != "rejected":
            raise _refusal(standing)
        return standing.describe()

    async def roll_back(self, request: pb.RollBackCandidateRequest, caller: Caller) -> pb.Promotion:
        standing = await self._get(caller, request.candidate_id)
        if standing.status not in ("promoted", "rolled_back"):
            raise TerretError(Kind.CONFLICT, f"Candidate {standing.candidate_id} has not been promoted.")
        await self.promoter.installer.roll_back(standing)
        return (await self._get(caller, request.candidate_id)).describe()

    async def check(self, request: pb.CheckSkillProposalRequest, caller: Caller) -> pb.CheckSkillProposalResponse:
        standing = await self._asked(caller, request.approval.proposal.subject_id)
        if standing.status == "promoted":
            # The same approval was sent twice, and the approval service tells which stands.
            return pb.CheckSkillProposalResponse()
        if standing.status != "waiting":
            raise _refusal(standing)
        if (standing.approval_id, standing.draft_digest) != (request.approval.approval_id, request.approval.digest):
            raise TerretError(Kind.CONFLICT, _ANOTHER_DRAFT)
        try:
            await self.promoter.installer.prepare(standing, request.edit or standing.proposal.text, bool(request.edit))
        except TerretError as error:
            if error.kind is Kind.CONFLICT:
                # What the request shows of the library is out of date.
                await self.promoter.tell(standing)
            raise
        return pb.CheckSkillProposalResponse()

    async def settle(self, request: pb.SettleSkillProposalRequest, caller: Caller) -> pb.SettleSkillProposalResponse:
        await self.promoter.carry_out(caller.owner, request.approval)
        standing = await self._get(caller, request.approval.proposal.subject_id)
        if standing.void_approval_id == request.approval.approval_id:
            raise TerretError(Kind.CONFLICT, f"Nothing was promoted. {standing.problem}".strip())
        if standing.status == "rolled_back":
            raise _refusal(standing)
        return pb.SettleSkillProposalResponse()

    async def _get(self, caller: Caller, candidate_id: str) -> Standing:
        return await offers.get(self.promoter.pool, caller.owner, candidate_id)

    async def _asked(self, caller: Caller, candidate_id: str) -> Standing:
        """Once its request is up to date."""
        while (standing := await self._get(caller, candidate_id)).revision != standing.told_revision:
            await self.promoter.tell(standing)
        return standing
