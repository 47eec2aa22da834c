"""Reads the stream of Google's generateContent, which has no closing event."""

import re
from typing import Any

from terret.router.dialects.base import count
from terret.router.dialects.fragments import arguments_text, start_call
from terret.router.dialects.layout import Part, add_text
from terret.router.draft import Draft
from terret.router.failures import Cause, Failure, from_error
from terret.router.framing import parse_exactly, parse_json
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH

_FILTERED = re.compile(r"SAFETY|RECITATION|LANGUAGE|BLOCKLIST|PROHIBITED|SPII|ESCALATION|DISABLED")
_BAD_CALL = {"MALFORMED_FUNCTION_CALL", "UNEXPECTED_TOOL_CALL", "TOO_MANY_TOOL_CALLS"}
_PATH_STEP = re.compile(r"""\.([^.\[]+)|\[([0-9]+)\]|\[['"](.*?)['"]\]""")


class ChunkReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        # The arguments of a call that is still arriving, and the path of a string in them that is.
        self._arguments: Part | None = None
        self._growing = ""

    def read(self, name: bytes, data: bytes) -> None:
        if data == b"[DONE]":
            return
        chunks = parse_exactly(data) if b'"functionCall"' in data else parse_json(data)
        # Without `alt=sse`, the whole stream is one array.
        for chunk in chunks if isinstance(chunks, list) else [chunks]:
            self._usage(chunk.get("usageMetadata") or {})
            if chunk.get("error"):
                raise from_error(chunk)
            if (chunk.get("promptFeedback") or {}).get("blockReason"):
                self._draft.complete, self._draft.stop_reason = True, STOP_REASON_FILTERED
            for candidate in (chunk.get("candidates") or ())[:1]:
                for part in (candidate.get("content") or {}).get("parts") or ():
                    self._part(part)
                if (reason := candidate.get("finishReason")) and reason != "FINISH_REASON_UNSPECIFIED":
                    self._stop(reason, candidate.get("finishMessage") or "")

    def _part(self, part: Part) -> None:
        draft, layout = self._draft, self._draft.layout
        signed = {"with": {"thoughtSignature": part["thoughtSignature"]}} if part.get("thoughtSignature") else {}
        if "functionCall" in part:
            self._call(part["functionCall"], signed)
        elif part.get("text") and not part.get("thought"):
            # A signed part is never joined with another.
            if signed or not layout or layout[-1].keys() != {"text"}:
                layout.append({"text": 0, **signed})
            add_text(draft, layout[-1], part["text"])
        else:
            draft.reasoning.add(part.get("text"))
            if signed or part.keys() - {"text", "thought"}:
                layout.append({"block": part})

    def _call(self, piece: Part, signed: Part) -> None:
        draft = self._draft
        if self._arguments is None or piece.get("name"):
            self._end_call()
            draft.layout.append({"call": len(draft.calls)})
            call = start_call(draft.calls)
            call.id, call.name = str(piece.get("id") or ""), str(piece.get("name") or "")
            call.provider_data = {"id": call.id} if call.id else {}
            self._arguments = piece.get("args") or {}
        next(place for place in reversed(draft.layout) if "call" in place).update(signed)
        for partial in piece.get("partialArgs") or ():
            path = partial["jsonPath"]
            value = next((partial[key] for key in ("stringValue", "numberValue", "boolValue") if key in partial), None)
            _put(self._arguments, path, value, append=path == self._growing)
            self._growing = path if partial.get("willContinue") else ""
        if not piece.get("willContinue"):
            self._end_call()

    def _end_call(self) -> None:
        if self._arguments is not None:
            self._draft.calls[-1].arguments.add(arguments_text(self._arguments))
        self._arguments, self._growing = None, ""

    def _stop(self, reason: str, message: str) -> None:
        draft = self._draft
        detail = f"it stopped with the reason {reason}. {message}"
        if reason == "MAX_TOKENS":
            draft.stop_reason = STOP_REASON_LENGTH
        elif _FILTERED.search(reason):
            draft.stop_reason = STOP_REASON_FILTERED
        elif reason == "MISSING_THOUGHT_SIGNATURE":
            raise Failure(Cause.REFUSED, detail)
        elif reason != "STOP" or self._arguments is not None:
            raise Failure(Cause.BAD_CALL if reason in _BAD_CALL else Cause.BROKEN, detail)
        self._end_call()
        draft.complete = True

    def _usage(self, usage: Part) -> None:
        used = self._draft.usage
        read = count(usage.get("promptTokenCount")) + count(usage.get("toolUsePromptTokenCount"))
        written = count(usage.get("candidatesTokenCount")) + count(usage.get("thoughtsTokenCount"))
        used.input_tokens, used.output_tokens = read or used.input_tokens, written or used.output_tokens
        used.cached_tokens = min(count(usage.get("cachedContentTokenCount")) or used.cached_tokens, used.input_tokens)


def _put(holder: Any, path: str, value: Any, append: bool) -> None:
    """Sets the value at a JSON path such as `$.stops[0].name`."""
    steps = [int(index) if index else name or quoted for name, index, quoted in _PATH_STEP.findall(path)]
    for at, step in enumerate(steps, 1):
        empty: Any = None if at == len(steps) else [] if isinstance(steps[at], int) else {}
        if isinstance(step, str):
            holder.setdefault(step, empty)
        elif step == len(holder):
            holder.append(empty)
        if at < len(steps):
            holder = holder[step]
    holder[steps[-1]] = holder[steps[-1]] + (value or "") if append else value
