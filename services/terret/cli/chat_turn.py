"""One run in the chat: its events, its requests, and the messages that steer it."""

from terret.cli.attendant import Attendant
from terret.cli.composer import Composer
from terret.cli.conversation import Conversation
from terret.cli.options import ModeName
from terret.cli.screen import Screen
from terret.cli.steering import Steering
from terret.cli.transcript import Transcript
from terret.cli.turn import Source, Turn, first_of
from terret.foundation.codec import enum_name
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import RUN_KIND_TURN, Event, RunFinished
from terret.v1.runs_pb2 import Run


class ChatTurn(Attendant):
    def __init__(self, conversation: Conversation, composer: Composer, transcript: Transcript, screen: Screen) -> None:
        super().__init__(conversation.client, transcript)
        self._conversation = conversation
        self._screen = screen
        self.turn = Turn(conversation.client, patient=True)
        self.steering = Steering(conversation, composer, transcript, self.turn)
        # The run's own, which may have been started elsewhere.
        self.mode = conversation.mode
        # False for a run that compacts or resets.
        self.converses = True
        # False while events are replayed whose usage the session's totals already hold.
        self._counting = True

    async def follow(self, source: Source) -> RunFinished | None:
        self._counting = not isinstance(source, str)
        screen = self._screen
        return await first_of(
            self.turn.follow(source, self), self.serve(screen.asking), self.steering.serve(), screen.animate()
        )

    def join(self, run: Run) -> None:
        super().join(run)
        self._counting = False

    def add(self, event: Event) -> None:
        super().add(event)
        self.steering.add(event)
        session = self._conversation.session
        if event.HasField("run_started"):
            self.converses = event.run_started.kind == RUN_KIND_TURN
            if self.converses:
                self.mode = ModeName(enum_name(Mode, event.run_started.mode) or ModeName.ASK)
        elif event.HasField("route_chosen"):
            session.model, session.context = event.route_chosen.model, event.route_chosen.context
        elif self._counting:
            self._conversation.count(event)

    def attend(self) -> None:
        super().attend()
        self._counting = True
        self._screen.app.invalidate()
