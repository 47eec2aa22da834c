"""A model's way through the Atlas panel: probed, read, disputed, and put in an edition that the dispute stops."""

import json
import re

import pytest
from playwright.async_api import expect

from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.support.findings import planted_model


@pytest.mark.slow
async def test_a_model_from_its_probe_to_an_edition(open_page, person, add_user, chromium, stack, config_file):
    async with planted_model(config_file, chain=3) as model:
        page = await open_page(f"/models/model?name={model}")
        main = page.get_by_role("main")
        await main.get_by_role("link", name="Measured traits").click()
        await expect(main.get_by_text("This model has not been measured")).to_be_visible()
        await main.get_by_role("link", name="Probe it").last.click()
        for box in await main.get_by_role("checkbox").all():
            await box.uncheck()
        await expect(main.get_by_role("button", name="Start the probe")).to_be_disabled()
        for name in "JSON mode", "Tool chain depth":
            await main.get_by_label(name).check()
        await expect(main.get_by_text("Estimated cost")).to_be_visible()
        await main.get_by_role("button", name="Start the probe").click()
        await expect(main.get_by_role("row", name="Tool chain depth")).to_contain_text("3 calls")

    await page.goto(f"/atlas?q={model}")
    await main.get_by_role("link", name=model).focus()
    await assert_accessible(page)
    await page.keyboard.press("ArrowRight")
    await expect(main.get_by_role("gridcell").first.get_by_role("link")).to_be_focused()
    await page.keyboard.press("Enter")
    await expect(main.get_by_role("slider")).to_have_attribute("aria-valuetext", re.compile("measured 100%"))
    await main.get_by_role("button", name="Add a note").click()
    await page.get_by_label("What you saw").fill("It <b>broke</b> JSON for me.")
    await page.get_by_label("It disputes").check()
    await page.get_by_role("dialog").get_by_role("button", name="Add").click()
    await expect(main.get_by_role("list", name="Notes")).to_contain_text("It <b>broke</b> JSON for me.")
    await assert_accessible(page)

    edition = await person.post("/v1/atlas/editions", kind="candidate", models=[model])
    path = f"/atlas/editions/{edition['edition_id']}"
    await page.goto(path)
    await expect(main.get_by_role("list", name="Red lines")).to_contain_text("contradiction")
    await expect(main.get_by_role("list", name="Scores").get_by_role("listitem")).to_have_count(5)
    await main.get_by_role("button", name="Dry run").click()
    await expect(main.get_by_role("status").filter(has_text="armed")).to_be_visible()
    await expect(main.get_by_role("button", name="Ask two approvers")).to_have_count(0)
    await main.get_by_role("button", name="Verify").click()
    await expect(main.get_by_text("Verified", exact=True)).to_be_visible()
    async with page.expect_download() as saved:
        await main.get_by_role("button", name="Download atlas.json").click()
    assert model in json.dumps(json.loads((await (await saved.value).path()).read_text())["claims"])
    await assert_accessible(page)

    async with signed_in(chromium, stack.url, await add_user("viewer"), path, **PHONE) as phone:
        await expect(phone.get_by_role("list", name="Red lines")).to_be_visible()
        await expect(phone.get_by_role("button", name=re.compile("Dry run|Edit|Record a reply"))).to_have_count(0)
        await assert_accessible(phone)
