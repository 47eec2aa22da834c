"""Puts a history, whoever wrote it, into a shape that strict servers accept.

Each turn's form depends only on what came up to it, so a longer history starts with the same bytes.

Each call is followed by one result, and ids are unique and in the provider's form. Signed reasoning goes back only to
the model that wrote it. Arguments are never repaired: invalid ones go back as `{"invalid_json": "..."}`, since servers
refuse a request that holds them bare.
"""

import hashlib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import orjson

from terret.router.images import Picture, picture
from terret.router.profiles import Profile
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, ChatMessage

_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")
UNSEEN_IMAGE = "[An image was left out here, because this model cannot see images.]"


@dataclass(slots=True)
class PastCall:
    id: str
    name: str
    # Always a JSON object.
    arguments: str
    # What this model's provider wants back with it.
    kept: dict[str, Any]
    result: str = "(This call has no result.)"
    failed: bool = True
    images: list[Picture] = field(default_factory=list)


@dataclass(slots=True)
class Turn:
    """A user's message, or an assistant's with the results of its calls."""

    assistant: bool
    text: str
    images: list[Picture] = field(default_factory=list)
    reasoning: str = ""
    calls: list[PastCall] = field(default_factory=list)
    kept: dict[str, Any] = field(default_factory=dict)
    # Its JSON in the dialect, from the first time that it is sent.
    written: list[orjson.Fragment] | None = field(default=None, compare=False)


@dataclass
class Tidied:
    """A history up to one of the assistant's messages. What follows that changes none of these turns."""

    made_for: tuple[Profile, str] | None = None
    messages: Sequence[ChatMessage] = ()
    turns: Sequence[Turn] = ()
    used_ids: frozenset[str] = frozenset()


def tidy(messages: list[ChatMessage], profile: Profile, author: str = "", earlier: Tidied | None = None) -> list[Turn]:
    """Only the provider data that `author` wrote is kept. It goes on from `earlier` where it can, and moves that on."""
    start = earlier = earlier or Tidied()
    if (start.made_for, start.messages) != ((profile, author), messages[: len(start.messages)]):
        start = Tidied()
    turns, used_ids, done = list(start.turns), set(start.used_ids), len(start.messages)
    last = next((at for at in range(len(messages) - 1, done, -1) if messages[at].speaker == SPEAKER_ASSISTANT), done)
    _extend(turns, used_ids, messages[done:last], profile, author)
    earlier.made_for, earlier.messages = (profile, author), messages[:last]
    earlier.turns, earlier.used_ids = turns.copy(), frozenset(used_ids)
    _extend(turns, used_ids, messages[last:], profile, author)

    if "replay" in profile.rejects:
        _unsign(turns)
    if profile.user_at_both_ends and (not turns or turns[0].assistant):
        turns.insert(0, Turn(False, "Begin."))
    if profile.user_at_both_ends and turns[-1].assistant and not turns[-1].calls:
        turns.append(Turn(False, "Go on."))
    return turns


def _extend(
    turns: list[Turn], used_ids: set[str], messages: Iterable[ChatMessage], profile: Profile, author: str
) -> None:
    owed: dict[str, list[PastCall]] = {}
    fits = re.compile(profile.call_ids).fullmatch
    for message in messages:
        speaker = message.speaker
        if speaker == SPEAKER_ASSISTANT:
            turn, owed = _said(message, author), {}
            if turn.kept.get("afresh"):
                _unsign(turns)
            for call in turn.calls:
                owed.setdefault(call.id, []).append(call)
                while not fits(call.id) or call.id in used_ids:
                    # Nine letters and digits, the only form that every provider takes.
                    call.id = hashlib.sha256(f"{call.id} {len(used_ids)}".encode()).hexdigest()[:9]
                used_ids.add(call.id)
        else:
            text, images = _content(message, profile)
            if speaker == SPEAKER_TOOL and (waiting := owed.get(message.call_id)):
                call = waiting.pop(0)
                call.result = text if text and not text.isspace() else "(no output)"
                call.failed, call.images = message.failed, images
                continue
            turn = Turn(False, f"A tool's result:\n{text}" if speaker == SPEAKER_TOOL else text, images)
        _add(turns, turn, profile)


def _add(turns: list[Turn], turn: Turn, profile: Profile) -> None:
    """Servers refuse an empty message, and many chat templates refuse one speaker twice in a row."""
    if not (turn.calls or turn.images or turn.text.strip()):
        if turn.assistant:
            return
        turn.text = "(empty)"
    if turns and turns[-1].assistant == turn.assistant and not turns[-1].calls:
        earlier = turns.pop()
        turn.text, turn.images = f"{earlier.text}\n\n{turn.text}", earlier.images + turn.images
    elif profile.assistant_after_tools and turns and turns[-1].calls and not turn.assistant:
        turns.append(Turn(True, "I have the results."))
    turns.append(turn)


def _said(message: ChatMessage, author: str) -> Turn:
    data = message.provider_data
    kept = _kept(data, author)
    calls = [
        PastCall(
            call.call_id, tool_name(call.name), arguments_object(call.arguments), _kept(call.provider_data, author)
        )
        for call in message.tool_calls
    ]
    return Turn(True, message.text, [], message.reasoning if kept or not data else "", calls, kept)


def _kept(data: str, author: str) -> dict[str, Any]:
    try:
        kept = orjson.loads(data) if data else None
    except orjson.JSONDecodeError:
        return {}
    return kept if isinstance(kept, dict) and kept.get("author") == author else {}


def _unsign(turns: list[Turn]) -> None:
    for at, turn in enumerate(turns):
        kept = {key: turn.kept[key] for key in ("reasoning_field",) if key in turn.kept}
        if len(kept) < len(turn.kept) or any(call.kept for call in turn.calls):
            turns[at] = replace(turn, kept=kept, calls=[replace(call, kept={}) for call in turn.calls], written=None)


def _content(message: ChatMessage, profile: Profile) -> tuple[str, list[Picture]]:
    if not (images := message.images):
        return message.text, []
    if "images" in profile.rejects:
        return "\n".join([message.text, *[UNSEEN_IMAGE] * len(images)]).lstrip("\n"), []
    return message.text, [picture(image, profile) for image in images]


def arguments_object(arguments: str) -> str:
    """Servers parse the arguments of earlier calls, and refuse the whole request over one that is no object."""
    if not arguments.strip():
        return "{}"
    try:
        if isinstance(orjson.loads(arguments), dict):
            return arguments
    except orjson.JSONDecodeError:
        pass
    return orjson.dumps({"invalid_json": arguments}).decode()


def tool_name(name: str) -> str:
    """A model may have called a tool by a name that no server accepts back."""
    name = name[:64]
    return name if name.isascii() and name.isidentifier() else _NOT_IN_NAME.sub("_", name) or "unnamed"


def result_images(turn: Turn) -> Turn | None:
    """For formats in which only a user's message can hold images."""
    if images := [image for call in turn.calls for image in call.images]:
        counts = ", ".join(f"{len(call.images)} from {call.name}" for call in turn.calls if call.images)
        return Turn(False, f"The images in those results, in order: {counts}.", images)
    return None
