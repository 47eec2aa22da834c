"""OpenAI's Responses, used without state: the provider stores nothing, and reasoning travels encrypted."""

from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from terret.router.dialects.base import Listed, Prompt, sampling, written
from terret.router.dialects.layout import Part, laid_out
from terret.router.dialects.listing import openai_models
from terret.router.dialects.openai_responses_events import EventReader
from terret.router.draft import Draft
from terret.router.endpoint import Endpoint
from terret.router.history import Turn
from terret.router.images import Picture
from terret.router.profiles import PENALTIES

# OpenAI refuses a lower output limit.
_LEAST_CAP = 16


class OpenAIResponses:
    describes_models = False
    lacks = PENALTIES | {"seed", "stop"}
    default_cap = 0

    def path(self, model_id: str) -> str:
        return "/responses"

    def controls(self, prompt: Prompt, cap: int) -> dict[str, Any]:
        options, profile = prompt.options, prompt.profile
        body = {"model": prompt.model_id, "stream": True, "store": False, **sampling(options)}
        if cap:
            body["max_output_tokens"] = max(cap, _LEAST_CAP)
        if "encrypted_reasoning" not in profile.rejects:
            body["include"] = ["reasoning.encrypted_content"]
        if prompt.session and "cache" not in profile.rejects:
            body["prompt_cache_key"] = prompt.session
        reasoning = {"effort": options.reasoning_effort} if options.reasoning_effort else {}
        if profile.thinks and prompt.session and "thinking" not in profile.rejects:
            reasoning["summary"] = "auto"
        if reasoning:
            body["reasoning"] = reasoning
        if options.required_tool:
            body["tool_choice"] = {"type": "function", "name": options.required_tool}
        elif options.tool_choice:
            body["tool_choice"] = options.tool_choice
        if options.one_call_at_a_time:
            body["parallel_tool_calls"] = False
        if options.schema == "{}":
            body["text"] = {"format": {"type": "json_object"}}
        elif options.schema:
            form = {"name": options.schema_name or "reply", "strict": options.strict_schema}
            body["text"] = {"format": {"type": "json_schema", **form, "schema": orjson.Fragment(options.schema)}}
        return body

    def conversation(self, prompt: Prompt) -> dict[str, Any]:
        body: dict[str, Any] = {}
        if prompt.tools:
            # Strict is the default here, and would make every property required.
            body["tools"] = [
                {
                    "type": "function",
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": orjson.Fragment(tool.parameters),
                    "strict": False,
                }
                for tool in prompt.tools
            ]
        items = written(prompt.turns, _items)
        if prompt.options.schema == "{}":
            # JSON mode looks for the word in the input alone.
            items.insert(0, {"type": "message", "role": "system", "content": prompt.system})
        elif prompt.system:
            body["instructions"] = prompt.system
        return body | {"input": items}

    def reader(self, draft: Draft) -> EventReader:
        return EventReader(draft)

    async def list_models(self, endpoint: Endpoint, only: Sequence[str] = ()) -> list[Listed]:
        return await openai_models(endpoint)


def _items(turn: Turn) -> Iterator[Part]:
    if not turn.assistant:
        yield {"type": "message", "role": "user", "content": _content(turn.text, turn.images)}
        return
    parts = list(laid_out(turn))
    # Reasoning is refused without the item that followed it, and that item's id without the reasoning.
    while parts and parts[-1][0] is None:
        parts.pop()
    reasoned = any(part is None for part, _ in parts)
    for part, fields in parts:
        own_id = {"id": fields["id"]} if reasoned and "id" in fields else {}
        if part is None:
            yield fields
        elif isinstance(part, str):
            phase = {"phase": fields["phase"]} if "phase" in fields else {}
            whole = {"status": "completed", "content": [{"type": "output_text", "text": part, "annotations": []}]}
            yield {
                "type": "message",
                "role": "assistant",
                **own_id,
                **phase,
                **(whole if own_id else {"content": part}),
            }
        else:
            yield {
                "type": "function_call",
                **own_id,
                "call_id": part.id,
                "name": part.name,
                "arguments": part.arguments,
            }
    for call in turn.calls:
        yield {"type": "function_call_output", "call_id": call.id, "output": _content(call.result, call.images)}


def _content(text: str, images: Sequence[Picture]) -> str | list[Part]:
    if not images:
        return text
    parts = [{"type": "input_text", "text": text}] if text.strip() else []
    return parts + [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in images]
