"""The Workspaces panel."""

import io
import re
from pathlib import Path

import pytest
from PIL import Image
from playwright.async_api import expect

from tests.agent_runtime.tools.support import git
from tests.e2e.test_workspace_files import commit, write
from tests.support.browser import PHONE, assert_accessible, signed_in
from tests.support.git_host import TOKEN
from tests.support.provider import call


@pytest.mark.slow
async def test_a_workspace_is_added_browsed_and_checked(open_page, workspace):
    picture = io.BytesIO()
    Image.new("RGB", (30, 20)).save(picture, "png")
    files = {"README.md": "# Shop\n<b>plain</b>", "src/cart.py": "total = 1\n", "logo.png": picture.getvalue()}
    makefile = "test:\n\t@echo begun; until [ -e go ]; do sleep 0.05; done; echo broken; exit 1\n"
    commit(workspace, files | {"Makefile": makefile, "big.log": "a line of the log\n" * 16_000 + "the end\n"})
    write(workspace, {"src/cart.py": "total = 2\n", ".env": "KEY=hunter2", "data.bin": b"\0\1\2"})
    page = await open_page("/workspaces")
    main = page.get_by_role("main")

    await main.get_by_role("button", name="Add workspace").click()
    await page.get_by_label("Folder").fill(f"{workspace}/missing")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("does not exist")
    await assert_accessible(page)
    await page.get_by_label("Folder").fill(str(workspace))
    await page.keyboard.press("Enter")
    await expect(main.get_by_text("<b>plain</b>")).to_be_visible()

    await main.get_by_label("Find a file").press("ArrowDown")
    await page.keyboard.press("ArrowRight")
    await expect(main.get_by_role("treeitem", name="cart.py modified")).to_be_visible()
    await page.keyboard.press("ArrowRight")
    await page.keyboard.press("Enter")
    await expect(main.get_by_role("group", name="Content of src/cart.py")).to_contain_text("total = 2")
    await assert_accessible(page)
    for key in "ArrowLeft", "ArrowLeft", "l", "Enter":
        await page.keyboard.press(key)
    await expect(main.get_by_role("img", name="logo.png")).to_have_js_property("naturalWidth", 30)
    await expect(main.get_by_role("treeitem", name="cart.py")).to_have_count(0)
    for name, said in (".env", "may hold secrets"), ("data.bin", "This is a binary file"):
        await main.get_by_role("treeitem", name=name).click()
        await expect(main.get_by_text(said)).to_be_visible()
    async with page.expect_download() as download:
        await main.get_by_role("button", name="Download").click()
    assert Path(await (await download.value).path()).read_bytes() == b"\0\1\2"
    await main.get_by_label("Find a file").fill("bglg")
    await main.get_by_role("link", name="big.log").click()
    await main.get_by_role("button", name="Show more").click()
    await expect(main.get_by_text("the end")).to_be_attached()

    await main.get_by_role("link", name="Git", exact=True).click()
    await expect(main.get_by_text("total = 1")).to_be_visible()
    await assert_accessible(page)

    await main.get_by_role("link", name="Check", exact=True).click()
    await expect(main.get_by_label("Command")).to_have_value("make test")
    await main.get_by_role("button", name="Save").click()
    await main.get_by_role("button", name="Run check").click()
    await expect(main.get_by_role("group", name="Output")).to_have_text("begun")
    await expect(main.get_by_role("button", name="Stop")).to_be_visible()
    write(workspace, {"go": ""})
    await expect(main.get_by_role("group", name="Output")).to_contain_text("begun\nbroken")
    await expect(main.get_by_text("Up to date")).to_be_visible()
    write(workspace, {"src/cart.py": "total = 3\n"})
    await page.evaluate("dispatchEvent(new Event('focus'))")
    await expect(main.get_by_text("Files have changed since")).to_be_visible()
    await assert_accessible(page)


@pytest.mark.slow
async def test_changes_are_reviewed_and_taken_back_on_a_phone(open_page, person, provider, workspace):
    def contents():
        return "".join((workspace / name).read_text().strip() for name in "abc")

    write(workspace, dict.fromkeys("abc", "0\n"))
    provider.script(call("shell", command="echo 1 | tee a b"), call("shell", command="echo 1 > c"), "Done.")
    await person.run(workspace, "Count to one", mode="accept-all")
    write(workspace, {"b": "M"})
    page = await open_page("/workspaces", **PHONE)
    main, dialog = page.get_by_role("main"), page.get_by_role("dialog")
    for link in "workspace", "Changes":
        await main.get_by_role("link", name=link, exact=True).click()
    await main.get_by_role("link", name="Count to one").click()

    await expect(main.get_by_text("Changed since")).to_have_count(1)
    await main.get_by_role("button", name="Take back a").click()
    await expect(main.get_by_text("Taken back")).to_have_count(1)
    await assert_accessible(page)
    await main.get_by_role("button", name="Undo", exact=True).click()
    await expect(dialog).to_contain_text("b something else has changed it since")
    assert contents() == "0M1"
    await assert_accessible(page)
    await dialog.get_by_role("button", name="Skip it and do the rest").click()
    await dialog.get_by_role("button", name="Done").click()
    assert contents() == "0M0"
    await main.get_by_role("button", name="Redo").click()
    await expect(main.get_by_role("button", name="Undo", exact=True)).to_be_visible()
    assert contents() == "0M1"

    await main.get_by_role("link", name="All changes").click()
    await main.get_by_role("link", name="Run echo 1 | tee a b").click()
    await main.get_by_role("button", name="Restore to after").click()
    await expect(main.get_by_text("2 files changed")).to_be_attached()
    assert contents() == "1M0"


@pytest.mark.slow
async def test_a_member_goes_from_no_workspace_to_a_pushed_branch(chromium, stack, add_user, provider, git_host):
    provider.script("It is there.")
    member = await add_user("member")
    async with signed_in(chromium, stack.url, member, "/chat") as page:
        await page.get_by_role("button", name="Add a workspace").click()
        await page.get_by_label("Repository").fill(git_host.url("private/shop.git"))
        await page.get_by_label("Access token").fill(TOKEN)
        git_host.open.clear()
        await page.keyboard.press("Enter")
        await expect(page.get_by_text(f"Fetching from {git_host.name}")).to_be_visible()
        git_host.open.set()
        await expect(page.get_by_text(re.compile("Fetching|Receiving|Resolving|Checking out|Clon"))).to_have_count(0)
        workspace_id = page.url.rpartition("=")[2]
        await page.get_by_role("textbox", name="Message", exact=True).fill("Is it there?")
        await page.get_by_role("button", name="Send", exact=True).click()
        await expect(page.get_by_role("main").get_by_text("It is there.").first).to_be_visible()
        write(stack.home / "workspaces" / workspace_id / "shop", {"new.txt": "new\n"})

        await page.goto(f"/workspaces/{workspace_id}/git")
        await page.get_by_role("button", name="Push a branch").click()
        await page.get_by_label("Branch", exact=True).fill("fix")
        await assert_accessible(page)
        await page.keyboard.press("Enter")
        await expect(page.get_by_text("Nothing to commit")).to_be_visible()
    assert git(git_host.folder / "private/shop.git", "show", "fix:new.txt") == "new\n"
