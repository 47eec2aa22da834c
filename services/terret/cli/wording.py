"""One-line wordings that the transcript, the lists and an export share."""

from terret.cli.text import one_line, round_tokens, shorten
from terret.foundation.codec import enum_name
from terret.v1.approvals_pb2 import Assessment, Risk, Tier
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import ApprovalDecided, Compacted, MadeLocalOnly, SkillActivated, SkillDropped, SkillReason
from terret.v1.runs_pb2 import Run
from terret.v1.sessions_pb2 import ActiveSkill

_WHY = {
    "named": "you named it",
    "pinned": "pinned",
    "loaded": "the model loaded it",
    "guessed": "the best match for the request",
    "trial": "the draft on trial",
}


def compaction(compacted: Compacted) -> str:
    before, after = round_tokens(compacted.tokens_before), round_tokens(compacted.tokens_after)
    how = "summarised" if compacted.summarised else "old tool output dropped"
    return f"Compacted the context: {before} → {after} tokens ({how})"


def made_local_only(made: MadeLocalOnly) -> str:
    return f"{made.reason} From here on the session uses only local models, and no network."


def activation(activated: SkillActivated) -> str:
    content = activated.content
    why = "its new version" if activated.updated else _WHY.get(enum_name(SkillReason, activated.why), "")
    only = "" if activated.updated else shorten(", ".join(content.allowed_tools), 60)
    return one_line(" · ".join(filter(None, [f"Skill {content.skill.name}", why, only and f"tools: only {only}"])))


def dropping(dropped: SkillDropped) -> str:
    return one_line(f"Dropped the skill {dropped.skill.name}" + ("" if dropped.by_user else f": {dropped.reason}"))


def active_skill(active: ActiveSkill) -> str:
    return f"{_WHY.get(enum_name(SkillReason, active.why), '')}, ~{active.tokens:,} tokens"


def verdict(decided: ApprovalDecided, *, named: bool = False) -> str:
    if decided.expired:
        return "Expired: nobody decided in time, which is a denial"
    word = "Denied" if not decided.approved else "Approved with edits" if decided.arguments else "Approved"
    word += f" by {decided.decided_by}" * named
    return f"{word}: {decided.reason}" if decided.reason else word


def approvers(assessment: Assessment) -> str:
    """Empty where the requester decides."""
    return {0: "", 1: "an approver"}.get(assessment.approvers, "two approvers")


def care(assessment: Assessment) -> str:
    """Such as "confirm, low risk"."""
    risk = enum_name(Risk, assessment.risk)
    return ", ".join(filter(None, [enum_name(Tier, assessment.tier), risk and f"{risk} risk"]))


def steering(run: Run) -> str:
    mode = enum_name(Mode, run.mode)
    return f"The session is busy, so this is steering {run.run_id}, which keeps its model and its mode, {mode}."
