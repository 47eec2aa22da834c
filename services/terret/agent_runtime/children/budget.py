"""One budget, and one pause for cost, for a run and all that it starts."""

from terret.agent_runtime.children.upward import SHARED_COST
from terret.agent_runtime.turn import Turn
from terret.foundation.db import through_outages


async def catch_up(turn: Turn) -> None:
    """Reads what other workers can change while this one has the run: the shared figures, and its label."""
    lease = turn.lease
    if not (turn.view.run.started.HasField("role") or turn.view.run.children.by_run):
        return
    row = await through_outages(
        lambda: turn.pool.fetchrow(
            f"""
            SELECT local_only_reason, shared_resumes, {SHARED_COST} - shared_excused_usd AS shared_usd,
                   $3 = ANY (ARRAY(SELECT run_tree($1))) AS in_tree
            FROM sessions LEFT JOIN runs payer ON payer.id = $1 WHERE sessions.id = $2
            """,
            *(turn.role.payer_run_id or lease.run_id, lease.session_id, lease.run_id),
        )
    )
    assert row
    turn.shared_resumes = row["shared_resumes"] or 0
    # A task that a run submitted spends from that run's budget, and pauses for its own cost.
    turn.shared_usd = row["shared_usd"] if row["in_tree"] else None
    await turn.writer.screen(reason=row["local_only_reason"])
