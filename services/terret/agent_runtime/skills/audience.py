"""Tells the skill service whose skills a run can have."""

from terret.agent_runtime.turn import Turn
from terret.v1.skill_disclosure_pb2 import SkillAudience


def audience(turn: Turn, model: str = "") -> SkillAudience:
    lease, trial = turn.lease, turn.lease.trial
    return SkillAudience(
        workspace_id=turn.rule_workspace_id,
        local_only=lease.local_only,
        model=model or turn.view.route.model,
        hidden=trial.skill_name if trial else "",
    )
