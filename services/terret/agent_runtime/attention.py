"""Tells the approval service of questions and pauses, and answers what it asks about the agents."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from terret.agent_runtime.store import inbox
from terret.agent_runtime.turn import Turn
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.errors import TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import attention_pb2 as pb
from terret.v1.agent_parts_pb2 import AgentRole
from terret.v1.approvals_pb2 import Asker
from terret.v1.events_pb2 import Answered, Event

_NOBODY = "Nobody answered. Use your judgement, and say in your final answer what you assumed. This approves nothing."
_CHAT_SECONDS = 1
# A task is also at work between its runs, and at a pause that the queue may yet end by itself.
_SURVEY = """
WITH open AS (SELECT * FROM runs WHERE owner = $1 AND finished_at IS NULL),
     queue AS (SELECT * FROM tasks WHERE owner = $1 AND finished_at IS NULL AND status NOT IN ('queued', 'blocked'))
SELECT (SELECT count(*) FROM open WHERE status <> 'waiting' AND (task_id <> '' OR parent_run_id <> '')) + (
           SELECT count(*) FROM queue LEFT JOIN open ON open.id = run_id
           WHERE queue.status = 'running' AND (open.id IS NULL OR question = '' AND last_seq <> looked_at)
              OR queue.status = 'checking' AND (approval_id IS NULL OR decision IS NOT NULL)
       ) AS at_work,
       ARRAY(SELECT id FROM open WHERE question IS NOT NULL UNION ALL SELECT id FROM queue WHERE status = 'stuck')
       AS waiting
"""


def asker(role: AgentRole) -> Asker:
    record = role.agent.record
    return Asker(
        in_background=bool(role.task_id or role.parent_run_id),
        agent=role.label,
        task_id=role.task_id or role.under_task_id,
        # As in assignment: the middle of the interval, which a short record keeps near a half.
        reliability=(record.low + record.high) / 2 if record.successes + record.failures else None,
        may_proceed=role.may_proceed,
    )


async def raise_question(turn: Turn) -> None:
    """Before the run gives up its lease, so that a successor does it if this worker dies."""
    run, lease = turn.view.run, turn.lease
    request = pb.RaiseNeedRequest(
        subject_id=lease.run_id,
        round=run.asks,
        run_id=lease.run_id,
        session_id=turn.rule_session_id,
        local_only=lease.local_only,
        asker=asker(turn.role),
    )
    if run.paused:
        request.kind, request.text = pb.NEED_KIND_PAUSE, run.paused.text
    elif asked := next((call.asked for call in turn.view.open_calls if call.asked and call.answer is None), None):
        request.kind, request.text, request.call_id = pb.NEED_KIND_QUESTION, asked.text, asked.call_id
        request.options.extend(asked.options)
    else:
        return
    if request.asker.in_background:
        await turn.call(request, pb.RaiseNeedResponse)
        return
    # The chat has asked already, and its answer must not wait for a service that is down.
    with suppress(TerretError, TimeoutError):
        async with asyncio.timeout(_CHAT_SECONDS):
            await turn.peers.call(request, pb.RaiseNeedResponse, turn.caller)


@dataclass(frozen=True)
class AttentionHandlers:
    pool: Pool
    bus: Bus

    def table(self) -> Handlers:
        return {pb.SurveyAgentsRequest: self.survey, pb.LetProceedRequest: self.let_proceed}

    async def survey(self, _request: pb.SurveyAgentsRequest, caller: Caller) -> pb.SurveyAgentsResponse:
        row = await self.pool.fetchrow(_SURVEY, caller.owner)
        return pb.SurveyAgentsResponse(**dict(row or {}))

    async def let_proceed(self, request: pb.LetProceedRequest, caller: Caller) -> pb.LetProceedResponse:
        """It closes a question as an answer does, and so can reach neither a pause nor an approval."""
        event = Event(answered=Answered(call_id=request.call_id, text=_NOBODY, unanswered=True))
        async with self.pool.acquire() as connection, connection.transaction():
            closed = await connection.fetchval(
                "UPDATE runs SET question = NULL WHERE id = $1 AND owner = $2 AND question = $3 AND $3 <> ''"
                " RETURNING true",
                *(request.run_id, caller.owner, request.call_id),
            )
            posted = await inbox.post(connection, caller.owner, request.run_id, event) if closed else None
        if posted:
            await posted.announce(self.bus)
        return pb.LetProceedResponse(proceeded=posted is not None)
