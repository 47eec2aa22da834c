"""Anthropic's Messages.

The system prompt, and the ends of this request and the last, are marked for the 5-minute cache. A lone question without
tools is not.
"""

from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import urlencode

import orjson

from terret.router.dialects.anthropic_events import EventReader
from terret.router.dialects.base import MAX_PAGES, Listed, Prompt, count, sampling
from terret.router.dialects.layout import Part, laid_out
from terret.router.dialects.listing import flag, moment, openai_model
from terret.router.draft import Draft
from terret.router.endpoint import Endpoint
from terret.router.failures import Cause, Failure
from terret.router.history import Turn
from terret.router.images import Picture
from terret.router.profiles import PENALTIES

_BREAKPOINT = {"cache_control": {"type": "ephemeral"}}


class Anthropic:
    describes_models = False
    lacks = PENALTIES | {"seed", "json_mode"}
    default_cap = 8192

    def path(self, model_id: str) -> str:
        return "/messages"

    def controls(self, prompt: Prompt, cap: int) -> dict[str, Any]:
        options, profile = prompt.options, prompt.profile
        body = {"model": prompt.model_id, "stream": True, "max_tokens": cap}
        if stops := [stop for stop in options.stop if stop.strip()]:
            body["stop_sequences"] = stops
        if options.tool_choice or options.one_call_at_a_time:
            choice: Part = {"type": {"required": "any", "none": "none"}.get(options.tool_choice, "auto")}
            if options.required_tool:
                choice = {"type": "tool", "name": options.required_tool}
            if options.one_call_at_a_time and options.tool_choice != "none":
                choice["disable_parallel_tool_use"] = True
            body["tool_choice"] = choice

        output: Part = {}
        effort = options.reasoning_effort
        if options.schema:
            output["format"] = {"type": "json_schema", "schema": orjson.Fragment(options.schema)}
        if effort and effort != "none":
            output["effort"] = "low" if effort == "minimal" else effort
        # A forced call and a choice of temperature both rule thinking out.
        may_think = options.tool_choice != "required" and "thinking" not in profile.rejects
        if effort == "none":
            body["thinking"] = {"type": "disabled"}
        elif may_think and (effort or (profile.thinks and prompt.session)):
            body["thinking"] = {"type": "adaptive", "display": "summarized"}
        if effort == "none" or "thinking" not in body:
            # Its scale ends at 1, and it takes only one of the two.
            given = sampling(options)
            body |= {"temperature": min(given["temperature"], 1)} if "temperature" in given else given
        return body | ({"output_config": output} if output else {})

    def conversation(self, prompt: Prompt) -> dict[str, Any]:
        body: dict[str, Any] = {}
        if prompt.tools:
            body["tools"] = [
                {"name": tool.name, "description": tool.description, "input_schema": orjson.Fragment(tool.parameters)}
                for tool in prompt.tools
            ]
        if prompt.system.strip():
            body["system"] = [{"type": "text", "text": prompt.system}]
        body["messages"] = messages = _messages(prompt.turns)
        # Writing to the cache costs extra, which a lone question never earns back.
        if "cache" not in prompt.profile.rejects and (prompt.tools or len(messages) > 1):
            # The cache is searched only 20 blocks back, so the end of the last request is marked again.
            ends = [message["content"] for message in messages[-3:] if message["role"] == "user"]
            for blocks in filter(None, [body.get("system") or body.get("tools"), *ends]):
                blocks[-1] |= _BREAKPOINT
        return body

    def reader(self, draft: Draft) -> EventReader:
        return EventReader(draft)

    async def list_models(self, endpoint: Endpoint, only: Sequence[str] = ()) -> list[Listed]:
        items: list[Part] = []
        query = {"limit": "1000"}
        for _ in range(MAX_PAGES):
            page = await endpoint.fetch(f"/models?{urlencode(query)}")
            items += page["data"] or ()
            if not page.get("has_more"):
                return [_listed(item) for item in items if item.get("lifecycle") != "retired"]
            query["after_id"] = page["last_id"]
        raise Failure(Cause.TOO_LARGE, f"its list of models has over {MAX_PAGES} pages")


def _messages(turns: Sequence[Turn]) -> list[Part]:
    messages: list[Part] = []
    for turn in turns:
        if turn.assistant:
            messages.append({"role": "assistant", "content": list(_said(turn))})
            if turn.calls:
                messages.append({"role": "user", "content": list(_results(turn))})
        elif messages and messages[-1]["role"] == "user":
            messages[-1]["content"] += _content(turn.text, turn.images)
        else:
            messages.append({"role": "user", "content": _content(turn.text, turn.images)})
    return messages


def _said(turn: Turn) -> Iterator[Part]:
    for part, fields in laid_out(turn):
        if part is None:
            yield fields
        elif not isinstance(part, str):
            yield {"type": "tool_use", "id": part.id, "name": part.name, "input": orjson.Fragment(part.arguments)}
        elif part.strip():
            yield {"type": "text", "text": part}


def _results(turn: Turn) -> Iterator[Part]:
    for call in turn.calls:
        # A failure may hold only text.
        failed = {"is_error": True} if call.failed and not call.images else {}
        content = _content(call.result, call.images) if call.images else call.result
        yield {"type": "tool_result", "tool_use_id": call.id, "content": content, **failed}


def _content(text: str, images: Sequence[Picture]) -> list[Part]:
    blocks: list[Part] = [{"type": "text", "text": text}] if text.strip() else []
    return blocks + [
        {"type": "image", "source": {"type": "base64", "media_type": image.media_type, "data": image.base64}}
        for image in images
    ]


def _listed(item: Part) -> Listed:
    """Other servers answer in OpenAI's form."""
    if "created_at" not in item:
        return openai_model(item)
    abilities = item.get("capabilities") or {}
    images, schemas, reasons = (
        flag((abilities.get(name) or {}).get("supported")) for name in ("image_input", "structured_outputs", "thinking")
    )
    return Listed(
        item["id"],
        context=count(item.get("max_input_tokens")) or None,
        max_output=count(item.get("max_tokens")) or None,
        images=images,
        schemas=schemas,
        reasons=reasons,
        created=moment(item["created_at"]),
        expires=moment(item.get("retires_at")),
    )
