"""Waits for work within a deadline, for clients that cannot hold a stream open."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from terret.foundation.bus import Bus
from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import doze
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.subjects import CHANGED
from terret.gateway.door import Door
from terret.gateway.watch import Watches
from terret.v1.common_pb2 import STOP_REASON_LENGTH
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED, Event, ToolStatus, WatchRunRequest
from terret.v1.runs_pb2 import GetRunRequest, Run
from terret.v1.tasks_pb2 import TASK_STATUS_BLOCKED, TASK_STATUS_STUCK, GetTaskRequest, Task
from terret.v1.waiting_pb2 import RunProgress, WaitForRunRequest, WaitForTaskRequest

T = TypeVar("T")

_USUAL_SECONDS = 25
# Many clients and proxies give up after a minute.
_MOST_SECONDS = 50
_PAUSE_SECONDS = 0.2
# For a change that nobody tells of.
_RECHECK_SECONDS = 5
_ANSWER_CHARACTERS = 30_000
_STEPS = 40
_STEP_CHARACTERS = 300


class _Story:
    """What a run's log has come to so far."""

    def __init__(self, after_seq: int) -> None:
        self._after_seq = after_seq
        self.seq = 0
        self.finished = self._continues = False
        self._answer = self._check = ""
        self._steps: deque[str] = deque(maxlen=_STEPS)
        self._step_count = 0
        self._calls: dict[str, str] = {}
        # By the child's run, if any, and the call: the event's number, and a sentence.
        self._needs: dict[tuple[str, str], tuple[int, str]] = {}

    @property
    def has_news(self) -> bool:
        return self.finished or any(seq > self._after_seq for seq, _ in self._needs.values())

    def add(self, event: Event) -> None:
        self.seq = event.seq
        kind = event.WhichOneof("body") or ""
        body: Any = getattr(event, kind, None)
        match kind:
            case "message":
                self._answer = self._answer * self._continues + body.text
                self._continues = body.stop_reason == STOP_REASON_LENGTH
                self._step(body.text and f"Said: {body.text}")
            case "answer_checked":
                self._check = body.summary
            case "tool_called":
                self._calls[body.call_id] = f"{body.name} {_short(body.arguments, _STEP_CHARACTERS // 2)}"
            case "tool_finished":
                self._needs.pop(("", body.call_id), None)
                self._step(f"{self._calls.pop(body.call_id, '')}: {enum_name(ToolStatus, body.status)}. {body.summary}")
            case "notice":
                self._step(body.text)
            case "approval_requested":
                self._need("", approval=body)
            case "question_asked":
                self._need("", question=body)
            case "run_paused":
                self._need("", pause=body)
            case "child_asked":
                asked = {name: getattr(body, name) for name in ("approval", "question", "pause") if body.HasField(name)}
                self._need(body.child_run_id, **asked)
            case "approval_decided" | "answered":
                self._needs.pop(("", body.call_id), None)
            case "child_answered" | "child_finished":
                call_id = body.decision.call_id if kind == "child_answered" else ""
                self._needs = {
                    key: need
                    for key, need in self._needs.items()
                    if key[0] != body.child_run_id or call_id not in ("", key[1])
                }
            case "run_finished":
                self.finished = True
                self._needs.clear()

    def _step(self, text: str) -> None:
        if text and self.seq > self._after_seq:
            self._steps.append(_short(text.strip(), _STEP_CHARACTERS))
            self._step_count += 1

    def _need(self, child: str, approval: Any = None, question: Any = None, pause: Any = None) -> None:
        if approval:
            what = _short(approval.intent.command or approval.intent.summary, _STEP_CHARACTERS)
            text = f"A person must approve this, with `terret approvals approve {approval.approval_id}`: {what}"
        elif question:
            text = f"A person must answer this, in Terret: {_short(question.text, 2000)}"
        else:
            text = f"It has paused until a person lets it go on. {pause.text if pause else ''}"
        self._needs[child, getattr(approval or question, "call_id", "")] = self.seq, text

    def progress(self, run: Run, offset: int) -> RunProgress:
        # Until then a reply may be a draft, or a remark between two calls.
        answer = self._answer if run.status == RUN_STATUS_COMPLETED else ""
        end = offset + _ANSWER_CHARACTERS
        return RunProgress(
            finished=self.finished,
            answer=answer[offset:end],
            next_answer_offset=end if end < len(answer) else 0,
            answer_check=self._check,
            needs_person=[text for _, text in self._needs.values()],
            steps=self._steps,
            steps_left_out=self._step_count - len(self._steps),
            last_seq=self.seq,
            run=run,
        )


