"""The messages that the model is sent, and how a compaction changes them."""

import secrets
from collections.abc import Iterable, Sequence

from terret.agent_runtime.images import described, image_tokens
from terret.agent_runtime.tools.wording import listed
from terret.foundation.tokens import estimate_tokens
from terret.v1.events_pb2 import Compacted, ImageRef
from terret.v1.models_pb2 import SPEAKER_TOOL, SPEAKER_USER, ChatMessage, Image, ToolCall

# What a wire format and a chat template add around each.
_MESSAGE_TOKENS = 12
_CALL_TOKENS = 24


def call_tokens(call: ToolCall) -> int:
    return _CALL_TOKENS + estimate_tokens(call.call_id + call.name + call.arguments)


def tokens_of(messages: Iterable[ChatMessage]) -> int:
    return sum(
        _MESSAGE_TOKENS
        + estimate_tokens(message.text + message.reasoning + message.call_id)
        + sum(map(call_tokens, message.tool_calls))
        + sum(image_tokens(image.stored) for image in message.images)
        for message in messages
    )


def referring_to(images: Iterable[ImageRef]) -> list[Image]:
    """A history holds no image's bytes. They are added to each request."""
    return [Image(media_type=image.media_type, stored=image) for image in images]


def exchange_starts(messages: Sequence[ChatMessage]) -> list[int]:
    """The places where a cut leaves every call with its results."""
    return [index for index, message in enumerate(messages) if message.speaker != SPEAKER_TOOL]


def without_reasoning(message: ChatMessage) -> ChatMessage:
    """Signed reasoning is bound to the model and to all that came before it, so it cannot outlive its epoch."""
    plain = ChatMessage()
    plain.CopyFrom(message)
    plain.reasoning = plain.provider_data = ""
    for call in plain.tool_calls:
        call.provider_data = ""
    return plain


def compacted(messages: Sequence[ChatMessage], change: Compacted) -> list[ChatMessage]:
    kept, dropped = [], _dropped_images(messages, change)
    if change.summarised:
        text = f"<summary of the conversation so far>\n{change.summary}\n</summary>\n\n{change.kept}"
        kept.append(ChatMessage(speaker=SPEAKER_USER, text=text))
        _move_images(messages, range(change.summarised), dropped, kept[0])
    for index, original in enumerate(messages[change.summarised :], change.summarised):
        kept.append(message := without_reasoning(original))
        if message.speaker == SPEAKER_TOOL and (index < change.cleared or change.result_bytes):
            message.text = _shortened(message, 0 if index < change.cleared else change.result_bytes)
        if original.images:
            _move_images(messages, [index], dropped, message)
    return kept


def _dropped_images(messages: Sequence[ChatMessage], change: Compacted) -> set[tuple[int, int]]:
    """Each by its message's place and its own in that message."""
    ids = {(at, n): image.stored.image_id for at, m in enumerate(messages) for n, image in enumerate(m.images)}
    # Of an image that was sent twice, the later copy stays.
    spared = set({image_id: place for place, image_id in ids.items() if image_id in change.kept_images}.values())
    others = [place for place in ids if place not in spared]
    old = sum(at < max(change.cleared, change.summarised) for at, _ in others)
    return set(others[: old + change.dropped_images])


def _move_images(
    messages: Sequence[ChatMessage], sources: Iterable[int], dropped: set[tuple[int, int]], target: ChatMessage
) -> None:
    """Gives the target those of the sources' images that stay, and a line about the others."""
    target.ClearField("images")
    gone = []
    for at in sources:
        for n, image in enumerate(messages[at].images):
            if (at, n) in dropped:
                gone.append(described(image.stored))
            else:
                target.images.append(image)
    if gone:
        target.text += f"\n[Images dropped to save room: {listed(gone)}. To see one again, read its file or ask.]"


def _shortened(result: ChatMessage, size: int) -> str:
    head = result.text.encode()[:size].decode(errors="ignore")
    what = "The rest of this result" if head else "This result"
    short = f'{head}\n[{what} was dropped to save room. read_output with call_id "{result.call_id}" has it.]'.lstrip()
    return short if len(short) < len(result.text) else result.text


class History:
    """Only its last message ever changes."""

    def __init__(self, messages: Iterable[ChatMessage] = ()) -> None:
        # The router keeps messages under this name, and was last left with this many.
        self.id, self.kept_by_router = secrets.token_hex(16), 0
        self.messages = list(messages)
        # Estimated, and kept up to date so that no step counts the whole history again.
        self.tokens = tokens_of(self.messages)
        self.images = sum(len(message.images) for message in self.messages)

    def add(self, message: ChatMessage) -> None:
        self.messages.append(message)
        self.tokens += tokens_of([message])
        self.images += len(message.images)

    def add_call(self, call: ToolCall) -> None:
        self.messages[-1].tool_calls.append(call)
        self.tokens += call_tokens(call)

    def extend_last(self, more: ChatMessage) -> None:
        last = self.messages.pop()
        self.tokens -= tokens_of([last])
        self.images -= len(last.images)
        last.text += f"\n\n{more.text}"
        last.images.extend(more.images)
        self.add(last)
