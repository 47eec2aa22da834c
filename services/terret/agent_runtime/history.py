"""The messages that the model is sent, and how a compaction changes them."""

from collections.abc import Iterable, Sequence

from terret.foundation.tokens import estimate_tokens
from terret.v1.events_pb2 import Compacted
from terret.v1.models_pb2 import SPEAKER_TOOL, SPEAKER_USER, ChatMessage, ToolCall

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
        for message in messages
    )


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
    kept = []
    if change.summarised:
        text = f"<summary of the conversation so far>\n{change.summary}\n</summary>\n\n{change.kept}"
        kept.append(ChatMessage(speaker=SPEAKER_USER, text=text))
    for index, original in enumerate(messages[change.summarised :], change.summarised):
        kept.append(message := without_reasoning(original))
        if message.speaker == SPEAKER_TOOL and (index < change.cleared or change.result_bytes):
            message.text = _shortened(message, 0 if index < change.cleared else change.result_bytes)
    return kept


def _shortened(result: ChatMessage, size: int) -> str:
    head = result.text.encode()[:size].decode(errors="ignore")
    what = "The rest of this result" if head else "This result"
    short = f'{head}\n[{what} was dropped to save room. read_output with call_id "{result.call_id}" has it.]'.lstrip()
    return short if len(short) < len(result.text) else result.text


class History:
    def __init__(self, messages: Iterable[ChatMessage] = ()) -> None:
        self.messages = list(messages)
        # Estimated, and kept up to date so that no step counts the whole history again.
        self.tokens = tokens_of(self.messages)

    def add(self, message: ChatMessage) -> None:
        self.messages.append(message)
        self.tokens += tokens_of([message])

    def add_call(self, call: ToolCall) -> None:
        self.messages[-1].tool_calls.append(call)
        self.tokens += call_tokens(call)

    def extend_last(self, text: str) -> None:
        last = self.messages.pop()
        self.tokens -= tokens_of([last])
        last.text += f"\n\n{text}"
        self.add(last)
