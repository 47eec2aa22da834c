"""An approval holds for the very call that a person was shown, and for no edit that opens more."""

from terret.v1 import approvals_pb2 as pb


def objection(call: pb.CheckCallRequest, approval: pb.Approval, needed: int = 0) -> str:
    """Why an approval does not cover this call, if it does not. `needed` is the approvers that it needs by now."""
    asked, now = approval.intent, call.intent
    same_call = (approval.run_id, approval.call_id, approval.digest) == (call.run_id, call.call_id, call.digest)
    if not same_call or call.arguments != (approval.edited_arguments or approval.arguments):
        return "The user's approval was for another call, so this one did not run."
    if approval.status != pb.APPROVAL_STATUS_APPROVED:
        return "The user has not approved this call, so it did not run."
    if len(approval.approved_by) < needed:
        return (
            "A team rule asks for more approvers than this call had, since the call was edited or the rule is new. "
            "It did not run. To put it to them, make the call again."
        )
    more = [opened for opened in now.opens if opened not in asked.opens]
    if now.secret and not (asked.secret and set(now.paths) <= set(asked.paths)):
        more.append("a file that may hold secrets")
    if now.host != asked.host:
        more.append(f"the host {now.host}")
    if (now.mcp.server, now.mcp.tool) != (asked.mcp.server, asked.mcp.tool):
        more.append(f"the tool {now.mcp.tool} of {now.mcp.server}")
    if now.unsandboxed and not asked.unsandboxed:
        more.append("running with no sandbox")
    if more:
        return f"The user's edit of this call opens more than they were shown, so it did not run: {'; '.join(more)}."
    return ""
