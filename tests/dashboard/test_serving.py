"""How the gateway serves the built dashboard, and how much a browser must fetch."""

import gzip
import re

import aiohttp
import pytest

from tests.support.browser import ROOT, prepare

BUILT = ROOT / "services/terret/gateway/static"
FIRST_LOAD_BYTES = 300_000


@pytest.fixture
async def fetch(stack):
    prepare()
    async with aiohttp.ClientSession(stack.url) as session:

        async def request(path, method="GET", **headers):
            async with session.request(method, path, headers=headers) as response:
                return response.status, response.headers, await response.read()

        yield request


async def test_pages_are_fresh_and_guarded_and_assets_are_kept(fetch):
    status, page, html = await fetch("/")
    assert (status, page["Content-Type"], page["Cache-Control"]) == (200, "text/html; charset=utf-8", "no-cache")
    policy = dict(rule.split(" ", 1) for rule in page["Content-Security-Policy"].split("; "))
    assert policy["default-src"] == policy["frame-ancestors"] == policy["base-uri"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"
    assert policy["img-src"] == "'self' data: blob:"

    named = re.findall(r'(?:src|href)="([^"]+)"', html.decode())
    assert {path.rpartition(".")[2] for path in named} == {"js", "css", "svg"}
    for path in named:
        status, asset, body = await fetch(path)
        assert (status, body) == (200, (BUILT / path[1:]).read_bytes())
        assert "immutable" in asset["Cache-Control"]
        assert page["X-Content-Type-Options"] == asset["X-Content-Type-Options"] == "nosniff"
        assert len(body) < 1000 or asset["Content-Encoding"] == "gzip"
    assert (await fetch(path, **{"If-None-Match": asset["ETag"]}))[0] == 304


async def test_only_views_get_the_page(fetch):
    html = (BUILT / "index.html").read_bytes()
    for view in "/runs/run_1?tab=steps", "/no/such/view":
        assert (await fetch(view))[::2] == (200, html)
    # A script from before an upgrade must fail, and that must not be remembered.
    refused = {("/assets/gone.js", "GET"): 404, ("/v1/nothing", "GET"): 401, ("/chat", "POST"): 404}
    for (path, method), expected in refused.items():
        status, headers, _ = await fetch(path, method)
        assert (status, headers["Content-Type"]) == (expected, "application/json")
        assert "Cache-Control" not in headers or "immutable" not in headers["Cache-Control"]


async def test_the_first_load_is_small_and_leaves_the_palette_for_later(open_page):
    page = await open_page("/")
    await page.get_by_role("main").get_by_role("heading", level=1).wait_for()
    await page.wait_for_function("() => !document.querySelector('[aria-busy=true]')")
    fetched = await page.evaluate("performance.getEntriesByType('resource').map(({name}) => new URL(name).pathname)")
    scripts = [(BUILT / path[1:]).read_bytes() for path in set(fetched) if path.endswith(".js")]

    size = sum(len(gzip.compress(script, 6)) for script in scripts)
    print(f"first load: {size:,} bytes of gzipped script")
    assert 50_000 < size < FIRST_LOAD_BYTES
    assert not any(b"/terret.v1." in script for script in scripts)
