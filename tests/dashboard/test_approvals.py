"""The inbox, from the keyboard and on a phone, and rules."""

import time

import pytest
from playwright.async_api import expect

from tests.support.browser import PHONE, assert_accessible
from tests.support.provider import call


async def ask(person, provider, workspace, tool_call, kind="approval_requested"):
    """Starts a run that waits at this call. Gives the event that says so."""
    provider.script(tool_call)
    asked = await person.until(await person.start(workspace), kind)
    provider.always("Done.")
    return asked


async def stored(person, asked):
    return await person.get(f"/v1/approvals/{asked['approval_id']}")


async def hold_time(page):
    """So that what follows comes at once, however slow the machine is."""
    await page.clock.install()
    await page.clock.pause_at(time.time() + 30)


@pytest.mark.slow
async def test_the_inbox_is_worked_through_from_the_keyboard(open_page, person, provider, workspace):
    (workspace / "build").mkdir()
    notes = "".join(f"note number {number}\n" for number in range(450))
    elsewhere, long, removal, tests, edited, refused = [
        await ask(person, provider, workspace, tool_call)
        for tool_call in (
            call("shell", command="touch elsewhere"),
            call("write_file", path="notes.txt", content=notes),
            call("shell", command="rm -r build"),
            call("shell", command="git log -1 && touch seen"),
            call("shell", command="echo model > who.txt"),
            call("shell", command="touch unwanted"),
        )
    ]
    page = await open_page("/approvals")
    request, inbox = page.get_by_role("region", name="Request"), page.get_by_role("region", name="Inbox")

    async def ready(text):
        await expect(request).to_contain_text(text)
        await expect(request.get_by_role("button", name="Approve", exact=True)).to_be_enabled()

    # One that is decided elsewhere stays in place, so the key that was meant for it decides no other.
    await ready("touch elsewhere")
    await person.post(f"/v1/approvals/{elsewhere['approval_id']}/deny", reason="Not there.")
    await expect(request).to_contain_text(f"Denied by {person.name}")
    await page.keyboard.press("y")
    await page.keyboard.press("j")
    await ready("note number 449")
    await hold_time(page)
    await page.keyboard.type("you")
    await page.clock.run_for(1000)
    await page.clock.resume()
    await expect(request).to_contain_text("that looked like typing")
    assert (await stored(person, long))["status"] == "pending"
    await page.keyboard.press("y")

    await ready("Deletes whole folders")
    await expect(inbox.get_by_role("link", name="rm -r build")).to_be_focused()
    await page.keyboard.press("y")
    await expect(request.get_by_role("button", name="Yes, run it")).to_be_focused()
    await assert_accessible(page)
    assert (await stored(person, removal))["status"] == "pending"
    await page.keyboard.press("Enter")

    await ready("git log -1")
    await page.keyboard.press("w")
    offered = (await stored(person, tests))["assessment"]["remembers"]
    shown = request.get_by_role("list", name="Rules to add").get_by_role("listitem")
    await expect(shown).to_have_text([rule.replace("`", "") for rule in offered])
    await page.keyboard.press("Enter")

    await ready("echo model")
    await page.keyboard.press("e")
    await request.get_by_label("Command").fill("")
    await page.keyboard.type("echo jenny > who.txt")
    await page.keyboard.press("Control+Enter")

    await ready("touch unwanted")
    await page.keyboard.press("r")
    await page.keyboard.type("Only in your own folder.\n")
    await expect(page.get_by_text("Nothing waits for you")).to_be_visible()
    await expect(inbox).to_be_focused()
    for asked in long, removal, edited:
        assert (await person.finish(asked, approve=None)).results == ["ok"]
    assert (workspace / "notes.txt").read_text() == notes and not (workspace / "build").exists()
    assert (workspace / "who.txt").read_text() == "jenny\n"
    assert (await stored(person, refused))["decision_reason"] == "Only in your own folder."

    await page.get_by_role("link", name="Decided").click()
    await expect(page.get_by_role("row")).to_have_count(7)
    await page.get_by_role("link", name="Rules").click()
    rules = page.get_by_role("list", name="Rules").get_by_role("listitem")
    await expect(rules).to_contain_text(["In workspace · remembered"] * len(offered))
    await page.get_by_role("button", name="Add a rule").click()
    await page.get_by_role("radio", name="Deny").check()
    await page.get_by_role("textbox", name="Command", exact=True).fill("git push; ls")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("one simple command")
    await assert_accessible(page)
    await page.get_by_role("textbox", name="Command", exact=True).fill("git push *")
    await page.keyboard.press("Enter")
    await expect(rules.first).to_contain_text("git push *")
    await page.get_by_label("Command to explain").fill("git log && git push origin")
    await page.keyboard.press("Enter")
    await expect(page.get_by_text("It would be refused")).to_be_visible()
    await assert_accessible(page)
    await page.get_by_role("button", name="Remove: deny git push *").click()
    await page.get_by_role("dialog").get_by_role("button", name="Remove").click()
    await expect(rules).to_have_count(len(offered))
    await page.get_by_role("link", name="Audit log").click()
    log = page.get_by_role("list", name="Audit log").get_by_role("listitem")
    await expect(log).to_contain_text(["Rule removed", "Rule added", "Only in your own folder.", "Not there."])


@pytest.mark.slow
async def test_on_a_phone_a_tap_never_lands_on_a_request_that_has_just_moved(open_page, person, provider, workspace):
    await ask(person, provider, workspace, call("ask_user", question="Which branch?"), "question_asked")
    page = await open_page("/approvals", **PHONE)
    await expect(page.get_by_role("list", name="Waiting for an answer")).to_contain_text("Which branch?")
    # Past 100,000 characters the stored diff is cut.
    first = await ask(person, provider, workspace, call("write_file", path="a.txt", content="ab" * 51_000 + "THE END"))
    await expect(page.get_by_role("status").filter(has_text="1 new request")).to_contain_text("a.txt")
    second = await ask(person, provider, workspace, call("shell", command="touch b\u202e.txt"))
    await expect(page.get_by_role("link", name="touch b⟨U+202E⟩.txt")).to_be_visible()
    await page.get_by_role("link", name="a.txt").tap()
    request, approve = page.get_by_role("region", name="Request"), page.get_by_role("button", name="Approve")
    await expect(request).to_contain_text("THE END")
    box = await approve.bounding_box()
    assert box["height"] >= 44 and box["y"] + box["height"] <= 844
    await expect(approve).to_be_enabled()

    await hold_time(page)

    async def tap_too_soon():
        await expect(approve).to_be_disabled()
        await approve.tap(force=True)
        await expect(request).to_contain_text("had just moved")

    await page.set_viewport_size({"width": 390, "height": 830})
    await tap_too_soon()
    assert (await stored(person, first))["status"] == "pending"
    await page.clock.run_for(600)
    await approve.tap()
    while not await request.get_by_text("touch b").count():
        await page.clock.run_for(1)
    await tap_too_soon()
    await page.clock.resume()
    await assert_accessible(page)
    assert [(await stored(person, each))["status"] for each in (first, second)] == ["approved", "pending"]
    await page.get_by_role("button", name="Deny").tap()
    await expect(page.get_by_role("link", name="Which branch?")).to_be_visible()
    assert (await stored(person, second))["status"] == "denied"
