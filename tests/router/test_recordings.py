"""Real providers' recorded responses. The `openai` package, reading the same bytes, says what they hold."""

import json
import random
from pathlib import Path

import httpx2
import openai
import pytest

from terret.foundation.errors import Kind
from terret.router.draft import Draft
from terret.router.failures import Failure
from terret.router.framing import Framer
from terret.router.source import DIALECTS
from terret.v1.common_pb2 import STOP_REASON_END, STOP_REASON_LENGTH
from tests.support.model_server import shown
from tests.support.provider import Raw

STREAMS = Path(__file__).parents[3] / "shared" / "data" / "streams"
if not STREAMS.is_dir():
    pytest.skip("the recordings are not in ../shared/data/streams", allow_module_level=True)

INDEX = [json.loads(line) for line in (STREAMS / "index.jsonl").read_text().splitlines()]
RECORDINGS = [pytest.param(entry, id=entry["file"]) for entry in INDEX if entry["dialect"] in DIALECTS]

# What the user is told, by a part of the recording's name, and after how many attempts.
ERRORS = {
    "context-length": (Kind.CONTEXT_FULL, "too long", 1),
    "401": (Kind.PROVIDER, "refused the API key", 1),
    "404-model": (Kind.PROVIDER, "does not have the model", 1),
    "429": (Kind.PROVIDER, "is limiting requests", 4),
    "tool-use-failed": (Kind.PROVIDER, "rejected the model's tool call", 3),
    "groq-error-mid-stream": (Kind.PROVIDER, "rejected the model's tool call", 3),
    "openrouter-error-mid-stream": (Kind.PROVIDER, "Token limit reached", 1),
    "system-role": (Kind.PROVIDER, "does not support 'system'", 1),
}


def by_openai(body, entry):
    """The expected reply, or None where the vendor's client raises an error."""
    response = httpx2.Response(entry["status"], content=body, headers={"content-type": entry["content_type"]})
    http = httpx2.Client(transport=httpx2.MockTransport(lambda _: response))
    client = openai.OpenAI(api_key="none", base_url="http://recording.invalid", http_client=http, max_retries=0)
    try:
        chunks = [
            c.to_dict(warnings=False) for c in client.chat.completions.create(model="m", messages=[], stream=True)
        ]
    except openai.APIError:
        return None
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
    cached = usage.get("prompt_tokens_details", {}).get("cached_tokens", 0)
    tokens = usage["prompt_tokens"], usage["total_tokens"] - usage["prompt_tokens"], cached
    cut = any(choice.get("finish_reason") == "length" for choice in choices)
    return text, reasoning, list(calls.values()), tokens, STOP_REASON_LENGTH if cut else STOP_REASON_END


def by_lines(body, _entry):
    lines = [json.loads(line) for line in body.splitlines()]
    messages = [line["message"] for line in lines]
    calls = [
        [call["id"], call["function"]["name"], json.dumps(call["function"]["arguments"])]
        for message in messages
        for call in message.get("tool_calls", ())
    ]
    text, reasoning = ("".join(message.get(key, "") for message in messages) for key in ("content", "thinking"))
    return text, reasoning, calls, (lines[-1]["prompt_eval_count"], lines[-1]["eval_count"], 0), STOP_REASON_END


def load(entry):
    body = (STREAMS / entry["file"]).read_bytes()
    return body, (by_lines if entry["dialect"] == "ollama" else by_openai)(body, entry)


def summary(message, usage, stop_reason):
    calls = [[call.call_id, call.name, call.arguments] for call in message.tool_calls]
    tokens = usage.input_tokens, usage.output_tokens, usage.cached_tokens
    return message.text, message.reasoning, calls, tokens, stop_reason


def split(body, seed, most):
    sizes, start = random.Random(seed), 0
    while start < len(body):
        yield body[start : (start := start + sizes.randint(1, most))]


@pytest.mark.parametrize("entry", RECORDINGS)
async def test_a_recording_gives_its_reply_or_its_error(entry, start, server, lab, ollama):
    body, expected = load(entry)
    server.pulled = {"m:latest": shown()}
    server.script(*[Raw(list(split(body, 0, 2000)), entry["status"], {"Content-Type": entry["content_type"]})] * 4)
    rig = await start(ollama() if entry["dialect"] == "ollama" else lab())

    parts = await rig.generate()

    if expected:
        assert summary(parts.reply.message, parts.reply.usage, parts.reply.stop_reason) == expected
        assert ("".join(parts.of("text")), "".join(parts.of("reasoning"))) == expected[:2]
        assert not parts.reply.usage.estimated
    else:
        [(kind, words, attempts)] = [told for name, told in ERRORS.items() if name in entry["file"]]
        assert (parts.error.kind, len(server.requests)) == (kind, attempts)
        assert words in parts.error.message
        assert not parts.of("reply")


@pytest.mark.parametrize("entry", [entry for entry in RECORDINGS if entry.values[0]["status"] == 200])
def test_a_recording_reads_the_same_however_it_is_split_and_its_lines_end(entry):
    body, expected = load(entry)

    def parse(pieces):
        draft, framer = Draft(), Framer()
        reader = DIALECTS[entry["dialect"]].reader(draft)
        try:
            for event in [*(event for piece in pieces for event in framer.feed(piece)), *framer.close()]:
                reader.read(*event)
        except Failure:
            return None
        assert draft.complete
        return summary(draft.message(), draft.usage, draft.stop_reason)

    assert parse(split(body, 0, 1)) == expected
    for ending in b"\n", b"\r\n", b"\r":
        for seed, most in enumerate([7, 60, 900]):
            assert parse(split(body.replace(b"\n", ending), seed, most)) == expected


async def test_openrouters_signed_reasoning_is_kept_whole(start, server, lab):
    body = (STREAMS / "openai-chat" / "openrouter-reasoning-details-tool-call.sse").read_bytes()
    server.script(Raw([body]), "Done.")
    rig = await start(lab(preset="openrouter"))

    reply = (await rig.generate()).reply
    await rig.generate(messages=[reply.message])

    [block] = server.requests[1]["messages"][0]["reasoning_details"]
    assert block["text"] == reply.message.reasoning != ""
    assert f'"signature":"{block["signature"]}"'.encode() in body
    assert reply.usage.cost_usd == 0.001156
