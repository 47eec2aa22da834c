"""Which models there are, and what is known of them."""

import asyncio
import json
from pathlib import Path

import pytest

from terret.foundation import wiring
from terret.foundation.errors import Kind, TerretError
from terret.foundation.keys import store_key
from terret.foundation.rpc import Caller
from terret.foundation.settings.models import Provider
from terret.router import source
from terret.v1.catalog_pb2 import ShowModelRequest
from tests.support.model_server import ollama_reply, refusal, shown, unserved_socket
from tests.support.provider import Raw, chunk, sse

OPENROUTER = Path(__file__).parents[3] / "shared/data/routing/catalog/openrouter_models.json"


@pytest.fixture
def dead_url():
    with unserved_socket() as held:
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


async def failure(awaitable):
    with pytest.raises(TerretError) as raised:
        await awaitable
    return raised.value


def with_cached_tokens(**more):
    usage = {"prompt_tokens": 1000, "completion_tokens": 100, "prompt_tokens_details": {"cached_tokens": 600}}
    return Raw([sse(chunk({"content": "Hi"}, "stop") | {"usage": usage | more})])


async def offered(rig, local_only=False):
    return [entry.model.name for entry in (await rig.router.catalog.offer(local_only)).entries]


async def settled(rig):
    """Waits for the lists that are being renewed in the background."""
    await asyncio.gather(*(each._loading for each in await rig.router.catalog.all_sources() if each._loading))


async def test_a_model_is_found_by_its_name_or_by_an_id_that_one_provider_has(start, server, lab):
    server.listed = [{"id": "text-embedding-3-small"}, {"id": "first"}, {"id": "org/second"}]
    rig = await start(lab(models=[]), lab(name="far", models=[{"id": "first"}]))
    assert await offered(rig) == ["lab/first", "lab/org/second", "far/first"]
    assert (await rig.choose("far/first")).model.name == "far/first"
    assert (await rig.choose("org/second")).model.name == "lab/org/second"
    assert "lab/first, far/first" in (await failure(rig.choose("first"))).message


async def test_an_unknown_name_gets_near_matches_and_a_new_model_works_at_once(start, server, ollama):
    server.pulled = {"qwen3:8b": shown()}
    rig = await start(ollama())
    error = await failure(rig.choose("lab/qwen3:4b"))
    assert error.kind is Kind.NOT_FOUND
    assert "Near matches: lab/qwen3:8b." in error.message

    server.pulled["Coder:latest"] = shown()
    assert (await rig.choose("coder")).model.name == "lab/Coder:latest"


async def test_what_ollama_says_about_its_models(start, server, ollama):
    server.pulled = {
        "vectors:latest": shown("embedding"),
        "big:latest": shown(),
        "tuned:latest": shown() | {"parameters": 'stop "x"\nnum_ctx    65536'},
        "tiny:latest": shown("completion", context=8192, parameters=135_000_000),
        "damaged:latest": None,
    }
    big, tuned, tiny, damaged = (await (await start(ollama())).list()).models
    assert [(m.context, m.tools) for m in (big, tuned, tiny)] == [(32768, True), (65536, True), (8192, False)]
    assert "is a toy" in tiny.warning
    assert "terret models pull" in tiny.warning
    assert (big.warning, big.local, damaged.name) == ("", True, "lab/damaged:latest")

    configured = await start(ollama(models=[{"id": "tiny", "context": 100_000}, {"id": "big", "context": 100_000}]))
    assert [(m.context, m.tools) for m in (await configured.list()).models] == [(8192, False), (100_000, True)]


async def test_the_managed_ollama_is_a_default_only_with_a_preferred_model(start, server, lab, monkeypatch):
    async def managed():
        entries = (await (await start(lab())).router.catalog.offer(False)).entries
        return [(entry.id, entry.by_default, entry.preferred) for entry in entries[1:]]

    server.pulled = {"a:latest": shown(), "b:latest": shown()}
    monkeypatch.setenv(wiring.OLLAMA_URL, server.root)
    monkeypatch.setenv(wiring.OLLAMA_PULLED, "a")
    assert await managed() == [("a:latest", False, True), ("b:latest", False, False)]
    monkeypatch.setenv(wiring.OLLAMA_MODEL, "b")
    assert await managed() == [("b:latest", True, True), ("a:latest", True, False)]


