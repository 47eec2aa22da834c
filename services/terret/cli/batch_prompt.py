"""One prompt for all that an interruption gathers. Only what it has shown in full can be decided from it."""

from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from rich.text import Text

from terret.cli.approvals import outcome_line, subject
from terret.cli.deciding import Decision
from terret.cli.lines import Lines, paragraph
from terret.cli.requests import call_lines, question_lines
from terret.cli.screen import Screen
from terret.cli.text import one_line, visible
from terret.cli.turn import first_of, persist
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.v1 import attention_pb2 as pb
from terret.v1.approvals_pb2 import APPROVAL_STATUS_PENDING, Approval, ApproveRequest, GetApprovalRequest
from terret.v1.events_pb2 import ApprovalRequested
from terret.v1.runs_pb2 import AnswerRunRequest, CancelRunRequest, Run

# As many as one decision may name.
_AT_ONCE = 100
# Carries out what the person chose.
_Sending = Coroutine[Any, Any, None]


class BatchPrompt:
    def __init__(
        self, client: Client, screen: Screen, settled: Callable[[set[str]], Coroutine[Any, Any, None]]
    ) -> None:
        self._client = client
        self._screen = screen
        self._settled = settled
        # As they were shown, by need.
        self._requests: dict[str, Approval] = {}

    async def put(self, interruptions: list[pb.Interruption]) -> None:
        needs = [need for each in interruptions for need in each.needs if await self._waits(need)]
        if not needs:
            return
        heading = "; ".join(each.summary for each in interruptions)
        self._screen.print([Text(), *paragraph(f"Waiting for you: {heading}", self._screen.width, "bold yellow")])
        if any(need.kind != pb.NEED_KIND_PROPOSAL for need in needs):
            self._screen.app.output.bell()
        calls = [need for need in needs if self._is_mine_to_decide(need)]
        plain = [need for need in calls if need.route != pb.ATTENTION_ROUTE_REQUIRE_HUMAN][:_AT_ONCE]
        if len(plain) > 1:
            for number, need in enumerate(plain, 1):
                self._screen.print(self._lines(need, f"{number} of {len(plain)}"))
            if await self._unless_settled(plain, self._together(plain, len(needs) - len(plain))):
                needs = [need for need in needs if need not in plain]
        for need in needs:
            self._screen.print(self._lines(need))
            if need in calls:
                await self._unless_settled([need], self._decide(self._requests[need.need_id]))
            elif need.kind in (pb.NEED_KIND_QUESTION, pb.NEED_KIND_PAUSE):
                await self._unless_settled([need], self._answer(need))

    async def _waits(self, need: pb.Need) -> bool:
        if need.HasField("closed_at") or not need.approval_id:
            return not need.HasField("closed_at")
        with suppress(TerretError):
            request = GetApprovalRequest(approval_id=need.approval_id)
            self._requests[need.need_id] = approval = await persist(lambda: self._client.call(request, Approval))
            return approval.status == APPROVAL_STATUS_PENDING
        # Its session has been deleted.
        return False

    def _is_mine_to_decide(self, need: pb.Need) -> bool:
        return need.kind == pb.NEED_KIND_APPROVAL and not self._requests[need.need_id].waits_for_others

    def _lines(self, need: pb.Need, place: str = "") -> Lines:
        width, approval = self._screen.width, self._requests.get(need.need_id, Approval())
        requester = approval.requester * bool(approval.assessment.approvers)
        about = place, requester, need.agent, approval.workspace_name, need.approval_id or need.subject_id
        lines = [Text(), *paragraph(one_line(visible(" · ".join(filter(None, about)))), width, "dim")]
        if self._is_mine_to_decide(need):
            return lines + call_lines(approval, width)
        lines += question_lines(need.text, list(need.options), width)
        if need.kind == pb.NEED_KIND_CONFLICT:
            return lines + paragraph(f"See `terret tasks show {need.task_id}`.", width, "dim")
        if need.approval_id:
            whom = "It waits for approvers. " * approval.waits_for_others
            return lines + paragraph(f"{whom}See `terret approvals show {need.approval_id}`.", width, "dim")
        return lines

    async def _unless_settled(self, needs: list[pb.Need], asking: Coroutine[Any, Any, _Sending | None]) -> bool:
        """Says whether they are dealt with. What is chosen is sent whole, though its first part settles them."""

        async def elsewhere() -> _Sending | None:
            await self._settled({need.need_id for need in needs})
            return self._note("Settled elsewhere.")

        if sending := await first_of(asking, elsewhere()):
            try:
                await sending
            except TerretError as error:
                if error.kind is Kind.UNAUTHENTICATED:
                    raise
                await self._note(error.message, "red")
        return sending is not None

    async def _note(self, text: str, style: str = "dim") -> None:
        self._screen.print(paragraph(text, self._screen.width, style))

    async def _together(self, needs: list[pb.Need], more: int) -> _Sending | None:
        count, asking = len(needs), self._screen.asking
        choices = [("a", f"Approve all {count}"), ("o", "One at a time"), ("n", "No to all")]
        choices += [("r", "Refuse all, with a reason"), ("l", "Later")]
        title = f"Run the {count} calls above?" + f" ({more} more to follow)" * bool(more)
        choice = await asking.choose(title, choices, weighty="a", bell=False)
        if choice == "o":
            return None
        if choice == "l":
            return self._note("They still wait. `terret approvals list` has them.")
        approvals = [self._requests[need.need_id] for need in needs]
        shown = [pb.ShownApproval(approval_id=each.approval_id, digest=each.current_digest) for each in approvals]
        if choice == "a":
            return self._send_batch(pb.DecideApprovalsRequest(approve=shown), approvals)
        reason = await asking.text("What should they do instead?", expected=True) if choice == "r" else ""
        return self._send_batch(pb.DecideApprovalsRequest(deny=shown, reason=reason), approvals)

    async def _send_batch(self, request: pb.DecideApprovalsRequest, approvals: list[Approval]) -> None:
        answer = await persist(lambda: self._client.call(request, pb.DecideApprovalsResponse))
        for approval, outcome in zip(approvals, answer.outcomes, strict=True):
            await self._note(outcome_line(approval, outcome), "red" if outcome.error else "dim")

    async def _decide(self, approval: Approval) -> _Sending:
        asked = ApprovalRequested(approval_id=approval.approval_id, intent=approval.intent)
        asked.assessment.CopyFrom(approval.assessment)
        # It is shown to one who can decide it, even if that is as an approver.
        asked.assessment.approvers = 0
        request = await Decision(self._client, asked).ask(self._screen.asking, [], bell=False)
        if approves := isinstance(request, ApproveRequest):
            request.MergeFrom(ApproveRequest(digest=approval.current_digest))

        async def send() -> None:
            await persist(lambda: self._client.call(request, Approval))
            await self._note(f"{'Approved' if approves else 'Denied'}: {subject(approval)}")

        return send()

    async def _answer(self, need: pb.Need) -> _Sending:
        asking, answer = self._screen.asking, AnswerRunRequest(run_id=need.run_id)
        if need.kind == pb.NEED_KIND_QUESTION:
            options = {str(number): option for number, option in enumerate(need.options, 1)}
            title = "Type a number, or your own answer" if options else "Type your answer"
            typed = await asking.text(f"{title} (or nothing, to leave it for later)", bell=False)
            answer.text = options.get(typed, typed)
            choice = "y" if typed else "l"
        else:
            choice = await asking.choose("Go on?", [("y", "Yes"), ("n", "No, stop it"), ("l", "Later")], bell=False)

        async def send() -> None:
            if choice != "l":
                await self._client.call(answer if choice == "y" else CancelRunRequest(run_id=need.run_id), Run)
            done = f"Answered: {answer.text}" if answer.text else "It goes on."
            await self._note({"y": done, "n": "Stopped.", "l": "It still waits."}[choice])

        return send()
