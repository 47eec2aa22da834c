"""What a session's log amounts to: the conversation that the model sees, and where the run stands."""

from dataclasses import dataclass, field

from terret.v1 import events_pb2 as pb
from terret.v1.common_pb2 import MODE_PLAN, STOP_REASON_LENGTH, Usage
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER, ChatMessage, ToolCall


@dataclass
class Totals:
    input_tokens: int = 0
    output_tokens: int = 0
    cost_usd: float = 0.0
    estimated: bool = False
    unpriced: bool = False
    changed_files: set[str] = field(default_factory=set)

    def add(self, event: pb.Event) -> None:
        usage: Usage = (event.message if event.HasField("message") else event.message_reset).usage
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
    # The model's latest message, for as long as nothing has followed it.
    last_word: pb.AssistantMessage | None = None
    # Messages begun and then finished or discarded. It numbers the next one.
    attempts: int = 0
    # Model calls since the start or the last pause.
    steps: int = 0
    # Replies in a row that the output limit cut off.
    cut_replies: int = 0
    paused: bool = False
    cancelled: bool = False
    notices: set[str] = field(default_factory=set)
    totals: Totals = field(default_factory=Totals)


class SessionView:
    """Takes each event once, in order. Within an epoch, a message that has been sent never changes."""

    def __init__(self) -> None:
        # The last event applied.
        self.run_id = ""
        self.seq = 0
        self.run = RunState()
        self.route = pb.RouteChosen()
        self.epoch = pb.EpochStarted()
        self.messages: list[ChatMessage] = []
        self.call_ids: set[str] = set()
        self.seen_files: dict[str, str] = {}
        # The digest of each instruction file as the model has it.
        self.instructions: dict[str, str] = {}
        # The model was last told that it is only to plan.
        self.planning = False
        # The tokens of the latest model call.
        self.context_used = 0
        self._calls: dict[str, Call] = {}
        # Text that arrived while calls were open. Providers want each result straight after its call.
        self._held: list[str] = []

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self._calls.values() if call.result is None]

    def apply(self, event: pb.Event) -> None:
        self.run_id, self.seq = event.run_id, event.seq
        kind = event.WhichOneof("body")
        if handle := getattr(self, f"_on_{kind}", None):
            handle(getattr(event, kind))
        self.run.totals.add(event)

    def _on_run_started(self, started: pb.RunStarted) -> None:
        self.run = RunState(started)
        text = f"{started.prompt}\n\n<input>\n{started.input}\n</input>" if started.input else started.prompt
        self.messages.append(ChatMessage(speaker=SPEAKER_USER, text=text))

    def _on_route_chosen(self, route: pb.RouteChosen) -> None:
        self.route = route
        self.run.routed = True
        self.planning = self.run.started.mode == MODE_PLAN

    def _on_epoch_started(self, epoch: pb.EpochStarted) -> None:
        self.epoch = epoch
        self.instructions.update(epoch.instructions)
        # Signed reasoning is bound to the model and the prefix that produced it.
        for message in self.messages:
            message.reasoning = message.provider_data = ""
            for call in message.tool_calls:
                call.provider_data = ""

    def _on_context_added(self, added: pb.ContextAdded) -> None:
        if added.kind == pb.CONTEXT_KIND_INSTRUCTIONS:
            self.instructions[added.path] = added.digest
        elif added.kind == pb.CONTEXT_KIND_ATTACHMENT:
            self.seen_files[added.path] = added.digest
        self._tell(added.text)

    def _on_message(self, message: pb.AssistantMessage) -> None:
        run = self.run
        run.last_word = message
        run.attempts += 1
        run.steps += 1
        run.cut_replies = run.cut_replies + 1 if message.stop_reason == STOP_REASON_LENGTH else 0
        self.context_used = message.usage.input_tokens + message.usage.output_tokens
        self.messages.append(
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
        self.call_ids.add(called.call_id)
        self._calls[called.call_id] = Call(called)
        self.messages[-1].tool_calls.append(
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
        if call := self._calls.get(answered.call_id):
            call.answer = answered.text
        elif self.run.paused:
            self.run.paused = False
            self.run.steps = 0
            if answered.text:
                self._tell(answered.text)

    def _on_run_paused(self, _paused: pb.RunPaused) -> None:
        self.run.paused = True

    def _on_notice(self, notice: pb.Notice) -> None:
        self.run.notices.add(notice.text)

    def _on_cancel_requested(self, _cancel: pb.CancelRequested) -> None:
        self.run.cancelled = True

    def _on_tool_started(self, started: pb.ToolStarted) -> None:
        self._calls[started.call_id].started = True

    def _on_tool_finished(self, result: pb.ToolFinished) -> None:
        self._calls[result.call_id].result = result
        self.seen_files.update(result.seen_files)
        for path in [path for path, digest in result.seen_files.items() if not digest]:
            del self.seen_files[path]
        if self.open_calls:
            return
        # Results go in the order of their calls, whichever finished first.
        self.messages += [
            ChatMessage(
                speaker=SPEAKER_TOOL,
                call_id=call.called.call_id,
                tool_name=call.called.name,
                text=call.result.output,
                failed=call.result.status != pb.TOOL_STATUS_OK,
            )
            for call in self._calls.values()
            if call.result
        ]
        self._calls = {}
        held, self._held = self._held, []
        for text in held:
            self._tell(text)

    def _tell(self, text: str) -> None:
        """Adds to the user's turn, which has not been sent yet."""
        self.run.last_word = None
        if self._calls:
            self._held.append(text)
        elif self.messages[-1].speaker == SPEAKER_USER:
            self.messages[-1].text += f"\n\n{text}"
        else:
            self.messages.append(ChatMessage(speaker=SPEAKER_USER, text=text))
