"""A stand-in that speaks all five dialects and, like their vendors, refuses a request that breaks their rules."""

import hashlib
import json
import re

from aiohttp import web

from tests.support.model_server import ModelServer, ollama_reply, refusal
from tests.support.provider import Raw, Reply, sse
from tests.support.strict import unpaired

DIALECTS = ["openai-chat", "openai-responses", "anthropic", "gemini", "ollama"]
PLACEHOLDER = "skip_thought_signature_validator"


class Refused(Exception):
    pass


def demand(condition, message):
    if not condition:
        raise Refused(message)


def events(*documents):
    return Raw([(f"event: {each['type']}\n".encode() if "type" in each else b"") + sse(each) for each in documents])


def sign(*parts):
    """Where a cache breakpoint lies is no part of what is signed."""
    text = re.sub(r', "cache_control": \{"type": "ephemeral"\}', "", json.dumps(parts))
    return hashlib.sha256(text.encode()).hexdigest()


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _bound(body, before):
    return body["model"], body.get("system"), body.get("tools"), body["messages"][:before]


def _thoughts(prefix, text):
    return [
        {"type": "thinking", "thinking": text, "signature": sign(prefix, text)},
        {"type": "thinking", "thinking": "", "signature": sign(prefix, "")},
        {"type": "redacted_thinking", "data": sign(prefix)},
    ]


def anthropic_reply(reply, body):
    """Its text comes between two blocks of reasoning, so that their order counts."""
    thoughts = _thoughts(_bound(body, None), reply.reasoning) if reply.reasoning else []
    blocks = [*thoughts[:1], *([{"type": "text", "text": reply.text}] if reply.text else []), *thoughts[1:]]
    blocks += [{"type": "tool_use", "id": made["id"], **made["function"]} for made in reply.calls]
    usage = {"input_tokens": 10, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 30, "output_tokens": 1}
    stream = [{"type": "message_start", "message": {"usage": usage}}]
    for index, block in enumerate(blocks):
        deltas = []
        for field in "text", "thinking", "signature":
            if field in block:
                deltas += [{"type": f"{field}_delta", field: half} for half in halves(block[field])]
                block[field] = ""
        if "arguments" in block:
            deltas += [{"type": "input_json_delta", "partial_json": half} for half in halves(block.pop("arguments"))]
            block["input"] = {}
        stream.append({"type": "content_block_start", "index": index, "content_block": block})
        stream += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        stream.append({"type": "content_block_stop", "index": index})
    end = {"delta": {"stop_reason": reply.finish or "end_turn"}, "usage": {"output_tokens": 10}}
    return events(*stream, {"type": "message_delta", **end}, {"type": "message_stop"})


