"""Turns a run's events into finished lines for a page, and a view of what is still going on."""

import time
from collections import deque
from dataclasses import dataclass
from functools import partial

from rich.text import Text

from terret.cli import blocks, child_agents, choices, memory_news, message_news, requests, verdicts, wording
from terret.cli.cited import Cited
from terret.cli.lines import Lines, Page, clip, paragraph, rendered
from terret.cli.printer import Printer
from terret.cli.reply import LIVE_CHARACTERS, Reply, Streamed
from terret.cli.text import cost, count, duration, one_line, round_tokens, shorten
from terret.cli.turn import QUEUED, Turn
from terret.v1 import events_pb2
from terret.v1.events_pb2 import SKILL_REASON_LOADED, AssistantMessage, Event, RunFinished, ToolCalled, ToolFinished
from terret.v1.grounding_parts_pb2 import (
    GATE_ACTION_PASSED,
    GATE_ACTION_RECORDED,
    GATE_MODE_ENFORCED,
    GATE_MODE_UNSPECIFIED,
    AnswerChecked,
)
from terret.v1.message_parts_pb2 import TEAM_MESSAGE_KIND_BROADCAST

_SPINNER = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"
_LIVE_LINES = 5
_DIFF_LINES = 16
_REASONING_LINES = 3
_STATUS_MARKS = {
    events_pb2.TOOL_STATUS_OK: ("●", "green", ""),
    events_pb2.TOOL_STATUS_ERROR: ("✗", "red", "failed"),
    events_pb2.TOOL_STATUS_DENIED: ("⊘", "yellow", "denied"),
}
_KIND_ACTIVITIES = {events_pb2.RUN_KIND_COMPACT: "Compacting", events_pb2.RUN_KIND_RESET: "Resetting"}
_UNKNOWN_MARK = ("?", "bold reverse yellow", "")
_UNKNOWN = "Outcome unknown: this call was interrupted, and may have had some or all of its effect. It is not repeated."


@dataclass
class RunningCall:
    call: ToolCalled
    output: str = ""
    answer: str = ""
    # Its diff was shown for approval.
    reviewed: bool = False


