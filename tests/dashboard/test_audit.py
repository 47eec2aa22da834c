"""The Team panel's audit log and spend."""

import csv
import json

import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible
from tests.support.provider import call


async def saved(page, button):
    async with page.expect_download() as started:
        await page.get_by_role("button", name=button).click()
    return (await (await started.value).path()).read_text("utf-8-sig").splitlines()


@pytest.mark.slow
async def test_an_admin_filters_and_exports_the_log_and_a_users_spend(open_page, person, provider, workspace):
    provider.script(call("shell", command="touch '<b>bold</b>'"), "Not done.")
    await person.run(workspace)
    page = await open_page("/team/audit")
    await page.get_by_label("User", exact=True).fill(person.name)
    await page.get_by_label("Kind").select_option("approval")
    await expect(page.get_by_role("list", name="Audit log").get_by_role("listitem")).to_contain_text(["<b>bold</b>"])
    (row,) = csv.DictReader(await saved(page, "CSV"))
    assert (row["action"], row["actor"]) == ("approval.denied", person.name)
    await assert_accessible(page)

    await page.get_by_role("link", name="Spend", exact=True).click()
    await page.get_by_role("link", name=person.name).click()
    await expect(page.get_by_role("row", name="lab/coder")).to_contain_text("$0.0004")
    (row,) = map(json.loads, await saved(page, "JSON Lines"))
    assert (row["user"], row["calls"]) == (person.name, 2)
