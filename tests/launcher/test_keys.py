import json
import sys

import pexpect
import pytest

from terret.foundation.errors import TerretError
from terret.foundation.keys import KNOWN_PROVIDERS, _ollama_url, find_key, find_providers, key_path, store_key
from tests.launcher.support import site

# The real dialogue, with the first provider's address pointing at a stand-in.
DIALOGUE = """
import asyncio, dataclasses, sys
from terret.cli import first_run
first_run.KNOWN_PROVIDERS = [dataclasses.replace(first_run.KNOWN_PROVIDERS[0], base_url=sys.argv[1])]
print("stored:", asyncio.run(first_run.offer_key()))
"""


def test_a_stored_key_is_private_and_the_environment_comes_first(home, monkeypatch):
    store_key("OPENAI_API_KEY", " sk-stored\r\n")
    assert find_key("OPENAI_API_KEY") == "sk-stored"
    assert key_path("OPENAI_API_KEY").stat().st_mode & 0o777 == 0o600
    assert home.stat().st_mode & 0o777 == 0o700
    monkeypatch.setenv("OPENAI_API_KEY", "sk-exported")
    assert find_key("OPENAI_API_KEY") == "sk-exported"


def test_a_key_file_saved_on_windows_is_read():
    store_key("XAI_API_KEY", "old")
    key_path("XAI_API_KEY").write_bytes(b"\xef\xbb\xbfxai-1\r\n\r\n")
    assert find_key("XAI_API_KEY") == "xai-1"


@pytest.mark.parametrize("key", ["", "two words", "sk-1\r\nX-Other: 2", "sk-é"])
def test_what_is_not_a_key_is_not_stored(key):
    with pytest.raises(TerretError, match="not an API key"):
        store_key("XAI_API_KEY", key)
    assert find_key("XAI_API_KEY") is None


async def test_each_known_provider_is_found_by_its_key(monkeypatch):
    assert await find_providers() == []
    for known in KNOWN_PROVIDERS:
        monkeypatch.setenv(known.variable, "key")
    # HF_TOKEN is often set only for downloads.
    assert {known.name for known in KNOWN_PROVIDERS} - {each.preset for each in await find_providers()} == {
        "huggingface"
    }
    store_key("HF_TOKEN", "key")
    assert [provider.preset for provider in await find_providers()] == [known.name for known in KNOWN_PROVIDERS]


@pytest.mark.parametrize(
    ("reply", "found"),
    [
        ((200, {"models": [{"name": "a"}]}), True),
        ((200, {"models": []}), False),
        ((200, b"hi"), False),
        ((404, {}), False),
    ],
)
async def test_an_ollama_counts_only_if_it_has_a_model(monkeypatch, reply, found):
    with site(lambda _request: reply) as server:
        monkeypatch.setenv("OLLAMA_HOST", f"0.0.0.0:{server.server_port}")
        providers = await find_providers()
    assert [(each.base_url, each.locality) for each in providers] == [(server.url, "local")] * found


@pytest.mark.parametrize(
    ("value", "url"),
    [
        ("", "http://127.0.0.1:11434"),
        (":9000", "http://127.0.0.1:9000"),
        ("gpu.example", "http://gpu.example:11434"),
        ("https://gpu.example/ollama/", "https://gpu.example:443/ollama"),
        ("[::]:9000", "http://[::1]:9000"),
        ("host:port", None),
    ],
)
def test_ollama_host_is_read_as_ollama_reads_it(monkeypatch, value, url):
    monkeypatch.setenv("OLLAMA_HOST", value)
    assert _ollama_url() == url


def test_a_terminal_user_is_offered_to_test_and_store_a_key():
    def answer(request):
        if (header := request.headers["x-api-key"]) == "sk-right" and request.path == "/v1/messages":
            return 200, {"content": []}
        return 401, {"error": {"message": f"Bad header {header}"}}

    with site(answer) as provider:
        terminal = pexpect.spawn(sys.executable, ["-c", DIALOGUE, provider.url], encoding="utf-8", timeout=30)
        screen = ""
        for prompt, reply in [
            ("number", "99"),
            ("Choose from", "1"),
            ("goes back", "sk-wrong"),
            ("goes back", "sk-right"),
        ]:
            terminal.expect(prompt)
            screen += terminal.before
            assert find_key("ANTHROPIC_API_KEY") is None
            terminal.sendline(reply)
        screen += terminal.read()
    assert "refused the key (401" in screen and "stored: True" in screen
    assert "sk-wrong" not in screen and "sk-right" not in screen
    assert find_key("ANTHROPIC_API_KEY") == "sk-right"
    assert json.loads(provider.requests[-1].body)["model"] == KNOWN_PROVIDERS[0].models[0]


@pytest.mark.parametrize(
    ("keys", "outcome"), [("\n", "stored: False"), ("\x04", "stored: False"), ("\x03", "Interrupt")]
)
def test_the_offer_can_be_declined_or_interrupted(proxy, keys, outcome):
    terminal = pexpect.spawn(sys.executable, ["-c", DIALOGUE, proxy.url], encoding="utf-8", timeout=30)
    terminal.expect("local model: ")
    terminal.send(keys)
    assert outcome in terminal.read()
    assert not proxy.requests
