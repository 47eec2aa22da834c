"""Addresses, headers, proxies and certificates, and secrets that a provider echoes."""

import asyncio
import base64
import datetime
import ssl
from contextlib import suppress

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError

from terret.foundation.settings.models import Provider
from terret.router.filters import Blanker, Stopper
from tests.support.model_server import refusal
from tests.support.provider import Reply, call
from tests.support.vendors import DIALECTS, Vendors

KEY = "sk-test-4f9c2a7e1b"


@pytest.fixture
def server(monkeypatch):
    for name in "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS":
        monkeypatch.delenv(name, raising=False)
    with Vendors() as server:
        yield server


async def relay(reader, writer, port):
    """Joins a connection to a port on this machine."""

    async def copy(source, target):
        with suppress(OSError):
            while data := await source.read(65536):
                target.write(data)
        target.close()

    far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
    await asyncio.gather(copy(reader, far_writer), copy(far_reader, writer))


@pytest.fixture
async def secure(server, tmp_path):
    """The stand-in behind TLS, with a certificate of its own for provider.invalid and localhost."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string("CN=test")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(1)
    hosts = x509.SubjectAlternativeName([x509.DNSName("provider.invalid"), x509.DNSName("localhost")])
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day).add_extension(hosts, False)
    pem, certificate = serialization.Encoding.PEM, tmp_path / "ca.pem"
    certificate.write_bytes(builder.sign(key, hashes.SHA256()).public_bytes(pem))
    (tmp_path / "key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, tmp_path / "key")
    port = int(server.root.rpartition(":")[2])
    async with await asyncio.start_server(lambda *ends: relay(*ends, port), "127.0.0.1", 0, ssl=context) as front:
        yield front.sockets[0].getsockname()[1], str(certificate)


@pytest.fixture
async def proxy(secure):
    """Tunnels to `secure`, whatever it is asked for, and notes what that was."""
    asked = []

    async def tunnel(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).decode())
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n")
        await relay(reader, writer, secure[0])

    async with await asyncio.start_server(tunnel, "127.0.0.1", 0) as listening:
        yield f"127.0.0.1:{listening.sockets[0].getsockname()[1]}", asked


@pytest.mark.parametrize("dialect", DIALECTS)
async def test_a_base_url_works_with_or_without_its_version(start, server, dialect):
    version = "/v1beta" if dialect == "gemini" else "/v1"
    for ending in "", "/", version, f"{version}/?tenant=7":
        server.script("Done.")
        rig = await start(server.settings(dialect, base_url=server.root + ending))
        assert (await rig.generate()).reply.message.text == "Done."
    assert "tenant=7" in server.seen[-1] and ("alt=sse" in server.seen[-1]) == (dialect == "gemini")


async def test_the_other_root_is_tried_after_a_404_and_then_kept(start, server):
    server.pages = {"/team/v1/models": {"data": [{"id": "m"}]}}
    rig = await start(server.settings("openai-chat", base_url=f"{server.root}/team", models=[]))
    endpoint = (await rig.router.catalog.find("lab/m", False)).endpoint
    assert await endpoint.fetch("/models") == {"data": [{"id": "m"}]}
    assert server.seen == ["/team/models"]


async def test_a_private_authority_is_trusted_only_where_it_is_named(start, server, secure, monkeypatch, tmp_path):
    port, certificate = secure
    settings = server.settings("anthropic", base_url=f"https://localhost:{port}")
    server.script(*["Done."] * 3)
    assert "set its ca_file" in (await (await start(settings)).generate()).error.message
    for wrong, words in ("missing", "cannot be read"), ("key", "holds no PEM certificate"):
        assert words in (await (await start(settings | {"ca_file": str(tmp_path / wrong)})).generate()).error.message
    assert server.seen == []
    assert (await (await start(settings | {"ca_file": certificate})).generate()).reply.message.text == "Done."
    for variable in "SSL_CERT_FILE", "REQUESTS_CA_BUNDLE":
        monkeypatch.setenv(variable, certificate)
        assert (await (await start(settings)).generate()).reply.message.text == "Done."
        monkeypatch.delenv(variable)


@pytest.mark.parametrize("by", ["setting", "https_proxy", "all_proxy"])
async def test_a_proxy_sees_its_own_password_and_never_the_key(start, server, secure, proxy, monkeypatch, by):
    address, asked = proxy
    for name in "https_proxy", "all_proxy", "no_proxy":
        monkeypatch.delenv(name.upper(), raising=False)
        monkeypatch.setenv(name, f"http://me:hunter2@{address}" if name == by else "")
    monkeypatch.setenv("TEST_KEY", KEY)
    settings = server.settings("gemini", base_url="https://provider.invalid", ca_file=secure[1], api_key_env="TEST_KEY")
    server.script("Done.")
    rig = await start(settings | ({"proxy": f"http://me:hunter2@{address}"} if by == "setting" else {}))

    assert (await rig.generate()).reply.message.text == "Done."

    assert asked[0].startswith("CONNECT provider.invalid:443") and base64.b64encode(b"me:hunter2").decode() in asked[0]
    assert KEY not in "".join(asked)
    assert (server.headers[0]["x-goog-api-key"], "Proxy-Authorization" in server.headers[0]) == (KEY, False)


async def test_headers_are_sent_from_variables_too_and_never_quoted(start, server, monkeypatch):
    headers = {"X-Team": "team-orchid", "Authorization": "Token ${TEST_TOKEN}", "Anthropic-Version": "2030-01-01"}
    rig = await start(server.settings("anthropic", headers=headers))
    assert "TEST_TOKEN, which one of its headers names, is not set" in (await rig.generate()).error.message
    monkeypatch.setenv("TEST_TOKEN", KEY)
    server.script(refusal(403, f"Not for team-orchid with Token {KEY}"))

    error = (await rig.generate()).error

    assert [server.headers[0].getall(name) for name in headers] == [["team-orchid"], [f"Token {KEY}"], ["2030-01-01"]]
    assert "Not for [key] with Token [key]." in error.message


@pytest.mark.parametrize(
    "wrong", [{"headers": {"A": "1\r\nB: 2"}}, {"headers": {"A B": "1"}}, {"proxy": "socks5://host"}, {"ca_file": "a"}]
)
def test_wrong_network_settings_are_refused(wrong):
    with pytest.raises(ValidationError):
        Provider(name="a", preset="openai", **wrong)


async def test_a_key_that_the_model_was_shown_may_be_written_back(start, server, monkeypatch):
    monkeypatch.setenv("TEST_KEY", KEY)
    server.script(*[Reply(calls=[call("write", content=KEY)])] * 2)
    rig = await start(server.settings("openai-chat", api_key_env="TEST_KEY"))
    echoed, copied = await rig.generate(), await rig.generate(system=f"KEY={KEY}")
    assert KEY not in str(echoed) and "held its provider's key" in echoed.of("warning")[0]
    assert KEY in copied.reply.message.tool_calls[0].arguments


def fed(change, text, size):
    return "".join(change.feed(text[at : at + size], False) for at in range(0, len(text), size)) + change.feed("", True)


@given(parts=st.lists(st.sampled_from([KEY, KEY[:3], KEY[:9], "s", " ", "EN", "END"])), size=st.integers(1, 30))
def test_keys_and_stop_sequences_are_found_however_the_text_is_cut(parts, size):
    text = "".join(parts)
    assert fed(Stopper(["END"]), text, size) == text.partition("END")[0]
    blanked = fed(Blanker([KEY]), text, size)
    assert blanked.count("[key]") == text.count(KEY) and KEY[-8:] not in blanked
    assert KEY in text or blanked == text
