"""Holds an agent's file tools to the claims, and tells whoever has changed a file that another has claimed.

An agent that shares the holder's folder waits, unless the holder is a person or is waiting for it. One in a clone of
its own writes, and is told. So are a shell command and a person's own chat.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import timedelta

from terret.agent_runtime.claims import store
from terret.agent_runtime.claims.rules import PERSON, Claim, Wish, blockers, may_wait
from terret.agent_runtime.messages.store import waits_on
from terret.agent_runtime.run_state import Call
from terret.agent_runtime.tools.base import Outcome, Parked
from terret.agent_runtime.tools.wording import listed
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.undo.steps import written_by
from terret.agent_runtime.workspace.text import printable
from terret.foundation.db import Connection, Pool, as_text, through_outages

# The holder may be waiting for what the claims do not know of, such as an answer from the agent that waits for it.
MAX_WAIT = timedelta(minutes=5)
# Nothing wakes a run when a claim expires.
_LOOK_AGAIN = timedelta(seconds=30)
_LINEAGE = """
WITH RECURSIVE line AS (
    SELECT id, parent_run_id, task_id, 0 AS step FROM runs WHERE id = $1
    UNION ALL SELECT r.id, r.parent_run_id, r.task_id, step + 1 FROM runs r JOIN line ON r.id = line.parent_run_id
)
SELECT id, coalesce(task_id, '') AS task_id FROM line ORDER BY step
"""
_WAIT = """
INSERT INTO claim_waits AS w (run_id, call_id, owner, workspace_id, clone_id, path, lineage, label)
VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
ON CONFLICT (run_id) DO UPDATE
SET call_id = $2, path = $6, since = CASE WHEN w.call_id = $2 THEN w.since ELSE now() END RETURNING since, now()
"""


def _is_agent(turn: Turn) -> bool:
    role = turn.view.run.started.role
    return bool(role.task_id or role.parent_run_id)


async def lineage_of(database: Pool | Connection, run_id: str) -> list[str]:
    """The holder that a run writes as, and then those that it works for. A task's own runs write as the task."""
    runs = await database.fetch(_LINEAGE, run_id)
    in_task = [run for run in runs if run["task_id"]]
    if in_task:
        return [*(run["id"] for run in runs[: runs.index(in_task[-1])]), in_task[-1]["task_id"]]
    return [run["id"] for run in runs]


async def _lineage(turn: Turn) -> list[str]:
    remembered = turn.workspace.remembered
    if "lineage" not in remembered:
        remembered["lineage"] = await through_outages(lambda: lineage_of(turn.pool, turn.lease.run_id))
    return list(remembered["lineage"])


def _who(claim: Claim) -> str:
    return "the user" if claim.holder == PERSON else f'"{claim.label}" ({claim.holder})'


async def claim_for(turn: Turn, call: Call) -> Outcome | None:
    """Before a change. Raises Parked where the call is to wait, and gives its result where it may not."""
    if not _is_agent(turn) or (written := written_by(turn.workspace, call)) is None:
        return None
    lease, path, lineage = turn.lease, printable(written), await _lineage(turn)
    wish, label = Wish(lineage, path, lease.clone_id), turn.view.run.started.role.label or "an agent"

    async def ask() -> tuple[Parked | Outcome | None, bool]:
        taken = False
        async with turn.pool.acquire() as connection, connection.transaction():
            held = await store.current(connection, lease.workspace_id)
            answer = await _meet(connection, turn, call, held, wish, label) if blockers(held, wish) else None
            if not isinstance(answer, Parked):
                await connection.execute("DELETE FROM claim_waits WHERE run_id = $1", lease.run_id)
            # In a clone it also claims the workspace's file if that is free, which keeps other tasks from starting.
            for place in () if answer else {wish.clone_id, ""}:
                if not blockers(held, replace(wish, clone_id=place)):
                    claim = Claim(lineage[0], label, path, place)
                    taken |= await store.add(connection, lease.owner, lease.workspace_id, held, claim)
            return answer, taken

    answer, taken = await through_outages(ask)
    if taken:
        await turn.writer.bus.tell_of_change(lease.owner)
    if isinstance(answer, Parked):
        raise answer
    return answer


async def _meet(
    connection: Connection, turn: Turn, call: Call, held: list[Claim], wish: Wish, label: str
) -> Parked | Outcome:
    lease, found = turn.lease, blockers(held, wish)
    others = [
        store.wish_of(w) for w in await store.waits(connection, lease.workspace_id) if w["run_id"] != lease.run_id
    ]
    who, why = _who(found[0]), ""
    me = turn.role.task_id or lease.run_id
    if not may_wait(held, others, wish):
        why = ", which is waiting for you"
    elif any([await waits_on(connection, claim.holder, me) for claim in found]):
        why = ", which is waiting for your answer to a question"
    elif all(claim.holder != PERSON for claim in found):
        place = lease.owner, lease.workspace_id, wish.clone_id, wish.path
        values = lease.run_id, as_text(call.called.call_id), *place, wish.lineage, as_text(label)
        ((since, now),) = await connection.fetch(_WAIT, *values)
        if now < since + MAX_WAIT:
            return Parked(f"Waiting for {wish.path}, which {who} is changing", min(now + _LOOK_AGAIN, since + MAX_WAIT))
        why = f", which has not let go of it in {MAX_WAIT.seconds // 60} minutes"
    text = (
        f"{wish.path} was not changed: it is claimed by {who}{why}. Do not get around that with the shell. "
        "Finish what else you can, and say in your answer what is still to be changed in this file."
    )
    return Outcome(text, f"claimed by {who}", failed=True)


async def told(turn: Turn, outcome: Outcome, changed: Sequence[str]) -> Outcome:
    """After a change that no claim could stop: a person's, a command's, or one made in a clone."""
    lease = turn.lease
    held = await through_outages(lambda: store.live(turn.pool, lease.workspace_id))
    lineage, met = await _lineage(turn) if _is_agent(turn) else [PERSON], {}
    for path in changed:
        for place in {lease.clone_id, ""}:
            if found := blockers(held, Wish(lineage, path, place)):
                met[path] = found[0]
    if not met:
        return outcome
    text = f"Others are changing these too: {listed([f'{path}, claimed by {_who(c)}' for path, c in met.items()])}."
    advice = " Your changes will be merged with theirs, so keep them small." if lease.clone_id else ""
    return replace(outcome, text=f"{outcome.text}\n[{text}{advice}]", events=[*outcome.events, notice(text)])
