"""Keeps the recent sessions' messages, so that a step costs what it adds and not all that came before it.

Nothing depends on it: a replica that lacks a session's messages says so, and is sent them again.
"""

from dataclasses import dataclass, field

from terret.router.history import Tidied
from terret.v1.models_pb2 import ChatMessage, GenerateRequest

_MOST_SESSIONS = 256
# Of all their messages. With the turns that are made of them, they take about three times as much.
_MOST_BYTES = 16 << 20
# About what the objects for one message add.
_MESSAGE_BYTES = 600


@dataclass(frozen=True)
class Conversation:
    """All the messages of one call."""

    messages: list[ChatMessage]
    tidied: Tidied = field(default_factory=Tidied)


@dataclass
class _Kept:
    history_id: str
    messages: list[ChatMessage] = field(default_factory=list)
    tidied: Tidied = field(default_factory=Tidied)
    size: int = 0


class Conversations:
    def __init__(self) -> None:
        # By owner and session, the longest unused first.
        self._kept: dict[tuple[str, str], _Kept] = {}
        self._size = 0

    def of(self, owner: str, request: GenerateRequest) -> Conversation | None:
        """None where the request has left out messages that are not here."""
        if not request.history_id:
            return Conversation(list(request.messages))
        kept = self._take((owner, request.session_id))
        if not kept or kept.history_id != request.history_id:
            kept = _Kept(request.history_id)
        if (known := len(kept.messages) - request.kept_messages) >= 0:
            for message in request.messages[known:-1]:
                # A copy, since a part of a request keeps the whole of it alive.
                kept.messages.append(ChatMessage.FromString(data := message.SerializeToString()))
                kept.size += len(data) + _MESSAGE_BYTES
        self._put((owner, request.session_id), kept)
        if known < 0:
            return None
        settled = request.kept_messages + len(request.messages) - 1
        return Conversation([*kept.messages[:settled], request.messages[-1]], kept.tidied)

    def _take(self, key: tuple[str, str]) -> _Kept | None:
        if kept := self._kept.pop(key, None):
            self._size -= kept.size
        return kept

    def _put(self, key: tuple[str, str], kept: _Kept) -> None:
        if kept.size <= _MOST_BYTES:
            self._kept[key] = kept
            self._size += kept.size
        while len(self._kept) > _MOST_SESSIONS or self._size > _MOST_BYTES:
            self._take(next(iter(self._kept)))
