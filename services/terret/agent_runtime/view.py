"""What a session's log amounts to: the conversation that the model sees, and where the run stands."""

from collections.abc import MutableSequence, Sequence

from terret.agent_runtime.children.state import Child, report_key
from terret.agent_runtime.history import History, compacted, referring_to, without_reasoning
from terret.agent_runtime.memory.state import MemoryState
from terret.agent_runtime.messages.state import Mail
from terret.agent_runtime.meter import Meter
from terret.agent_runtime.run_state import Call, Failure, RunState
from terret.agent_runtime.skills.state import SkillState
from terret.foundation.tokens import estimate_tokens
from terret.v1 import events_pb2 as pb
from terret.v1.common_pb2 import MODE_PLAN, STOP_REASON_LENGTH
from terret.v1.grounding_parts_pb2 import AnswerChecked
from terret.v1.message_parts_pb2 import TeamMailArrived, TeamMessagesRead, TeamShared
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER, ChatMessage, ToolCall
from terret.v1.research_parts_pb2 import Source


def _from_user(text: str, piped: str = "", images: Sequence[pb.ImageRef] = ()) -> ChatMessage:
    if piped:
        text = f"{text}\n\n<input>\n{piped}\n</input>"
    elif images and not text:
        text = "These images go with my answer."
    return ChatMessage(speaker=SPEAKER_USER, text=text, images=referring_to(images))


def _denial(called: pb.ToolCalled, reason: str) -> str:
    """It outlasts every compaction, so it is kept short."""
    arguments = called.arguments if len(called.arguments) <= 200 else f"{called.arguments[:200]}…"
    if len(reason) > 500:
        reason = f'{reason[:250]} [Cut: read_output with call_id "{called.call_id}" gives it all.] {reason[-200:]}'
    return f"{called.name} {arguments}: {reason}"


def _note(said: MutableSequence[str], text: str) -> None:
    if text and len(said) < 20:
        said.append(text[:1000])


