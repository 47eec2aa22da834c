"""One stream of all that a user may see: a snapshot, then whatever differs from what was last sent."""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import nullcontext
from typing import Any

from google.protobuf.message import Message

from terret.foundation.bus import Bus
from terret.foundation.db import MAX_PAGE
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import doze
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.subjects import (
    ATTENTION_CHANGED,
    CHANGED,
    EVERYONE,
    PROPOSAL_CHANGED,
    REQUEST_CHANGED,
    RUN_CHANGED,
)
from terret.v1 import feed_pb2 as pb
from terret.v1.approvals_pb2 import (
    APPROVAL_STATUS_WITHDRAWN,
    Approval,
    DecisionRef,
    GetApprovalRequest,
    ListApprovalsRequest,
    ListApprovalsResponse,
)
from terret.v1.attention_pb2 import Interruption, ListInterruptionsRequest, ListInterruptionsResponse
from terret.v1.events_pb2 import RUN_KIND_TRIAL
from terret.v1.options_pb2 import ROLE_APPROVER
from terret.v1.runs_pb2 import GetRunRequest, GetSpendRequest, ListRunsRequest, ListRunsResponse, Run, RunRef, Spend

# Changes that come faster than this are sent together.
_BATCH_SECONDS = 0.1
# How often to compare everything, in case a message was lost.
_RECHECK_SECONDS = 15
# Past this many changed runs, comparing everything is cheaper, and memory stays bounded behind a slow client.
_MAX_CHANGED = 100
_MAX_DIFF_CHARACTERS = 4000


