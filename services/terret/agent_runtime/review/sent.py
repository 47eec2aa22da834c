"""Plays a session's log up to one model call, and builds its request with the code that the loop uses."""

from collections.abc import AsyncIterator
from dataclasses import dataclass

from terret.agent_runtime.history import History, without_reasoning
from terret.agent_runtime.reply import request_for
from terret.agent_runtime.store.log import read_session
from terret.agent_runtime.summary import Summarising
from terret.agent_runtime.view import SessionView
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import RUN_KIND_COMPACT, Compacted, EpochStarted, Event
from terret.v1.models_pb2 import GenerateRequest
from terret.v1.run_review_pb2 import ModelInput, Sent
from terret.v1.runs_pb2 import Run


@dataclass(frozen=True)
class _Earlier:
    """A call's request, without a copy of it. A history only grows, though its last message can too."""

    epoch: EpochStarted
    history: History
    length: int
    last_text: str


def _ends_call(event: Event, run_kind: int) -> bool:
    # A model that fails in a run of compaction was sent a summary's request, of which nothing is stored.
    failed = event.HasField("model_failed") and run_kind != RUN_KIND_COMPACT
    return failed or event.HasField("message") or bool(event.compacted.summarised or event.run_finished.unanswered)


async def _call_ends(pool: Pool, run: Run) -> AsyncIterator[int]:
    async for event in read_session(pool, run.session_id, run.run_id, 0):
        if event.run_id != run.run_id or event.seq > run.last_seq:
            return
        if _ends_call(event, run.kind):
            yield event.seq


async def _play(pool: Pool, run: Run, seq: int) -> tuple[SessionView, _Earlier | None, Event | None]:
    """The session just before this event of the run, the latest call for a reply until then, and the event."""
    view, earlier = SessionView(), None
    async for event in read_session(pool, run.session_id, "", 0):
        if (event.run_id, event.seq) == (run.run_id, seq):
            return view, earlier, event
        if _ends_call(event, view.run.started.kind) and not event.HasField("compacted"):
            messages = view.history.messages
            earlier = _Earlier(view.epoch, view.history, len(messages), messages[-1].text)
        view.apply(event)
    return view, earlier, None


async def sent(pool: Pool, run: Run, step: int) -> Sent:
    """Step 0 is the latest."""
    ends = [seq async for seq in _call_ends(pool, run)]
    steps = len(ends)
    if not run.HasField("finished_at") and step in (0, steps + 1):
        view, earlier, _ = await _play(pool, run, run.last_seq + 1)
        if view.run_id == run.run_id and view.awaits_reply:
            found = _for_reply(view, earlier)
            found.MergeFrom(Sent(step=steps + 1, steps=steps + 1, unanswered=True))
            return found
    if not 0 < (step := step or steps) <= steps:
        has = f"has no step {step}. Its steps are 1 to {steps}" if steps else "has sent no model anything"
        raise TerretError(Kind.NOT_FOUND, f"Run {run.run_id} {has}.")
    view, earlier, end = await _play(pool, run, ends[step - 1])
    if end is None:
        raise TerretError(Kind.NOT_FOUND, f"Run {run.run_id} has been deleted.")
    found = _for_summary(view, end.compacted) if end.HasField("compacted") else _for_reply(view, earlier)
    found.MergeFrom(
        Sent(step=step, steps=steps, unanswered=end.HasField("model_failed") or end.run_finished.unanswered)
    )
    return found


def _input(request: GenerateRequest) -> ModelInput:
    return ModelInput(system=request.system, tools=request.tools, examples=request.examples, messages=request.messages)


def _for_summary(view: SessionView, change: Compacted) -> Sent:
    work = Summarising(view, change)
    requests = map(work.request, work.pieces, [work.opening, *change.drafts])
    return Sent(model=view.route.model, inputs=map(_input, requests), summary=True)


def _for_reply(view: SessionView, earlier: _Earlier | None) -> Sent:
    found = Sent(model=view.route.model, inputs=[_input(request_for(view))], tools_as_text=not view.epoch.native_tools)
    if earlier:
        found.same_system = earlier.epoch.system == view.epoch.system
        found.same_tools = earlier.epoch.tools == view.epoch.tools
        before = [without_reasoning(message) for message in earlier.history.messages[: earlier.length]]
        before[-1].text = earlier.last_text
        for old, new in zip(before, view.history.messages, strict=False):
            if old != without_reasoning(new):
                break
            found.same_messages += 1
    return found
