"""What each vendor's own package makes of a recorded response: (text, reasoning, calls, tokens, stop reason)."""

import json

import anthropic
import httpx2
import openai
from google import genai

from terret.v1.common_pb2 import STOP_REASON_END, STOP_REASON_LENGTH

ADDRESS = "http://recording.invalid"


def _http(body, entry):
    response = httpx2.Response(entry["status"], content=body, headers={"content-type": entry["content_type"]})
    return httpx2.Client(transport=httpx2.MockTransport(lambda _: response))


def _stop(cut):
    return STOP_REASON_LENGTH if cut else STOP_REASON_END


def _openai(body, entry):
    return openai.OpenAI(api_key="none", base_url=ADDRESS, http_client=_http(body, entry), max_retries=0)


def chat(body, entry):
    stream = _openai(body, entry).chat.completions.create(model="m", messages=[], stream=True)
    chunks = [chunk.to_dict(warnings=False) for chunk in stream]
    choices = [choice for chunk in chunks for choice in chunk["choices"]]
    text, reasoning, calls = "", "", {}
    for delta in (choice["delta"] for choice in choices):
        content = delta.get("content") or delta.get("refusal") or ""
        for part in content if isinstance(content, list) else [{"type": "text", "text": content}]:
            if part["type"] == "text":
                text += part["text"]
            else:
                reasoning += "".join(inner["text"] for inner in part["thinking"])
        reasoning += delta.get("reasoning_content") or delta.get("reasoning") or ""
        for piece in delta.get("tool_calls") or ():
            call = calls.setdefault(piece["index"], [piece.get("id"), piece["function"].get("name"), ""])
            call[2] += piece["function"].get("arguments") or ""
    usage = [chunk["usage"] for chunk in chunks if chunk.get("usage")][-1]
    details = usage.get("prompt_tokens_details", {})
    cache = details.get("cached_tokens", 0), details.get("cache_write_tokens", 0)
    tokens = usage["prompt_tokens"], usage["total_tokens"] - usage["prompt_tokens"], *cache
    cut = any(choice.get("finish_reason") == "length" for choice in choices)
    return text, reasoning, list(calls.values()), tokens, _stop(cut)


def responses(body, entry):
    """From the whole response in the last event, which Terret reads only for its usage."""
    *_, last = _openai(body, entry).responses.create(model="m", input="", stream=True)
    whole, usage = last.response, last.response.usage
    thoughts = [
        part for item in whole.output if item.type == "reasoning" for part in item.summary or item.content or ()
    ]
    calls = [[item.call_id, item.name, item.arguments] for item in whole.output if item.type == "function_call"]
    cache = usage.input_tokens_details.cached_tokens, usage.input_tokens_details.cache_write_tokens or 0
    tokens = usage.input_tokens, usage.output_tokens, *cache
    return (
        whole.output_text,
        "\n\n".join(part.text for part in thoughts),
        calls,
        tokens,
        _stop(whole.incomplete_details),
    )


def anthropic_message(body, entry):
    client = anthropic.Anthropic(api_key="none", base_url=ADDRESS, http_client=_http(body, entry), max_retries=0)
    with client.messages.stream(model="m", messages=[], max_tokens=1) as stream:
        return stream.get_final_message()


def messages(body, entry):
    whole = anthropic_message(body, entry)
    text, reasoning = (
        "".join(getattr(b, kind) for b in whole.content if b.type == kind) for kind in ("text", "thinking")
    )
    calls = [[block.id, block.name, block.input] for block in whole.content if block.type == "tool_use"]
    usage = whole.usage
    cache = usage.cache_read_input_tokens or 0, usage.cache_creation_input_tokens or 0
    tokens = usage.input_tokens + sum(cache), usage.output_tokens, *cache
    return text, reasoning, calls, tokens, _stop(whole.stop_reason == "max_tokens")


def gemini(body, entry):
    if entry["status"] == 200 and entry["file"].endswith(".json"):
        # The package reads only server-sent events, so it is given the array's items as those.
        body = b"".join(b"data: %s\n\n" % json.dumps(chunk).encode() for chunk in json.loads(body))
    options = {"base_url": ADDRESS, "httpx_client": _http(body, entry)}
    with genai.Client(api_key="none", vertexai=False, http_options=options) as client:
        chunks = list(client.models.generate_content_stream(model="m", contents="x"))
    parts = [part for chunk in chunks for part in chunk.parts or ()]
    text, reasoning = ("".join(p.text or "" for p in parts if bool(p.thought) == thought) for thought in (False, True))
    calls = []
    for piece in filter(None, (part.function_call for part in parts)):
        if piece.name:
            calls.append([piece.id or "", piece.name, piece.args or {}])
        for partial in piece.partial_args or ():
            name = partial.json_path.removeprefix("$.")
            calls[-1][2][name] = calls[-1][2].get(name, "") + partial.string_value
    usage = chunks[-1].usage_metadata
    read = usage.prompt_token_count + (usage.tool_use_prompt_token_count or 0)
    tokens = read, usage.total_token_count - read, usage.cached_content_token_count or 0, 0
    return text, reasoning, calls, tokens, _stop(chunks[-1].candidates[0].finish_reason == "MAX_TOKENS")


def ollama(body, _entry):
    """Plain JSON lines need no package."""
    lines = [json.loads(line) for line in body.splitlines()]
    said = [line["message"] for line in lines]
    made = [call for message in said for call in message.get("tool_calls", ())]
    calls = [[call["id"], call["function"]["name"], call["function"]["arguments"]] for call in made]
    text, reasoning = ("".join(message.get(key, "") for message in said) for key in ("content", "thinking"))
    return text, reasoning, calls, (lines[-1]["prompt_eval_count"], lines[-1]["eval_count"], 0, 0), STOP_REASON_END


READERS = {
    "openai-chat": chat,
    "openai-responses": responses,
    "anthropic": messages,
    "gemini": gemini,
    "ollama": ollama,
}


def expected(body, entry):
    """None where the package raises the provider's error."""
    try:
        return READERS[entry["dialect"]](body, entry)
    except (openai.APIError, anthropic.APIError, genai.errors.APIError):
        return None
