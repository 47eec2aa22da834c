"""`terret approvals`."""

import sys
import time
from pathlib import PurePath

from terret.cli.connection import connect
from terret.cli.listing import local_time, print_fields, print_json, print_list, remark
from terret.cli.terminal import find_terminal
from terret.cli.text import duration, one_line, shorten, visible
from terret.cli.wording import approvers, care
from terret.client import Client
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import (
    APPROVAL_STATUS_PENDING,
    REMEMBER_UNSPECIFIED,
    TIER_REVIEW,
    Approval,
    ApprovalStatus,
    ApproveRequest,
    DenyRequest,
    GetApprovalRequest,
    ListApprovalsRequest,
    ListApprovalsResponse,
    Remember,
)
from terret.v1.attention_pb2 import BatchOutcome, DecideApprovalsRequest, DecideApprovalsResponse, ShownApproval


def status(approval: Approval) -> str:
    return enum_name(ApprovalStatus, approval.status)


def subject(approval: Approval) -> str:
    intent = approval.intent
    subject = visible(f"$ {intent.command}" if intent.command else intent.summary).replace("\n", "\\n")
    return shorten(subject, 100)


def waits_for(approval: Approval) -> str:
    """Empty unless it waits for approvers."""
    if approval.status != APPROVAL_STATUS_PENDING:
        return ""
    return f"an approver besides {approval.approved_by[0]}" if approval.approved_by else approvers(approval.assessment)


def outcome_line(approval: Approval, outcome: BatchOutcome) -> str:
    if outcome.error:
        return f"Not decided: {subject(approval)}. {outcome.error}"
    if outcome.status == APPROVAL_STATUS_PENDING:
        return f"Approved, and waits for another approver: {subject(approval)}"
    return f"{enum_name(ApprovalStatus, outcome.status).capitalize()}: {subject(approval)}"


def _time_left(approval: Approval) -> str:
    waits = approval.status == APPROVAL_STATUS_PENDING and approval.HasField("expires_at")
    return f"in {duration(max(approval.expires_at.seconds - time.time(), 0))}" if waits else ""


async def list_approvals(everything: bool, run_id: str, limit: int, cursor: str, as_json: bool) -> None:
    async with connect() as client:
        request = ListApprovalsRequest(all=everything, run_id=run_id, limit=limit, cursor=cursor)
        page = await client.call(request, ListApprovalsResponse)
    header = ["APPROVAL", "ASKED", "STATUS", "EXPIRES", "TIER", "RUN", "REQUEST"]
    rows = [
        [
            each.approval_id,
            local_time(each.created_at),
            status(each),
            _time_left(each),
            care(each.assessment).upper() if each.assessment.tier == TIER_REVIEW else care(each.assessment),
            each.run_id,
            subject(each),
        ]
        for each in page.approvals
    ]
    if any(each.assessment.approvers for each in page.approvals):
        header[-2:-1] = "FROM", "WAITS FOR"
        for row, each in zip(rows, page.approvals, strict=True):
            waits = each.status == APPROVAL_STATUS_PENDING
            row[-2:-1] = each.requester, waits_for(each) or "you" * waits
    none = "No approvals yet." if everything else "Nothing waits for approval."
    print_list(page.approvals, header, rows, none, page.next_cursor, as_json)
    if rows and not as_json:
        remark("`terret approvals show APPROVAL` gives the whole diff, command or draft, and what it opens.")


async def show_approval(approval_id: str, as_json: bool) -> None:
    async with connect() as client:
        approval = await client.call(GetApprovalRequest(approval_id=approval_id), Approval)
    if as_json:
        print_json(approval)
        return

    from terret.cli.lines import FilePage
    from terret.cli.requests import call_lines, proposal_lines

    print_fields(
        {
            "Approval": approval.approval_id,
            "Status": status(approval),
            "Waits for": waits_for(approval),
            "From": approval.requester if approval.assessment.approvers else "",
            "Workspace": visible(approval.workspace_name),
            "Run": approval.run_id,
            "Asked": local_time(approval.created_at),
            "Expires": (left := _time_left(approval)) and f"{local_time(approval.expires_at)}, {left}",
            "Decided": local_time(approval.decided_at),
            "By": approval.decided_by and (" and ".join(approval.approved_by) or approval.decided_by),
            "Reason": approval.decision_reason,
            "Proposes": approval.proposal.subject_id,
        }
    )
    print()
    page = FilePage(sys.stdout)
    if approval.HasField("proposal"):
        page.print(proposal_lines(approval, page.width))
    else:
        page.print(call_lines(approval, page.width))
    if approval.waits_for_others:
        remark(f"\nIt waits for others. To deny it: terret approvals deny {approval.approval_id}")
    elif waits_for(approval):
        digest = f" --digest {approval.current_digest[:12]}" * (approval.current_digest != approval.digest)
        remark(f"\nTo decide: terret approvals approve {approval.approval_id}{digest}, or deny {approval.approval_id}")
    elif approval.status == APPROVAL_STATUS_PENDING and approval.HasField("proposal"):
        remark(
            f"\nTo decide: terret approvals approve|deny {approval.approval_id}. With approve, --edit changes it first."
        )


