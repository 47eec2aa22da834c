"""OpenAI's Chat Completions, which most servers speak.

A tool's result cannot hold an image here, so its images follow the results in a user message.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from terret.router.dialects.base import Listed, Prompt, function_tools, read_openai_usage, sampling, written
from terret.router.dialects.fragments import Fragments, arguments_text, start_call
from terret.router.dialects.listing import openai_models
from terret.router.draft import Draft
from terret.router.endpoint import Endpoint
from terret.router.failures import Cause, Failure, from_error
from terret.router.framing import parse_json
from terret.router.history import Turn, result_images
from terret.router.profiles import Profile
from terret.v1.common_pb2 import STOP_REASON_FILTERED, STOP_REASON_LENGTH

_STOP_REASONS = {
    "length": STOP_REASON_LENGTH,
    "max_tokens": STOP_REASON_LENGTH,
    "model_length": STOP_REASON_LENGTH,
    "model_context_window_exceeded": STOP_REASON_LENGTH,
    "content_filter": STOP_REASON_FILTERED,
    "sensitive": STOP_REASON_FILTERED,
}
_MAX_STOPS = 4
_ABORTED = {"error", "abort", "network_error", "insufficient_system_resource"}


class OpenAIChat:
    describes_models = False
    lacks: frozenset[str] = frozenset()
    default_cap = 0

    def path(self, model_id: str) -> str:
        return "/chat/completions"

    def controls(self, prompt: Prompt, cap: int) -> dict[str, Any]:
        options, profile = prompt.options, prompt.profile
        body = {"model": prompt.model_id, "stream": True, **sampling(options)}
        if "stream_options" not in profile.rejects:
            body["stream_options"] = {"include_usage": True}
        if cap:
            body[profile.cap_field] = cap
        if options.stop:
            body["stop"] = options.stop[:_MAX_STOPS]
        if effort := options.reasoning_effort:
            body |= {"reasoning": {"effort": effort}} if profile.nested_effort else {"reasoning_effort": effort}
        if profile.cache_field and prompt.session and "cache" not in profile.rejects:
            body[profile.cache_field] = (
                {"type": "ephemeral"} if profile.cache_field == "cache_control" else prompt.session
            )
        if options.required_tool:
            body["tool_choice"] = {"type": "function", "function": {"name": options.required_tool}}
        elif options.tool_choice:
            body["tool_choice"] = options.tool_choice
        if options.one_call_at_a_time:
            body["parallel_tool_calls"] = False
        if options.schema == "{}":
            body["response_format"] = {"type": "json_object"}
        elif options.schema:
            form = {"name": options.schema_name or "reply", "schema": orjson.Fragment(options.schema)}
            strict = {"strict": True} if options.strict_schema else {}
            body["response_format"] = {"type": "json_schema", "json_schema": form | strict}
        return body

    def conversation(self, prompt: Prompt) -> dict[str, Any]:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        messages = system + written(prompt.turns, lambda turn: _messages(turn, prompt.profile))
        return ({"tools": function_tools(prompt.tools)} if prompt.tools else {}) | {"messages": messages}

    def reader(self, draft: Draft) -> "ChunkReader":
        return ChunkReader(draft)

    async def list_models(self, endpoint: Endpoint, only: Sequence[str] = ()) -> list[Listed]:
        return await openai_models(endpoint)


def _messages(turn: Turn, profile: Profile) -> Iterator[dict[str, Any]]:
    yield _assistant(turn, profile) if turn.assistant else _user(turn)
    for call in turn.calls:
        yield {"role": "tool", "tool_call_id": call.id, "content": call.result}
    if shown := result_images(turn):
        if profile.assistant_after_tools:
            yield {"role": "assistant", "content": "I have the results."}
        yield _user(shown)


def _user(turn: Turn) -> dict[str, Any]:
    if not turn.images:
        return {"role": "user", "content": turn.text}
    parts: list[dict[str, Any]] = [{"type": "text", "text": turn.text}] if turn.text.strip() else []
    return {
        "role": "user",
        "content": parts + [{"type": "image_url", "image_url": {"url": i.url}} for i in turn.images],
    }


def _assistant(turn: Turn, profile: Profile) -> dict[str, Any]:
    sent: dict[str, Any] = {"role": "assistant", "content": turn.text if turn.text.strip() else None}
    # Reasoning goes back the way that it came. A server that sends none may refuse the field.
    if field := "reasoning_content" if profile.requires_reasoning else turn.kept.get("reasoning_field"):
        sent[field] = turn.reasoning
    sent |= {key: turn.kept[key] for key in ("reasoning_details", "extra_content") if key in turn.kept}
    if turn.calls:
        sent["tool_calls"] = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            | ({"extra_content": call.kept["extra_content"]} if "extra_content" in call.kept else {})
            for call in turn.calls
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
            read_openai_usage(draft, usage, "prompt", "completion")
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
