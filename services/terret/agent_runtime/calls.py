"""The one path for a tool call: validate, decide, wait if needed, record intent, execute, record the result."""

import asyncio
import hashlib
import time
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from terret.agent_runtime.attention import asker
from terret.agent_runtime.changes import change, settle
from terret.agent_runtime.children.wording import report
from terret.agent_runtime.hooks import around_calls as hooks
from terret.agent_runtime.instructions import instructions_for
from terret.agent_runtime.mcp.aliases import PREFIX
from terret.agent_runtime.mcp.calling import McpAccess
from terret.agent_runtime.research.access import ResearchAccess
from terret.agent_runtime.results import decider, denied, finished, refused
from terret.agent_runtime.run_state import Call
from terret.agent_runtime.skills.access import SkillAccess
from terret.agent_runtime.store import images
from terret.agent_runtime.store.log import read_output
from terret.agent_runtime.summary import clip
from terret.agent_runtime.tools.base import Malformed, Outcome, Parked, Plan, Question, Revealing, ToolContext
from terret.agent_runtime.tools.catalog import RUN_COMMANDS, validate
from terret.agent_runtime.tools.mcp import CALL
from terret.agent_runtime.trials.permission import check_in_trial
from terret.agent_runtime.turn import Turn, result_limit
from terret.agent_runtime.view import SessionView
from terret.agent_runtime.workspace.deadline import Lapsed
from terret.agent_runtime.workspace.limits import confined, workspace_rules
from terret.agent_runtime.workspace.sandbox import why_off
from terret.foundation import metrics, telemetry
from terret.foundation.db import through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.telemetry import log
from terret.foundation.tool_names import limiter
from terret.v1 import events_pb2 as pb
from terret.v1.approvals_pb2 import ACCESS_READ, VERDICT_ALLOW, VERDICT_ASK, CheckCallRequest, CheckCallResponse

MAX_PARALLEL_CALLS = 8
_TAIL_CHARACTERS = 1000

Step = Plan | Question | Outcome | Parked


def _next_calls(view: SessionView) -> list[Call]:
    """The open calls that need not wait. Only reads may pass a call that waits, and only one that reads."""
    calls = []
    for call in view.open_calls:
        if not call.waiting:
            calls.append(call)
        elif not (call.request and call.request.intent.access == ACCESS_READ) or call.request.intent.memory:
            break
    return calls


def must_wait(view: SessionView) -> bool:
    """Calls are open, and none can move until a person acts or something wakes one."""
    calls = view.open_calls
    return bool(calls) and calls[0].waiting and not any(call.decision for call in _next_calls(view))


async def advance_calls(turn: Turn) -> None:
    """Moves the first call on, along with the reads that follow it if it is a read itself."""
    first, *others = _next_calls(turn.view)
    # Read before any call looks at what it waits for, so that a wake-up which comes meanwhile is not lost.
    wakes = {call.called.call_id: call.wakes for call in (first, *others)}

    async def take(call: Call, step: Step) -> None:
        try:
            await _take(turn, call, step)
        except Parked as parked:
            call_id = call.called.call_id
            event = pb.CallParked(call_id=call_id, reason=parked.reason, until=parked.until, wakes=wakes[call_id])
            await turn.writer.append(pb.Event(call_parked=event))

    if first.started:
        await settle(turn, first, "The worker stopped")
        return
    step = await _prepare(turn, first)
    if not _reads(step):
        await take(first, step)
        return
    group = [(first, step)]
    for call in others[: MAX_PARALLEL_CALLS - 1]:
        if not _reads(step := await _prepare(turn, call)):
            break
        group.append((call, step))
    if len(group) == 1:
        await take(*group[0])
        return
    try:
        async with asyncio.TaskGroup() as tasks:
            for call, step in group:
                tasks.create_task(take(call, step))
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None


def close_calls(view: SessionView, cause: str) -> list[pb.Event]:
    """Results for the calls that had not begun when their run ended, since each call must have one."""
    text = f"{cause} before this call was done. It changed nothing."
    results = []
    for call in view.open_calls:
        if children := view.run.children.of_call(call.called.call_id):
            outcome = Outcome(f"{cause}, which stopped its agents.\n\n{report(children)}", "stopped", failed=True)
            results.append(finished(call, outcome, result_limit(view.window))[0])
        elif call.answer is not None:
            results.append(finished(call, _answer(call.answer), result_limit(view.window))[0])
        else:
            results.append(refused(call, pb.TOOL_STATUS_ERROR, text, "not done"))
    return results


