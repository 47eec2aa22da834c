"""Which models there are, what they cost, and which one is chosen."""

import socket

import pytest

from terret.foundation import wiring
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.foundation.settings import Provider
from terret.router import hot
from tests.support.model_server import ollama_reply, refusal, shown, unserved_socket
from tests.support.provider import Raw, chunk, sse


@pytest.fixture(autouse=True)
def patient_with_redis(monkeypatch):
    """A busy test machine must not look like an outage."""
    monkeypatch.setattr(hot, "_PATIENCE_SECONDS", 1)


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


async def test_the_named_model_then_the_previous_then_the_first(start, server, lab):
    server.listed = [{"id": "text-embedding-3-small"}, {"id": "first"}, {"id": "org/second"}]
    rig = await start(lab(models=[]), lab(name="far", models=[{"id": "first"}]))

    async def chosen(*named, **fields):
        route = await rig.choose(*named, **fields)
        return route.model.name, route.reason

    assert await chosen("far/first", previous_model="lab/first") == ("far/first", "You named it.")
    assert await chosen("org/second") == ("lab/org/second", "You named it.")
    assert await chosen("auto", previous_model="far/first") == ("far/first", "The session used it last.")
    assert await chosen() == ("lab/first", "It is the first usable model in the settings.")
    assert "gone/old, is no longer offered" in (await chosen(previous_model="gone/old"))[1]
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


async def test_the_managed_ollama_is_a_default_only_with_a_preferred_model(start, server, lab, monkeypatch, dead_url):
    server.pulled = {"a:latest": shown()}
    monkeypatch.setenv(wiring.OLLAMA_URL, server.root)
    down = lab(base_url=dead_url, models=[])
    rig = await start(down)
    assert (await failure(rig.choose())).kind is Kind.PROVIDER
    assert (await rig.choose(local_only=True)).model.name == "local/a:latest"

    server.pulled["b:latest"] = shown()
    monkeypatch.setenv(wiring.OLLAMA_MODEL, "b")
    assert (await (await start(down)).choose()).model.name == "local/b:latest"


async def test_a_provider_that_is_down_does_not_stop_the_others(start, lab, dead_url):
    rig = await start(lab(name="down", base_url=dead_url, models=[]), lab())
    listing = await rig.list()
    assert [model.name for model in listing.models] == ["lab/m"]
    assert [(p.provider, "cannot be reached" in p.problem) for p in listing.problems] == [("down", True)]
    assert "Passed over because of a problem: down." in (await rig.choose()).warning
    # An outage is not "no such model", and does not move a session elsewhere.
    assert (await failure(rig.choose("down/m"))).kind is Kind.PROVIDER
    assert (await failure(rig.choose(previous_model="down/m"))).kind is Kind.PROVIDER


async def test_a_found_provider_offers_its_default_first_and_works_without_its_list(start, server, lab, monkeypatch):
    async def find_providers():
        return [Provider.model_validate(lab()), Provider.model_validate(lab(name="second"))]

    monkeypatch.setattr("terret.router.__main__.find_providers", find_providers, raising=False)
    server.listed = None
    server.script("One.", "Two.")
    rig = await start()

    assert (await rig.choose()).model.name == "lab/m"
    assert [(await rig.generate()).reply.message.text for _ in range(2)] == ["One.", "Two."]
    assert server.seen.count("/v1/models") == 1
    server.listed = [{"id": "another"}, {"id": "m"}]
    assert [model.name for model in (await rig.list()).models][:2] == ["lab/m", "lab/another"]


async def test_replicas_share_listings_and_health(start, server, other, lab):
    server.listed = [{"id": "m"}]
    providers = lab(models=[]), lab(name="spare", base_url=other.url)
    one, two = await start(*providers), await start(*providers)
    server.script(*[refusal(503, "Down for repairs")] * 4, "Back.")

    await one.generate()
    await one.hot.aclose()
    assert (await two.choose()).model.name == "spare/m"
    assert (await two.choose("lab/m")).model.name == "lab/m"
    assert server.seen.count("/v1/models") == 1
    assert "Down for repairs" in (await two.list()).models[0].problem

    await two.generate()
    await two.hot.aclose()
    assert (await one.choose()).model.name == "lab/m"


@pytest.mark.parametrize("outage", ["refuses", "hangs"])
async def test_calls_go_on_without_redis(start, server, lab, outage):
    server.listed = [{"id": "m"}]
    server.script("Done.")
    with unserved_socket() as held:
        if outage == "hangs":
            held.listen(socket.SOMAXCONN)
        rig = await start(lab(models=[]), lab(name="far"), redis_url=f"redis://127.0.0.1:{held.getsockname()[1]}")
        assert (await rig.choose()).model.name == "lab/m"
        assert (await rig.generate()).reply.message.text == "Done."
        assert len((await rig.list()).models) == 2


