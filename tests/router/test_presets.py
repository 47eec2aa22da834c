"""What a preset fills in, the quirks that come with it, and those that a refusal teaches."""

import json

import genai_prices
import pytest
from pydantic import ValidationError

from terret.foundation.presets import PRESETS
from terret.foundation.settings.models import Provider
from terret.router.profiles import PROFILES
from terret.v1.models_pb2 import SPEAKER_USER, ChatMessage
from tests.router.test_dialects import ASK, SCHEMA, answered, image, server, working  # noqa: F401
from tests.router.test_requests import AWKWARD, TOOLS
from tests.support.model_server import refusal
from tests.support.vendors import PLACEHOLDER


@pytest.fixture
def preset(server, start, monkeypatch):  # noqa: F811
    """Gives a router whose provider has this preset and these models, at the stand-in's address."""
    for each in PRESETS.values():
        monkeypatch.delenv(each.variable or "UNSET", raising=False)

    def started(name, *models, **changes):
        settings = {"name": "lab", "preset": name, "base_url": server.root, "models": [{"id": m} for m in models]}
        return start(settings | changes)

    return started


@pytest.fixture
def vendors(server):  # noqa: F811
    return server


def test_a_preset_and_a_name_are_enough_and_explicit_keys_win():
    found = Provider(name="a", preset="Anthropic")
    assert (found.dialect, found.api_key_env, found.needs_key) == ("anthropic", "ANTHROPIC_API_KEY", True)
    own = Provider(name="a", preset="gemini", dialect="openai-chat", api_key_env="MINE")
    assert (own.base_url.endswith("/v1beta/openai"), own.api_key_env) == (True, "MINE")
    assert Provider(name="a", preset="azure", base_url="https://mine.example").base_url.endswith(".example/openai/v1")
    assert Provider(name="a", preset="LM Studio").locality == "local"
    assert Provider(name="a", preset="vllm", base_url="http://gpu.example:8000/v1").locality == "cloud"
    assert Provider(name="openai", dialect="openai-chat", base_url=PRESETS["openai"].base_url).preset is None
    for wrong, words in ({"preset": "azure"}, "base_url"), ({"preset": "acme"}, "one of anthropic, openai"):
        with pytest.raises(ValidationError, match=words):
            Provider(name="a", **wrong)


@pytest.mark.parametrize("name", [name for name, each in PRESETS.items() if each.models and name in PROFILES])
def test_a_presets_models_have_published_prices_that_rise(name):
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=1000)
    prices = [genai_prices.calc_price(usage, m, provider_id=PROFILES[name].price_list) for m in PRESETS[name].models]
    totals = [price.total_price for price in prices]
    assert totals == sorted(totals) and totals[0] > 0


@pytest.mark.parametrize("name", PRESETS)
async def test_each_preset_answers_with_its_key_in_its_own_header(preset, vendors, monkeypatch, name):
    monkeypatch.setenv(PRESETS[name].variable or "UNSET", "the-key")
    vendors.script("Done.")
    rig = await preset(name, "m", **({"base_url": vendors.url} if name == "azure" else {}))
    assert (await rig.generate(tools=TOOLS, messages=AWKWARD, session_id="s")).reply.message.text == "Done."
    header = {"anthropic": "x-api-key", "gemini": "x-goog-api-key", "azure": "api-key"}.get(name, "authorization")
    keyed = [each.lower() for each, value in vendors.headers[0].items() if "the-key" in value]
    assert keyed == ([header] if PRESETS[name].variable else [])


async def test_anthropic_thinks_caches_and_is_spared_what_it_rejects(preset, vendors):
    vendors.script(working(), "Done.", "Old.", "Lone.")
    rig = await preset("anthropic", "claude-opus-5-6", "claude-haiku-4-5")
    run = {"system": "Be brief.", "tools": TOOLS, "session_id": "s", "options": {"temperature": 1.5, "top_p": 0.5}}

    first = await rig.generate("lab/claude-opus-5-6", messages=[ASK], **run)
    await rig.generate("lab/claude-opus-5-6", messages=[ASK, *answered(first.reply)], **run)
    await rig.generate("lab/claude-haiku-4-5", **run)
    await rig.generate("lab/claude-opus-5-6", system="Be brief.")

    new, next_step, old, lone = vendors.requests
    assert (new["thinking"]["type"], new.keys() & {"temperature", "top_p"}, vendors.refused) == ("adaptive", set(), [])
    assert "does not take temperature, top_p" in first.of("warning")[0]
    assert (old["temperature"], old.keys() & {"thinking", "top_p"}) == (1, set())
    assert new["system"] == next_step["system"]
    assert new["system"][0]["text"] == f"Be brief.\n\n{PROFILES['anthropic'].guidance}"
    marked = [next_step["system"], next_step["messages"][0]["content"], next_step["messages"][2]["content"]]
    assert all("cache_control" in blocks[-1] for blocks in marked)
    assert (lone["system"], "thinking" in lone) == ([{"type": "text", "text": "Be brief."}], False)
    # 10 fresh tokens at $4, 60 read at a tenth of that or less, 30 written at $5, and 10 of output at $20.
    assert 390e-6 < first.reply.usage.cost_usd <= 414e-6