class Transcript(Printer):
    def __init__(self, page: Page, *, expand_hint: str = "", prompts: bool = True, whole: bool = False) -> None:
        super().__init__(page, expand_hint, whole)
        # The approvals, questions and pause that nobody has answered, by call id.
        self.waiting: dict[str, Event] = {}
        self.prompts = prompts
        # Messages sent during the run that the model has yet to get, oldest first.
        self.steers: deque[str] = deque()
        self._calls: dict[str, RunningCall] = {}
        self._for_approvers: set[str] = set()
        self._broadcasts: set[tuple[str, int]] = set()
        self._reply: Reply | None = None
        self._cited = Cited()
        self._children = child_agents.ChildAgents()
        # Why each parked call waits.
        self._parked: dict[str, str] = {}
        self._started = 0
        self._model = ""
        self._kind = events_pb2.RUN_KIND_TURN
        # A reply that the user stopped stays in view, though the model will not see it again.
        self._stopping = False
        self._gate = GATE_MODE_UNSPECIFIED
        # The last reply is a draft that an enforced gate has yet to look at.
        self._unchecked = False

    def request(self, event: Event) -> Lines:
        """What a person must read before answering this event."""
        heading = self._children.heading(event, self.page.width)
        return heading + self._request(event, own=not heading)

    def _request(self, event: Event, own: bool) -> Lines:
        width = self.page.width
        if event.HasField("approval_requested"):
            asked = event.approval_requested
            if own and (running := self._calls.get(asked.call_id)):
                running.reviewed = True
            return requests.approval_lines(asked.intent, asked.reason, asked.assessment, width)
        if event.HasField("question_asked"):
            return requests.question_lines(event.question_asked.text, list(event.question_asked.options), width)
        return requests.question_lines(event.run_paused.text, [], width)

    def add(self, event: Event) -> None:
        self._run_id = event.run_id
        self._track_waiting(event)
        self._cited.add(event)
        self._add_persons_word(event)
        self._add_terrets_word(event)
        self._add_evidence(event)
        self._add_others_work(event)
        self._add_teams_word(event)
        match event.WhichOneof("body"):
            case "run_started":
                self._started, self._stopping = event.time.seconds, False
                self._gate, self._unchecked = event.run_started.gate, False
                self._show_start(event.run_started)
            case "context_added":
                self._show_context(event.context_added)
            case "reasoning_delta":
                self._reply_for(event.reasoning_delta.message_id).reasoning.add(event.reasoning_delta)
            case "text_delta":
                reply = self._reply_for(event.text_delta.message_id)
                self._write(reply, reply.text.add(event.text_delta), reply.reasoning)
            case "message":
                self._finish_message(event.message)
                self._unchecked = self._gate == GATE_MODE_ENFORCED
            case "message_reset" if not self._stopping:
                self._discard_reply()
            case "tool_called":
                self._calls[event.tool_called.call_id] = RunningCall(event.tool_called)
                self._unchecked = False
            case "tool_output" if running := self._calls.get(event.tool_output.call_id):
                running.output = (running.output + event.tool_output.text)[-LIVE_CHARACTERS:]
            case "tool_finished":
                self._finish_call(event.tool_finished)
            case "run_finished":
                self._finish_run(event.run_finished, event.time.seconds - self._started)

    def _add_terrets_word(self, event: Event) -> None:
        match event.WhichOneof("body"):
            case "notice":
                self.note(event.notice.text, "yellow", "! ")
            case "hook_ran" if (ran := event.hook_ran).text:
                first, *rest = ran.text.splitlines()
                self.note(f"Hook `{one_line(ran.hook)}`: {first}" if ran.hook else first, "yellow", "! ")
                lines = partial(blocks.output_lines, "\n".join(rest), self.page.width)
                self.show(self._fold(lines, _DIFF_LINES) if rest else [], "steps")
            case "made_local_only":
                self.note(wording.made_local_only(event.made_local_only), "yellow", "! ")
            # A load has its call's line.
            case "skill_activated" if event.skill_activated.updated or event.skill_activated.why != SKILL_REASON_LOADED:
                self.note(wording.activation(event.skill_activated))
            case "memories_recalled" | "memory_changed":
                for line in memory_news.lines(event, whole=self._whole):
                    self.note(line)
            case "skill_dropped":
                self.note(wording.dropping(event.skill_dropped))
            case "skills_listed" if self._whole and event.skills_listed.text:
                self.note(f"Skills listed: {one_line(', '.join(each.name for each in event.skills_listed.skills))}")
            case "compacted":
                self.note(wording.compaction(event.compacted))
            case "route_chosen":
                route = event.route_chosen
                if self._whole and not route.choice.named:
                    self.show(rendered(choices.render(route.choice), self.page.width))
                elif route.model != self._model and not route.choice.named:
                    self.note(f"{one_line(route.model)} · {one_line(route.reason)}")
                self._model = route.model

    def _add_others_work(self, event: Event) -> None:
        self._children.add(event, self.waiting)
        match event.WhichOneof("body"):
            case "children_started":
                self.note(child_agents.started(event.children_started))
            case "child_finished":
                failed = event.child_finished.result.status == events_pb2.RUN_STATUS_FAILED
                self.note(child_agents.ended(event.child_finished), "yellow" if failed else "dim")
            case "call_parked":
                self._parked[event.call_parked.call_id] = event.call_parked.reason
            case "tool_started" | "tool_finished" as kind:
                self._parked.pop(getattr(event, kind).call_id, None)

    def _add_teams_word(self, event: Event) -> None:
        for message in *event.team_messages_read.messages, *event.team_messages_passed.messages:
            if message.kind == TEAM_MESSAGE_KIND_BROADCAST:
                # Each agent reads a copy of its own.
                if (sent := (message.sender_id, message.created_at.ToMicroseconds())) in self._broadcasts:
                    continue
                self._broadcasts.add(sent)
            head = paragraph(message_news.heading(message, one_copy=False), self.page.width, "magenta", "» ")
            body = partial(paragraph, message.text, self.page.width, "", "  ")
            self.show(head + self._fold(body, _LIVE_LINES), "steps")

    def _add_evidence(self, event: Event) -> None:
        match event.WhichOneof("body"):
            case "answer_checked":
                self._show_check(event.answer_checked)
            case "research_ended" if event.research_ended.report_id:
                self.note(f"With its references: terret research report {one_line(event.research_ended.report_id)}")
            case "run_finished" if event.run_finished.status == events_pb2.RUN_STATUS_COMPLETED:
                for line in self._cited.lines():
                    self.note(line, mark="  ")

    def _add_persons_word(self, event: Event) -> None:
        match event.WhichOneof("body"):
            case "answered" if running := self._calls.get(event.answered.call_id):
                running.answer = event.answered.text
            # What is said to a paused run steers it.
            case "answered" | "steered" as kind if text := getattr(event, kind).text:
                self.steers.append(text)
            case "approval_requested" if event.approval_requested.assessment.approvers:
                self._for_approvers.add(event.approval_requested.approval_id)
            case "approval_decided":
                self._show_decision(event.approval_decided)

    def _track_waiting(self, event: Event) -> None:
        match event.WhichOneof("body"):
            case "approval_requested" | "question_asked" as kind:
                self.waiting[getattr(event, kind).call_id] = event
            case "run_paused":
                self.waiting[""] = event
            case "approval_decided" | "answered" | "tool_finished" as kind:
                self.waiting.pop(getattr(event, kind).call_id, None)
            case "cancel_requested" | "run_finished":
                self._stopping = True
                self.waiting.clear()

    def abandon(self) -> None:
        """Ends the view of a run, and keeps what its last reply had said."""
        if reply := self._reply:
            self._show_text(reply, reply.markdown.finish(self.page.width))
        self._reply = None
        self._calls.clear()
        self.steers.clear()
        self.waiting.clear()

    def live(self) -> Lines:
        """What is unfinished: drawn below the page, again and again."""
        width = self.page.width
        lines: Lines = []
        if (reply := self._reply) and reply.text.tail:
            if reply.preview is None or reply.preview[0] != width:
                reply.preview = width, reply.markdown.preview(width)
            return ([] if reply.text_shown else [Text()]) + reply.preview[1]
        if reply and reply.reasoning.tail.strip():
            lines += paragraph(reply.reasoning.tail, width, "dim italic", "  ")[-_REASONING_LINES:]
        for call_id, running in self._calls.items():
            if call_id not in self.waiting:
                lines.append(blocks.call_line(running.call, Text("○", "dim"), "", width))
            if running.output.strip():
                lines += blocks.output_lines(running.output, width)[-_LIVE_LINES:]
        return [Text(), *lines] if lines and self._last_kind != "steps" else lines

    def activity(self, turn: Turn) -> Text:
        now, stopping = time.monotonic(), turn.stopping
        writing = self._reply and self._reply.text.tail
        doing = "Stopping" if stopping else "Writing" if writing else "Working" if self._calls else "Thinking"
        doing = "Checking the answer" if self._unchecked and doing == "Thinking" else doing
        if doing in ("Working", "Thinking"):
            doing = self._children.waiting_for() or one_line(next(iter(self._parked.values()), doing))
        doing = doing if stopping else _KIND_ACTIVITIES.get(self._kind, doing)
        doing = QUEUED if turn.queued and not stopping else doing
        hint = duration(now - turn.since) + turn.leave_hint
        line = Text.assemble((f"{_SPINNER[int(now * 10) % len(_SPINNER)]} {doing}… ", "cyan"), (hint, "dim"))
        return clip(line, self.page.width)

    def _show_start(self, started: events_pb2.RunStarted) -> None:
        self._kind = started.kind
        if started.kind == events_pb2.RUN_KIND_COMPACT:
            if started.prompt:
                self.note(f"Compacting, with a focus on: {shorten(one_line(started.prompt), 200)}")
        elif self.prompts and started.prompt and started.kind != events_pb2.RUN_KIND_DROP:
            self.prompt(started.command.typed or started.prompt)
            if self._whole and started.command.typed:
                self.show(blocks.output_lines(started.prompt, self.page.width), "steps")
            for image in started.images:
                self.note(f"With the image {one_line(image.name)}")
            if started.input:
                self.note(f"With {count(len(started.input.splitlines()), 'line')} of piped input")
            if started.input and self._whole:
                self.show(blocks.output_lines(started.input, self.page.width), "steps")

    def _show_check(self, checked: AnswerChecked) -> None:
        self._unchecked = False
        if checked.action == GATE_ACTION_PASSED:
            self.note(checked.summary, "green", "✓ ")
        elif checked.action == GATE_ACTION_RECORDED:
            self.note(checked.summary)
        else:
            self.note(checked.summary, "yellow", "! ")
        lines = [
            line
            for claim in verdicts.faulty(checked.grounding)
            for text in verdicts.claim_lines(claim)
            for line in paragraph(text.strip(), self.page.width, "dim", "    " if text[0] == " " else "  ")
        ]
        if self._whole or checked.action != GATE_ACTION_RECORDED:
            self.show(self._fold(lambda: lines, _DIFF_LINES), "steps")

    def _show_context(self, added: events_pb2.ContextAdded) -> None:
        if added.kind == events_pb2.CONTEXT_KIND_ATTACHMENT:
            self.note(f"Attached {one_line(added.path)}")
        elif added.kind == events_pb2.CONTEXT_KIND_INSTRUCTIONS:
            self.note(f"Loaded instructions from {one_line(added.path)}")
        elif added.kind == events_pb2.CONTEXT_KIND_STEERING and self.steers:
            self.prompt(self.steers.popleft())
        elif self._whole:
            self.note(added.text)

    def _show_decision(self, decided: events_pb2.ApprovalDecided) -> None:
        if decided.arguments and (running := self._calls.get(decided.call_id)):
            # What runs is not what was shown.
            running.call, running.reviewed = ToolCalled(name=running.call.name, arguments=decided.arguments), False
        by_others = decided.approval_id in self._for_approvers
        if by_others or decided.reason or decided.arguments or decided.expired:
            self.note(wording.verdict(decided, named=by_others), "yellow" if decided.expired else "dim")

    def _reply_for(self, message_id: str) -> Reply:
        if self._reply is None or self._reply.message_id != message_id:
            self._discard_reply()
            self._reply = Reply(message_id)
        return self._reply

    def _discard_reply(self) -> None:
        if self._reply and self._reply.text_shown:
            self.note("The reply above broke off and does not count.", "yellow", "! ")
        self._reply = None

    def _write(self, reply: Reply, text: str, reasoning: Streamed | str) -> None:
        if not reply.reasoning_shown and (thought := str(reasoning).strip()):
            reply.reasoning_shown = True
            self.show(self._fold(lambda: paragraph(thought, self.page.width, "dim italic", "  "), _REASONING_LINES))
        reply.preview = None
        self._show_text(reply, reply.markdown.feed(text, self.page.width))

    def _show_text(self, reply: Reply, lines: Lines) -> None:
        if reply.text_shown:
            self.page.print(lines)
            self._last_kind = "block"
        elif lines:
            self.show(lines)
            reply.text_shown = True

    def _finish_message(self, message: AssistantMessage) -> None:
        reply = self._reply_for(message.message_id)
        streamed = str(reply.text).rstrip()
        if message.text.strip() == streamed.lstrip():
            rest = ""
        elif message.text.startswith(streamed := str(reply.text)):
            rest = message.text[len(streamed) :]
        else:
            shown = reply.reasoning_shown
            self._discard_reply()
            reply, rest = Reply(message.message_id), message.text
            reply.reasoning_shown = shown
        self._write(reply, rest, message.reasoning)
        self._show_text(reply, reply.markdown.finish(self.page.width))
        self._reply = None

    def _finish_call(self, finished: ToolFinished) -> None:
        running = self._calls.pop(finished.call_id, None) or RunningCall(ToolCalled(name="Tool"))
        mark, style, outcome = _STATUS_MARKS.get(finished.status, _UNKNOWN_MARK)
        failed = finished.status == events_pb2.TOOL_STATUS_ERROR
        result = finished.summary or outcome
        if outcome and not failed and not result.lower().startswith(outcome.split(",")[0]):
            result = f"{outcome}: {result}"
        head = Text(mark, style)
        lines = [blocks.call_line(running.call, head, result, self.page.width)]

        def output() -> Lines:
            return blocks.output_lines(finished.output, self.page.width)

        if finished.status == events_pb2.TOOL_STATUS_UNKNOWN:
            lines = [blocks.call_line(running.call, head, "", self.page.width)]
            lines += paragraph(_UNKNOWN, self.page.width, "bold yellow", "  ! ")
            # The first line says the same to the model. The rest is what is known.
            if known := finished.output.partition("\n")[2]:
                lines += self._fold(lambda: blocks.output_lines(known, self.page.width), _LIVE_LINES)
        elif running.answer:
            lines += paragraph(running.answer, self.page.width, mark="  › ")
        elif finished.todos:
            lines += blocks.todo_lines(list(finished.todos), self.page.width)
        elif finished.diff:
            if not running.reviewed:
                lines += self._fold(lambda: blocks.diff_lines(finished.diff, self.page.width), _DIFF_LINES)
        elif finished.output.strip() and (failed or self._whole):
            if one_line(finished.output) not in lines[0].plain:
                lines += self._fold(output, _LIVE_LINES, keep_end=True)
        elif finished.output.strip() and self._expand_hint:
            self._folded.append(lambda: [blocks.call_line(running.call, head, result, self.page.width), *output()])
        self.show(lines, "steps")

    def _finish_run(self, finished: RunFinished, seconds: int) -> None:
        unread = list(self.steers)
        unchecked = self._unchecked or (self._gate == GATE_MODE_ENFORCED and self._reply and self._reply.text.tail)
        self.abandon()
        if unchecked and finished.status != events_pb2.RUN_STATUS_COMPLETED:
            self.note("The reply above was never checked, so it is not an answer.", "yellow", "! ")
        for text in unread:
            self.prompt(text)
        if unread:
            self.note("The run ended before the model read this. It gets it with your next message.")
        if self._kind == events_pb2.RUN_KIND_RESET and finished.status == events_pb2.RUN_STATUS_COMPLETED:
            self.note("Reset: the model remembers nothing from before this.")
        elif finished.status == events_pb2.RUN_STATUS_FAILED:
            self.error(finished.error or "The run failed.")
        elif finished.status == events_pb2.RUN_STATUS_CANCELLED:
            self.show([Text("⊘ Stopped", "yellow")])
        if finished.input_tokens or finished.changed_files:
            about = "~" if finished.estimated else ""
            used = f"{about}{round_tokens(finished.input_tokens)} in, {about}{round_tokens(finished.output_tokens)} out"
            parts = [duration(seconds)] if seconds > 0 else []
            parts += [used, cost(finished)]
            parts += [f"{count(len(finished.changed_files), 'file')} changed"] if finished.changed_files else []
            self.show(paragraph(" · ".join(parts), self.page.width, "dim"))