def _answer(answer: pb.Answered) -> Outcome:
    if answer.unanswered:
        return Outcome(answer.text, "nobody answered")
    return Outcome(f"The user answered: {answer.text}", "answered")


def _reads(step: Step) -> bool:
    """Whether it may run beside other reads."""
    if not isinstance(step, Plan) or step.refusal or step.alone or step.intent.memory:
        return False
    return step.intent.access == ACCESS_READ


async def _prepare(turn: Turn, call: Call, edited: str = "") -> Step:
    """Checks a call without running it. An Outcome says why it cannot run."""
    call_id = call.called.call_id

    async def show(text: str) -> None:
        turn.output_tails[call_id] = (turn.output_tails.get(call_id, "") + text)[-_TAIL_CHARACTERS:]
        await turn.writer.show(pb.Event(tool_output=pb.ToolOutput(call_id=call_id, text=text)))

    skills, mcp = SkillAccess(turn), McpAccess(turn)
    context = ToolContext(
        workspace=turn.workspace,
        seen_files=turn.view.seen_files,
        max_result_bytes=result_limit(turn.view.window),
        show=show,
        read_output=partial(read_output, turn.pool, turn.lease.session_id, turn.view.results),
        skills=skills,
        scratchpad=lambda: turn.view.memory.scratchpad,
        has_memory=not turn.lease.trial,
        research=ResearchAccess(turn),
        mcp=mcp,
        turn=turn,
        call_id=call_id,
    )
    if call.called.name in RUN_COMMANDS and (off := await why_off(turn.workspace)):
        return _failure(call, TerretError(Kind.FORBIDDEN, off))
    called = pb.ToolCalled(name=call.called.name, arguments=edited) if edited else call.called
    offered = turn.view.epoch.tools
    # A model that searches for its tools may call one that it has found by its own name.
    by_alias = called.name.startswith(PREFIX) and any(spec.name in (called.name, CALL) for spec in offered)
    try:
        if by_alias and not called.cut_off:
            return await mcp.plan(called.name, called.arguments)
        try:
            tool, arguments = validate(called, offered)
        except TerretError as error:
            raise Malformed(error.kind, error.message) from None
        step = await skills.plan(tool, arguments, context)
    except Parked as parked:
        return parked
    except Malformed as error:
        return replace(_failure(call, error), malformed=not (edited or called.cut_off))
    except Revealing as error:
        failure = _failure(call, error)
        step = Plan(error.reading, lambda: asyncio.sleep(0, failure), refusal=True)
    except Exception as error:
        return _failure(call, error)
    if isinstance(step, Plan):
        step.intent.tool = "mcp" if step.intent.HasField("mcp") else tool.name
    return step


async def _take(turn: Turn, call: Call, step: Step) -> None:
    decision = call.decision
    if decision and not decision.approved:
        await turn.writer.append(denied(call, decision))
        return
    if decision and isinstance(step, Plan):
        if decision.digest != _digest(call, step):
            text = "What this call would do changed since the user was asked, so it did not run. Read the file again."
            step = Outcome(text, "changed since it was shown", failed=True)
        elif decision.arguments:
            step = await _prepare(turn, call, decision.arguments)
    if isinstance(step, Parked):
        raise step
    if isinstance(step, Outcome):
        await _record(turn, call, step)
    elif isinstance(step, Question):
        await _ask(turn, call, step)
    else:
        try:
            watch = hooks.Watch() if step.refusal else await hooks.before(turn, call, step.intent)
            if not (watch and (verdict := await _allowed(turn, call, step, watch.asks))):
                return
            began = datetime.now(UTC)
            with confined(verdict.unreadable, verdict.unchangeable):
                outcome = await _execute(turn, call, step, watch)
        except Lapsed:
            # If the lease is still ours, the loop comes back to this call, and never repeats one that began.
            await turn.workspace.deadline.renewed()
        else:
            await _record(turn, call, outcome, began)


async def _ask(turn: Turn, call: Call, question: Question) -> None:
    if call.answer is not None:
        await _record(turn, call, _answer(call.answer))
        return
    asked = pb.QuestionAsked(call_id=call.called.call_id, text=question.text, options=question.options)
    await turn.writer.append(pb.Event(question_asked=asked))
    if turn.lease.request.unattended:
        raise TerretError(
            Kind.CONFLICT, f"There is no terminal at which to answer the model's question: {question.text}"
        )


