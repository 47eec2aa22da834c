"""One run for people to read: live on a terminal, or with its answer alone on standard output."""

import asyncio
import sys
from collections.abc import Sequence

from rich.text import Text

from terret.cli.attendant import Attendant
from terret.cli.blocks import away_line
from terret.cli.lines import FilePage, Lines, clip
from terret.cli.terminal import Terminal
from terret.cli.text import one_line, plain
from terret.cli.transcript import Transcript
from terret.cli.turn import Source, Turn, first_of
from terret.cli.wording import approvers
from terret.client import Client
from terret.v1.common_pb2 import STOP_REASON_LENGTH
from terret.v1.events_pb2 import CONTEXT_KIND_STEERING, RUN_STATUS_COMPLETED, Event, RunFinished
from terret.v1.grounding_parts_pb2 import GATE_ACTION_PASSED, GATE_ACTION_RECORDED

_LETS_THROUGH = GATE_ACTION_PASSED, GATE_ACTION_RECORDED


async def follow_readably(turn: Turn, run: Source, terminal: Terminal | None) -> RunFinished | None:
    if terminal and sys.stdout.isatty() and sys.stderr.isatty():
        from terret.cli.screen import Screen

        screen = Screen(terminal, turn.interrupt)
        transcript = Transcript(screen, prompts=isinstance(run, str))
        attendant = Attendant(turn.client, transcript)
        screen.view = lambda: progress(transcript, turn, screen.asking.active)
        work = first_of(turn.follow(run, attendant), attendant.serve(screen.asking), screen.animate())
        return await screen.run(work)
    turn.client.remarks = True
    split = Split(turn.client, Transcript(FilePage(sys.stderr), prompts=isinstance(run, str)), terminal)
    return await first_of(turn.follow(run, split), split.serve_on(terminal, turn))


def progress(transcript: Transcript, turn: Turn, asking: bool, sent: Sequence[str] = ()) -> Lines:
    """`sent` are messages on their way to the run."""
    width = transcript.page.width
    lines = transcript.live()
    waiting = [clip(Text(f"  waiting: {one_line(text[:500])}", "dim"), width) for text in [*transcript.steers, *sent]]
    if doing := away_line(turn.client, width, turn.leave_hint) or ([] if asking else [transcript.activity(turn)]):
        lines += [Text(), *doing]
    elif waiting:
        lines.append(Text())
    return lines + waiting


class Split(Attendant):
    """Prints the last reply on standard output once it is known to be the last, and all else on standard error."""

    def __init__(self, client: Client, transcript: Transcript, terminal: Terminal | None) -> None:
        super().__init__(client, transcript)
        self._terminal = terminal
        self._held: Event | None = None
        # The reply that the gate last held back.
        self._shown: Event | None = None
        self._announced: set[int] = set()

    def add(self, event: Event) -> None:
        kind = event.WhichOneof("body")
        if self._held and kind == "message" and self._held.message.stop_reason == STOP_REASON_LENGTH:
            # The model went on from where its output limit stopped it.
            event.message.text, self._held = self._held.message.text + event.message.text, None
        steered = event.context_added.kind == CONTEXT_KIND_STEERING
        refused = kind == "answer_checked" and event.answer_checked.action not in _LETS_THROUGH
        if self._held and (steered or refused or kind in ("message", "tool_called", "run_finished")):
            held, self._held = self._held, None
            if event.run_finished.status == RUN_STATUS_COMPLETED:
                answer = plain(held.message.text).rstrip()
                print(answer, end="\n" if answer else "", flush=True)
            else:
                super().add(held)
                self._shown = held if refused else None
        if event.answer_checked.action == GATE_ACTION_PASSED and not self._held:
            # It could not be checked at first.
            self._held = self._shown
        if kind == "message":
            event.message.ClearField("reasoning")
            self._held = event
        elif kind not in ("text_delta", "reasoning_delta"):
            super().add(event)

    def attend(self) -> None:
        super().attend()
        for event in () if self._terminal else self._transcript.waiting.values():
            # A run that began here, without a terminal, fails at a question instead of waiting.
            if event.seq not in self._announced and (self._transcript.prompts or event.HasField("approval_requested")):
                self._announced.add(event.seq)
                self._transcript.show([*self._transcript.request(event), *map(Text, how_to_answer(event))])

    async def serve_on(self, terminal: Terminal | None, turn: Turn) -> None:
        """Holds the terminal only while it asks: a pager may be using it the rest of the time."""
        if terminal is None:
            await asyncio.Future()
            return
        while True:
            event = await self.next_request()
            from terret.cli.screen import Screen

            screen = Screen(terminal, turn.interrupt)
            page, self._transcript.page = self._transcript.page, screen
            try:
                self._transcript.show(self._transcript.request(event))
                if not await screen.run(self.settle(event, screen.asking)):
                    return
            finally:
                self._transcript.page = page


def how_to_answer(event: Event) -> list[str]:
    if event.shared_by:
        return [f"Waiting for {plain(event.shared_by)}."]
    approval_id = plain(event.approval_requested.approval_id)
    if whom := approvers(event.approval_requested.assessment):
        return [
            f"Waiting for {whom} other than you, who can run:",
            f"  terret approvals show {approval_id}",
            f"To stop waiting: terret approvals deny {approval_id} --reason TEXT",
        ]
    if approval_id:
        commands = [f"approvals approve {approval_id}", f"approvals deny {approval_id} --reason TEXT"]
    else:
        run_id = plain(event.run_id)
        commands = [
            f"runs answer {run_id}{' TEXT' if event.HasField('question_asked') else ''}",
            f"runs cancel {run_id}",
        ]
    return ["Waiting. From another terminal, run one of:", *(f"  terret {command}" for command in commands)]
