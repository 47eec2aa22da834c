"""Sends what the user writes during a turn to that turn's run."""

import asyncio
import secrets

from terret.cli.composer import Composer
from terret.cli.conversation import Conversation
from terret.cli.slash.table import may_steer
from terret.cli.transcript import Transcript
from terret.cli.turn import Turn, persist
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import Event
from terret.v1.runs_pb2 import Run


class Steering:
    def __init__(self, conversation: Conversation, composer: Composer, transcript: Transcript, turn: Turn) -> None:
        self._conversation = conversation
        self._composer = composer
        self._transcript = transcript
        self._turn = turn
        # On their way to the run's log.
        self.sent: list[str] = []
        # What a message went to, because the turn had just ended.
        self.next_run: Run | None = None
        self._refused = False
        self._sending: asyncio.Task[None] | None = None

    async def serve(self) -> None:
        await self._turn.started.wait()
        while True:
            # A message stays behind a command that was typed before it, such as /clear.
            message = await self._composer.take(lambda queued: 0 if self._may_send(queued[0]) else None)
            self._sending = asyncio.create_task(self._send(message))
            await asyncio.shield(self._sending)

    def _may_send(self, message: str) -> bool:
        return not (self._turn.stopping or self.next_run or self._refused) and may_steer(message)

    async def settle(self) -> None:
        """After the turn, waits to learn what became of a message that was under way."""
        if self._sending:
            await self._sending

    def add(self, event: Event) -> None:
        # An answer has any piped input joined to it.
        text = event.steered.text or event.answered.text
        if self.sent and text.startswith(self.sent[0]):
            del self.sent[0]

    async def _send(self, message: str) -> None:
        self.sent.append(message)
        key = secrets.token_urlsafe(16)
        try:
            run = await persist(lambda: self._conversation.start(message, key=key))
        except asyncio.CancelledError:
            self._composer.restore(message)
            raise
        except TerretError as error:
            self.sent = [each for each in self.sent if each is not message]
            if error.kind is Kind.CONFLICT:
                self._refused = True
                self._composer.queued.insert(0, message)
            else:
                self._transcript.error(error.message)
                self._composer.restore(message)
        else:
            if run.run_id != self._turn.run_id:
                self.next_run = run
