"""Whether a call goes ahead, waits for a person or is refused."""

from terret.v1.approvals_pb2 import (
    ACCESS_EDIT,
    ACCESS_READ,
    VERDICT_ALLOW,
    VERDICT_ASK,
    VERDICT_DENY,
    Intent,
    Verdict,
)
from terret.v1.common_pb2 import MODE_ACCEPT_ALL, MODE_ACCEPT_EDITS, MODE_PLAN, Mode


def judge(mode: Mode, intent: Intent) -> tuple[Verdict, str]:
    """Gives the verdict and its reason."""
    # Only the sandbox can hold a command to reading, so a claim counts for nothing once that is opened.
    reads = intent.access == ACCESS_READ and not intent.opens and not intent.unsandboxed
    if mode == MODE_PLAN and not reads:
        return VERDICT_DENY, "Plan mode changes nothing. Keep to reading, then give your plan as your answer."
    if concerns := _concerns(intent):
        return VERDICT_ASK, " ".join(concerns)
    if reads or mode == MODE_ACCEPT_ALL or (mode == MODE_ACCEPT_EDITS and intent.access == ACCESS_EDIT):
        return VERDICT_ALLOW, ""
    return VERDICT_ASK, "It changes a file." if intent.access == ACCESS_EDIT else "It can change the workspace."


def _concerns(intent: Intent) -> list[str]:
    """What needs a person in every mode."""
    concerns = []
    if intent.unsandboxed:
        concerns.append("There is no sandbox here, so it runs with all your rights (`terret doctor` says why).")
    if intent.opens:
        concerns.append(f"It opens {' and '.join(intent.opens)}.")
    if intent.secret:
        concerns.append("The file may hold secrets, which the model would see.")
    return concerns
