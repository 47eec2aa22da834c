"""How a message between agents is announced."""

from terret.cli.text import one_line
from terret.v1 import message_parts_pb2 as pb

_VERBS = {pb.TEAM_MESSAGE_KIND_QUESTION: "asks", pb.TEAM_MESSAGE_KIND_ANSWER: "answers"}


def heading(message: pb.TeamMessage, *, one_copy: bool = True) -> str:
    sender, recipient = one_line(message.sender), one_line(message.recipient)
    if message.kind == pb.TEAM_MESSAGE_KIND_BROADCAST:
        return f"{sender} to all" + f" ({recipient})" * one_copy
    return f"{sender} {_VERBS.get(message.kind, 'to')} {recipient}"
