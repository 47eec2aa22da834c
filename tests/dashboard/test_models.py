"""A provider's life in the Models panel: added, searched, routed around, charged for, failing and removed."""

import re

import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible
from tests.support.model_server import ModelServer, refusal

KEY = "sk-shop-0123456789abcdef"


@pytest.fixture
async def shop(person):
    with ModelServer() as server:
        server.listed = [
            {"id": f"org/m{n}", "context_length": 64000, "pricing": {"prompt": f"{n}e-6", "completion": f"{n}e-5"}}
            for n in range(1, 414)
        ]
        yield server
        # In case the test did not get that far.
        (await person.http.delete("/v1/catalog/providers/shop")).release()


@pytest.mark.slow
async def test_a_provider_from_adding_to_removing(open_page, person, shop, workspace):
    page = await open_page("/models/spend")
    main = page.get_by_role("main")
    await expect(main.get_by_text("No model calls in the last 30 days")).to_be_visible()
    await main.get_by_role("link", name="Add a provider").click()
    await main.get_by_label("Address").fill(f"{shop.root}/wrong")
    await main.get_by_label("API key").fill(KEY)
    await main.get_by_label("Name", exact=True).fill("shop")
    await page.keyboard.press("Enter")
    await expect(main.get_by_role("alert")).to_contain_text("Nothing was stored")
    await expect(main.get_by_role("alert")).not_to_contain_text("--")
    await assert_accessible(page)
    await main.get_by_label("Address").fill(shop.url)
    await page.keyboard.press("Enter")
    await expect(main.get_by_text("Added shop, with 413 models")).to_be_visible()
    shop.script("Hello.", refusal(401, f"{KEY} is revoked", Retry_After="600"))

    await main.get_by_role("link", name="See its models").click()
    await main.get_by_label("Sort").select_option("Most expensive")
    await main.get_by_label("Search models").fill("M41 org")
    await page.reload()
    names = ["shop/org/m413", "shop/org/m412", "shop/org/m411", "shop/org/m410", "shop/org/m41"]
    await expect(main.get_by_role("table").get_by_role("link")).to_have_text(names)
    await assert_accessible(page)
    await main.get_by_role("link", name="shop/org/m41", exact=True).click()
    await expect(main.get_by_role("row", name="Input price $41.00 Provider")).to_be_visible()
    await expect(main.get_by_role("row", name="Tools Native Assumed")).to_be_visible()

    assert (await person.run(workspace, model="shop/org/m41")).answer == "Hello."
    assert shop.headers[0]["Authorization"] == f"Bearer {KEY}"
    await expect(main.get_by_role("table", name="Your results by category")).to_contain_text("1 of 1")
    hello = {"model": "shop/org/m41", "messages": [{"role": "user", "content": "Hello."}]}
    (await person.http.post("/v1/chat/completions", json=hello)).release()
    await assert_accessible(page)
    # That call was no run's, so only the watch on the router can tell the page of its failure.
    await expect(main.get_by_text("shop is avoided until")).to_be_visible()

    await page.go_back()
    await main.get_by_role("link", name="Spend").click()
    chart = main.get_by_role("slider", name="Spend by day")
    await expect(chart).to_have_attribute("aria-valuetext", re.compile(r"\$0.0082 for 2 calls"))
    await chart.press("ArrowLeft")
    await expect(chart).to_have_attribute("aria-valuetext", re.compile("no calls"))
    await expect(main.get_by_role("table", name="Spend by model")).to_contain_text("shop/org/m41$0.0082")
    await assert_accessible(page)
    await main.get_by_role("link", name="Scoreboard").click()
    await expect(main.get_by_role("link", name="shop/org/m41").first).to_be_visible()
    await assert_accessible(page)

    await main.get_by_role("link", name="Explain a route").click()
    await main.get_by_label("Local only").check()
    await main.get_by_label("Prompt", exact=True).fill("Write a Python function that parses dates.")
    await page.keyboard.press("Control+Enter")
    await main.get_by_label("Rank, though the settings name a model").check()
    await expect(main.get_by_role("row").filter(has_text="Chosen")).to_contain_text("a guess")
    await expect(main.get_by_role("table")).not_to_contain_text("%")
    await assert_accessible(page)
    await main.locator("summary", has_text="414 models").click()
    await expect(main.get_by_role("link", name="shop/org/")).to_have_count(413)

    await main.get_by_role("link", name="Providers 1 failing").click()
    await expect(main.get_by_text("shop is avoided until")).to_be_visible()
    assert KEY not in await page.content()
    assert "/v1/models" not in shop.seen
    await assert_accessible(page)
    await main.get_by_role("button", name="Remove shop").click()
    await page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    await expect(main.get_by_role("list", name="Providers").locator("strong")).to_have_text(["lab", "far"])
