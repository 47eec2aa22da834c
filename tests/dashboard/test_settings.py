"""Settings that change what a run does, this browser's own, and the system page."""

import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible
from tests.support.provider import call
from tests.support.stack import frozen

# The desktop is outside the browser, so this stands in for it, with the user in another window.
DESKTOP = """() => {
    document.hasFocus = () => false;
    window.notices = [];
    window.Notification = class {
        static permission = "granted";
        static requestPermission = async () => "granted";
        constructor(title) { notices.push(Object.assign(this, { title })); }
        close() { this.closed = true; }
    };
}"""


@pytest.mark.slow
async def test_settings_change_a_run_and_a_frozen_service_shows(
    open_page, stack, config_file, person, provider, workspace
):
    system, page = await open_page("/system"), await open_page("/settings/server")
    await expect(system.get_by_text("Everything is working")).to_be_visible()
    main = page.get_by_role("main")
    model, save = main.get_by_label("Default model"), main.get_by_role("button", name="Save")
    await expect(page.get_by_text("Today: $0.00")).to_be_visible()

    # The settings are edited while the watch takes its time.
    with frozen(*stack.pids("skill"), *stack.pids("research"), stack.pids("agent-runtime")[0]):
        await model.fill("lab/vast")
        await main.get_by_label("Exploration budget").fill("-1")
        await save.click()
        await expect(main.get_by_label("Exploration budget")).to_have_attribute("aria-invalid", "true")
        await expect(main.get_by_role("alert")).to_contain_text("greater than or equal to 0")
        await assert_accessible(page)
        await main.get_by_label("Exploration budget").fill("$0.5")
        config_file.write_text(
            config_file.read_text().replace("[routing]\n", "[routing]\nprefer_local = true # mine\n")
        )
        await save.click()
        await expect(main.get_by_role("alert")).to_contain_text("edited meanwhile")
        await expect(main.get_by_label("Prefer local models")).to_be_checked()
        await expect(save).not_to_have_attribute("aria-disabled", "true")
        await save.click()
        await expect(main.get_by_text("Saved, and in force.")).to_be_visible()
        assert "prefer_local = true # mine" in config_file.read_text()
        assert "exploration_daily_usd = 0.5" in config_file.read_text()
        await main.get_by_role("link", name="Approvals").click()
        await main.get_by_label("Approval expiry").fill("600")
        await page.keyboard.press("Enter")
        await expect(main.get_by_text("Restart Terret to apply approvals.expiry_seconds")).to_be_visible()

        await main.get_by_role("link", name="Browser and account").click()
        await page.evaluate(DESKTOP)
        await main.get_by_label("Notify me").check()
        await assert_accessible(page)
        await main.get_by_role("radio", name="Dark").check()
        await expect(page.locator("html")).to_have_attribute("data-theme", "dark")

        await expect(
            system.get_by_text("agent-runtime is impaired, skill is down, and research is down")
        ).to_be_visible()
        await expect(system.get_by_text("Not answering")).to_have_count(3)
        await expect(system.get_by_role("listitem", name="Vector index")).to_contain_text("Unknown")
        await assert_accessible(system)
    await expect(system.get_by_text("Everything is working")).to_be_visible()

    provider.script(call("write_file", path="a.txt", content="a"), "Done.")
    run = await person.start(workspace)
    await page.wait_for_function("() => notices.length === 1")
    await person.finish(run)
    await page.wait_for_function("() => notices[0].closed")
    assert provider.requests[0]["model"] == "vast"