async def test_local_only_sends_a_cloud_provider_nothing(start, server, other, lab):
    other.listed = [{"id": "big"}]
    server.script(*[refusal(500, "Broken")] * 4)
    rig = await start(lab(name="far", base_url=other.url, models=[]), lab(locality="local"))

    assert (await rig.choose(local_only=True)).model.name == "lab/m"
    assert "far/big, is not local" in (await rig.choose(previous_model="far/big", local_only=True)).reason
    assert (await failure(rig.choose("far/big", local_only=True))).kind is Kind.FORBIDDEN
    assert (await failure(rig.choose("unheard-of", local_only=True))).kind is Kind.NOT_FOUND
    assert (await rig.generate("far/big", local_only=True)).error.kind is Kind.FORBIDDEN
    assert (await rig.generate(local_only=True)).error.kind is Kind.PROVIDER
    assert (await rig.choose(local_only=True)).model.name == "lab/m"
    assert [model.name for model in (await rig.list(local_only=True)).models] == ["lab/m"]
    assert other.seen == []
    assert all(row["local_only"] for row in await rig.calls())


async def test_ollamas_cloud_models_are_not_local(start, server, ollama, lab):
    remote = shown(remote_host="https://cloud.invalid", remote_model="big")
    server.pulled = {"big:120b-cloud": remote, "glm:cloud": remote, "alias:latest": remote, "mine:latest": shown()}
    rig = await start(ollama(), lab(name="v1", locality="local", models=[{"id": "glm:Cloud"}]))
    server.script(ollama_reply("Here."))

    assert (await rig.choose(local_only=True)).model.name == "lab/mine:latest"
    for name in "lab/big:120b-cloud", "lab/glm:cloud", "alias", "v1/glm:Cloud":
        assert (await rig.generate(name, local_only=True)).error.kind is Kind.FORBIDDEN
    assert (await rig.generate("lab/mine", local_only=True)).reply.message.text == "Here."

    server.pulled["mine:latest"] = remote
    assert (await rig.generate("lab/mine", local_only=True)).error.kind is Kind.FORBIDDEN
    assert len(server.requests) == 1
    assert not [path for path in server.seen if "cloud" in path]


async def test_where_a_price_comes_from(start, server, lab):
    pricing = {"prompt": "0.000002", "completion": "0.00001", "input_cache_read": "0.0000005"}
    server.listed = [{"id": "m", "pricing": pricing, "context_length": 64000, "supported_parameters": ["seed"]}]
    rig = await start(
        lab(name="set", preset="openrouter", models=[{"id": "m", "input_price": 3.0, "output_price": 20.0}]),
        lab(name="listed", models=[]),
        lab(name="published", preset="openai", models=[{"id": "gpt-4o"}]),
        lab(name="openai", models=[{"id": "gpt-4o"}]),
        lab(name="free", locality="local"),
    )
    models = (await rig.list()).models
    server.script(*[with_cached_tokens(cost=9.0)] * 5)
    usages = [(await rig.generate(model.name)).reply.usage for model in models]

    assert [m.input_price if m.HasField("input_price") else None for m in models] == [3, 2, 2.5, None, 0]
    assert [usage.cost_usd * 1e6 for usage in usages] == pytest.approx([5000, 2100, 2750, 0, 0])
    assert [usage.unpriced for usage in usages] == [False, False, False, True, False]
    assert (models[1].context, models[1].tools) == (64000, False)


async def test_each_owner_sees_their_own_calls_and_spend(start, server, lab):
    rig = await start(lab(models=[{"id": "m", "input_price": 1.0, "output_price": 10.0}]))
    server.script("One.", refusal(400, "No"), "Two.")
    for _ in range(3):
        await rig.generate()
    [model] = (await rig.list()).models
    assert (model.calls, model.spent_usd) == (3, pytest.approx(0.0004))
    rig.caller = Caller("someone else")
    assert (await rig.list()).models[0].calls == 0


async def test_a_failing_local_provider_is_never_passed_over_for_a_cloud_one(start, server, lab, dead_url):
    cloud = lab(name="far", locality="cloud")
    rig = await start(lab(name="near", locality="local", base_url=dead_url, models=[]), cloud)

    assert "near" in (await failure(rig.choose())).message
