"""The approval service's RPCs."""

from dataclasses import dataclass

from terret.approval import store
from terret.approval.policy import judge
from terret.foundation.bus import Bus
from terret.foundation.codec import enum_name
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.subjects import APPROVAL_DECIDED
from terret.foundation.telemetry import log
from terret.v1 import approvals_pb2 as pb

MAX_REASON_CHARACTERS = 10_000


@dataclass(frozen=True)
class ApprovalHandlers:
    pool: Pool
    bus: Bus

    def table(self) -> Handlers:
        return {
            pb.ListApprovalsRequest: self.list_approvals,
            pb.GetApprovalRequest: self.get_approval,
            pb.ApproveRequest: self.approve,
            pb.DenyRequest: self.deny,
            pb.CheckCallRequest: self.check_call,
            pb.WithdrawApprovalsRequest: self.withdraw,
            pb.ForgetSessionRequest: self.forget_session,
            pb.ListDecisionsRequest: self.list_decisions,
        }

    async def list_approvals(self, request: pb.ListApprovalsRequest, caller: Caller) -> pb.ListApprovalsResponse:
        size = page_size(request.limit)
        found = await store.page(
            self.pool,
            caller.owner,
            pending=not request.all,
            run_id=request.run_id,
            before=request.cursor,
            limit=size + 1,
        )
        cursor = found[size - 1].approval_id if len(found) > size else ""
        return pb.ListApprovalsResponse(approvals=found[:size], next_cursor=cursor)

    async def get_approval(self, request: pb.GetApprovalRequest, caller: Caller) -> pb.Approval:
        return await store.get(self.pool, caller.owner, request.approval_id)

    async def approve(self, request: pb.ApproveRequest, caller: Caller) -> pb.Approval:
        return await self._decide(caller, request.approval_id, "approved", "")

    async def deny(self, request: pb.DenyRequest, caller: Caller) -> pb.Approval:
        if len(request.reason) > MAX_REASON_CHARACTERS:
            raise TerretError(Kind.TOO_LARGE, f"A reason is at most {MAX_REASON_CHARACTERS:,} characters.")
        return await self._decide(caller, request.approval_id, "denied", request.reason)

    async def _decide(self, caller: Caller, approval_id: str, status: str, reason: str) -> pb.Approval:
        if decided := await store.decide(self.pool, caller.owner, approval_id, status, reason):
            approval, local_only = decided
            log.info("decided", approval_id=approval_id, run_id=approval.run_id, status=status, by=caller.owner)
            wake = pb.DecisionRef(approval_id=approval_id)
            await self.bus.publish(
                APPROVAL_DECIDED, wake, owner=caller.owner, run_id=approval.run_id, local_only=local_only
            )
            return approval
        approval = await store.get(self.pool, caller.owner, approval_id)
        if (earlier := enum_name(pb.ApprovalStatus, approval.status)) != status:
            raise TerretError(Kind.CONFLICT, f"Approval {approval_id} was already {earlier}.")
        return approval

    async def check_call(self, request: pb.CheckCallRequest, caller: Caller) -> pb.CheckCallResponse:
        verdict, reason = judge(request.mode, request.intent)
        if verdict == pb.VERDICT_ASK and request.approval_id:
            approved = (
                await store.get(self.pool, caller.owner, request.approval_id)
            ).status == pb.APPROVAL_STATUS_APPROVED
            verdict = pb.VERDICT_ALLOW if approved else pb.VERDICT_DENY
        if verdict != pb.VERDICT_ASK:
            return pb.CheckCallResponse(verdict=verdict, reason=reason)
        stored = await store.open_request(self.pool, caller.owner, request, reason)
        return pb.CheckCallResponse(
            verdict=verdict, reason=stored.reason, approval_id=stored.approval_id, digest=stored.digest
        )

    async def withdraw(self, request: pb.WithdrawApprovalsRequest, caller: Caller) -> pb.WithdrawApprovalsResponse:
        await store.withdraw(self.pool, caller.owner, request.run_id)
        return pb.WithdrawApprovalsResponse()

    async def forget_session(self, request: pb.ForgetSessionRequest, caller: Caller) -> pb.ForgetSessionResponse:
        await store.forget_session(self.pool, caller.owner, request.session_id)
        return pb.ForgetSessionResponse()

    async def list_decisions(self, request: pb.ListDecisionsRequest, _caller: Caller) -> pb.ListDecisionsResponse:
        return pb.ListDecisionsResponse(decisions=await store.decisions_after(self.pool, request.after_position))