def check_anthropic(body, _model):
    messages = body["messages"]
    demand(body["max_tokens"] > 0, "max_tokens: must be positive")
    demand(json.dumps(body).count('"cache_control"') <= 4, "at most 4 blocks may have a cache breakpoint")
    roles = [message["role"] for message in messages]
    demand(roles == ["user", "assistant"] * (len(roles) // 2) + ["user"], "roles must alternate, from user to user")
    for tool in body.get("tools", ()):
        schema = tool["input_schema"]
        demand(schema["type"] == "object" and not schema.keys() & {"anyOf", "oneOf", "allOf"}, "not a plain object")
    owed, seen = [], set()
    for at, message in enumerate(messages):
        blocks = message["content"]
        demand(blocks and all(block.get("text", "x").strip() for block in blocks), "content must not be empty")
        answered = [block.get("tool_use_id") for block in blocks]
        demand(answered[: len(owed)] == owed and not any(answered[len(owed) :]), "results must follow their calls")
        owed = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for call_id in owed:
            demand(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", call_id) and call_id not in seen, "a call's id is invalid")
            seen.add(call_id)
        if thoughts := [block for block in blocks if "thinking" in block["type"]]:
            whole = _thoughts(_bound(body, at), thoughts[0].get("thinking"))
            texts = [block for block in blocks if block["type"] == "text"]
            demand(
                blocks[: 3 + len(texts)] == [whole[0], *texts, *whole[1:]], "Invalid `signature` in `thinking` block"
            )


def responses_reply(reply, body):
    items = []
    if reply.reasoning:
        summary = [{"type": "summary_text", "text": reply.reasoning}]
        items.append({"type": "reasoning", "id": "rs_1", "summary": summary, "encrypted_content": sign(body["model"])})
    if reply.text:
        phase = "commentary" if reply.calls else "final_answer"
        content = [{"type": "output_text", "text": reply.text}]
        items.append({"type": "message", "id": "msg_1", "role": "assistant", "phase": phase, "content": content})
    items += [
        {"type": "function_call", "id": "fc_1", "call_id": made["id"], **made["function"]} for made in reply.calls
    ]
    stream = []
    for index, item in enumerate(items):
        kind, text = {
            "reasoning": ("reasoning_summary_text", reply.reasoning),
            "message": ("output_text", reply.text),
            "function_call": ("function_call_arguments", item.get("arguments")),
        }[item["type"]]
        early = item | {"encrypted_content": "unfinished"} if item["type"] == "reasoning" else item
        stream.append({"type": "response.output_item.added", "output_index": index, "item": early})
        stream += [{"type": f"response.{kind}.delta", "output_index": index, "delta": half} for half in halves(text)]
        stream.append({"type": "response.output_item.done", "output_index": index, "item": item})
    details = {"cached_tokens": 60, "cache_write_tokens": 30}
    usage = {"input_tokens": 100, "input_tokens_details": details, "output_tokens": 10}
    status = "incomplete" if reply.finish else "completed"
    response = {"status": status, "incomplete_details": {"reason": reply.finish}, "output": items, "usage": usage}
    return events(*stream, {"type": f"response.{status}", "response": response})


def check_responses(body, model):
    demand(body["store"] is False, "the conversation would be stored")
    demand(all(tool["strict"] is False for tool in body.get("tools", ())), "a strict schema needs every property")
    items, reasoned = [{"type": "message"}] if isinstance(body["input"], str) else body["input"], False
    for item, following in zip(items, [*items[1:], {}], strict=True):
        if item["type"] == "reasoning":
            demand(item["encrypted_content"] == sign(model), "The encrypted content could not be verified.")
            demand("id" in following, "Item of type 'reasoning' was provided without its required following item.")
        reasoned = item["type"] == "reasoning" or (reasoned and "id" in item)
        demand(reasoned or "id" not in item, "Item was provided without its required 'reasoning' item.")
    calls, results = (
        [i["call_id"] for i in items if i["type"] == kind] for kind in ("function_call", "function_call_output")
    )
    demand(calls == results and len(set(calls)) == len(calls), "No tool output found for function call")


def gemini_reply(reply, model):
    parts = [{"text": reply.reasoning, "thought": True}] if reply.reasoning else []
    parts += [{"text": half} for half in halves(reply.text) if half]
    for number, made in enumerate(reply.calls):
        call = {"name": made["function"]["name"], "args": json.loads(made["function"]["arguments"])}
        parts.append({"functionCall": call, **({} if number else {"thoughtSignature": sign(model, call)})})
    if not reply.calls:
        parts.append({"text": "", "thoughtSignature": sign(model, "")})
    usage = {"promptTokenCount": 100, "cachedContentTokenCount": 60, "candidatesTokenCount": 6, "thoughtsTokenCount": 4}
    end = {"candidates": [{"finishReason": reply.finish or "STOP"}], "usageMetadata": usage}
    return events(*({"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts), end)


def check_gemini(body, model):
    schemas = json.dumps([body.get("tools"), body["generationConfig"]])
    unknown = re.search(r'"(\$\w+|const|examples|discriminator|exclusiveM\w+|oneOf|allOf)": |"title": "', schemas)
    demand(not unknown, f"Invalid JSON payload received: {unknown}")
    demand(body["contents"][0]["role"] == body["contents"][-1]["role"] == "user", "it must start and end with the user")
    owed = []
    for content in body["contents"]:
        parts = content["parts"]
        demand([part["functionResponse"]["name"] for part in parts if "functionResponse" in part] == owed, "unpaired")
        calls = [part for part in parts if "functionCall" in part]
        owed = [part["functionCall"]["name"] for part in calls]
        demand(not calls or "thoughtSignature" in calls[0], "Function call is missing a thought_signature")
        for part in parts:
            signed = sign(model, part.get("functionCall") or part.get("text"))
            demand(part.get("thoughtSignature") in (None, PLACEHOLDER, signed), "Corrupted thought signature.")


def ollama_calling(reply):
    calls = [
        {"function": {"name": made["function"]["name"], "arguments": json.loads(made["function"]["arguments"])}}
        for made in reply.calls
    ]
    return ollama_reply(*halves(reply.text), thinking=reply.reasoning, tool_calls=calls)


def check_chat(body, _model):
    demand(not (fault := unpaired(body["messages"])), fault)


_ROUTES = [
    (r"/v1/chat/completions", check_chat, lambda reply, _body, _model: reply),
    (r"/v1/responses", check_responses, lambda reply, body, _model: responses_reply(reply, body)),
    (r"/v1/messages", check_anthropic, lambda reply, body, _model: anthropic_reply(reply, body)),
    (
        r"/v1beta/models/(.*):streamGenerateContent",
        check_gemini,
        lambda reply, _body, model: gemini_reply(reply, model),
    ),
    (r"/api/chat", check_chat, lambda reply, _body, _model: ollama_calling(reply)),
]


class Vendors(ModelServer):
    """A Reply in its script is given in the dialect that asked. `refused` holds what was wrong with requests.

    `pages` answers a GET by its path and query.
    """

    def __init__(self, strict=True):
        super().__init__()
        self._strict = strict
        self.refused, self.pages = [], {}

    def script(self, *steps):
        super().script(*steps)
        self.refused = []

    def settings(self, dialect, **changes):
        return {"name": "lab", "dialect": dialect, "base_url": self.root, "models": [{"id": "m"}]} | changes

    async def _route(self, request):
        if request.path_qs in self.pages:
            self.headers.append(request.headers)
            return web.json_response(self.pages[request.path_qs])
        for pattern, check, render in _ROUTES:
            if match := re.fullmatch(pattern, request.path):
                self.seen.append(request.path_qs)
                self.bodies.append(await request.read())
                body = await request.json()
                if self._script:
                    self._script.appendleft(self._step(body, body.get("model") or match[1], check, render))
                return await self._complete(request)
        return await super()._route(request)

    def _step(self, body, model, check, render):
        try:
            if self._strict:
                check(body, model)
        except Refused as refused:
            self.refused.append(str(refused))
            return refusal(400, str(refused))
        step = self._script.popleft()
        step = step(body) if callable(step) else step
        if isinstance(step, Raw):
            return step
        return render(Reply(step) if isinstance(step, str) else step, body, model)
