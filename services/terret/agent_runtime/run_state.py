"""Where a run stands. The view keeps this up to date from the log."""

import time
from collections import Counter, deque
from dataclasses import dataclass, field
from typing import Any

from terret.agent_runtime.children.state import Children
from terret.agent_runtime.grounding.state import GateState
from terret.agent_runtime.hooks.state import HookLog
from terret.v1 import events_pb2 as pb
from terret.v1.facts_pb2 import UsersWords

# A cycle of up to this many steps, with the same calls and results each time, is a loop after this many rounds.
_LONGEST_CYCLE = 3
LOOP_ROUNDS = 5
MAX_CUT_REPLIES = 3


@dataclass
class Totals:
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    estimated: bool = False
    unpriced: bool = False
    changed_files: set[str] = field(default_factory=set)

    def add(self, event: pb.Event) -> None:
        match event.WhichOneof("body"):
            case "message" | "message_reset" | "compacted" | "answer_checked" as kind:
                self._count(getattr(event, kind).usage)
            case "hook_ran" | "tool_finished" as kind:
                self.changed_files.update(getattr(event, kind).changed_files)
            case "child_finished":
                self._count(event.child_finished.result)
                self.changed_files.update(event.child_finished.result.changed_files)

    def _count(self, usage: Any) -> None:
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self.cost_usd += usage.cost_usd
        self.estimated |= usage.estimated
        self.unpriced |= usage.unpriced


@dataclass
class Call:
    """A tool call of the latest message, and how far it has come."""

    called: pb.ToolCalled
    request: pb.ApprovalRequested | None = None
    decision: pb.ApprovalDecided | None = None
    asked: pb.QuestionAsked | None = None
    answer: pb.Answered | None = None
    started: bool = False
    result: pb.ToolFinished | None = None
    parking: pb.CallParked | None = None
    wakes: int = 0

    @property
    def parked(self) -> pb.CallParked | None:
        """Nothing has happened since it found that it must wait."""
        parking = self.parking
        if parking is None or parking.wakes != self.wakes:
            return None
        return None if parking.HasField("until") and parking.until.ToMicroseconds() / 1e6 <= time.time() else parking

    @property
    def waiting(self) -> bool:
        for_person = (self.request is not None and self.decision is None) or bool(self.asked and not self.answer)
        return for_person or self.parked is not None


@dataclass
class Failure:
    failed: pb.ModelFailed
    # In seconds since 1970.
    at: float
    # No model has replied since, and no person has let the run go on.
    fresh: bool = True


@dataclass
class RunState:
    started: pb.RunStarted = field(default_factory=pb.RunStarted)
    routed: bool = False
    # Each model's latest failure, oldest first, and the one that no other model has taken over from yet.
    failures: dict[str, Failure] = field(default_factory=dict)
    stranded_by: pb.ModelFailed | None = None
    # The run has left the model that it was exploring.
    explored: bool = False
    # What the user has asked for in this run, and its place in the history, or -1 once that is summarised.
    requests: list[str] = field(default_factory=list)
    request_at: int = 0
    # The ids of the images that the user sent or attached with it.
    images: list[str] = field(default_factory=list)
    said: UsersWords = field(default_factory=UsersWords)
    # Messages that the model has not been given yet.
    steers: list[pb.Steered] = field(default_factory=list)
    # The model's latest message, for as long as nothing has followed it.
    last_word: pb.AssistantMessage | None = None
    # Messages begun and then finished or discarded. It numbers the next one.
    attempts: int = 0
    # Model calls since the start or the last pause, and the cost before them.
    steps: int = 0
    excused_usd: float = 0.0
    # A hash of each recent step's calls and results.
    recent: deque[int] = field(default_factory=lambda: deque(maxlen=_LONGEST_CYCLE * LOOP_ROUNDS))
    # In a row: replies that the output limit cut off, and compactions that did too little.
    cut_replies: int = 0
    futile_compactions: int = 0
    # The history has not grown since it was last compacted.
    just_compacted: bool = False
    paused: pb.RunPaused | None = None
    # Its questions and pauses so far.
    asks: int = 0
    # How often a person has let it go on from a budget's limit.
    resumes: int = 0
    # The model that wrote the latest reply, and each model's tool calls.
    replier: str = ""
    calls: Counter[str] = field(default_factory=Counter)
    malformed_calls: Counter[str] = field(default_factory=Counter)
    # The tools that have had a well-formed call, and how each search for sources went.
    tools_tried: set[str] = field(default_factory=set)
    searches: list[pb.Searched] = field(default_factory=list)
    # The id of the reply that was kept as the run's report.
    reported: str = ""
    cancelled: bool = False
    children: Children = field(default_factory=Children)
    # The model is needed before its child agents are done.
    interrupted: bool = False
    # The session has come to be part of a team since its tools were chosen.
    lacks_team_tools: bool = False
    notices: set[str] = field(default_factory=set)
    gate: GateState = field(default_factory=GateState)
    hooks: HookLog = field(default_factory=HookLog)
    totals: Totals = field(default_factory=Totals)

    @property
    def fresh_failures(self) -> list[pb.ModelFailed]:
        return [failure.failed for failure in self.failures.values() if failure.fresh]

    def age_failures(self) -> None:
        for failure in self.failures.values():
            failure.fresh = False

    @property
    def looping(self) -> bool:
        steps = list(self.recent)
        return any(
            steps[-size * LOOP_ROUNDS :] == steps[-size:] * LOOP_ROUNDS
            for size in range(1, _LONGEST_CYCLE + 1)
            if steps
        )
