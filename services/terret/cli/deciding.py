"""The choices at a request for approval."""

from typing import TYPE_CHECKING

from terret.cli.editing import Edit
from terret.cli.text import shorten, visible
from terret.cli.wording import approvers
from terret.client import Client
from terret.v1 import approvals_pb2 as pb
from terret.v1.events_pb2 import ApprovalRequested

if TYPE_CHECKING:
    from terret.cli.asking import Asking

_REMEMBER = {"y": pb.REMEMBER_UNSPECIFIED, "s": pb.REMEMBER_SESSION, "w": pb.REMEMBER_WORKSPACE}
_GIVING_UP = [("n", "No, do not run it"), ("r", "No, with a reason")]


class Decision:
    def __init__(self, client: Client, asked: ApprovalRequested) -> None:
        self._client = client
        self._asked = asked
        self._edit: Edit | None = None

    async def ask(self, asking: "Asking", details: list[str], bell: bool = True) -> pb.ApproveRequest | pb.DenyRequest:
        intent, assessment, approval_id = self._asked.intent, self._asked.assessment, self._asked.approval_id
        if whom := approvers(assessment):
            title = f"Waiting for {whom} other than you. The run goes on by itself once it is decided."
            choice = await asking.choose(title, _GIVING_UP, weighty="n", bell=False)
            return await self._deny(asking, choice)
        review = assessment.tier == pb.TIER_REVIEW
        title = "Run this command?" if intent.command else f"{shorten(visible(intent.summary), 200)}?"
        if details := ["needs review"] * review + details:
            title += f" ({', '.join(details)})"
        choices = [("y", "Yes")]
        if assessment.remembers:
            choices += [("s", "Yes, and remember for this session"), ("w", "Yes, and remember for this workspace")]
        choices += [("e", "Edit, then approve"), ("n", "No"), ("r", "No, with a reason")]
        again = False
        while True:
            choice = await asking.choose(title, choices, weighty="swy" if review else "sw", bell=bell and not again)
            if choice in _REMEMBER:
                return pb.ApproveRequest(approval_id=approval_id, remember=_REMEMBER[choice])
            if choice != "e":
                return await self._deny(asking, choice)
            if self._edit is None:
                self._edit = Edit(await self._client.call(pb.GetApprovalRequest(approval_id=approval_id), pb.Approval))
            if arguments := await self._edit.ask(asking):
                return pb.ApproveRequest(approval_id=approval_id, arguments=arguments)
            again = True

    async def _deny(self, asking: "Asking", choice: str) -> pb.DenyRequest:
        reason = await asking.text("What should it do instead?", expected=True) if choice == "r" else ""
        return pb.DenyRequest(approval_id=self._asked.approval_id, reason=reason)
