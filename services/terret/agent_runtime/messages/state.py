"""Where a session stands with its team's messages. The view keeps this up to date from the log."""

from dataclasses import dataclass, field

from terret.v1 import message_parts_pb2 as pb

SEND, ASK, SHARE, TEAM = "send_message", "ask_agent", "share", "team"


@dataclass
class Mail:
    # In this run: how many times it was told of mail, which was the last pressing one, and how many it has looked at.
    arrivals: int = 0
    pressed: int = 0
    seen: int = 0
    more: bool = False
    # The model has been given a question in this run, and one since it was last reminded of them.
    asked: bool = False
    may_owe: bool = False
    briefed: bool = False
    posts: set[str] = field(default_factory=set)
    # The messages that the model has yet to take a step with.
    unacknowledged: list[str] = field(default_factory=list)
    shared: dict[str, pb.TeamShared] = field(default_factory=dict)

    def begin_run(self, for_agent: bool) -> None:
        """A task may have mail from before its run."""
        self.arrivals = self.pressed = int(for_agent)
        self.seen = 0
        self.more = self.asked = self.may_owe = False
        self.shared.clear()

    def after_summary(self) -> None:
        """The model is a newcomer again."""
        self.arrivals += self.briefed and self.seen > 0
        self.briefed = False
        self.posts.clear()

    @property
    def pressing(self) -> bool:
        return self.pressed > self.seen

    def due(self, ending: bool) -> bool:
        """`ending` is for a model that has had its last word."""
        return self.pressing or (self.may_owe if ending else self.arrivals > self.seen)

    def arrive(self, pressing: bool) -> None:
        self.arrivals += 1
        if pressing:
            self.pressed = self.arrivals

    def read(self, read: pb.TeamMessagesRead) -> None:
        questions = any(message.kind == pb.TEAM_MESSAGE_KIND_QUESTION for message in read.messages)
        self.seen = max(self.seen, read.arrivals)
        self.more |= read.more
        self.briefed |= read.briefed
        self.posts.update(read.post_ids)
        self.asked |= questions
        self.may_owe = questions or (self.may_owe and not read.reminded)
        self.unacknowledged += [message.message_id for message in read.messages]

    def note_reply(self) -> None:
        self.unacknowledged = []
        if self.more:
            self.more = False
            self.arrive(pressing=True)
