"""The approval service's RPCs."""

from contextlib import suppress
from dataclasses import dataclass

import orjson

from terret.approval import proposers, quorum, store
from terret.approval.attention.needs import MAX_BATCH
from terret.approval.binding import objection
from terret.approval.decisions import announce, tell_of_withdrawn, tell_others
from terret.approval.rule_handlers import judge_with_rules
from terret.foundation.bus import Bus
from terret.foundation.codec import enum_name
from terret.foundation.db import Pool, as_text, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import approvals_pb2 as pb
from terret.v1.attention_pb2 import BatchOutcome, DecideApprovalsRequest, DecideApprovalsResponse

MAX_REASON_CHARACTERS = 10_000


@dataclass(frozen=True)
class ApprovalHandlers:
    pool: Pool
    bus: Bus
    peers: Peers
    expiry_seconds: float

    def table(self) -> Handlers:
        return {
            pb.ListApprovalsRequest: self.list_approvals,
            pb.GetApprovalRequest: self.get_approval,
            pb.ApproveRequest: self.approve,
            pb.DenyRequest: self.deny,
            DecideApprovalsRequest: self.decide_several,
            pb.CheckCallRequest: self.check_call,
            pb.WithdrawApprovalsRequest: self.withdraw,
            pb.ForgetSessionRequest: self.forget_session,
            pb.LabelSessionRequest: self.label_session,
            pb.ListDecisionsRequest: self.list_decisions,
        }

    async def list_approvals(self, request: pb.ListApprovalsRequest, caller: Caller) -> pb.ListApprovalsResponse:
        size = page_size(request.limit)
        found = await store.page(
            self.pool,
            caller,
            pending=not request.all,
            run_id=request.run_id,
            kind=request.kind,
            before=request.cursor,
            limit=size + 1,
        )
        cursor = cursor_after(found, size, lambda last: last.approval_id)
        return pb.ListApprovalsResponse(
            approvals=[quorum.seen_by(each, caller.owner) for each in found[:size]], next_cursor=cursor
        )

    async def get_approval(self, request: pb.GetApprovalRequest, caller: Caller) -> pb.Approval:
        return quorum.seen_by(await store.get(self.pool, caller, request.approval_id), caller.owner)

    async def approve(self, request: pb.ApproveRequest, caller: Caller) -> pb.Approval:
        asked = await store.get(self.pool, caller, request.approval_id)
        quorum.check_approver(asked, caller.owner)
        if request.remember and asked.assessment.approvers:
            raise TerretError(Kind.INVALID, "This request needs approvers each time. Leave out remember.")
        if asked.HasField("proposal"):
            return await self._approve_proposal(request, asked, caller)
        if request.text:
            raise TerretError(Kind.INVALID, "This request is a tool call. To edit it, give arguments, not text.")
        if request.arguments:
            _check_arguments(request.arguments)
            if request.remember:
                raise TerretError(Kind.INVALID, "An edited call is approved once. Leave out remember, or the edit.")
        edit = "" if asked.assessment.approvers and request.arguments == asked.arguments else request.arguments or None
        choice = store.Choice("approved", arguments=edit, remember=request.remember, digest=request.digest)
        return await self._decide(caller, request.approval_id, choice)

    async def _approve_proposal(self, request: pb.ApproveRequest, asked: pb.Approval, caller: Caller) -> pb.Approval:
        if request.remember:
            raise TerretError(Kind.INVALID, "A proposal needs a person each time. Leave out remember.")
        if request.arguments:
            raise TerretError(Kind.INVALID, "A proposal has no arguments. Edit its text instead.")
        edit = "" if request.text and request.text == asked.proposal.text else request.text or None
        if asked.status == pb.APPROVAL_STATUS_PENDING:
            await proposers.check(self.peers, asked, quorum.edit_meant(asked, edit, request.digest))
        return await self._decide(
            caller, asked.approval_id, store.Choice("approved", arguments=edit, digest=request.digest)
        )

    async def deny(self, request: pb.DenyRequest, caller: Caller) -> pb.Approval:
        return await self._decide(caller, request.approval_id, store.Choice("denied", _reason(request.reason)))

    async def decide_several(self, request: DecideApprovalsRequest, caller: Caller) -> DecideApprovalsResponse:
        """Each takes the path of a single decision. Nothing is decided that the request does not name."""
        shown, reason = [*request.approve, *request.deny], _reason(request.reason)
        if not 0 < len(shown) <= MAX_BATCH:
            raise TerretError(Kind.INVALID, f"Name from 1 to {MAX_BATCH} requests, under approve and deny.")
        if not all(each.digest for each in shown):
            raise TerretError(Kind.INVALID, "Each request needs the digest that you were shown. Nothing was decided.")
        if len({each.approval_id for each in shown}) < len(shown):
            raise TerretError(Kind.INVALID, "A request is named twice. Nothing was decided.")
        outcomes, missing = [], []
        for index, each in enumerate(shown):
            outcomes.append(outcome := BatchOutcome(approval_id=each.approval_id))
            try:
                if index < len(request.approve):
                    one = pb.ApproveRequest(approval_id=each.approval_id, digest=each.digest)
                    outcome.status = (await self.approve(one, caller)).status
                else:
                    choice = store.Choice("denied", reason, digest=each.digest)
                    outcome.status = (await self._decide(caller, each.approval_id, choice)).status
            except TerretError as error:
                outcome.error = error.message
                missing += [error] * (error.kind is Kind.NOT_FOUND)
                with suppress(TerretError):
                    outcome.status = (await store.get(self.pool, caller, each.approval_id)).status
        if len(missing) == len(shown):
            raise missing[0]
        return DecideApprovalsResponse(outcomes=outcomes)

    async def _decide(self, caller: Caller, approval_id: str, choice: store.Choice) -> pb.Approval:
        approval, settled, stands = await store.decide(self.pool, caller, approval_id, choice)
        waits = approval.status == pb.APPROVAL_STATUS_PENDING
        if settled:
            await (tell_others if waits else announce)(self.bus, settled)
        if not stands:
            earlier = enum_name(pb.ApprovalStatus, approval.status)
            how = ", in another way" * (earlier == choice.status)
            raise TerretError(Kind.CONFLICT, f"Approval {approval_id} was already {earlier}{how}.")
        if approval.HasField("proposal") and not waits:
            await proposers.carry_out(self.peers, approval)
        return quorum.seen_by(approval, caller.owner)

    async def check_call(self, request: pb.CheckCallRequest, caller: Caller) -> pb.CheckCallResponse:
        judgement = await judge_with_rules(self.pool, caller.owner, request)
        verdict, reason = judgement.explanation.verdict, judgement.explanation.reason
        approvers = judgement.explanation.assessment.approvers
        if request.approval_id and verdict != pb.VERDICT_DENY:
            reason = await self._objection(request, caller, approvers)
            verdict = pb.VERDICT_DENY if reason else pb.VERDICT_ALLOW
        if verdict == pb.VERDICT_ASK and request.no_person:
            verdict, reason = pb.VERDICT_DENY, f"{reason} Nobody can be asked in this run, so it did not run."
        if verdict == pb.VERDICT_DENY:
            return pb.CheckCallResponse(verdict=verdict, reason=reason, refusing_skills=judgement.refusing_skills)
        if verdict == pb.VERDICT_ALLOW:
            return pb.CheckCallResponse(
                verdict=verdict, unreadable=judgement.unreadable, unchangeable=judgement.unchangeable
            )
        stored, news = await store.open_request(self.pool, caller.owner, request, judgement, self.expiry_seconds)
        if approvers:
            await tell_others(self.bus, store.Settled(stored, caller.owner, request.local_only))
        if news:
            await news.tell(self.bus)
        return pb.CheckCallResponse(
            verdict=verdict,
            reason=stored.reason,
            approval_id=stored.approval_id,
            digest=stored.digest,
            assessment=stored.assessment,
        )

    async def _objection(self, request: pb.CheckCallRequest, caller: Caller, approvers: int) -> str:
        try:
            return objection(request, await store.get(self.pool, caller, request.approval_id), approvers)
        except TerretError:
            return "There is no record that the user approved this call, so it did not run."

    async def withdraw(self, request: pb.WithdrawApprovalsRequest, caller: Caller) -> pb.WithdrawApprovalsResponse:
        await tell_of_withdrawn(self.bus, await store.withdraw(self.pool, caller.owner, request.run_id))
        return pb.WithdrawApprovalsResponse()

    async def forget_session(self, request: pb.ForgetSessionRequest, caller: Caller) -> pb.ForgetSessionResponse:
        await tell_of_withdrawn(self.bus, await store.forget_session(self.pool, caller.owner, request.session_id))
        return pb.ForgetSessionResponse()

    async def label_session(self, request: pb.LabelSessionRequest, caller: Caller) -> pb.LabelSessionResponse:
        await store.label_session(self.pool, caller.owner, request.session_id)
        return pb.LabelSessionResponse()

    async def list_decisions(self, request: pb.ListDecisionsRequest, _caller: Caller) -> pb.ListDecisionsResponse:
        decisions = await store.decisions_after(self.pool, request.kind, request.after_position)
        return pb.ListDecisionsResponse(decisions=decisions)


def _reason(text: str) -> str:
    if len(text) > MAX_REASON_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"A reason is at most {MAX_REASON_CHARACTERS:,} characters.")
    return as_text(text)


def _check_arguments(text: str) -> None:
    try:
        fault = "" if isinstance(orjson.loads(text), dict) else "this is another kind of value"
    except orjson.JSONDecodeError as error:
        fault = str(error)
    if fault:
        raise TerretError(Kind.INVALID, f"Edited arguments must be a JSON object: {fault}.")
