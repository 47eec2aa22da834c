"""Real providers' recorded responses. Their own packages, reading the same bytes, say what they hold."""

import functools
import importlib
import json
import random
from pathlib import Path

import pytest

from terret.foundation.errors import Kind
from terret.router.dialects import DIALECTS
from terret.router.dialects.listing import openai_model
from terret.router.draft import Draft
from terret.router.failures import Failure
from terret.router.framing import Framer
from tests.support.model_server import shown
from tests.support.provider import Raw
from tests.support.vendors import Vendors

STREAMS = Path(__file__).parents[3] / "shared" / "data" / "streams"
if not STREAMS.is_dir():
    pytest.skip("the recordings are not in ../shared/data/streams", allow_module_level=True)

INDEX = [json.loads(line) for line in (STREAMS / "index.jsonl").read_text().splitlines()]
RECORDINGS = [pytest.param(entry, id=entry["file"]) for entry in INDEX]

# What the user is told, by a part of the recording's name, and after how many attempts.
ERRORS = {
    "context-length": (Kind.CONTEXT_FULL, "too long", 1),
    "401": (Kind.PROVIDER, "refused the API key", 1),
    "404-model": (Kind.PROVIDER, "does not have the model", 1),
    "bad-key": (Kind.PROVIDER, "refused the API key", 1),
    "gemini-429": (Kind.PROVIDER, "It asks for a wait of 48 s", 1),
    "openai-error-mid-stream": (Kind.PROVIDER, "has no credit left", 1),
    "openrouter-429": (Kind.PROVIDER, "is limiting requests", 4),
    "tool-use-failed": (Kind.PROVIDER, "rejected the model's tool call", 3),
    "groq-error-mid-stream": (Kind.PROVIDER, "rejected the model's tool call", 3),
    "openrouter-error-mid-stream": (Kind.PROVIDER, "Token limit reached", 1),
    "system-role": (Kind.PROVIDER, "does not support 'system'", 1),
}


@pytest.fixture(scope="module")
def server():
    with Vendors(strict=False) as server:
        yield server


def sdks():
    """They take seconds to import, which only the worker that runs this file should pay."""
    return importlib.import_module("tests.router.sdks")


@functools.cache
def load(file):
    body = (STREAMS / file).read_bytes()
    return body, sdks().expected(body, next(entry for entry in INDEX if entry["file"] == file))


def summary(message, usage, stop_reason, dialect):
    # Only OpenAI's formats give arguments as text.
    read = str if dialect.startswith("openai") else json.loads
    calls = [[call.call_id, call.name, read(call.arguments)] for call in message.tool_calls]
    tokens = usage.input_tokens, usage.output_tokens, usage.cached_tokens, usage.cache_write_tokens
    return message.text, message.reasoning, calls, tokens, stop_reason


def split(body, seed, most):
    sizes, start = random.Random(seed), 0
    while start < len(body):
        yield body[start : (start := start + sizes.randint(1, most))]


@pytest.mark.parametrize("entry", RECORDINGS)
async def test_a_recording_gives_its_reply_or_its_error(entry, start, server):
    body, expected = load(entry["file"])
    server.pulled = {"m:latest": shown()}
    server.script(*[Raw(list(split(body, 0, 2000)), entry["status"], {"Content-Type": entry["content_type"]})] * 4)
    rig = await start(server.settings(entry["dialect"]))

    # With another model to turn to, a long wait is not sat out.
    parts = await rig.generate(has_fallback="gemini-429" in entry["file"])

    if expected:
        assert summary(parts.reply.message, parts.reply.usage, parts.reply.stop_reason, entry["dialect"]) == expected
        assert ("".join(parts.of("text")), "".join(parts.of("reasoning"))) == expected[:2]
        assert not parts.reply.usage.estimated
    else:
        [(kind, words, attempts)] = [told for name, told in ERRORS.items() if name in entry["file"]]
        assert (parts.error.kind, len(server.requests)) == (kind, attempts)
        assert words in parts.error.message
        assert not parts.of("reply")


@pytest.mark.parametrize("entry", [entry for entry in RECORDINGS if entry.values[0]["status"] == 200])
def test_a_recording_reads_the_same_however_it_is_split_and_its_lines_end(entry):
    body, expected = load(entry["file"])

    def parse(pieces):
        draft, framer = Draft(), Framer()
        reader = DIALECTS[entry["dialect"]].reader(draft)
        try:
            for event in [*(event for piece in pieces for event in framer.feed(piece)), *framer.close()]:
                reader.read(*event)
        except Failure:
            return None
        assert draft.complete
        return summary(draft.message(), draft.usage, draft.stop_reason, entry["dialect"])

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


@pytest.mark.parametrize(
    "entry",
    [
        entry
        for entry in RECORDINGS
        if entry.values[0]["file"].startswith("anthropic/") and entry.values[0]["status"] == 200
    ],
)
async def test_anthropics_blocks_go_back_as_its_package_holds_them(entry, start, server):
    body, _ = load(entry["file"])
    server.script(Raw([body]), "Done.")
    rig = await start(server.settings("anthropic"))
    said = (await rig.generate()).reply.message
    said.text = said.text or "x" * (not said.tool_calls)

    await rig.generate(messages=[said])

    held = [block.to_dict() for block in sdks().anthropic_message(body, entry).content]
    sent = server.requests[1]["messages"][1]["content"][: len(held)]
    assert sent == [
        {
            key: value
            for key, value in block.items()
            if key not in ("caller", "citations", "parsed_output") and value is not None
        }
        for block in held
    ]


def test_openrouters_list_gives_what_the_choice_ranks_on():
    items = json.loads((STREAMS.parent / "routing" / "catalog" / "openrouter_models.json").read_text())["data"]
    listed = {item["id"]: openai_model(item) for item in items}
    flash = listed["google/gemini-3.7-flash:batch"]
    assert (flash.images, flash.schemas, flash.reasons, flash.max_output) == (True, True, True, 65536)
    assert flash.cache_write_price == pytest.approx(0.0208, abs=1e-4) and flash.description.startswith("Gemini")
    assert sum(bool(each.price_tiers) for each in listed.values()) == 59