def _digest(call: Call, plan: Plan) -> str:
    intent = plan.intent.SerializeToString(deterministic=True)
    return hashlib.sha256(repr((call.called.name, call.called.arguments, plan.basis, intent)).encode()).hexdigest()


async def _allowed(turn: Turn, call: Call, plan: Plan, ask_because: str) -> CheckCallResponse | None:
    """Where the call may not run now, this stores its result or its request. An approved call is checked again."""
    called, lease, decision = call.called, turn.lease, call.decision or pb.ApprovalDecided()
    check = CheckCallRequest(
        run_id=lease.run_id,
        session_id=turn.rule_session_id,
        workspace_id=lease.workspace_id,
        workspace_name=lease.root.name,
        call_id=called.call_id,
        mode=lease.mode,
        local_only=lease.local_only,
        searches_approved=turn.view.run.started.searches_approved,
        asker=asker(turn.role),
        intent=plan.intent,
        ask_because=ask_because,
        arguments=decision.arguments or called.arguments,
        digest=decision.digest or _digest(call, plan),
        approval_id=decision.approval_id,
        workspace_rules=await workspace_rules(turn.workspace),
        limits=[] if plan.reads_skill else turn.limits,
    )
    answer = await (
        check_in_trial(check, lease.trial, turn.call) if lease.trial else turn.call(check, CheckCallResponse)
    )
    if answer.verdict == VERDICT_ALLOW:
        return answer
    if answer.verdict == VERDICT_ASK and not call.decision:
        request = pb.ApprovalRequested(
            call_id=called.call_id,
            approval_id=answer.approval_id,
            intent=plan.intent,
            reason=answer.reason,
            digest=answer.digest,
            assessment=answer.assessment,
        )
        await turn.writer.append(pb.Event(approval_requested=request))
    else:
        by = f" by {limiter(answer.refusing_skills)}" if answer.refusing_skills else ""
        await turn.writer.append(refused(call, pb.TOOL_STATUS_DENIED, answer.reason, f"not allowed{by}"))
    return None


async def _execute(turn: Turn, call: Call, plan: Plan, watch: hooks.Watch) -> Outcome:
    called = call.called
    labels, began = {telemetry.TOOL_NAME: plan.intent.tool}, time.monotonic()
    attributes = labels | {
        telemetry.OPERATION: "execute_tool",
        telemetry.TOOL_TYPE: "function",
        telemetry.TOOL_CALL: called.call_id,
    }

    async def run() -> Outcome:
        try:
            return await plan.run()
        except (Lapsed, Parked):
            raise
        except Exception as error:
            return _failure(call, error)

    hooked = partial(hooks.then_after, turn, call, watch.followed, run) if watch.followed else run
    with telemetry.span(f"execute_tool {plan.intent.tool}", attributes=attributes) as span:
        if plan.intent.access == ACCESS_READ:
            outcome = await hooked()
        else:
            outcome = await change(turn, call, plan.intent.summary, hooked, hooked=bool(watch.followed))
        if outcome.failed:
            labels[telemetry.ERROR_TYPE] = "tool_error"
            telemetry.fail(span, "tool_error")
        metrics.TOOL_DURATION.record(time.monotonic() - began, labels)
        return outcome


async def _record(turn: Turn, call: Call, outcome: Outcome, began: datetime | None = None) -> None:
    turn.output_tails.pop(call.called.call_id, None)
    limit = result_limit(turn.view.window)
    if call.decision and call.decision.arguments:
        edit = f"[{decider(call)} changed the arguments to: {clip(call.decision.arguments, limit // 3)}]"
        outcome = replace(outcome, text=f"{edit}\n{outcome.text}")
    event, whole = finished(call, outcome, limit)
    if began:
        event.tool_finished.began.FromDatetime(began)
    if outcome.pictures:
        await through_outages(lambda: images.put(turn.pool, turn.lease.session_id, outcome.pictures))
    problems: list[pb.Event] = []
    nested = [file.as_event(limit, problems) for file in await instructions_for(turn, outcome.folders, problems)]
    output = (call.called.call_id, whole) if whole else None
    await turn.writer.append(event, *nested, *problems, *outcome.events, output=output, effect=outcome.effect)


def _failure(call: Call, error: Exception) -> Outcome:
    if isinstance(error, TerretError):
        text = error.message
    else:
        log.error("tool failed", tool=call.called.name, exc_info=error)
        text = f"{call.called.name} failed: {error!r}"
    return Outcome(text, text.partition("\n")[0], failed=True)
