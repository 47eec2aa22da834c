"""Providers that are added through the API."""

import pytest

from terret.foundation import wiring
from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings.models import Provider
from terret.router import added
from terret.router.adding import read_provider
from terret.v1.catalog_pb2 import AddProviderRequest, RemoveProviderRequest
from tests.support.model_server import refusal, unserved_socket

KEY = "sk-added-0123456789abcdef"


@pytest.fixture
async def rig(start, lab, other, monkeypatch):
    monkeypatch.setenv(wiring.PROVIDER_SECRET, "one secret")
    monkeypatch.setattr(added, "_FRESH_SECONDS", 0.05)
    other.listed = [{"id": "m"}]
    rig = await start(lab())
    yield rig
    await rig.pool.execute("DELETE FROM providers")


@pytest.fixture
def add(rig, other):
    return lambda **fields: rig.send(AddProviderRequest(**{"url": other.url, "name": "box"} | fields))


async def failure(awaitable):
    with pytest.raises(TerretError) as raised:
        await awaitable
    return raised.value


async def test_every_replica_follows_at_once(rig, add, start, lab, other):
    replica = await start(lab())
    other.script("One.", "Two.")
    await add(api_key=KEY)
    assert (await replica.generate("box/m")).reply.message.text == "One."
    assert (await failure(add())).kind is Kind.CONFLICT
    await add(api_key="sk-second", replace=True)
    await replica.generate("box/m")
    assert [sent["Authorization"] for sent in other.headers] == [f"Bearer {KEY}", "Bearer sk-second"]

    await rig.send(RemoveProviderRequest(name="BOX"))
    assert (await replica.generate("box/m")).error.kind is Kind.NOT_FOUND
    assert "config.toml" in (await failure(rig.send(RemoveProviderRequest(name="lab")))).message


async def test_secrets_are_stored_encrypted_and_a_lost_secret_is_explained(rig, add, start, lab, other, monkeypatch):
    await add(url=other.url.replace("//", "//me:hush-hush@") + "?sig=hush-hush", api_key=KEY, headers={"X-A": "hush"})
    await add(name="open")
    stored = repr([tuple(row) for row in await rig.pool.fetch("SELECT * FROM providers")]) + str(await rig.list())
    assert KEY not in stored
    assert "hush" not in stored

    monkeypatch.setenv(wiring.PROVIDER_SECRET, "another")
    later = await start(lab())
    assert [model.name for model in (await later.list()).models] == ["lab/m", "open/m"]
    assert "cannot be decrypted" in (await later.generate("box/m")).error.message
    await later.send(AddProviderRequest(url=other.url, name="box", api_key=KEY, replace=True))
    assert not (await later.list()).problems


async def test_the_servers_own_variables_are_never_sent(rig, add, other, monkeypatch):
    monkeypatch.setenv("GROQ_API_KEY", KEY)
    assert (await failure(add(headers={"X-A": "${GROQ_API_KEY}"}))).kind is Kind.INVALID
    await add(preset="groq")
    other.script("Hi.")
    await rig.generate("box/m")
    assert "Authorization" not in other.headers[0]


async def test_a_provider_that_does_not_work_is_not_stored(rig, add, other):
    with unserved_socket() as held:
        dead = f"http://127.0.0.1:{held.getsockname()[1]}"
        assert "cannot be reached" in (await failure(add(url=dead, models=[{"id": "m"}]))).message
    assert "--model" in (await failure(add(url=f"{other.root}/wrong"))).message
    assert "/v1" in (await failure(add(url=f"{other.root}/wrong", models=[{"id": "m"}]))).message
    other.always(refusal(401, f"Incorrect API key {KEY}"))
    # OpenRouter gives its list to anyone.
    message = (await failure(add(preset="openrouter", api_key=KEY))).message
    assert "refused the API key" in message
    assert KEY not in message
    assert not await rig.pool.fetch("SELECT FROM providers")


async def test_a_server_that_cannot_list_is_added_with_its_ids(add, other):
    assert "does not have typo" in (await add(name="lists", models=[{"id": "typo"}])).warnings[0]
    other.listed = None
    result = await add(models=[{"id": "m", "context": 9000, "input_price": 1, "output_price": 2}])
    assert [(m.name, m.context, m.output_price) for m in result.models] == [("box/m", 9000, 2)]
    assert "cannot list" in result.warnings[0]


async def test_adding_hides_no_other_provider(add, start, server, lab, monkeypatch):
    async def find_providers(*_):
        return [Provider.model_validate(lab(name="groq"))]

    monkeypatch.setattr("terret.router.catalog.find_providers", find_providers, raising=False)
    replica = await start()
    assert (await failure(add(name="groq", replace=True))).kind is Kind.CONFLICT
    await add(name="", preset="groq")
    assert [model.name for model in (await replica.list()).models] == ["groq/m", "groq-2/m"]

    await start(lab(name="groq-2"))
    assert "groq-2 is not used" in (await replica.list()).warnings[0]
    await replica.send(RemoveProviderRequest(name="groq-2"))
    assert not (await replica.list()).warnings


async def test_a_local_only_server_does_not_try_a_cloud_provider(add, start, lab, other):
    await start(lab(), privacy={"local_only": True})
    assert (await failure(add())).kind is Kind.FORBIDDEN
    assert other.seen == []
    assert (await add(local=True)).models[0].local


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"url": "http://127.0.0.1:8000/v1"}, ("localhost-8000", None, "openai-chat", "cloud")),
        ({"url": "https://api.openai.example/v1"}, ("openai", None, "openai-chat", "cloud")),
        ({"url": " http://[2001:db8::1]:80 ", "local": True}, ("2001-db8-1-80", None, "openai-chat", "local")),
        ({"preset": "LM Studio"}, ("lmstudio", "lmstudio", "openai-chat", "local")),
        ({"preset": "Anthropic"}, ("anthropic", "anthropic", "anthropic", "cloud")),
    ],
)
def test_identity_and_locality_are_declared(fields, expected):
    provider = read_provider(AddProviderRequest(**fields), [])
    assert (provider.name, provider.preset, provider.dialect, provider.locality) == expected


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"url": ""}, "Give the provider's URL"),
        ({"url": "", "preset": "azure"}, "address for each account"),
        ({"url": "localhost:8000"}, "not a URL"),
        ({"url": "http://host.invalid:99999"}, "not a URL"),
        ({"preset": "acme"}, "The presets are"),
        ({"dialect": "soap"}, "openai-chat"),
        ({"name": "a/b"}, "A name starts with"),
        ({"name": "local"}, "pulled models"),
        ({"headers": {"X-A": "a\r\nb"}}, "one line"),
        ({"models": [{"id": "m", "input_price": -1}]}, "input_price"),
        ({"models": [{"id": "a\0"}]}, "each id"),
    ],
)
def test_bad_requests(fields, words):
    with pytest.raises(TerretError, match=words):
        read_provider(AddProviderRequest(**{"url": "http://host.invalid/v1"} | fields), [])
