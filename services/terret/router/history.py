"""Puts a history into a shape that strict servers accept.

Each message's form depends only on it and its neighbours, so a longer history starts with the same bytes.
"""

import hashlib
import re
from collections.abc import Iterable

import orjson

from terret.router.profiles import Profile
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, SPEAKER_USER, ChatMessage

_PLAIN_ID = re.compile(r"[A-Za-z0-9_.:-]{1,40}")
_NOT_IN_NAME = re.compile(r"[^A-Za-z0-9_-]")


def tidy(messages: Iterable[ChatMessage], profile: Profile) -> list[ChatMessage]:
    """Servers refuse an empty assistant message, and many chat templates refuse one speaker twice in a row."""
    tidied: list[ChatMessage] = []
    for message in messages:
        if message.speaker == SPEAKER_ASSISTANT and not message.tool_calls and not message.text.strip():
            continue
        last = tidied[-1].speaker if tidied else None
        if message.speaker == last != SPEAKER_TOOL and not tidied[-1].tool_calls:
            joined = ChatMessage()
            joined.CopyFrom(message)
            joined.text = f"{tidied.pop().text}\n\n{message.text}"
            message = joined
        elif profile.assistant_after_tools and (last, message.speaker) == (SPEAKER_TOOL, SPEAKER_USER):
            tidied.append(ChatMessage(speaker=SPEAKER_ASSISTANT, text="I have the results."))
        tidied.append(message)
    return tidied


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
    return _NOT_IN_NAME.sub("_", name[:64]) or "unnamed"


def call_id(original: str, profile: Profile) -> str:
    """The id may come from another provider, with other rules."""
    if length := profile.call_id_length:
        fits = len(original) == length and original.isascii() and original.isalnum()
    else:
        fits = bool(_PLAIN_ID.fullmatch(original))
    return original if fits else hashlib.sha256(original.encode()).hexdigest()[: length or 24]


def result_text(message: ChatMessage) -> str:
    return message.text or "(no output)"
