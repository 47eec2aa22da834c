"""The chat's word about skills and preferences that wait for a decision."""

from terret.cli.text import one_line
from terret.client import Client
from terret.foundation.errors import TerretError
from terret.v1.approvals_pb2 import ListApprovalsRequest, ListApprovalsResponse


class ProposalNews:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._told: set[str] = set()

    async def fetch(self) -> str:
        """Empty unless a proposal waits that this chat has not spoken of."""
        return "\n".join(filter(None, [await self._of_kind(kind) for kind in ("skill", "preference")]))

    async def _of_kind(self, kind: str) -> str:
        try:
            page = await self._client.call(ListApprovalsRequest(kind=kind), ListApprovalsResponse)
        except TerretError:
            # Nothing depends on it, and the next look may succeed.
            return ""
        waiting = {approval.proposal.subject_id for approval in page.approvals}
        if waiting <= self._told:
            return ""
        self._told |= waiting
        if len(waiting) > 1:
            return f"{len(waiting)}{'+' * bool(page.next_cursor)} {kind}s wait for review: terret approvals list"
        return f"A new {kind} waits for review: terret approvals show {one_line(page.approvals[0].approval_id)}"