async def test_a_provider_that_is_down_does_not_stop_the_others(start, lab, dead_url):
    rig = await start(lab(name="down", base_url=dead_url, models=[]), lab(name="keyless", api_key_env="UNSET"), lab())
    listing = await rig.list()
    assert [model.name for model in listing.models] == ["keyless/m", "lab/m"]
    assert "cannot be reached" in listing.problems[0].problem
    problems = (await rig.router.catalog.offer(False)).problems
    assert list(problems) == ["down", "keyless"]
    assert "UNSET is not set" in problems["keyless"]
    # An outage is not "no such model".
    assert (await failure(rig.choose("down/m"))).kind is Kind.PROVIDER


async def test_an_offer_asks_no_provider_again_until_its_list_is_old(start, server, lab):
    server.listed = [{"id": "m"}]
    rig = await start(lab(models=[]))
    catalog = rig.router.catalog
    first = (await catalog.offer(False)).entries
    assert (await catalog.offer(False)).entries is first
    assert server.seen == ["/v1/models"]
    await rig.list()
    assert (await catalog.offer(False)).entries is first

    server.listed.append({"id": "new"})
    catalog.source_of(first[0])._loaded_at -= 301
    rig.hot.put(catalog.source_of(first[0])._listing_key, b"", 1)
    assert (await catalog.offer(True)).entries is first
    await settled(rig)
    assert len(server.seen) == 2
    await catalog.offer(False)
    await settled(rig)
    assert await offered(rig, local_only=True) == ["lab/m", "lab/new"]


async def test_a_provider_that_hangs_is_waited_for_once(start, lab, monkeypatch):
    with unserved_socket() as held:
        held.listen(8)
        rig = await start(lab(name="hung", base_url=f"http://127.0.0.1:{held.getsockname()[1]}", models=[]), lab())
        with monkeypatch.context() as quick:
            quick.setattr(source, "_ASK_SECONDS", 0.2)
            assert "does not answer" in (await rig.router.catalog.offer(False)).problems["hung"]
        monkeypatch.setattr(source, "_RETRY_SECONDS", 0)
        assert await offered(rig) == ["lab/m"]
        asking = (await rig.router.catalog.all_sources())[0]._loading
        assert not asking.done()
        asking.cancel()


async def test_edits_to_the_settings_apply_at_once_and_keep_the_rest(start, server, lab):
    server.listed = [{"id": "m"}]
    rig = await start(lab(models=[]), lab(name="old", locality="local"))
    kept, old = (await rig.router.catalog.offer(False)).entries
    await start(lab(name="new"), lab(models=[]))

    assert await offered(rig) == ["new/m", "lab/m"]
    assert (await rig.router.catalog.offer(False)).entries[1] is kept
    assert (await rig.generate("old/m")).error.kind is Kind.NOT_FOUND
    assert rig.router.catalog.source_of(old).name == "old"


async def test_a_key_that_is_stored_later_is_picked_up(start, server, lab, monkeypatch, tmp_path):
    async def find_providers(*_):
        stored = (tmp_path / "keys" / "LATE_KEY").exists()
        return [Provider.model_validate(lab(api_key_env="LATE_KEY"))] if stored else []

    monkeypatch.setattr("terret.router.catalog.find_providers", find_providers, raising=False)
    server.listed = None
    server.script("One.")
    rig = await start()
    assert await offered(rig) == []

    store_key("LATE_KEY", "sk-late")
    # Its key may not list models, and it still has the suggested one.
    assert await offered(rig) == ["lab/m"]
    assert (await rig.router.catalog.offer(False)).problems == {}
    assert (await rig.generate()).reply.message.text == "One."
    assert server.headers[0]["Authorization"] == "Bearer sk-late"
    store_key("LATE_KEY", "sk-rotated")
    server.script("Two.")
    await rig.generate()
    assert server.headers[0]["Authorization"] == "Bearer sk-rotated"
    server.listed = [{"id": "another"}, {"id": "m"}]
    assert [model.name for model in (await rig.list()).models] == ["lab/m", "lab/another"]