def _short(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[: most - 1]}…"


def _deadline(request: Any) -> float:
    seconds: int = request.seconds if request.HasField("seconds") else _USUAL_SECONDS
    if not 0 <= seconds <= _MOST_SECONDS:
        raise TerretError(Kind.INVALID, f"seconds must be from 0 to {_MOST_SECONDS}. To wait longer, ask again.")
    return asyncio.get_running_loop().time() + seconds


@dataclass(frozen=True)
class Waiting:
    peers: Peers
    bus: Bus
    watches: Watches
    door: Door

    def table(self) -> Handlers:
        return {WaitForRunRequest: self.for_run, WaitForTaskRequest: self.for_task}

    def _as_stream(self, source: AsyncGenerator[T], caller: Caller) -> AsyncGenerator[T]:
        """A wait counts as an open stream, and like one ends with its token."""
        return self.door.throttle.counted(self.door.streams.while_admitted(source, caller), caller)

    async def for_task(self, request: WaitForTaskRequest, caller: Caller) -> Task:
        looks, before = self._looks(request.task_id, caller, _deadline(request)), None
        async with aclosing(self._as_stream(looks, caller)) as tasks:
            async for task in tasks:
                held = task.needs_person or task.status in (TASK_STATUS_STUCK, TASK_STATUS_BLOCKED)
                if task.HasField("finished_at") or (held and before is False):
                    break
                before = held
        return task

    async def _looks(self, task_id: str, caller: Caller, deadline: float) -> AsyncGenerator[Task]:
        news, clock = asyncio.Event(), asyncio.get_running_loop().time

        async def hear(_change: object) -> None:
            news.set()

        async with self.bus.listen(CHANGED, hear, owner=caller.owner):
            while True:
                news.clear()
                yield await self.peers.call(GetTaskRequest(task_id=task_id), Task, caller)
                if clock() >= deadline:
                    return
                # A busy queue changes many times a second.
                await asyncio.sleep(_PAUSE_SECONDS)
                await doze(news, min(deadline - clock(), _RECHECK_SECONDS))

    async def for_run(self, request: WaitForRunRequest, caller: Caller) -> RunProgress:
        deadline, story = _deadline(request), _Story(request.after_seq)
        if min(request.after_seq, request.answer_offset) < 0:
            raise TerretError(Kind.INVALID, "after_seq and answer_offset cannot be negative.")
        ask = GetRunRequest(run_id=request.run_id)
        await self._follow(story, await self.peers.call(ask, Run, caller), caller, deadline)
        run = await self.peers.call(ask, Run, caller)
        if run.HasField("finished_at") and not story.finished:
            await self._follow(story, run, caller, deadline)
        return story.progress(run, request.answer_offset)

    async def _follow(self, story: _Story, run: Run, caller: Caller, deadline: float) -> None:
        """What is stored already is read whatever the deadline."""
        request = WatchRunRequest(run_id=run.run_id, after_seq=story.seq)
        events = self._as_stream(self.watches.watch_run(request, caller), caller)
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as limit, aclosing(events):
                async for event in events:
                    if event and event.seq:
                        story.add(event)
                    if story.seq >= run.last_seq:
                        if story.has_news:
                            return
                        limit.reschedule(deadline)
