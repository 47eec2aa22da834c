"""Puts a run's approvals, questions and pauses to the person at the terminal, one at a time."""

import asyncio
from typing import TYPE_CHECKING

from terret.cli.deciding import Decision
from terret.cli.transcript import Transcript
from terret.cli.turn import first_of, persist
from terret.cli.wording import steering
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.v1.approvals_pb2 import Approval
from terret.v1.events_pb2 import Event
from terret.v1.runs_pb2 import AnswerRunRequest, CancelRunRequest, Run

if TYPE_CHECKING:
    from terret.cli.asking import Asking


class Attendant:
    def __init__(self, client: Client, transcript: Transcript) -> None:
        self._client = client
        self._transcript = transcript
        self._changed = asyncio.Event()

    def join(self, run: Run) -> None:
        self._transcript.note(steering(run), "yellow", "! ")
        self._transcript.prompts = True

    def add(self, event: Event) -> None:
        self._transcript.add(event)

    def attend(self) -> None:
        self._changed.set()

    async def next_request(self) -> Event:
        while True:
            await self._changed.wait()
            if self._transcript.waiting:
                return next(iter(self._transcript.waiting.values()))
            self._changed.clear()

    async def serve(self, asking: "Asking") -> None:
        while True:
            event = await self.next_request()
            self._transcript.show(self._transcript.request(event))
            await self.settle(event, asking)

    async def settle(self, event: Event, asking: "Asking") -> bool:
        """Gives True once the request has an answer, from this person or from elsewhere."""
        await first_of(self._ask(event, asking), self._answered(event))
        # Another request may be waiting already.
        self._changed.set()
        return True

    async def _answered(self, event: Event) -> None:
        while any(each is event for each in self._transcript.waiting.values()):
            self._changed.clear()
            await self._changed.wait()

    async def _ask(self, event: Event, asking: "Asking") -> None:
        decision = Decision(self._client, event.approval_requested)
        while True:
            try:
                if event.HasField("approval_requested"):
                    await self._decide(event, decision, asking)
                else:
                    await self._answer(event, asking)
                break
            except TerretError as error:
                self._transcript.error(error.message)
                if error.kind in (Kind.CONFLICT, Kind.NOT_FOUND):
                    break
        self._transcript.waiting = {key: each for key, each in self._transcript.waiting.items() if each is not event}

    async def _decide(self, event: Event, decision: Decision, asking: "Asking") -> None:
        # The top of a long request has scrolled away by now, so the title says how much there is.
        details = [f"{lines} lines above"] if (lines := len(self._transcript.request(event))) > 15 else []
        details += [f"{waiting - 1} more waiting"] if (waiting := len(self._transcript.waiting)) > 1 else []
        request = await decision.ask(asking, details)
        await persist(lambda: self._client.call(request, Approval))

    async def _answer(self, event: Event, asking: "Asking") -> None:
        if event.HasField("question_asked"):
            options = {str(number): option for number, option in enumerate(event.question_asked.options, 1)}
            title = "Type a number, or your own answer" if options else "Type your answer"
            answer = await asking.text(title)
            while not answer:
                answer = await asking.text(title, expected=True)
            await self._client.call(AnswerRunRequest(run_id=event.run_id, text=options.get(answer, answer)), Run)
        elif await asking.choose("Go on?", [("y", "Yes"), ("n", "No, stop here")]) == "y":
            await self._client.call(AnswerRunRequest(run_id=event.run_id), Run)
        else:
            await self._client.call(CancelRunRequest(run_id=event.run_id), Run)
