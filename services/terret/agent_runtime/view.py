"""What a session's log amounts to: the conversation that the model sees, and where the run stands."""

from collections import deque
from dataclasses import dataclass, field

from terret.agent_runtime.history import History, compacted, without_reasoning
from terret.agent_runtime.meter import Meter
from terret.foundation.tokens import estimate_tokens
from terret.v1 import events_pb2 as pb
from terret.v1.common_pb2 import MODE_PLAN, STOP_REASON_LENGTH
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER, ChatMessage, ToolCall

# A cycle of up to this many steps, with the same calls and results each time, is a loop after this many rounds.
_LONGEST_CYCLE = 3
LOOP_ROUNDS = 5


def _with_input(text: str, piped: str) -> str:
    return f"{text}\n\n<input>\n{piped}\n</input>" if piped else text


@dataclass
class Totals:
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    estimated: bool = False
    unpriced: bool = False
    changed_files: set[str] = field(default_factory=set)

    def add(self, event: pb.Event) -> None:
        kind = event.WhichOneof("body")
        usage = getattr(event, kind).usage if kind in ("message_reset", "compacted") else event.message.usage
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens
        self.cost_usd += usage.cost_usd
        self.estimated |= usage.estimated
        self.unpriced |= usage.unpriced
        self.changed_files.update(event.tool_finished.changed_files)


@dataclass
class Call:
    """A tool call of the latest message, and how far it has come."""

    called: pb.ToolCalled
    request: pb.ApprovalRequested | None = None
    decision: pb.ApprovalDecided | None = None
    asked: bool = False
    answer: str | None = None
    started: bool = False
    result: pb.ToolFinished | None = None

    @property
    def waiting(self) -> bool:
        return (self.request is not None and self.decision is None) or (self.asked and self.answer is None)


@dataclass
class RunState:
    started: pb.RunStarted = field(default_factory=pb.RunStarted)
    routed: bool = False
    # What the user has asked for in this run, and its place in the history, or -1 once that is summarised.
    requests: list[str] = field(default_factory=list)
    request_at: int = 0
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
    paused: bool = False
    cancelled: bool = False
    notices: set[str] = field(default_factory=set)
    totals: Totals = field(default_factory=Totals)

    @property
    def looping(self) -> bool:
        steps = list(self.recent)
        return any(
            steps[-size * LOOP_ROUNDS :] == steps[-size:] * LOOP_ROUNDS
            for size in range(1, _LONGEST_CYCLE + 1)
            if steps
        )


