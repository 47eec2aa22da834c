"""Requests that need approvers other than their requester: who sees them, and whose approvals count."""

import hashlib

from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.v1.approvals_pb2 import APPROVAL_STATUS_PENDING, Approval
from terret.v1.options_pb2 import ROLE_APPROVER

_SHORT_DIGEST = 12


def is_approver(caller: Caller) -> bool:
    return caller.role >= ROLE_APPROVER and not caller.agent


def digest_with(digest: str, edit: str) -> str:
    return hashlib.sha256(f"{digest}\n{edit}".encode()).hexdigest() if edit else digest


def seen_by(approval: Approval, user: str) -> Approval:
    """Changes it in place. Its run and session stay private."""
    counted = user == approval.requester or user in approval.approved_by
    approval.waits_for_others = (
        approval.status == APPROVAL_STATUS_PENDING and approval.assessment.approvers > 0 and counted
    )
    if user != approval.requester:
        approval.run_id = approval.session_id = approval.call_id = approval.workspace_id = ""
    return approval


def check_approver(approval: Approval, user: str) -> None:
    if approval.assessment.approvers and user == approval.requester:
        whom = "an approver" if approval.assessment.approvers == 1 else "two approvers"
        raise TerretError(
            Kind.FORBIDDEN, f"This request needs {whom} other than you, though you can deny it. {approval.reason}"
        )


def edit_meant(approval: Approval, edit: str | None, seen: str) -> str:
    """The edit that an approval is for, or "" for the request as it was made.

    `edit` is the person's own, if they made one. `seen` is the digest that they were shown, if they say.
    """
    standing = approval.edited_arguments or approval.edited_text
    if edit == standing:
        return standing
    if seen and not (len(seen) >= _SHORT_DIGEST and approval.current_digest.startswith(seen.lower())):
        raise _changed(approval, "That is not the digest of this request as it now stands.")
    if edit is not None:
        return edit
    if seen:
        return standing
    if standing and approval.status == APPROVAL_STATUS_PENDING:
        raise _changed(approval, f"{approval.approved_by[0]} has edited this request.")
    return ""


def _changed(approval: Approval, why: str) -> TerretError:
    return TerretError(
        Kind.CONFLICT,
        f"{why} Nothing was approved. Read it with `terret approvals show {approval.approval_id}`, "
        "and approve with its digest.",
    )