class Feed:
    def __init__(self, peers: Peers, bus: Bus, caller: Caller) -> None:
        self._peers = peers
        self._bus = bus
        self._caller = caller
        self._changed: set[str] = set()
        self._changed_requests: set[str] = set()
        self._other_change = False
        self._attention_change = False
        self._news = asyncio.Event()
        # What the client has.
        self._runs: dict[str, Run] = {}
        self._pending: dict[str, Approval] = {}
        self._interruptions: dict[str, Interruption] = {}
        self._spend = Spend()

    async def updates(self) -> AsyncGenerator[pb.Update | None]:
        clock, approver = asyncio.get_running_loop().time, self._caller.role >= ROLE_APPROVER
        async with (
            self._bus.listen(RUN_CHANGED, self._hear, owner=self._caller.owner),
            self._bus.listen(PROPOSAL_CHANGED, self._hear_of_request, owner=self._caller.owner),
            self._bus.listen(REQUEST_CHANGED, self._hear_of_request, owner=self._caller.owner),
            self._bus.listen(REQUEST_CHANGED, self._hear_of_request, owner=EVERYONE) if approver else nullcontext(),
            self._bus.listen(ATTENTION_CHANGED, self._hear_of_attention, owner=self._caller.owner),
            self._bus.listen(ATTENTION_CHANGED, self._hear_of_attention, owner=EVERYONE) if approver else nullcontext(),
            self._bus.listen(CHANGED, self._hear_other, owner=self._caller.owner),
            self._bus.listen(CHANGED, self._hear_other, owner=EVERYONE),
        ):
            snapshot = await self._snapshot()
            self._runs = {run.run_id: run for run in snapshot.runs}
            self._pending = {approval.approval_id: approval for approval in snapshot.approvals}
            self._spend = snapshot.spend
            self._interruptions = await self._open_interruptions()
            snapshot.interruptions.extend(self._interruptions.values())
            yield None
            yield pb.Update(snapshot=snapshot)
            recheck_at = clock() + _RECHECK_SECONDS
            while True:
                await doze(self._news, recheck_at - clock())
                self._news.clear()
                if self._other_change:
                    self._other_change = False
                    yield pb.Update(changed=pb.Changed())
                changed, self._changed = self._changed, set()
                requests, self._changed_requests = self._changed_requests, set()
                if everything := clock() >= recheck_at or len(changed) + len(requests) >= _MAX_CHANGED:
                    recheck_at = clock() + _RECHECK_SECONDS
                try:
                    async for update in self._compare_all() if everything else self._compare(changed, requests):
                        # A decision may have settled a part of one.
                        self._attention_change |= bool(self._interruptions) and update.HasField("approval_changed")
                        yield update
                    if everything or self._attention_change:
                        self._attention_change = False
                        async for update in self._compare_interruptions():
                            yield update
                except TerretError as error:
                    if not error.kind.retryable:
                        raise
                    recheck_at = clock()
                await asyncio.sleep(_BATCH_SECONDS)

    async def _hear(self, run: RunRef) -> None:
        if len(self._changed) < _MAX_CHANGED:
            self._changed.add(run.run_id)
        self._news.set()

    async def _hear_of_request(self, request: DecisionRef) -> None:
        if len(self._changed_requests) < _MAX_CHANGED:
            self._changed_requests.add(request.approval_id)
        self._news.set()

    async def _hear_other(self, _: pb.Changed) -> None:
        self._other_change = True
        self._news.set()

    async def _hear_of_attention(self, _: pb.Changed) -> None:
        self._attention_change = True
        self._news.set()

    async def _compare_interruptions(self) -> AsyncIterator[pb.Update]:
        now = await self._open_interruptions()
        before, self._interruptions = self._interruptions, now
        for key in sorted(now.keys() | before.keys()):
            if now.get(key) != before.get(key):
                interruption = now.get(key, Interruption(interruption_id=key))
                yield pb.Update(interruption_changed=pb.InterruptionChanged(interruption=interruption))

    async def _open_interruptions(self) -> dict[str, Interruption]:
        pages = self._pages(ListInterruptionsRequest(waiting=True), ListInterruptionsResponse)
        return {each.interruption_id: each async for page in pages for each in page.interruptions}

    async def _pages(self, request: Any, response: type[Message]) -> AsyncIterator[Any]:
        while True:
            page: Any = await self._peers.call(request, response, self._caller)
            yield page
            if not page.next_cursor:
                return
            request.cursor = page.next_cursor

    async def _compare_all(self) -> AsyncIterator[pb.Update]:
        now = await self._snapshot(back_to=max(self._runs, default="run"))
        runs = {run.run_id: run for run in now.runs}
        changed = {run_id for run_id in runs.keys() | self._runs.keys() if runs.get(run_id) != self._runs.get(run_id)}
        pending = {approval.approval_id: approval for approval in now.approvals}
        differing = [
            each for key, each in (pending | self._pending).items() if pending.get(key) != self._pending.get(key)
        ]
        changed |= {each.run_id for each in differing if each.run_id}
        async for update in self._compare(changed, {each.approval_id for each in differing if not each.run_id}):
            yield update

    async def _compare(self, run_ids: set[str], request_ids: set[str]) -> AsyncIterator[pb.Update]:
        async for approval in self._changed_among(sorted(request_ids)):
            yield pb.Update(approval_changed=pb.ApprovalChanged(approval=approval))
        for run_id in sorted(run_ids):
            try:
                run = await self._peers.call(GetRunRequest(run_id=run_id), Run, self._caller)
            except TerretError as error:
                if error.kind is not Kind.NOT_FOUND:
                    raise
                self._runs.pop(run_id, None)
                self._pending = {key: kept for key, kept in self._pending.items() if kept.run_id != run_id}
                yield pb.Update(run_deleted=RunRef(run_id=run_id))
                continue
            if run.kind == RUN_KIND_TRIAL:
                continue
            told = set(self._runs.get(run_id, Run()).approval_ids) - self._pending.keys()
            async for approval in self._changed_among([key for key in run.approval_ids if key not in told]):
                yield pb.Update(approval_changed=pb.ApprovalChanged(approval=approval))
            if run != self._runs.get(run_id):
                self._remember(run)
                yield pb.Update(run_changed=pb.RunChanged(run=run))
        if (spend := await self._peers.call(GetSpendRequest(), Spend, self._caller)) != self._spend:
            self._spend = spend
            yield pb.Update(spend_changed=pb.SpendChanged(spend=spend))

    async def _changed_among(self, approval_ids: list[str]) -> AsyncIterator[Approval]:
        for approval_id in approval_ids:
            try:
                request = GetApprovalRequest(approval_id=approval_id)
                approval = _brief(await self._peers.call(request, Approval, self._caller))
            except TerretError as error:
                if error.kind is not Kind.NOT_FOUND:
                    raise
                # Its session has been deleted.
                if gone := self._pending.pop(approval_id, None):
                    yield Approval(approval_id=approval_id, run_id=gone.run_id, status=APPROVAL_STATUS_WITHDRAWN)
                continue
            if approval != self._pending.pop(approval_id, None):
                yield approval
            if not approval.HasField("decided_at"):
                self._pending[approval_id] = approval

    def _remember(self, run: Run) -> None:
        self._runs[run.run_id] = run
        finished = sorted(key for key, kept in self._runs.items() if kept.HasField("finished_at"))
        for key in finished[:-50]:
            del self._runs[key]

    async def _snapshot(self, back_to: str = "~") -> pb.Snapshot:
        """Takes every run that is newer than `back_to`, besides the newest page and the unfinished."""
        runs: dict[str, Run] = {}
        for request in ListRunsRequest(), ListRunsRequest(unfinished=True, limit=MAX_PAGE):
            async for page in self._pages(request, ListRunsResponse):
                runs |= {run.run_id: run for run in page.runs}
                if not request.unfinished and page.next_cursor < back_to:
                    break
        snapshot = pb.Snapshot(
            runs=[runs[key] for key in sorted(runs, reverse=True)],
            spend=await self._peers.call(GetSpendRequest(), Spend, self._caller),
        )
        async for page in self._pages(ListApprovalsRequest(), ListApprovalsResponse):
            snapshot.approvals.extend(map(_brief, page.approvals))
        return snapshot


def _brief(approval: Approval) -> Approval:
    """A copy, since a cleared field's memory lives as long as the message that held it."""
    texts = approval.intent.diff, approval.arguments, approval.proposal.text
    if max(map(len, (*texts, approval.edited_arguments, approval.edited_text))) > _MAX_DIFF_CHARACTERS:
        approval.intent.diff = approval.arguments = approval.edited_arguments = approval.edited_text = ""
        if approval.HasField("proposal"):
            approval.proposal.text = ""
    return Approval.FromString(approval.SerializeToString())
