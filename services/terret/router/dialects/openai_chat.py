"""OpenAI's Chat Completions, which most servers speak."""

from collections.abc import Sequence
from typing import Any

import orjson

from terret.router import history
from terret.router.dialects.base import Listed, Prompt, count, function_tools
from terret.router.dialects.fragments import Fragments, arguments_text, start_call
from terret.router.dialects.listing import openai_models
from terret.router.draft import Draft
from terret.router.endpoint import Endpoint
from terret.router.failures import Cause, Failure, from_error
from terret.router.framing import parse_json
from terret.router.profiles import Profile
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL, ChatMessage

_STOP_REASONS = {
    "length": STOP_REASON_LENGTH,
    "max_tokens": STOP_REASON_LENGTH,
    "model_length": STOP_REASON_LENGTH,
    "model_context_window_exceeded": STOP_REASON_LENGTH,
    "content_filter": STOP_REASON_FILTERED,
    "sensitive": STOP_REASON_FILTERED,
}
_ABORTED = {"error", "abort", "network_error", "insufficient_system_resource"}


class OpenAIChat:
    chat_path = "/chat/completions"
    describes_models = False

    def body(self, prompt: Prompt, model_id: str, context: int, profile: Profile) -> dict[str, Any]:
        body: dict[str, Any] = {"model": model_id, "stream": True}
        if not profile.usage_unasked:
            body["stream_options"] = {"include_usage": True}
        if prompt.tools:
            body["tools"] = function_tools(prompt.tools)
        if prompt.schema:
            body["response_format"] = {"type": "json_schema", "json_schema": {"name": "reply", "schema": prompt.schema}}
        if prompt.verbatim:
            body["temperature"] = 0
        if prompt.max_output:
            body["max_tokens"] = prompt.max_output
        body["messages"] = [{"role": "system", "content": prompt.system}] if prompt.system else []
        body["messages"] += [_message(message, profile) for message in history.tidy(prompt.messages, profile)]
        return body

    def reader(self, draft: Draft) -> "ChunkReader":
        return ChunkReader(draft)

    async def list_models(self, endpoint: Endpoint, only: Sequence[str] = ()) -> list[Listed]:
        return await openai_models(endpoint)


def _message(message: ChatMessage, profile: Profile) -> dict[str, Any]:
    if message.speaker == SPEAKER_TOOL:
        call_id = history.call_id(message.call_id, profile)
        return {"role": "tool", "tool_call_id": call_id, "content": history.result_text(message)}
    if message.speaker != SPEAKER_ASSISTANT:
        return {"role": "user", "content": message.text}

    sent: dict[str, Any] = {"role": "assistant", "content": message.text if message.text.strip() else None}
    kept = orjson.loads(message.provider_data) if message.provider_data else {}
    # Reasoning goes back the way that it came. A server that sends none may refuse the field.
    if field := "reasoning_content" if profile.requires_reasoning else kept.get("reasoning_field"):
        sent[field] = message.reasoning
    sent |= {key: kept[key] for key in ("reasoning_details", "extra_content") if key in kept}
    if message.tool_calls:
        sent["tool_calls"] = [
            {
                "id": history.call_id(call.call_id, profile),
                "type": "function",
                "function": {
                    "name": history.tool_name(call.name),
                    "arguments": history.arguments_object(call.arguments),
                },
                **(orjson.loads(call.provider_data) if call.provider_data else {}),
            }
            for call in message.tool_calls
        ]
        if signature := profile.foreign_signature:
            sent["tool_calls"][0].setdefault("extra_content", {"google": {"thought_signature": signature}})
    return sent


class ChunkReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft
        self._fragments = Fragments(draft.calls)

    def read(self, name: bytes, data: bytes) -> None:
        draft = self._draft
        if data == b"[DONE]":
            draft.closed = True
            draft.complete = draft.complete or draft.size > 0
            return
        if name == b"error" and not data.lstrip().startswith(b"{"):
            raise from_error(data.decode(errors="replace"))
        if name in (b"ping", b"keepalive"):
            return
        chunk = parse_json(data)
        if usage := chunk.get("usage") or (chunk.get("x_groq") or {}).get("usage"):
            self._usage(usage)
        if chunk.get("error") or name == b"error" or chunk.get("object") == "error":
            raise from_error(chunk)
        if chunk.get("choices"):
            self._choice(chunk["choices"][0])

    def _choice(self, choice: dict[str, Any]) -> None:
        draft = self._draft
        if choice.get("error"):
            raise from_error(choice)
        if delta := choice.get("delta"):
            self._content(delta)
            for fragment in delta.get("tool_calls") or ():
                self._fragments.add(fragment)
        elif (message := choice.get("message")) and not draft.size:
            # The server ignored `stream`.
            self._content(message)
            for whole in message.get("tool_calls") or ():
                call = start_call(draft.calls)
                call.id, call.name = str(whole.get("id") or ""), str(whole["function"].get("name") or "")
                call.arguments.add(arguments_text(whole["function"].get("arguments")))
                call.provider_data = {key: whole[key] for key in ("extra_content",) if whole.get(key)}
            draft.complete = True
        if reason := choice.get("finish_reason"):
            if reason in _ABORTED:
                raise Failure(Cause.BROKEN, f"it stopped with the reason {reason!r}")
            draft.complete = True
            draft.stop_reason = _STOP_REASONS.get(reason, draft.stop_reason)

    def _content(self, delta: dict[str, Any]) -> None:
        draft = self._draft
        content = delta.get("content")
        if isinstance(content, list):
            for part in content:
                draft.text.add(part.get("text"))
                thinking = part.get("thinking") or ""
                draft.reasoning.add(
                    thinking if isinstance(thinking, str) else "".join(p.get("text", "") for p in thinking)
                )
        else:
            draft.text.add(content)
        draft.text.add(delta.get("refusal"))

        draft.reasoning.add(delta.get("reasoning_content") or delta.get("reasoning"))
        if delta.get("reasoning_content") is not None:
            draft.provider_data["reasoning_field"] = "reasoning_content"
        elif delta.get("reasoning"):
            draft.provider_data.setdefault("reasoning_field", "reasoning")
        for detail in delta.get("reasoning_details") or ():
            _add_detail(draft.provider_data.setdefault("reasoning_details", []), detail)
        if extra := delta.get("extra_content"):
            draft.provider_data["extra_content"] = extra

    def _usage(self, usage: dict[str, Any]) -> None:
        used = self._draft.usage
        used.input_tokens = count(usage.get("prompt_tokens")) or used.input_tokens
        # xAI and Gemini count reasoning in the total alone.
        beyond_input = count(usage.get("total_tokens")) - used.input_tokens if used.input_tokens else 0
        used.output_tokens = max(count(usage.get("completion_tokens")), beyond_input) or used.output_tokens
        cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        used.cached_tokens = min(count(cached) or used.cached_tokens, used.input_tokens)
        if isinstance(cost := usage.get("cost"), int | float) and 0 < cost < 1e6 and not usage.get("is_byok"):
            self._draft.reported_cost = cost


def _add_detail(details: list[dict[str, Any]], piece: dict[str, Any]) -> None:
    """OpenRouter streams a block of reasoning in pieces, and wants it back whole, with its signature."""
    last = details[-1] if details else {}
    field = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(piece.get("type", ""))
    same_block = (last.get("type"), last.get("index")) == (piece.get("type"), piece.get("index"))
    if field and same_block and not last.get("signature"):
        text = (last.get(field) or "") + (piece.get(field) or "")
        last.update({key: value for key, value in piece.items() if value}, **{field: text})
    else:
        details.append(piece)
