"""One person shares a chat, and another reads along."""

import threading

import pytest
from playwright.async_api import expect

from tests.support.browser import assert_accessible, signed_in
from tests.support.provider import Reply, call


@pytest.mark.slow
async def test_a_viewer_reads_a_shared_chat_until_it_is_taken_back(
    open_page, chromium, stack, person, add_user, provider, workspace
):
    viewer, held = await add_user("viewer"), threading.Event()
    write = call("write_file", path="report.md", content="# Totals\n")
    provider.script(write, "Wrote the report.", Reply(["Still counting", held]))
    session_id = (await person.run(workspace, "Count the ledger", approve=True))[0]["session_id"]
    mine, refused = await open_page(f"/chat/{session_id}"), []

    await mine.get_by_role("button", name="Share", exact=True).click()
    await mine.get_by_role("searchbox", name="Add someone by name").fill(viewer.name)
    await mine.get_by_role("button", name=f"Share with {viewer.name}").click()
    await expect(mine.get_by_role("list", name="Who can read it")).to_contain_text(viewer.name)
    await assert_accessible(mine)

    async with signed_in(chromium, stack.url, viewer, "/shared") as theirs:
        theirs.on("response", lambda response: response.ok or refused.append(response.url))
        await theirs.get_by_role("link", name="Count the ledger").click()
        await expect(theirs.get_by_text(f"Shared by {person.name}")).to_be_visible()
        await theirs.get_by_role("button", name="Changed 1 file").click()
        await expect(theirs.get_by_text("# Totals")).to_be_visible()
        run = await person.start(workspace, "And again", session_id=session_id)
        await expect(theirs.get_by_text("Still counting")).to_be_visible()
        await expect(theirs.get_by_role("textbox")).to_have_count(0)
        assert refused == []

        await mine.get_by_role("button", name=f"Stop sharing with {viewer.name}").click()
        await expect(theirs.get_by_text("There is no such chat")).to_be_visible()
    held.set()
    await person.finish(run)