async def approve(approval_id: str, remember: str, arguments: str, edit: bool, digest: str) -> int:
    scope = enum_number(Remember, remember) if remember else REMEMBER_UNSPECIFIED
    request = ApproveRequest(approval_id=approval_id, remember=scope, arguments=arguments, digest=digest)
    async with connect() as client:
        approval = await (_approve_edited(client, request) if edit else client.call(request, Approval))
    if approval is None:
        remark("Nothing was edited, so the request still waits.")
        return 1
    edited = approval.edited_arguments
    print(
        f"Approved with edits: {shorten(visible(' '.join(edited.split())), 200)}"
        if edited
        else f"Approved{' with edits' * bool(approval.edited_text)}: {subject(approval)}"
    )
    if whom := waits_for(approval):
        print(f"It still waits for {whom}.")
    for rule in approval.assessment.remembers if remember else ():
        print(f"Remembered for this {remember}: {one_line(visible(rule))}")
    return 0


async def _approve_edited(client: Client, request: ApproveRequest) -> Approval | None:
    from terret.cli.editing import Edit, edit_proposal, kept_on_error
    from terret.cli.requests import call_lines
    from terret.cli.screen import Screen

    approval = await client.call(GetApprovalRequest(approval_id=request.approval_id), Approval)
    if approval.status != APPROVAL_STATUS_PENDING:
        raise TerretError(Kind.CONFLICT, f"This request no longer waits: it is {status(approval)}.")
    if approval.waits_for_others and not approval.approved_by:
        raise TerretError(Kind.FORBIDDEN, f"This request waits for {waits_for(approval)} other than you.")
    request.digest = request.digest or approval.current_digest
    if approval.HasField("proposal"):
        request.text = await edit_proposal(approval.edited_text or approval.proposal.text, approval.proposal.file_name)
        with kept_on_error(request.text, PurePath(approval.proposal.file_name).suffix):
            return await client.call(request, Approval) if request.text else None
    edit, terminal = Edit(approval), find_terminal()
    if terminal and edit.in_place:
        screen = Screen(terminal)
        screen.print(call_lines(approval, screen.width))
        request.arguments = await screen.run(edit.ask(screen.asking)) or ""
    else:
        request.arguments = await edit.in_editor(terminal)
    with kept_on_error(request.arguments, ".json"):
        return await client.call(request, Approval) if request.arguments else None


async def decide_several(named: list[str], approves: bool, reason: str = "") -> int:
    """Each is an id, which stands for the request as it was made, or `id:digest`."""
    ids = {approval_id: digest for approval_id, _, digest in (each.partition(":") for each in named)}
    async with connect() as client:
        approvals = [await client.call(GetApprovalRequest(approval_id=each), Approval) for each in ids]
        shown = [
            ShownApproval(
                approval_id=each.approval_id,
                digest=ids[each.approval_id] or (each.digest if approves else each.current_digest),
            )
            for each in approvals
        ]
        request = (
            DecideApprovalsRequest(approve=shown) if approves else DecideApprovalsRequest(deny=shown, reason=reason)
        )
        answer = await client.call(request, DecideApprovalsResponse)
    for approval, outcome in zip(approvals, answer.outcomes, strict=True):
        print(one_line(outcome_line(approval, outcome)))
    return int(any(outcome.error for outcome in answer.outcomes))


async def deny(approval_id: str, reason: str) -> None:
    async with connect() as client:
        approval = await client.call(DenyRequest(approval_id=approval_id, reason=reason), Approval)
    print(f"{status(approval).capitalize()}: {subject(approval)}")
