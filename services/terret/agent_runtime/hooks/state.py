"""What a run's hooks have done. The view keeps this up to date from the log."""

from dataclasses import dataclass, field

from terret.v1 import events_pb2 as pb


@dataclass
class HookLog:
    # A guard runs again once its call is approved, and is not heard twice.
    said: set[tuple[str, str, str]] = field(default_factory=set)
    # The latest replies whose end-of-turn hooks began, and came to an end.
    begun: str = ""
    ended: str = ""
    sent_back: int = 0

    def add(self, ran: pb.HookRan) -> None:
        self.said.add((ran.call_id, ran.hook, ran.text))
        if ran.outcome == pb.HOOK_OUTCOME_STARTED:
            self.begun = ran.message_id
        elif ran.message_id and ran.message_id != self.ended:
            self.ended = ran.message_id
            self.sent_back += bool(ran.for_model)
