"""Ollama's own API. Unlike its OpenAI-style one, it can set the window and refuse a prompt that does not fit.

The window is the model's `context` setting, or else its Modelfile's `num_ctx`, or else 32,768, and never more than the
model's own.
"""

import asyncio
import re
from collections.abc import Iterator, Sequence
from typing import Any

import orjson

from terret.router.dialects.base import Listed, Prompt, count, function_tools, names_cloud_model, sampling, written
from terret.router.dialects.fragments import arguments_text, start_call
from terret.router.draft import Draft
from terret.router.endpoint import Endpoint
from terret.router.failures import Cause, Failure, from_error
from terret.router.framing import parse_exactly, parse_json
from terret.router.history import Turn
from terret.router.images import Picture
from terret.v1.common_pb2 import STOP_REASON_LENGTH

# Ollama sets memory aside for the whole window, so a model's largest is used only when the settings ask for it.
_DEFAULT_WINDOW = 32_768
_THINK = {"none": False, "minimal": "low", "xhigh": "high", "max": "high"}


class Ollama:
    describes_models = True
    lacks = frozenset({"tool_choice", "one_call_at_a_time"})
    default_cap = 0

    def path(self, model_id: str) -> str:
        return "/api/chat"

    def controls(self, prompt: Prompt, cap: int) -> dict[str, Any]:
        wanted = prompt.options
        options = {"num_ctx": prompt.context, **sampling(wanted)}
        if prompt.verbatim:
            options["repeat_penalty"] = 1
        if cap:
            options["num_predict"] = cap
        if wanted.stop:
            options["stop"] = list(wanted.stop)
        body = {"model": prompt.model_id, "stream": True, "truncate": False, "shift": False, "options": options}
        if wanted.schema:
            body["format"] = "json" if wanted.schema == "{}" else orjson.Fragment(wanted.schema)
        if effort := wanted.reasoning_effort:
            body["think"] = _THINK.get(effort, effort)
        return body

    def conversation(self, prompt: Prompt) -> dict[str, Any]:
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        messages = system + written(prompt.turns, _messages)
        return ({"tools": function_tools(prompt.tools)} if prompt.tools else {}) | {"messages": messages}

    def reader(self, draft: Draft) -> "LineReader":
        return LineReader(draft)

    async def list_models(self, endpoint: Endpoint, only: Sequence[str] = ()) -> list[Listed]:
        tags = [{"name": name} for name in only] or (await endpoint.fetch("/api/tags"))["models"] or []
        slots = asyncio.Semaphore(8)

        async def describe(tag: dict[str, Any]) -> Listed:
            name = tag.get("name") or tag["model"]
            # Even a question about a cloud model is passed on to the cloud.
            if names_cloud_model(name) or tag.get("remote_host"):
                return Listed(name, remote=True)
            try:
                async with slots:
                    return _listed(name, await endpoint.fetch("/api/show", {"model": name}))
            except Failure as failure:
                # One damaged model must not hide the others.
                if failure.status == 404 or (failure.status and not only):
                    return Listed(name, chat="embed" not in name)
                raise

        described = await asyncio.gather(*map(describe, tags), return_exceptions=True)
        for result in described:
            if isinstance(result, BaseException):
                raise result
        return [result for result in described if isinstance(result, Listed)]


def _messages(turn: Turn) -> Iterator[dict[str, Any]]:
    sent = _message("assistant" if turn.assistant else "user", turn.text, turn.images)
    if turn.reasoning:
        sent["thinking"] = turn.reasoning
    if turn.calls:
        sent["tool_calls"] = [
            {"id": call.id, "function": {"name": call.name, "arguments": orjson.Fragment(call.arguments)}}
            for call in turn.calls
        ]
    yield sent
    for call in turn.calls:
        yield _message("tool", call.result, call.images) | {"tool_name": call.name, "tool_call_id": call.id}


def _message(role: str, text: str, images: Sequence[Picture]) -> dict[str, Any]:
    return {"role": role, "content": text, **({"images": [image.base64 for image in images]} if images else {})}


class LineReader:
    def __init__(self, draft: Draft) -> None:
        self._draft = draft

    def read(self, name: bytes, data: bytes) -> None:
        draft = self._draft
        line = parse_exactly(data) if b'"tool_calls"' in data else parse_json(data)
        if line.get("error"):
            raise from_error(line)
        message = line.get("message") or {}
        draft.reasoning.add(message.get("thinking"))
        draft.text.add(message.get("content"))
        for whole in message.get("tool_calls") or ():
            call = start_call(draft.calls)
            call.id, call.name = str(whole.get("id") or ""), str(whole["function"].get("name") or "")
            call.arguments.add(arguments_text(whole["function"].get("arguments")))
        if line.get("done"):
            if line.get("done_reason") in ("load", "unload"):
                raise Failure(Cause.BROKEN, "it ended without running the model")
            draft.complete = draft.closed = True
            draft.usage.input_tokens = count(line.get("prompt_eval_count"))
            draft.usage.output_tokens = count(line.get("eval_count"))
            if line.get("done_reason") == "length":
                draft.stop_reason = STOP_REASON_LENGTH


def _listed(name: str, shown: dict[str, Any]) -> Listed:
    info = shown.get("model_info") or {}
    lengths = (value for key, value in info.items() if key.endswith(".context_length"))
    largest = count(info.get(f"{info.get('general.architecture')}.context_length") or next(lengths, 0)) or None
    chosen = re.search(r"^num_ctx\s+([0-9]{1,9})", shown.get("parameters") or "", re.MULTILINE)
    abilities = shown.get("capabilities")
    return Listed(
        name,
        context=int(chosen[1]) if chosen else _DEFAULT_WINDOW,
        max_context=largest,
        tools="tools" in abilities if abilities else None,
        images="vision" in abilities if abilities else None,
        reasons="thinking" in abilities if abilities else None,
        schemas=True,
        chat="completion" in abilities if abilities else "embed" not in name,
        remote=bool(shown.get("remote_host") or shown.get("remote_model")),
        parameters=count(info.get("general.parameter_count")) or None,
    )
