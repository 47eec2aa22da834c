"""A reply while it arrives, in the same form for every dialect."""

import json
from dataclasses import dataclass, field
from typing import Any

from terret.v1.common_pb2 import STOP_REASON_END, StopReason, Usage
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, ChatMessage, ToolCall


def well_formed(text: str, errors: str = "replace") -> str:
    """Joins the halves of surrogate pairs. Protobuf refuses one that stands alone."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", errors)


def well_formed_json(text: str) -> str:
    """Keeps a lone surrogate as its escape, so that arguments are never silently changed."""
    return well_formed(text, "surrogatepass").encode(errors="backslashreplace").decode()


class Pieces:
    """Text that grows, and is passed on as it does."""

    def __init__(self) -> None:
        self.size = 0
        self._parts: list[str] = []
        self._taken = 0
        self._held = ""

    def add(self, text: str | None) -> None:
        if text:
            if not isinstance(text, str):
                raise TypeError("text is not a string")
            self._parts.append(text)
            self.size += len(text)

    def take(self) -> str:
        """What is new, short of a surrogate whose other half may follow."""
        text = self._held + "".join(self._parts[self._taken :])
        self._taken = len(self._parts)
        self._held = text[-1] if "\ud800" <= text[-1:] <= "\udbff" else ""
        return well_formed(text.removesuffix(self._held))

    @property
    def count(self) -> int:
        return len(self._parts)

    def raw(self) -> str:
        return "".join(self._parts)


@dataclass
class Call:
    id: str = ""
    name: str = ""
    arguments: Pieces = field(default_factory=Pieces)
    provider_data: dict[str, Any] = field(default_factory=dict)


@dataclass
class Draft:
    text: Pieces = field(default_factory=Pieces)
    reasoning: Pieces = field(default_factory=Pieces)
    calls: list[Call] = field(default_factory=list)
    provider_data: dict[str, Any] = field(default_factory=dict)
    # See dialects/layout.py.
    layout: list[dict[str, Any]] = field(default_factory=list)
    # Tokens as the provider counted them. Zero is unreported.
    usage: Usage = field(default_factory=Usage)
    reported_cost: float | None = None
    stop_reason: StopReason = STOP_REASON_END
    # The provider has said that the reply is whole.
    complete: bool = False
    # It has said that nothing more follows, not even usage.
    closed: bool = False

    @property
    def size(self) -> int:
        return self.text.size + self.reasoning.size + sum(len(call.name) + call.arguments.size for call in self.calls)

    @property
    def pieces(self) -> int:
        return self.text.count + self.reasoning.count + sum(call.arguments.count for call in self.calls)

    def message(self, author: str = "") -> ChatMessage:
        """Provider data is marked with its `author`, the only model that will be sent it."""
        kept = self.provider_data
        if any("block" in place or place.get("with") for place in self.layout):
            kept = kept | {"layout": [place for place in self.layout if place]}
        return ChatMessage(
            speaker=SPEAKER_ASSISTANT,
            text=well_formed(self.text.raw()),
            reasoning=well_formed(self.reasoning.raw()),
            provider_data=_opaque(kept, author),
            tool_calls=[
                ToolCall(
                    call_id=well_formed(call.id),
                    name=well_formed(call.name),
                    arguments=well_formed_json(call.arguments.raw()),
                    provider_data=_opaque(call.provider_data, author),
                )
                for call in self.calls
            ],
        )


def _opaque(data: dict[str, Any], author: str) -> str:
    return well_formed(json.dumps({"author": author} | data, ensure_ascii=False)) if data else ""
