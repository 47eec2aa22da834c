"""Google's generateContent."""

import re
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import quote, urlencode

import orjson

from terret.router.dialects.base import MAX_PAGES, Listed, Prompt, count, sampling, written
from terret.router.dialects.gemini_chunks import ChunkReader
from terret.router.dialects.layout import Part, laid_out
from terret.router.dialects.listing import NOT_CHAT, description, flag
from terret.router.draft import Draft
from terret.router.endpoint import Endpoint
from terret.router.failures import Cause, Failure
from terret.router.history import PastCall, Turn, result_images

_SAMPLING = {"top_p": "topP", "frequency_penalty": "frequencyPenalty", "presence_penalty": "presencePenalty"}
_LEVELS = {"none": "minimal", "xhigh": "high", "max": "high"}
_BUDGETS = {"none": 0, "minimal": 512, "low": 1024, "medium": 8192}
_MOST_BUDGET = 24_576
_MAX_STOPS = 5
# These answer generateContent too, with pictures or sound.
_NOT_TEXT = re.compile(r"\b(image|banana|audio|live)\b")


class Gemini:
    describes_models = False
    lacks = frozenset({"one_call_at_a_time"})
    default_cap = 0

    def path(self, model_id: str) -> str:
        return f"/models/{quote(model_id.removeprefix('models/'), safe='')}:streamGenerateContent?alt=sse"

    def controls(self, prompt: Prompt, cap: int) -> dict[str, Any]:
        options, profile = prompt.options, prompt.profile
        config = {_SAMPLING.get(name, name): value for name, value in sampling(options).items()}
        if cap:
            config["maxOutputTokens"] = cap
        if options.stop:
            config["stopSequences"] = options.stop[:_MAX_STOPS]
        if options.schema:
            config["responseMimeType"] = "application/json"
        if options.schema not in ("", "{}"):
            config["responseJsonSchema"] = orjson.Fragment(options.schema)
        thinking: Part = {}
        if profile.thinks and prompt.session and "thinking" not in profile.rejects:
            thinking["includeThoughts"] = True
        if (effort := options.reasoning_effort) and profile.thinking_budgets:
            thinking["thinkingBudget"] = _BUDGETS.get(effort, _MOST_BUDGET)
        elif effort:
            thinking["thinkingLevel"] = _LEVELS.get(effort, effort).upper()
        body: Part = {"generationConfig": config | ({"thinkingConfig": thinking} if thinking else {})}
        if options.tool_choice:
            only = {"allowedFunctionNames": [options.required_tool]} if options.required_tool else {}
            mode = "NONE" if options.tool_choice == "none" else "ANY"
            body["toolConfig"] = {"functionCallingConfig": {"mode": mode, **only}}
        return body

    def conversation(self, prompt: Prompt) -> dict[str, Any]:
        body: dict[str, Any] = {}
        if prompt.tools:
            declarations = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "parametersJsonSchema": orjson.Fragment(tool.parameters),
                }
                for tool in prompt.tools
            ]
            body["tools"] = [{"functionDeclarations": declarations}]
        if prompt.system:
            body["systemInstruction"] = {"parts": [{"text": prompt.system}]}
        placeholder = prompt.profile.foreign_signature
        return body | {"contents": written(prompt.turns, lambda turn: _contents(turn, placeholder))}

    def reader(self, draft: Draft) -> ChunkReader:
        return ChunkReader(draft)

    async def list_models(self, endpoint: Endpoint, only: Sequence[str] = ()) -> list[Listed]:
        items: list[Part] = []
        query = {"pageSize": "1000"}
        for _ in range(MAX_PAGES):
            page = await endpoint.fetch(f"/models?{urlencode(query)}")
            items += page["models"] if page else ()
            if not page.get("nextPageToken"):
                return [_listed(item) for item in items]
            query["pageToken"] = page["nextPageToken"]
        raise Failure(Cause.TOO_LARGE, f"its list of models has over {MAX_PAGES} pages")


def _contents(turn: Turn, placeholder: str) -> Iterator[Part]:
    if not turn.assistant:
        images = [{"inlineData": {"mimeType": image.media_type, "data": image.base64}} for image in turn.images]
        yield {"role": "user", "parts": [*([{"text": turn.text}] if turn.text.strip() else []), *images]}
        return
    parts: list[Part] = []
    # Only the first call of a step has a signature, and it must.
    unsigned = {"thoughtSignature": placeholder}
    for part, fields in laid_out(turn):
        if isinstance(part, PastCall):
            parts.append(
                {"functionCall": {**_named(part), "args": orjson.Fragment(part.arguments)}, **unsigned, **fields}
            )
            unsigned = {}
        else:
            parts.append(fields if part is None else {"text": part, **fields})
    yield {"role": "model", "parts": parts}
    if turn.calls:
        results = [
            {"functionResponse": {**_named(call), "response": {"error" if call.failed else "output": call.result}}}
            for call in turn.calls
        ]
        yield {"role": "user", "parts": results}
        if shown := result_images(turn):
            yield from _contents(shown, placeholder)


def _named(call: PastCall) -> Part:
    """Results are matched to calls by their order, and by id only where Gemini gave one."""
    name = call.name if call.name[0].isalpha() or call.name[0] == "_" else f"_{call.name}"[:64]
    return {"id": call.kept["id"], "name": name} if "id" in call.kept else {"name": name}


def _listed(item: Part) -> Listed:
    model_id = item["name"].removeprefix("models/")
    generates = "generateContent" in item.get("supportedGenerationMethods", ["generateContent"])
    return Listed(
        model_id,
        context=count(item.get("inputTokenLimit")) or None,
        max_output=count(item.get("outputTokenLimit")) or None,
        chat=generates and not (NOT_CHAT.search(model_id) or _NOT_TEXT.search(model_id)),
        reasons=flag(item.get("thinking")),
        description=description(item.get("description")),
    )
