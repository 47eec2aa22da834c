"""Reads the stream of Anthropic's Messages."""

from contextlib import suppress
from dataclasses import dataclass, field

from terret.router.dialects.base import count
from terret.router.dialects.fragments import arguments_text, start_call
from terret.router.dialects.layout import Part, add_text
from terret.router.draft import Call, Draft, Pieces
from terret.router.failures import Cause, Failure, from_error
from terret.router.framing import parse_exactly, parse_json
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH

_STOP_REASONS = {
    "max_tokens": STOP_REASON_LENGTH,
    "model_context_window_exceeded": STOP_REASON_LENGTH,
    # Unfinished, and to be sent back so that the model goes on.
    "pause_turn": STOP_REASON_LENGTH,
    "refusal": STOP_REASON_FILTERED,
}
_INPUT_COUNTS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens")


@dataclass
class _Block:
    start: Part
    place: Part
    call: Call | None = None
    # The fields that arrive in pieces.
    growing: dict[str, Pieces] = field(default_factory=dict)


class EventReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._open: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}

    def read(self, name: bytes, data: bytes) -> None:
        draft = self._draft
        if name == b"error" and not data.lstrip().startswith(b"{"):
            raise from_error(data.decode(errors="replace"))
        if data == b"[DONE]":
            draft.closed = True
            return
        event = parse_exactly(data) if b'"tool_use"' in data else parse_json(data)
        match event.get("type") or name.decode():
            case "content_block_delta":
                self._delta(self._open[event["index"]], event["delta"])
            case "content_block_start":
                self._open[event["index"]] = self._start(event["content_block"])
            case "content_block_stop" if event["index"] in self._open:
                _finish(self._open.pop(event["index"]))
            case "message_start":
                # Its count of output is only of the first few tokens.
                self._usage((event["message"].get("usage") or {}) | {"output_tokens": 0})
            case "message_delta":
                self._usage(event.get("usage") or {})
                if reason := (event.get("delta") or {}).get("stop_reason"):
                    self._stop(reason)
            case "message_stop":
                self._stop("")
                draft.closed = True
            case "message":
                # The server ignored `stream`.
                self._open = dict(enumerate(map(self._start, event["content"])))
                self._usage(event.get("usage") or {})
                self._stop(event.get("stop_reason") or "")
            case kind if kind == "error" or event.get("error"):
                raise from_error(event)

    def _start(self, start: Part) -> _Block:
        draft = self._draft
        block = _Block(start, {})
        if start["type"] == "text":
            block.place["text"] = 0
            add_text(draft, block.place, start.get("text"))
        elif start["type"] == "tool_use":
            block.place["call"] = len(draft.calls)
            block.call = start_call(draft.calls)
            block.call.id, block.call.name = str(start.get("id") or ""), str(start.get("name") or "")
        elif start["type"] == "thinking":
            draft.reasoning.add(start.get("thinking"))
        draft.layout.append(block.place)
        return block

    def _delta(self, block: _Block, delta: Part) -> None:
        match delta["type"]:
            case "text_delta":
                add_text(self._draft, block.place, delta["text"])
            case "input_json_delta" if block.call:
                block.call.arguments.add(delta["partial_json"])
            case "input_json_delta":
                block.growing.setdefault("input", Pieces()).add(delta["partial_json"])
            case "thinking_delta":
                self._draft.reasoning.add(delta["thinking"])
                block.growing.setdefault("thinking", Pieces()).add(delta["thinking"])
            case "signature_delta":
                block.growing.setdefault("signature", Pieces()).add(delta["signature"])

    def _stop(self, reason: str) -> None:
        if reason == "schema_enforcement_failed":
            raise Failure(Cause.BAD_CALL, "it could not hold the reply to its schema")
        while self._open:
            _finish(self._open.popitem()[1])
        self._draft.complete = True
        self._draft.stop_reason = _STOP_REASONS.get(reason, self._draft.stop_reason)

    def _usage(self, usage: Part) -> None:
        """Each count is the total so far, and `input_tokens` leaves out what the cache read or wrote."""
        used = self._draft.usage
        self._counts |= {name: count(usage[name]) for name in _INPUT_COUNTS if count(usage.get(name))}
        fresh, used.cached_tokens, used.cache_write_tokens = (self._counts.get(name, 0) for name in _INPUT_COUNTS)
        used.input_tokens = fresh + used.cached_tokens + used.cache_write_tokens
        used.output_tokens = count(usage.get("output_tokens")) or used.output_tokens


def _finish(block: _Block) -> None:
    """Only a whole block is kept, since half of one would be refused."""
    if block.call and not block.call.arguments.size:
        block.call.arguments.add(arguments_text(block.start.get("input") or {}))
    elif not block.place:
        whole = dict(block.start)
        for name, pieces in block.growing.items():
            if name != "input":
                whole[name] = (whole.get(name) or "") + pieces.raw()
            else:
                with suppress(ValueError):
                    whole[name] = parse_exactly(pieces.raw().encode())
        block.place["block"] = whole