@pytest.mark.parametrize("dialect", ["openai-responses", "openai-chat"])
async def test_openai_gets_a_cache_key_for_each_session(preset, vendors, dialect):
    vendors.script(*["Done."] * 3)
    rig = await preset("openai", "gpt-6-luna", dialect=dialect)
    for session in "one", "one", "two":
        await rig.generate("lab/gpt-6-luna", session_id=session, options={"temperature": 0, "max_output": 99})
    first, again, other = (body["prompt_cache_key"] for body in vendors.requests)
    assert first == again != other
    assert not vendors.requests[0].keys() & {"temperature", "max_tokens"}


async def test_deepseek_is_asked_in_words_for_what_it_cannot_be_held_to(preset, vendors):
    vendors.script("Done.")
    options = {"tool_choice": "required", "schema": json.dumps(SCHEMA), "temperature": 0}
    parts = await (await preset("deepseek", "m")).generate(tools=TOOLS, options=options)
    [body] = vendors.requests
    assert (body.keys() & {"tool_choice", "temperature"}, body["response_format"]) == (set(), {"type": "json_object"})
    assert "tool call" in body["messages"][0]["content"] and json.dumps(SCHEMA) in body["messages"][0]["content"]
    assert len(parts.of("warning")) == 3


async def test_openrouter_may_neither_ignore_a_field_nor_use_hosts_that_keep_prompts(preset, vendors):
    accepts = ["tools", "max_tokens", "reasoning"]
    vendors.listed = [{"id": name, "supported_parameters": accepts} for name in ("anthropic/claude", "x/y:free")]
    vendors.script("Done.", "Done.")
    rig = await preset("openrouter", extra_body={"provider": {"zdr": True}, "max_tokens": 9999})
    options = {"seed": 1, "reasoning_effort": "low", "max_output": 50}
    await rig.generate("lab/anthropic/claude", session_id="s", options=options)
    await rig.generate("lab/x/y:free")
    paid, free = vendors.requests
    assert paid["provider"] == {"require_parameters": True, "data_collection": "deny", "zdr": True}
    assert (paid["cache_control"], paid["reasoning"]) == ({"type": "ephemeral"}, {"effort": "low"})
    assert ("seed" in paid, paid["max_tokens"], "data_collection" in free["provider"]) == (False, 50, False)


@pytest.mark.parametrize(
    ("words", "gone", "added", "lasting"),
    [
        ("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.", '"max_tokens"', "", True),
        ("max_tokens is too large: 9000. This model supports at most 4096 tokens.", "9000", '"max_tokens":4096', True),
        ("Unrecognized request argument supplied: stream_options", "stream_options", "", True),
        ("The reasoning_content in the thinking mode must be passed back.", "", '"reasoning_content":""', True),
        ("Function call is missing a thought_signature in functionCall parts.", "", PLACEHOLDER, True),
        ("Unsupported value: 'temperature' does not support 0.5 with this model.", "temperature", "", False),
        ("image input is not supported", "image_url", "cannot see images", False),
    ],
)
async def test_without_a_preset_a_refusal_teaches_the_quirk(start, vendors, words, gone, added, lasting):
    vendors.script(refusal(400, words), "Done.", "Again.")
    rig = await start(vendors.settings("openai-chat"))
    messages = [*AWKWARD, ChatMessage(speaker=SPEAKER_USER, images=[image()])]
    for text in "Done.", "Again.":
        parts = await rig.generate(messages=messages, options={"max_output": 9000, "temperature": 0.5})
        assert (parts.reply.message.text, parts.of("retry")) == (text, [])
    refused, mended, later = (body.decode() for body in vendors.bodies)
    assert added in mended != refused and not (gone and gone in mended)
    assert later == (mended if lasting else refused)


async def test_anthropics_and_geminis_lists_are_read_to_their_last_page(start, vendors):
    able = {"image_input": {"supported": False}, "thinking": {"supported": True}}
    claude = {"id": "c", "created_at": "2026-01-01T00:00:00Z", "max_input_tokens": 9000, "max_tokens": 700}
    gemini = {"name": "models/g", "inputTokenLimit": 8000, "outputTokenLimit": 600, "description": "Quick.\x1b"}
    vendors.pages = {
        "/v1/models?limit=1000": {
            "data": [claude | {"id": "b", "lifecycle": "retired"}],
            "has_more": True,
            "last_id": "b",
        },
        "/v1/models?limit=1000&after_id=b": {"data": [claude | {"capabilities": able}]},
        "/v1beta/models?pageSize=1000": {
            "models": [{"name": "models/e", "supportedGenerationMethods": ["embedContent"]}],
            "nextPageToken": "2",
        },
        "/v1beta/models?pageSize=1000&pageToken=2": {"models": [gemini]},
    }
    rig = await start(*(vendors.settings(dialect, name=dialect, models=[]) for dialect in ("anthropic", "gemini")))
    first, second = (await rig.router.catalog.offer(False)).entries
    assert [(e.id, e.model.context, e.model.max_output) for e in (first, second)] == [
        ("c", 9000, 700),
        ("g", 8000, 600),
    ]
    assert (first.model.images, first.listed.reasons, first.listed.created) == (False, True, 1767225600)
    assert second.listed.description == "Quick."