class SessionView:
    """Takes each event once, in order. Within an epoch, a message that has been sent never changes."""

    def __init__(self) -> None:
        # The last event applied.
        self.run_id = ""
        self.seq = 0
        self.run = RunState()
        self.route = pb.RouteChosen()
        # The model's window, or less once the provider has refused a request that should have fitted.
        self.window = 0
        self.meter = Meter()
        # Where in the log each finished call's result is.
        self.results: dict[str, tuple[str, int]] = {}
        # The latest undo, redo or restore that the model has been told of.
        self.told_of_operation = ""
        self._calls: dict[str, Call] = {}
        # Text that arrived while calls were open. Providers want each result straight after its call.
        self._held: list[str] = []
        self._forget()

    def _forget(self) -> None:
        self.epoch = pb.EpochStarted()
        self.prefix_tokens = 0
        self.history = History()
        self.seen_files: dict[str, str] = {}
        # The digest of each instruction file as the model has it, and the text of those outside the system prompt.
        self.instructions: dict[str, str] = {}
        self.appended_instructions: dict[str, str] = {}
        self.todos: list[pb.Todo] = []
        self.denials: list[str] = []
        # The model was last told that it is only to plan.
        self.planning = False

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self._calls.values() if call.result is None]

    @property
    def estimate(self) -> int:
        """Of the next request, by its length alone."""
        return self.prefix_tokens + self.history.tokens

    @property
    def tokens(self) -> int:
        """Of the next request, as the provider is likely to count them."""
        return self.meter.count(self.estimate)

    def apply(self, event: pb.Event) -> None:
        self.run_id, self.seq = event.run_id, event.seq
        kind = event.WhichOneof("body")
        if handle := getattr(self, f"_on_{kind}", None):
            handle(getattr(event, kind))
        self.run.totals.add(event)

    def _on_run_started(self, started: pb.RunStarted) -> None:
        self.run = RunState(started, request_at=len(self.history.messages))
        if started.kind == pb.RUN_KIND_RESET:
            self._forget()
        elif started.kind != pb.RUN_KIND_COMPACT:
            self.run.requests.append(text := _with_input(started.prompt, started.input))
            self.history.add(ChatMessage(speaker=SPEAKER_USER, text=text))

    def _on_steered(self, steered: pb.Steered) -> None:
        self.run.steers.append(steered)

    def _on_route_chosen(self, route: pb.RouteChosen) -> None:
        if (route.model, route.context) != (self.route.model, self.route.context):
            self.window = route.context
            self.meter = Meter()
        self.route = route
        self.run.routed = True
        if self.run.requests:
            self.planning = self.run.started.mode == MODE_PLAN

    def _on_epoch_started(self, epoch: pb.EpochStarted) -> None:
        self.epoch = epoch
        tools = (tool.name + tool.description + tool.parameters for tool in epoch.tools)
        self.prefix_tokens = estimate_tokens(epoch.system) + sum(20 + estimate_tokens(tool) for tool in tools)
        self.instructions.update(epoch.instructions)
        for path in epoch.instructions:
            self.appended_instructions.pop(path, None)
        self.history = History(map(without_reasoning, self.history.messages))

    def _on_compacted(self, change: pb.Compacted) -> None:
        before, run = self.history.tokens, self.run
        self.history = History(compacted(self.history.messages, change))
        self.meter = self.meter.without(before - self.history.tokens)
        self.window = change.window
        if change.summarised:
            run.request_at = run.request_at - change.summarised + 1 if run.request_at >= change.summarised else -1
        run.futile_compactions = run.futile_compactions + 1 if change.futile else 0
        run.just_compacted = True

    def _on_context_added(self, added: pb.ContextAdded) -> None:
        text = added.text
        if added.kind == pb.CONTEXT_KIND_INSTRUCTIONS:
            self.instructions[added.path] = added.digest
            self.appended_instructions[added.path] = text
        elif added.kind == pb.CONTEXT_KIND_ATTACHMENT:
            self.seen_files[added.path] = added.digest
        elif added.kind == pb.CONTEXT_KIND_RESTORED:
            self.told_of_operation = added.digest
        elif added.kind == pb.CONTEXT_KIND_STEERING:
            steer = self.run.steers.pop(0)
            self.run.requests.append(text := _with_input(steer.text, steer.input))
            self.run.recent.clear()
        self._tell(text)

    def _on_message(self, message: pb.AssistantMessage) -> None:
        run = self.run
        run.last_word = message
        run.attempts += 1
        run.steps += 1
        run.cut_replies = run.cut_replies + 1 if message.stop_reason == STOP_REASON_LENGTH else 0
        run.just_compacted = False
        if not message.usage.estimated:
            self.meter.correct(self.estimate, message.usage.input_tokens)
        self.history.add(
            ChatMessage(
                speaker=SPEAKER_ASSISTANT,
                text=message.text,
                reasoning=message.reasoning,
                provider_data=message.provider_data,
            )
        )

    def _on_message_reset(self, _reset: pb.MessageReset) -> None:
        self.run.attempts += 1

    def _on_tool_called(self, called: pb.ToolCalled) -> None:
        self.run.last_word = None
        self._calls[called.call_id] = Call(called)
        self.history.add_call(
            ToolCall(
                call_id=called.call_id, name=called.name, arguments=called.arguments, provider_data=called.provider_data
            )
        )

    def _on_approval_requested(self, request: pb.ApprovalRequested) -> None:
        self._calls[request.call_id].request = request

    def _on_approval_decided(self, decision: pb.ApprovalDecided) -> None:
        if call := self._calls.get(decision.call_id):
            call.decision = decision

    def _on_question_asked(self, question: pb.QuestionAsked) -> None:
        self._calls[question.call_id].asked = True

    def _on_answered(self, answered: pb.Answered) -> None:
        run = self.run
        if call := self._calls.get(answered.call_id):
            call.answer = answered.text
        elif run.paused:
            run.paused = False
            run.steps = run.futile_compactions = 0
            run.excused_usd = run.totals.cost_usd
            run.recent.clear()
            if answered.text:
                run.steers.append(pb.Steered(text=answered.text))

    def _on_run_paused(self, _paused: pb.RunPaused) -> None:
        self.run.paused = True

    def _on_notice(self, notice: pb.Notice) -> None:
        self.run.notices.add(notice.text)

    def _on_cancel_requested(self, _cancel: pb.CancelRequested) -> None:
        self.run.cancelled = True

    def _on_tool_started(self, started: pb.ToolStarted) -> None:
        self._calls[started.call_id].started = True

    def _on_tool_finished(self, result: pb.ToolFinished) -> None:
        call = self._calls[result.call_id]
        call.result = result
        self.results[result.call_id] = self.run_id, self.seq
        self.seen_files.update(result.seen_files)
        for path in [path for path, digest in result.seen_files.items() if not digest]:
            del self.seen_files[path]
        if result.status == pb.TOOL_STATUS_DENIED:
            self.denials.append(f"{call.called.name} {call.called.arguments[:200]}: {result.output[:300]}")
        elif result.status == pb.TOOL_STATUS_OK and call.called.name == "todo":
            self.todos = list(result.todos)
        if not self.open_calls:
            self._end_step([(call.called, call.result) for call in self._calls.values() if call.result])

    def _end_step(self, done: list[tuple[pb.ToolCalled, pb.ToolFinished]]) -> None:
        # Results go in the order of their calls, whichever finished first.
        for called, result in done:
            failed = result.status != pb.TOOL_STATUS_OK
            self.history.add(
                ChatMessage(
                    speaker=SPEAKER_TOOL,
                    call_id=called.call_id,
                    tool_name=called.name,
                    text=result.output,
                    failed=failed,
                )
            )
        step = [(c.name, c.arguments, r.output.replace(c.call_id, ""), r.diff, *r.changed_files) for c, r in done]
        self.run.recent.append(hash(tuple(step)))
        self._calls = {}
        held, self._held = self._held, []
        for text in held:
            self._tell(text)

    def _on_run_finished(self, _finished: pb.RunFinished) -> None:
        # A run that was stopped still leaves the user's last words in the conversation.
        for steer in self.run.steers:
            self.history.add(ChatMessage(speaker=SPEAKER_USER, text=_with_input(steer.text, steer.input)))

    def _tell(self, text: str) -> None:
        """Adds to the user's turn, which has not been answered yet."""
        self.run.last_word = None
        if self._calls:
            self._held.append(text)
        elif self.history.messages[-1].speaker == SPEAKER_USER:
            self.history.extend_last(text)
        else:
            self.history.add(ChatMessage(speaker=SPEAKER_USER, text=text))