@pytest.mark.parametrize("by_server", [False, True])
async def test_local_only_sends_a_cloud_provider_nothing(start, server, other, lab, by_server):
    other.listed = [{"id": "big"}]
    server.always(refusal(500, "Broken"))
    far = lab(name="far", base_url=other.url, models=[])
    known = lab(name="known", base_url=other.url, models=[{"id": "vast"}])
    rig = await start(far, known, lab(locality="local"), privacy={"local_only": by_server})
    asked = {"local_only": not by_server}

    assert await offered(rig, **asked) == ["known/vast", "lab/m"]
    assert (await failure(rig.choose("far/big", **asked))).kind is Kind.FORBIDDEN
    assert (await failure(rig.send(ShowModelRequest(name="vast", **asked)))).kind is Kind.FORBIDDEN
    assert (await failure(rig.choose("unheard-of", **asked))).kind is Kind.NOT_FOUND
    assert (await rig.generate("far/big", **asked)).error.kind is Kind.FORBIDDEN
    assert (await rig.generate(**asked)).error.kind is Kind.PROVIDER
    assert [model.name for model in (await rig.list(**asked)).models] == ["lab/m"]
    assert other.seen == []


async def test_ollamas_cloud_models_are_not_local(start, server, ollama, lab):
    remote = shown(remote_host="https://cloud.invalid", remote_model="big")
    server.pulled = {"big:120b-cloud": remote, "glm:cloud": remote, "alias:latest": remote, "mine:latest": shown()}
    rig = await start(ollama(), lab(name="v1", locality="local", models=[{"id": "glm:Cloud"}]))
    server.script(ollama_reply("Here."))

    assert [model.name for model in (await rig.list(local_only=True)).models] == ["lab/mine:latest"]
    for name in "lab/big:120b-cloud", "lab/glm:cloud", "alias", "v1/glm:Cloud":
        assert (await rig.generate(name, local_only=True)).error.kind is Kind.FORBIDDEN
    assert (await rig.generate("lab/mine", local_only=True)).reply.message.text == "Here."

    server.pulled["mine:latest"] = remote
    assert (await rig.generate("lab/mine", local_only=True)).error.kind is Kind.FORBIDDEN
    assert len(server.requests) == 1
    assert not [path for path in server.seen if "cloud" in path]


async def test_the_ollama_preset_guards_its_other_dialects_too(start, server, lab):
    remote = shown(remote_host="https://cloud.invalid")
    server.pulled = {"alias:latest": remote, "mine:latest": shown("completion", "vision")}
    server.listed = [{"id": name} for name in server.pulled]
    server.script("Here.")
    rig = await start(lab(preset="ollama", locality="local", models=[]))

    assert [(m.local, m.tools) for m in (await rig.list()).models] == [(False, True), (True, False)]
    assert (await rig.generate("lab/alias", local_only=True)).error.kind is Kind.FORBIDDEN
    assert (await rig.generate("lab/mine", local_only=True)).reply.message.text == "Here."
    server.pulled["mine:latest"] = remote
    assert (await rig.generate("lab/mine", local_only=True)).error.kind is Kind.FORBIDDEN
    assert len(server.requests) == 1


