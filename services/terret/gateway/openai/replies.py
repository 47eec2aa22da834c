"""Writes the router's parts in the Chat Completions format."""

import time
from typing import Any

import orjson

from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH, Usage
from terret.v1.models_pb2 import Generation, Reply, ToolCall

Json = dict[str, Any]

_FINISH = {STOP_REASON_LENGTH: "length", STOP_REASON_FILTERED: "content_filter"}
# The status, type and code that OpenAI's clients act on, where they differ from Terret's own.
_ERRORS = {
    Kind.UNAUTHENTICATED: (401, "authentication_error", "invalid_api_key"),
    Kind.NOT_FOUND: (404, "invalid_request_error", "model_not_found"),
    Kind.CONTEXT_FULL: (400, "invalid_request_error", "context_length_exceeded"),
    Kind.OVER_BUDGET: (402, "insufficient_quota", "insufficient_quota"),
    Kind.RATE_LIMITED: (429, "requests", "rate_limit_exceeded"),
}


def error_body(error: TerretError) -> tuple[int, Json]:
    kind = error.kind
    usual = kind.http_status, "server_error" if kind.http_status >= 500 else "invalid_request_error", kind.name.lower()
    status, name, code = _ERRORS.get(kind, usual)
    return status, {"error": {"message": error.message, "type": name, "param": None, "code": code}}


def frame(data: Json) -> bytes:
    return b"data: %s\n\n" % orjson.dumps(data)


class Completion:
    def __init__(self, include_usage: bool) -> None:
        self._head: Json = {"id": new_id("chatcmpl"), "created": int(time.time()), "model": ""}
        self._include_usage = include_usage
        self._opening: Json = {"role": "assistant"}
        self._spoke = False
        self._reason = ""
        self._warnings: list[str] = []

    def note(self, part: Generation) -> None:
        """Keeps what is told beside the answer."""
        if part.HasField("route"):
            self._head["model"], self._reason = part.route.model.name, part.route.choice.reason
        if (warning := part.warning or part.route.warning) and warning not in self._warnings:
            self._warnings.append(warning)

    def whole(self, reply: Reply) -> Json:
        said = reply.message
        message: Json = {
            "role": "assistant",
            "content": said.text or (None if said.tool_calls else ""),
            "refusal": None,
        }
        if said.reasoning:
            message["reasoning_content"] = said.reasoning
        if said.tool_calls:
            message["tool_calls"] = list(map(_call, said.tool_calls))
        choice = {"index": 0, "message": message, "logprobs": None, "finish_reason": _finish(reply)}
        body = {"object": "chat.completion", "choices": [choice], "usage": _usage(reply.usage)}
        return self._head | body | self._extra(reply)

    def frames(self, part: Generation) -> bytes:
        if part.text:
            self._spoke = True
            return frame(self._chunk({"content": part.text}))
        if part.reasoning:
            return frame(self._chunk({"reasoning_content": part.reasoning}))
        if not part.HasField("reply"):
            self.note(part)
            return b""
        reply = part.reply
        calls = [{"index": index, **_call(call)} for index, call in enumerate(reply.message.tool_calls)]
        # Constrained output can hold its text back until the reply is whole.
        chunks = [self._chunk({"content": reply.message.text})] if reply.message.text and not self._spoke else []
        chunks += [self._chunk({"tool_calls": [call]}) for call in calls]
        chunks.append(self._chunk({}, _finish(reply)) | self._extra(reply))
        if self._include_usage:
            chunks.append(self._chunk({}) | {"choices": [], "usage": _usage(reply.usage)})
        return b"".join(map(frame, chunks)) + b"data: [DONE]\n\n"

    def _chunk(self, delta: Json, finish: str | None = None) -> Json:
        choice = {"index": 0, "delta": self._opening | delta, "logprobs": None, "finish_reason": finish}
        self._opening = {}
        return self._head | {"object": "chat.completion.chunk", "choices": [choice]}

    def _extra(self, reply: Reply) -> Json:
        usage = reply.usage
        cost = None if usage.unpriced else usage.cost_usd
        return {
            "terret": {
                "reason": self._reason,
                "cost_usd": cost,
                "estimated": usage.estimated,
                "warnings": self._warnings,
            }
        }


def _call(call: ToolCall) -> Json:
    arguments = call.arguments if call.arguments.strip() else "{}"
    return {"id": call.call_id, "type": "function", "function": {"name": call.name, "arguments": arguments}}


def _finish(reply: Reply) -> str:
    return _FINISH.get(reply.stop_reason) or ("tool_calls" if reply.message.tool_calls else "stop")


def _usage(usage: Usage) -> Json:
    return {
        "prompt_tokens": usage.input_tokens,
        "completion_tokens": usage.output_tokens,
        "total_tokens": usage.input_tokens + usage.output_tokens,
        "prompt_tokens_details": {"cached_tokens": usage.cached_tokens},
    }
