"""Tools for a model without native tool calls: each reply is held to a JSON Schema of one call or an answer.

A call is `{"TOOL": {ARGUMENTS}}`, and an answer has the same shape, `{"reply": {"message": TEXT}}`. A tiny model does
far better with one short shape than with two, and even the keys' names matter to it.
"""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import Any

import orjson

from terret.router import history, schemas
from terret.router.draft import Pieces
from terret.v1.common_pb2 import ToolSpec
from terret.v1.models_pb2 import (
    SPEAKER_ASSISTANT,
    SPEAKER_TOOL,
    SPEAKER_USER,
    ChatMessage,
    ReplyOptions,
    Speaker,
    ToolCall,
)

# A server that ignores the schema may let the model put its JSON in a code fence.
_OPENING = r'\s*(?:```(?:json)?\s*)?\{\s*"'
_ANSWER = re.compile(_OPENING + r'reply"\s*:\s*(?:\{\s*"message"\s*:\s*)?"')
# A model can end its turn without closing the string.
_CLOSING = re.compile(r'(?:"[\s}`]*)?')
_CALL = re.compile(_OPENING + r'([^"\\]+)"\s*:\s*')
# The whole characters and escapes of a JSON string, up to its end or to an escape that is still arriving.
_STRING_PART = re.compile(r'(?:[^"\\]++|\\u[0-9a-fA-F]{4}|\\["\\/bfnrt])*+')
# Enough of a reply to tell which form it has.
_HEAD = 200
_JSON_ANSWER = re.compile(_OPENING + r'reply"\s*:\s*\{\s*"message"\s*:\s*(?=[{\[])')


def guide(tools: Sequence[ToolSpec], options: ReplyOptions) -> str:
    lines = ["Tools:"]
    for tool in tools:
        parameters = orjson.loads(tool.parameters)
        required = parameters.get("required", ())
        names = ", ".join(name if name in required else f"{name}?" for name in parameters["properties"])
        lines.append(f"- {tool.name}({names}): {tool.description}")
    lines.append('Reply in JSON: {TOOL: {ARGUMENTS}} to use a tool, or {"reply": {"message": TEXT}} to answer.')
    if options.schema:
        lines.append(f"In place of TEXT, give JSON that follows this schema: {options.schema}")
    return "\n".join(lines)


def schema(tools: Sequence[ToolSpec], options: ReplyOptions) -> str:
    """The tools' schemas must be free of references, which would point nowhere once they are part of this one."""

    def form(key: str, value: Any) -> dict[str, Any]:
        return {"type": "object", "properties": {key: value}, "required": [key], "additionalProperties": False}

    forms = [form(tool.name, orjson.Fragment(tool.parameters)) for tool in tools if options.tool_choice != "none"]
    if options.tool_choice != "required" or not forms:
        answer: Any = {"type": "object" if options.schema else "string"}
        with suppress(schemas.Unconvertible):
            if (wanted := schemas.reply_schema(options.schema, "grammar")) != "{}":
                answer = orjson.Fragment(wanted)
        forms.append(form("reply", form("message", answer)))
    return orjson.dumps({"anyOf": forms}).decode()


def as_turns(messages: Sequence[ChatMessage]) -> Iterator[ChatMessage]:
    """One call and its result a turn, as the model must write them, even where another model made several at once."""
    calls: dict[str, ToolCall] = {}
    for message in messages:
        if message.speaker == SPEAKER_TOOL:
            if call := calls.pop(message.call_id, None):
                arguments = history.arguments_object(call.arguments)
                yield ChatMessage(speaker=SPEAKER_ASSISTANT, text=f"{{{json.dumps(call.name)}: {arguments}}}")
            # As JSON, a result has a clear end, and its text is spelled as the model must spell it to copy it.
            result = _turn(SPEAKER_USER, {"error" if message.failed else "result": message.text.removesuffix("\n")})
            result.images.extend(message.images)
            yield result
        elif message.speaker != SPEAKER_ASSISTANT:
            yield message
        elif message.tool_calls:
            calls = {call.call_id: call for call in message.tool_calls}
        elif message.text.strip():
            yield _turn(SPEAKER_ASSISTANT, {"reply": {"message": message.text}})


def _turn(speaker: Speaker, content: dict[str, Any]) -> ChatMessage:
    return ChatMessage(speaker=speaker, text=json.dumps(content, ensure_ascii=False))


class AnswerStream:
    """Gives the text of an answer while its JSON arrives, and nothing for any other reply."""

    def __init__(self) -> None:
        self.unread = ""
        self._inside = False
        self._over = False
        self._text = Pieces()

    def feed(self, piece: str) -> str:
        if self._over:
            return ""
        self.unread += piece
        if not self._inside:
            if not (opening := _ANSWER.match(self.unread)):
                self._over = len(self.unread) > _HEAD
                return ""
            self._inside, self.unread = True, self.unread[opening.end() :]
        part = _STRING_PART.match(self.unread)
        assert part
        self._text.add(json.loads(f'"{part[0]}"', strict=False))
        self.unread = self.unread[part.end() :]
        self._over = self.unread.startswith('"') or len(self.unread) >= len(r"\u0000")
        return self._text.take()


def interpret(message: ChatMessage, tools: Collection[str], cut_off: bool) -> None:
    """Turns the reply's JSON into text or a call. Anything else stays as the model wrote it."""
    raw = message.text
    if (call := _CALL.match(raw)) and call[1] in tools:
        message.text = ""
        message.tool_calls.add(name=call[1], arguments=_arguments(raw[call.end() :]))
    elif opening := _JSON_ANSWER.match(raw):
        message.text = _arguments(raw[opening.end() :])
    elif _ANSWER.match(raw):
        answer = AnswerStream()
        text = answer.feed(raw)
        if cut_off or _CLOSING.fullmatch(answer.unread):
            message.text = text


def _arguments(rest: str) -> str:
    """The arguments as written. Where more follows them than the reply's end, they are left to be found invalid."""
    try:
        end = json.JSONDecoder().raw_decode(rest)[1]
    except (ValueError, RecursionError):
        return rest
    return rest if rest[end:].strip("}` \t\r\n") else rest[:end]