async def test_where_a_price_comes_from(start, server, lab):
    pricing = {"prompt": "0.000002", "completion": "0.00001", "input_cache_read": "0.0000005"}
    server.listed = [{"id": "m", "pricing": pricing, "context_length": 64000, "supported_parameters": ["seed"]}]
    rig = await start(
        lab(name="set", preset="openrouter", models=[{"id": "m", "input_price": 3.0, "output_price": 20.0}]),
        lab(name="listed", models=[]),
        lab(name="published", preset="openai", dialect="openai-chat", models=[{"id": "gpt-4o"}]),
        lab(name="openai", models=[{"id": "gpt-4o"}]),
        lab(name="free", locality="local", models=[{"id": "own"}]),
    )
    models = (await rig.list()).models
    server.script(*[with_cached_tokens(cost=9.0)] * 5)
    usages = [(await rig.generate(model.name)).reply.usage for model in models]

    assert [m.input_price if m.HasField("input_price") else None for m in models] == [3, 2, 2.5, None, 0]
    assert [usage.cost_usd * 1e6 for usage in usages] == pytest.approx([5000, 2100, 2750, 0, 0])
    assert [usage.unpriced for usage in usages] == [False, False, False, True, False]
    assert (models[1].context, models[1].tools) == (64000, False)


async def test_each_fact_comes_from_the_settings_then_the_provider_then_published_data(start, server, lab):
    server.listed = [{"id": "gpt-4o", "context_length": 64000, "top_provider": {"max_completion_tokens": 4000}}]
    rig = await start(
        lab(
            name="set", preset="openai", models=[{"id": "gpt-4o", "context": 9000, "images": False, "input_price": 1.0}]
        ),
        lab(name="listed", preset="openai", models=[{"id": "gpt-4o"}]),
        lab(name="published", preset="openai", models=[{"id": "gpt-4o-mini"}]),
        lab(name="openai", models=[{"id": "gpt-4o-mini"}]),
    )
    entries = (await rig.router.catalog.offer(False)).entries
    assert [(e.model.context, e.origins["context"]) for e in entries] == [
        (9000, "settings"),
        (64000, "provider"),
        (128000, "genai-prices"),
        (128000, "assumed"),
    ]
    assert [e.model.max_output for e in entries] == [4000, 4000, 0, 0]
    assert [(e.model.images, e.takes_images) for e in entries[::3]] == [(False, False), (True, False)]
    assert entries[1].takes_images
    mixed = await rig.send(ShowModelRequest(name="set/gpt-4o"))
    assert (mixed.model.input_price, mixed.model.output_price) == (1, 10)
    assert (mixed.origins["input_price"], mixed.origins["output_price"]) == ("settings", "genai-prices")


@pytest.mark.skipif(not OPENROUTER.exists(), reason="needs the recorded OpenRouter list")
async def test_openrouters_recorded_list(start, server, lab):
    server.listed = json.loads(OPENROUTER.read_bytes())["data"]
    rig = await start(lab(preset="openrouter", models=[]))
    entries = {entry.id: entry for entry in (await rig.router.catalog.offer(False)).entries}

    assert len(entries) > 350
    assert entries["openrouter/pareto-code"].prices is None
    assert not {"deepseek/deepseek-v3.1-terminus", "google/lyria-3-pro-preview"} & entries.keys()
    grok = entries["x-ai/grok-4.6"].prices
    assert (grok.most(100_000, 0), grok.most(200_000, 0)) == pytest.approx((0.2, 0.8))
    assert (await rig.send(ShowModelRequest(name="x-ai/grok-4.6"))).price_varies
    found = (await rig.list(search="SONNET anthropic")).models
    assert 0 < len(found) < 20
    assert all("sonnet" in model.name and model.images and model.max_output for model in found)


async def test_each_owner_sees_their_own_calls_and_spend(start, server, lab):
    rig = await start(lab(models=[{"id": "m", "input_price": 1.0, "output_price": 10.0}]))
    server.script("One.", refusal(400, "No"), "Two.")
    for _ in range(3):
        await rig.generate()
    [model] = (await rig.list()).models
    assert (model.calls, model.spent_usd) == (3, pytest.approx(0.0004))
    rig.caller = Caller("someone else")
    assert (await rig.list()).models[0].calls == 0
