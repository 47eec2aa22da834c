"""A person at the dashboard, in a real Chromium."""

import fcntl
import os
import shutil
import subprocess
import sys
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

from playwright.async_api import async_playwright, expect

ROOT = Path(__file__).parents[2]
AXE = ROOT / "services/dashboard/node_modules/axe-core/axe.min.js"
# Chromium without its windows, which takes far less processor time.
SHELL = "chromium-headless-shell"
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PHONE = {"viewport": {"width": 390, "height": 844}, "is_mobile": True, "has_touch": True}

expect.set_options(timeout=20_000)


@cache
def prepare():
    """Builds the dashboard. Gives the system's Chromium, installed if need be, or None for Playwright's own."""
    subprocess.run([sys.executable, ROOT / "scripts/build_dashboard.py"], check=True)
    with open(__file__) as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not shutil.which(SHELL) and os.geteuid() == 0 and Path("/etc/debian_version").exists():
            subprocess.run(f"apt-get update -qq && apt-get install -qq {SHELL}", shell=True, stdin=subprocess.DEVNULL)
        if not (chromium := shutil.which(SHELL) or shutil.which("chromium")):
            subprocess.run([sys.executable, "-m", "playwright", "install", "--only-shell", "chromium"], check=True)
    return chromium


@asynccontextmanager
async def browser():
    async with (
        async_playwright() as playwright,
        await playwright.chromium.launch(executable_path=prepare(), args=QUIET) as launched,
    ):
        yield launched


@asynccontextmanager
async def visit(browser, url, **device):
    """Leaving the page checks that no script failed, the policy refused nothing, and no other host was asked."""
    options = {"viewport": {"width": 1360, "height": 860}, "reduced_motion": "reduce", "locale": "en-US"} | device
    origin = "/".join(url.split("/")[:3])
    faults = []

    def hear(message):
        # A refused request is the page's to show.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    async with await browser.new_context(base_url=origin, **options) as context:
        context.set_default_timeout(20_000)
        context.on("weberror", lambda error: faults.append(error.error.stack))
        context.on("console", hear)
        own = origin + "/", "data:", "blob:"
        context.on("request", lambda request: request.url.startswith(own) or faults.append(request.url))
        page = await context.new_page()
        await page.goto(url)
        yield page
    assert not faults


@asynccontextmanager
async def signed_in(browser, url, user, path="/", **device):
    code = (await user.post("/v1/auth/code"))["code"]
    async with visit(browser, f"{url}{path}#code={code}", **device) as page:
        await expect(page.get_by_role("main")).to_be_visible()
        yield page


async def assert_accessible(page):
    """axe finds nothing in either theme, no control stands in an alert, and the page is no wider than the screen."""
    await expect(page.locator("[aria-busy=true]")).to_have_count(0)
    if not await page.evaluate("'axe' in window"):
        await page.evaluate(AXE.read_text())
    # Only colours differ between the themes.
    for theme, rules in ("dark", {"runOnly": ["color-contrast", "link-in-text-block"]}), ("light", {}):
        await page.emulate_media(color_scheme=theme)
        options = rules or {"rules": {"target-size": {"enabled": True}}}
        found = await page.evaluate(
            "async (options) => (await axe.run({...options, preload: false, resultTypes: ['violations']})).violations",
            options,
        )
        problems = [f"{node['html'][:200]}\n{node['failureSummary']}" for rule in found for node in rule["nodes"]]
        assert not problems, f"{page.url}, {theme}:\n" + "\n\n".join(problems)
    assert not await page.locator("[role=alert] :is(a, button, input, select, textarea)").count()
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
