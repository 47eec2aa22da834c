"""Checks the reply that would end a run, and acts on the result.

"Nothing was found" is not sent back, since that would press the model to invent. Nor is an outage of the judge or the
research service: the run asks, and going on checks the same reply again. In shadow, the model's requests and the run's
status are as without the gate.
"""

import asyncio
from contextlib import aclosing

from terret.agent_runtime.grounding import wording
from terret.agent_runtime.grounding.readings import readings
from terret.agent_runtime.grounding.state import writers_fault
from terret.agent_runtime.reply import discard_draft
from terret.agent_runtime.research.wording import problems, still_down
from terret.agent_runtime.turn import Turn, note
from terret.foundation import live_settings
from terret.foundation.db import through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.usage import add_usage
from terret.v1 import grounding_parts_pb2 as pb
from terret.v1.events_pb2 import Event, RunPaused
from terret.v1.grounding_pb2 import CheckAnswerRequest, CheckProgress

# How long an enforced gate waits for a service that is restarting, and how long a shadow one may hold a run up.
_RESTART_SECONDS = 10
_SHADOW_SECONDS = 60


async def passes(turn: Turn) -> bool:
    """Says whether the run may end with its last reply. If not, the log now says what comes next."""
    run = turn.view.run
    if run.started.gate not in (pb.GATE_MODE_SHADOW, pb.GATE_MODE_ENFORCED):
        return True
    checked = run.gate.settled
    if checked and checked.action in (pb.GATE_ACTION_PASSED, pb.GATE_ACTION_RECORDED):
        return True
    if checked and checked.action == pb.GATE_ACTION_ABSTAINED:
        raise TerretError(Kind.CONFLICT, wording.abstention(checked.grounding))
    grounding = await _check(turn)
    if grounding.declined and (down := still_down(run.searches)):
        grounding.reason = f"A source was unavailable, so there may be an answer. {problems(down)}"
    action = _action(turn, grounding)
    checked = pb.AnswerChecked(
        message_id=run.gate.replies[-1].message_id,
        earlier_message_ids=[reply.message_id for reply in run.gate.replies[:-1]],
        action=action,
        grounding=grounding,
        usage=turn.take_usage(),
        summary=wording.summary(action, grounding),
    )
    events = [Event(answer_checked=checked)]
    # Without a note, a run that is let go on has the same reply checked again.
    if action in (pb.GATE_ACTION_SENT_BACK, pb.GATE_ACTION_ASKED) and writers_fault(grounding):
        events.append(note(wording.corrections(grounding)))
    if action == pb.GATE_ACTION_ASKED:
        events.append(Event(run_paused=RunPaused(text=wording.question(grounding))))
    await turn.writer.append(*events)
    return False


def _action(turn: Turn, grounding: pb.Grounding) -> pb.GateAction:
    run = turn.view.run
    if run.started.gate == pb.GATE_MODE_SHADOW:
        return pb.GATE_ACTION_RECORDED
    if grounding.decision == pb.GATE_DECISION_ANSWER:
        return pb.GATE_ACTION_PASSED
    if writers_fault(grounding) and run.gate.sent_back < live_settings.current().grounding.send_backs:
        return pb.GATE_ACTION_SENT_BACK
    if grounding.decision == pb.GATE_DECISION_ASK and not turn.lease.request.unattended:
        return pb.GATE_ACTION_ASKED
    return pb.GATE_ACTION_ABSTAINED


async def _check(turn: Turn) -> pb.Grounding:
    """An outage gives a result that cannot pass. A budget pauses an enforced run, as at any other call."""
    shadow, request = turn.view.run.started.gate == pb.GATE_MODE_SHADOW, await _request(turn)
    clock = asyncio.get_running_loop().time
    give_up = clock() + (0 if shadow else _RESTART_SECONDS)
    while True:
        try:
            async with asyncio.timeout(_SHADOW_SECONDS if shadow else None):
                return await _ask(turn, request)
        except TimeoutError:
            return pb.Grounding(decision=pb.GATE_DECISION_ASK, problem=f"The check took over {_SHADOW_SECONDS} s.")
        except TerretError as error:
            if error.kind is Kind.OVER_BUDGET and not shadow:
                await discard_draft(turn)
                raise
            if error.kind is Kind.TOO_LARGE:
                return pb.Grounding(decision=pb.GATE_DECISION_ABSTAIN, reason=error.message)
            if not error.kind.retryable or clock() >= give_up:
                return pb.Grounding(decision=pb.GATE_DECISION_ASK, problem=error.message)
        await asyncio.sleep(0.5)


async def _ask(turn: Turn, request: CheckAnswerRequest) -> pb.Grounding:
    request.local_only = turn.lease.local_only
    async with aclosing(turn.peers.stream(request, CheckProgress, turn.caller)) as parts:
        async for part in parts:
            if part.HasField("grounding"):
                return part.grounding
            add_usage(turn.used, part.usage)
    raise TerretError(Kind.UNAVAILABLE, "The research service stopped in the middle of the check.")


async def _request(turn: Turn) -> CheckAnswerRequest:
    view, run = turn.view, turn.view.run
    return CheckAnswerRequest(
        answer=run.gate.answer,
        question=run.started.prompt,
        sources=view.sources.values(),
        use_readings=not run.started.research,
        readings=[] if run.started.research else await through_outages(lambda: readings(turn)),
        named_model=view.route.model if view.route.choice.named else "",
        spender=turn.spender,
        session_id=turn.lease.session_id,
    )
