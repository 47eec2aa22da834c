"""The guard on pages and feeds. Every address here is that of a server which the test starts."""

import asyncio
import gzip
import ssl
from ipaddress import ip_address

import pytest
from aiohttp import web

from terret.foundation import live_settings, outbound
from terret.foundation.errors import Kind, TerretError
from terret.foundation.research_sources import checked_url
from terret.research.sources.getter import get
from tests.support.indexes import serve_outside
from tests.support.tls import Authority


@pytest.fixture
def configure(tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))
    monkeypatch.delenv("TERRET_RESEARCH_REACH", raising=False)

    def write(**table):
        lines = "".join(f"{key} = {value!r}\n" for key, value in table.items())
        (tmp_path / "config.toml").write_text(f"[research]\n{lines}")
        monkeypatch.setattr(live_settings, "_loaded", live_settings._Loaded())

    return write


@pytest.fixture
async def site(configure):
    async with serve_outside() as site:
        configure(internal_hosts=[site.host], page_mb=1)
        yield site


async def refusal(url):
    with pytest.raises(TerretError) as caught:
        await get(url)
    return caught.value


async def test_a_private_address_is_refused_by_default_however_it_is_written(site, configure):
    configure()
    port = site.host.split(":")[1]

    for host in "127.0.0.1", "localhost", "LOCALHOST.", "[::ffff:127.0.0.1]", "127.1", "0x7f.0.0.1", "2130706433":
        assert (await refusal(f"http://{host}:{port}/")).kind in (Kind.FORBIDDEN, Kind.INVALID)

    assert "research.internal_hosts" in (await refusal(site.url)).message and not site.requests


async def test_each_redirect_is_checked(site, configure):
    async with serve_outside() as private:
        site.answer("/second", status=307, Location=private.page("/secret", "Secret."))
        url = site.answer("/first", status=302, Location="/second")

        assert (await refusal(url)).kind is Kind.FORBIDDEN
        configure(internal_hosts=[site.host, private.host])
        assert (await get(url, stay_on_host=True)).redirected_to == f"{private.url}/secret"
        assert not private.requests
        assert (await get(url)).body == b"Secret."
    assert "more than 10 times" in (await refusal(site.answer("/loop", status=302, Location="/loop"))).message


@pytest.mark.parametrize(
    "text",
    ["file:///notes.txt", "//example.org/", "http://", "http://a:b@example.org/", "http://[x]/", "http://a:99999/"],
)
def test_what_is_no_plain_web_address_is_refused(text):
    with pytest.raises(TerretError):
        checked_url(text)


async def test_the_connection_goes_to_the_address_that_was_checked(site, configure, monkeypatch, tmp_path):
    async def resolve(*_):
        return [ip_address("127.0.0.2")]

    authority, port = Authority(tmp_path / "tls"), int(site.host.split(":")[1])
    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(authority.cert_file, authority.key_file)
    monkeypatch.setattr(outbound, "resolve", resolve)
    async with serve_outside(tls, "127.0.0.2", port) as checked:
        checked.page("/", "Pinned.")

        assert "certificate" in (await refusal(f"https://localhost:{port}/")).message
        configure(ca_file=str(authority.ca_file))
        assert (await get(f"https://localhost:{port}/")).body == b"Pinned."


async def test_size_is_limited_also_after_decompression(site):
    async def endless(request):
        await (response := web.StreamResponse()).prepare(request)
        while True:
            await response.write(b"x" * 65536)

    packed = site.answer("/packed", gzip.compress(bytes(8 << 20), 1), Content_Encoding="gzip")

    for url in packed, site.answer("/endless", endless), site.page("/large", bytes((1 << 20) + 1)):
        assert (await refusal(url)).kind is Kind.TOO_LARGE
    assert (
        len((await get(site.answer("/fits", gzip.compress(bytes(1 << 20)), Content_Encoding="gzip"))).body) == 1 << 20
    )


async def test_a_page_that_stalls_or_breaks_off_is_not_taken_for_whole(site, configure):
    async def half(request):
        await (response := web.StreamResponse(headers={"Content-Length": "100"})).prepare(request)
        await response.write(b"Half")
        if request.path == "/breaks":
            request.transport.close()
        await asyncio.Event().wait()

    assert "broke off" in (await refusal(site.answer("/breaks", half))).message
    configure(internal_hosts=[site.host], timeout_seconds=0.05)
    assert "took over 0.05 seconds" in (await refusal(site.answer("/stalls", half))).message


async def test_a_conditional_request(site):
    got = await get(site.answer("/feed", status=304), etag='"v1"', last_modified="Mon, 02 Mar 2026 10:00:00 GMT")

    assert got.status == 304 and site.requests[0].headers["If-None-Match"] == '"v1"'
    assert site.requests[0].headers["If-Modified-Since"] == "Mon, 02 Mar 2026 10:00:00 GMT"