class SessionView:
    """Takes each event once, in order. Within an epoch, a message that has been sent never changes."""

    def __init__(self) -> None:
        # The last event applied.
        self.run_id = ""
        self.seq = 0
        self._time = 0
        self.run = RunState()
        self.route = pb.RouteChosen()
        # What the next run goes on from: the latest route but for those that a command set for one turn.
        self.lasting_route = self.route
        # The model's window, or less once the provider has refused a request that should have fitted.
        self.window = 0
        self.meter = Meter()
        # Where in the log each finished call's result is.
        self.results: dict[str, tuple[str, int]] = {}
        # The latest undo, redo or restore that the model has been told of.
        self.told_of_operation = ""
        # The log has told of the label, and a person may have been asked about some call before that.
        self.local_only = False
        self.asked_before_label = False
        # What the user has been told, in any run.
        self.notices: set[str] = set()
        # The texts that the model has been given, by the number that it cites. A number is never used again.
        self.sources: dict[int, Source] = {}
        # It is a child agent's or a task's, or has delegated.
        self.team = False
        self._calls: dict[str, Call] = {}
        # Text that arrived while calls were open. Providers want each result straight after its call.
        self._held: list[ChatMessage] = []
        self._forget()

    def _forget(self) -> None:
        self.epoch = pb.EpochStarted()
        self.prefix_tokens = 0
        self.history = History()
        # The size of this epoch's latest request, which its provider may have cached, and when it was answered.
        self.cached_tokens = self.cached_at = 0
        self.seen_files: dict[str, str] = {}
        # The digest of each instruction file as the model has it, and the text of those outside the system prompt.
        self.instructions: dict[str, str] = {}
        self.appended_instructions: dict[str, str] = {}
        self.todos: list[pb.Todo] = []
        self.denials: list[str] = []
        # The model was last told that it is only to plan.
        self.planning = False
        # A digest of the named agents that the model has been told of.
        self.agents_listed = ""
        self.skills = SkillState()
        self.memory = MemoryState()
        self.mail = Mail()

    @property
    def open_calls(self) -> list[Call]:
        return [call for call in self._calls.values() if call.result is None]

    @property
    def awaits_reply(self) -> bool:
        """The model is the next to speak."""
        run = self.run
        return bool(run.routed and run.requests) and not (self._calls or run.last_word or run.paused or run.stranded_by)

    @property
    def mail_due(self) -> bool:
        return self.mail.due(ending=self.run.last_word is not None)

    @property
    def estimate(self) -> int:
        """Of the next request, by its length alone."""
        return self.prefix_tokens + self.history.tokens

    @property
    def tokens(self) -> int:
        """Of the next request, as the provider is likely to count them."""
        return self.meter.count(self.estimate)

    def apply(self, event: pb.Event) -> None:
        self.run_id, self.seq, self._time = event.run_id, event.seq, event.time.seconds
        kind = event.WhichOneof("body")
        if handle := getattr(self, f"_on_{kind}", None):
            handle(getattr(event, kind))
        self.run.totals.add(event)

    def _on_run_started(self, started: pb.RunStarted) -> None:
        self.run = RunState(started, request_at=len(self.history.messages))
        self.team |= started.HasField("role")
        self.skills.begin_run()
        self.memory.begin_run()
        self.mail.begin_run(started.HasField("role"))
        self.run.said.follows_reply = bool(self.history.messages)
        if started.kind == pb.RUN_KIND_RESET:
            self._forget()
        elif started.kind not in (pb.RUN_KIND_COMPACT, pb.RUN_KIND_DROP):
            self.history.add(self._request(started.prompt, started.input, started.images))

    def _request(self, text: str, piped: str, images: Sequence[pb.ImageRef]) -> ChatMessage:
        message = _from_user(text, piped, images)
        self.run.requests.append(message.text)
        self.run.images += [image.image_id for image in images]
        return message

    def _on_steered(self, steered: pb.Steered) -> None:
        self.run.steers.append(steered)
        _note(self.run.said.steers, steered.text)
        self._wake()

    def _on_route_chosen(self, route: pb.RouteChosen) -> None:
        run = self.run
        if (route.model, route.context) != (self.route.model, self.route.context):
            self.window = route.context
            self.meter = Meter()
            run.just_compacted = False
            run.futile_compactions = run.cut_replies = 0
        run.explored |= run.routed and self.route.choice.exploring and not route.choice.exploring
        self.route = route
        if not run.started.command.model:
            self.lasting_route = route
        run.routed, run.stranded_by, run.lacks_team_tools = True, None, False
        if run.requests and not run.started.research:
            self.planning = run.started.mode == MODE_PLAN

    def _on_model_failed(self, failed: pb.ModelFailed) -> None:
        self.run.failures.pop(failed.model, None)
        self.run.failures[failed.model] = Failure(failed, self._time)
        self.run.stranded_by = failed

    def _on_made_local_only(self, _label: pb.MadeLocalOnly) -> None:
        self.local_only = True

    def _on_epoch_started(self, epoch: pb.EpochStarted) -> None:
        self.epoch = epoch
        self.skills.begin_epoch()
        self.cached_tokens = 0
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
        self.cached_tokens = 0
        if change.summarised:
            self.agents_listed = ""
            self.skills.after_summary()
            self.mail.after_summary()
            self.memory.after_summary(self.history.messages)
            run.request_at = run.request_at - change.summarised + 1 if run.request_at >= change.summarised else -1
        run.futile_compactions = run.futile_compactions + 1 if change.futile else 0
        run.just_compacted = True

    def _on_context_added(self, added: pb.ContextAdded) -> None:
        message = _from_user(added.text, images=added.images)
        if added.kind == pb.CONTEXT_KIND_INSTRUCTIONS:
            self.instructions[added.path] = added.digest
            self.appended_instructions[added.path] = added.text
        elif added.kind == pb.CONTEXT_KIND_ATTACHMENT:
            self.seen_files[added.path] = added.digest
            self.run.images += [image.image_id for image in added.images]
        elif added.kind == pb.CONTEXT_KIND_RESTORED:
            self.told_of_operation = added.digest
        elif added.kind == pb.CONTEXT_KIND_STEERING:
            steer = self.run.steers.pop(0)
            message = self._request(steer.text, steer.input, steer.images)
            self.run.recent.clear()
        self._tell(message)

    def _on_skills_listed(self, listed: pb.SkillsListed) -> None:
        self.skills.list_skills(listed)
        if listed.text and not listed.in_prefix:
            self._tell(_from_user(listed.text))

    def _on_skill_activated(self, activated: pb.SkillActivated) -> None:
        self.skills.activate(activated, self.window)
        if activated.text:
            self._tell(_from_user(activated.text))

    def _on_skill_dropped(self, dropped: pb.SkillDropped) -> None:
        self.skills.drop(dropped)
        self._tell(_from_user(dropped.text))

    def _on_sources_given(self, given: pb.SourcesGiven) -> None:
        self.sources.update((source.number, source) for source in given.sources)

    def _on_searched(self, searched: pb.Searched) -> None:
        self.run.searches.append(searched)

    def _on_research_ended(self, ended: pb.ResearchEnded) -> None:
        self.run.reported = ended.message_id

    def _on_memories_recalled(self, recalled: pb.MemoriesRecalled) -> None:
        self.memory.recall(recalled)
        if recalled.text:
            self._tell(_from_user(recalled.text))

    def _on_memories_found(self, found: pb.MemoriesFound) -> None:
        self.memory.summarised.update(set(found.memory_ids) - self.memory.present.keys())

    def _on_memory_changed(self, changed: pb.MemoryChanged) -> None:
        self.memory.change(changed)

    def _on_scratchpad_written(self, written: pb.ScratchpadWritten) -> None:
        self.memory.scratchpad = written.text

    def _on_message(self, message: pb.AssistantMessage) -> None:
        run = self.run
        run.last_word = message
        run.gate.note_reply(message)
        run.attempts += 1
        run.steps += 1
        if not message.cut_by_budget:
            run.cut_replies = run.cut_replies + 1 if message.stop_reason == STOP_REASON_LENGTH else 0
        run.just_compacted = False
        run.replier = message.model
        run.age_failures()
        self.skills.note_reply()
        self.mail.note_reply()
        self.cached_tokens, self.cached_at = message.usage.input_tokens, self._time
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

    def _on_answer_checked(self, checked: AnswerChecked) -> None:
        self.run.gate.note_check(checked)

    def _on_hook_ran(self, ran: pb.HookRan) -> None:
        self.run.hooks.add(ran)
        if ran.for_model:
            self._tell(_from_user(ran.for_model))

    def _on_message_reset(self, _reset: pb.MessageReset) -> None:
        self.run.attempts += 1

    def _on_tool_called(self, called: pb.ToolCalled) -> None:
        self.run.last_word = None
        self.run.gate.replies.clear()
        self.run.calls[self.run.replier] += 1
        if self.history.messages[-1].speaker != SPEAKER_ASSISTANT:
            # Terret makes this call for the model.
            self.history.add(ChatMessage(speaker=SPEAKER_ASSISTANT))
        self._calls[called.call_id] = Call(called)
        self.history.add_call(
            ToolCall(
                call_id=called.call_id, name=called.name, arguments=called.arguments, provider_data=called.provider_data
            )
        )

    def _on_approval_requested(self, request: pb.ApprovalRequested) -> None:
        self._calls[request.call_id].request = request
        self.asked_before_label |= not self.local_only

    def _on_approval_decided(self, decision: pb.ApprovalDecided) -> None:
        if call := self._calls.get(decision.call_id):
            call.decision = decision
            # Another approver's words are not the user's.
            if not (decision.approved or (call.request and call.request.assessment.approvers)):
                _note(self.run.said.denials, decision.reason)

    def _on_question_asked(self, question: pb.QuestionAsked) -> None:
        self._calls[question.call_id].asked = question
        self.asked_before_label |= not self.local_only
        self.run.asks += 1

    def _on_answered(self, answered: pb.Answered) -> None:
        run = self.run
        if call := self._calls.get(answered.call_id):
            call.answer = answered
        elif run.paused:
            run.resumes += run.paused.over_budget
            run.paused = None
            run.age_failures()
            run.steps = run.futile_compactions = 0
            run.excused_usd = run.totals.cost_usd
            run.recent.clear()
            if answered.text:
                run.steers.append(pb.Steered(text=answered.text))

    def _on_run_paused(self, paused: pb.RunPaused) -> None:
        self.run.paused = paused
        self.run.asks += 1

    def _on_notice(self, notice: pb.Notice) -> None:
        self.run.notices.add(notice.text)
        self.notices.add(notice.text)

    def _on_cancel_requested(self, _cancel: pb.CancelRequested) -> None:
        self.run.cancelled = True

    def _on_tool_started(self, started: pb.ToolStarted) -> None:
        self._calls[started.call_id].started = True

    def _on_call_parked(self, parked: pb.CallParked) -> None:
        self._calls[parked.call_id].parking = parked

    def _on_call_woken(self, woken: pb.CallWoken) -> None:
        self._wake(woken.call_id)

    def _wake(self, call_id: str = "", interrupt: bool = False) -> None:
        """Counted whether or not the call is parked, since it may be about to park on what it saw before."""
        self.run.interrupted |= interrupt
        for call in self._calls.values():
            call.wakes += interrupt or call_id in ("", call.called.call_id)

    def _on_children_started(self, started: pb.ChildrenStarted) -> None:
        self.run.lacks_team_tools |= not self.team
        self.team = True
        # Their requests are stored under this session, and one that waits would not hear of a later label.
        self.asked_before_label |= not self.local_only
        self.run.children.by_run.update((ref.run_id, Child(ref, started.call_id)) for ref in started.children)

    def _on_child_finished(self, finished: pb.ChildFinished) -> None:
        self.run.children.by_run[finished.child_run_id].finished = finished
        self._wake()

    def _on_children_reported(self, reported: pb.ChildrenReported) -> None:
        for run_id in reported.child_run_ids:
            self.run.children.by_run[run_id].reported = True
            self.results[report_key(run_id)] = self.run_id, self.seq

    def _on_children_stopped(self, stopped: pb.ChildrenStopped) -> None:
        self.run.children.stopped = stopped

    def _on_agents_listed(self, listed: pb.AgentsListed) -> None:
        self.agents_listed = listed.digest
        self._tell(_from_user(listed.text))

    def _on_team_mail_arrived(self, arrived: TeamMailArrived) -> None:
        self.mail.arrive(arrived.pressing)
        if arrived.pressing:
            self._wake(interrupt=True)

    def _on_team_messages_read(self, read: TeamMessagesRead) -> None:
        self.mail.read(read)
        self.run.interrupted &= self.mail.pressing
        if read.text:
            self._tell(_from_user(read.text))

    def _on_team_shared(self, shared: TeamShared) -> None:
        self.mail.shared[shared.call_id] = shared

    def _on_tool_finished(self, result: pb.ToolFinished) -> None:
        call = self._calls[result.call_id]
        call.result = result
        self.run.malformed_calls[self.run.replier] += result.malformed
        if not (result.malformed or call.called.cut_off):
            self.run.tools_tried.add(call.called.name)
        self.results[result.call_id] = self.run_id, self.seq
        self.seen_files.update(result.seen_files)
        for path in [path for path, digest in result.seen_files.items() if not digest]:
            del self.seen_files[path]
        if result.status == pb.TOOL_STATUS_DENIED:
            self.denials.append(_denial(call.called, result.output))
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
                    images=referring_to(result.images),
                )
            )
        step = [(c.name, c.arguments, r.output.replace(c.call_id, ""), r.diff, *r.changed_files) for c, r in done]
        self.run.recent.append(hash((*step, *(image.image_id for _, result in done for image in result.images))))
        self._calls = {}
        self.run.interrupted = False
        held, self._held = self._held, []
        for message in held:
            self._tell(message)

    def _on_run_finished(self, _finished: pb.RunFinished) -> None:
        # A run that was stopped still leaves the user's last words in the conversation.
        for steer in self.run.steers:
            self.history.add(_from_user(steer.text, steer.input, steer.images))

    def _tell(self, message: ChatMessage) -> None:
        """Adds to the user's turn, which has not been answered yet."""
        self.run.last_word = None
        if self._calls:
            self._held.append(message)
        elif self.history.messages[-1].speaker == SPEAKER_USER:
            self.history.extend_last(message)
        else:
            self.history.add(message)
