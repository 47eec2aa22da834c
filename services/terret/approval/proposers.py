"""Calls the service behind a proposal, before and after a person's decision."""

from typing import Any

from terret.foundation.api import RPC_FOR
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1.approvals_pb2 import APPROVAL_STATUS_APPROVED, Approval
from terret.v1.memory_pb2 import CheckPreferenceProposalRequest, SettlePreferenceProposalRequest
from terret.v1.promotion_pb2 import CheckSkillProposalRequest, SettleSkillProposalRequest
from terret.v1.publishing_pb2 import CheckPublicationProposalRequest, SettlePublicationProposalRequest

MAX_EDIT_CHARACTERS = 500_000

# For each kind, two RPCs of the service that proposes it. The first refuses what could not be carried out. The second
# returns once the decision has had its effect. The service also follows ListDecisions, in case that call is lost.
# Both are made in the name of the proposal's owner, whoever decides.
_RPCS: dict[str, tuple[Any, Any]] = {
    "skill": (CheckSkillProposalRequest, SettleSkillProposalRequest),
    "preference": (CheckPreferenceProposalRequest, SettlePreferenceProposalRequest),
    "publication": (CheckPublicationProposalRequest, SettlePublicationProposalRequest),
}


def require_known(kind: str) -> None:
    if kind not in _RPCS:
        raise TerretError(Kind.INVALID, f"No service carries out proposals of the kind {kind[:60]!r}.")


async def check(peers: Peers, approval: Approval, edit: str) -> None:
    if len(edit) > MAX_EDIT_CHARACTERS:
        raise TerretError(Kind.TOO_LARGE, f"An edited text is at most {MAX_EDIT_CHARACTERS:,} characters.")
    if "\0" in edit:
        raise TerretError(Kind.INVALID, "The edited text holds a NUL character. Save it as UTF-8.")
    request = _RPCS[approval.proposal.kind][0](approval=approval, edit=edit)
    await peers.call(request, RPC_FOR[type(request)].response, Caller(approval.requester))


async def carry_out(peers: Peers, approval: Approval) -> None:
    request = _RPCS[approval.proposal.kind][1](approval=approval)
    try:
        await peers.call(request, RPC_FOR[type(request)].response, Caller(approval.requester))
    except TerretError as error:
        if not error.kind.retryable:
            raise
        # A denial has all the effect that anyone waits for.
        if approval.status == APPROVAL_STATUS_APPROVED:
            raise TerretError(error.kind, f"The approval is stored, and will take effect. {error.message}") from None
