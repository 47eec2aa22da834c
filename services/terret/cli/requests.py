"""How a request for approval and a question look."""

from rich.text import Text

from terret.cli.blocks import diff_lines, exact
from terret.cli.lines import Lines, fold, paragraph, prefixed, wrap
from terret.cli.text import visible
from terret.cli.wording import care
from terret.v1.approvals_pb2 import TIER_REVIEW, Approval, Assessment, Intent


def approval_lines(intent: Intent, reason: str, assessment: Assessment, width: int) -> Lines:
    """All that the call would do. Every line has the bar, so that no text in it can pass for Terret's own."""
    width -= 2
    lines = wrap(exact("Run a command" if intent.command else intent.summary.replace("\n", "\\n"), "bold"), width)
    for index, row in enumerate(intent.command.split("\n") if intent.command else []):
        lines += prefixed(fold(exact(row, "cyan"), width - 4), Text("  ↪ ", "dim"), Text("    " if index else "  $ "))
    for row in intent.mcp.arguments.split("\n") if intent.mcp.arguments else []:
        lines += prefixed(fold(exact(row, "cyan"), width - 4), Text("  ↪ ", "dim"), Text("    "))
    if intent.diff:
        lines += diff_lines(intent.diff, width)
    warnings = [f"Opens {opened}" for opened in intent.opens]
    if intent.unsandboxed:
        warnings.append("Runs without a sandbox, with all your access")
    if intent.secret:
        warnings.append("Touches a file that usually holds secrets")
    for warning in warnings:
        lines += paragraph(_spelled(warning), width, "bold yellow", "! ")
    review = assessment.tier == TIER_REVIEW
    for concern in assessment.concerns:
        lines += paragraph(_spelled(concern[:1].upper() + concern[1:]), width, "bold red" if review else "yellow", "! ")
    grade = Text(f" {care(assessment).upper()} ", "bold reverse red") if review else Text(care(assessment).capitalize())
    if why := [part for part in (grade, Text(_spelled(reason), "dim")) if part]:
        lines += wrap(Text(" · ", "").join(why), width)
    for index, rule in enumerate(assessment.remembers):
        lines += paragraph(_spelled(rule), width, "dim", " " * 13 if index else "To remember: ")
    return prefixed(lines, Text("┃ ", "red" if review else "yellow"))


def call_lines(approval: Approval, width: int) -> Lines:
    """An edit comes last, where the eye ends, since it is what would run."""
    lines = approval_lines(approval.intent, approval.reason, approval.assessment, width)
    if approval.edited_arguments:
        editor = approval.approved_by[0] if approval.approved_by else approval.decided_by
        edit = paragraph(f"Edited to this by {editor}, in place of the above:", width - 2, "bold yellow", "! ")
        edit += fold(exact(approval.edited_arguments.replace("\n", " "), "cyan"), width - 2)
        lines += [Text(), *prefixed(edit, Text("┃ ", "yellow"))]
    return lines


def proposal_lines(approval: Approval, width: int) -> Lines:
    """The text is numbered, so that none of it can pass for a note."""
    intent, proposal = approval.intent, approval.proposal
    width -= 2
    lines = wrap(exact(intent.summary.replace("\n", "\\n"), "bold"), width)
    if text := approval.edited_text or proposal.text:
        lines += [Text(), Text(_spelled(proposal.file_name) + ", as edited" * bool(approval.edited_text), "bold")]
        rows = text.removesuffix("\n").split("\n")
        lines += diff_lines("@@ -1 +1 @@\n" + "".join(f" {row}\n" for row in rows), width)
    if intent.diff and not approval.edited_text:
        lines += [Text(), Text("Changes", "bold"), *diff_lines(intent.diff, width)]
    for note in proposal.notes:
        lines += [Text(), Text(_spelled(note.heading), "bold")]
        for row in note.text.strip("\n").split("\n"):
            lines += prefixed(wrap(exact(row), width - 2) or [Text()], Text("  "))
    lines.append(Text())
    for concern in approval.assessment.concerns:
        lines += paragraph(_spelled(concern), width, "bold yellow", "! ")
    lines += paragraph(_spelled(approval.reason), width, "dim")
    return prefixed(lines, Text("┃ ", "yellow"))


def question_lines(text: str, options: list[str], width: int) -> Lines:
    lines = paragraph(text, width - 2, "bold")
    for number, option in enumerate(options, 1):
        lines += paragraph(option, width - 2, mark=f"  {number}. ", mark_style="cyan")
    return prefixed(lines, Text("┃ ", "cyan"))


def _spelled(text: str) -> str:
    return visible(text).replace("\n", "\\n")
