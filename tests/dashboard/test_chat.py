"""A day's work in the chat, in a real browser."""

import asyncio
import io
import json
import os
import re
import signal
import threading
from pathlib import Path

import pytest
from PIL import Image
from playwright.async_api import expect

from tests.support.browser import PHONE, assert_accessible
from tests.support.provider import Raw, Reply, call, chunk, sse
from tests.support.skills import write_skill

HOSTILE = """<img src="/pixel.png" onerror="document.title = 'taken'"><script>document.title = 'taken'</script>

![a chart](http://pictures.invalid/b.png) and [a link](javascript:document.title='taken')"""
AT_END = "(list) => list.scrollHeight - list.scrollTop - list.clientHeight < 6"


def button(within, name, **options):
    return within.get_by_role("button", name=name, **options)


async def say(page, text):
    await page.get_by_role("textbox", name="Message", exact=True).fill(text)
    await button(page, "Send").click()


async def choose(page, name):
    await button(page, "This chat").click()
    await page.get_by_role("menuitem", name=name).click()
    return page.get_by_role("dialog", name=f"{name} this chat")


@pytest.mark.parametrize("device", [{}, pytest.param(PHONE, marks=pytest.mark.slow)], ids=["desktop", "phone"])
async def test_from_chat_to_approval_to_diff_to_undo_across_a_reload_and_a_restart(
    open_page, stack, person, provider, workspace, device
):
    (file := workspace / "greeting.py").write_text("print('helo')\n")
    reloaded, restarted, seen = threading.Event(), threading.Event(), threading.Event()
    provider.script(
        Reply("I see it.", [call("edit_file", path="greeting.py", old="helo", new="hello")], reasoning="A typo."),
        Reply(["One 🙂 **two**\n\n", "three ", reloaded, "four 🙂 ", restarted, "five", seen, " six."]),
    )
    await person.post("/v1/workspaces", path=str(workspace))
    page = await open_page("/chat", **device)
    chat, message = page.get_by_role("region", name="Conversation"), page.get_by_role("textbox", name="Message")
    await expect(button(page, "Workspace: workspace")).to_be_visible()
    await message.press_sequentially("Mend @gree")
    await expect(page.get_by_role("option", name="greeting.py")).to_be_visible()
    await assert_accessible(page)
    await message.press("Tab")
    await message.press("Enter")
    if device:
        await expect(message).to_have_value("Mend @greeting.py \n")
        await button(page, "Send").click()

    request = chat.get_by_role("group", name="Request for approval")
    await expect(request).to_contain_text("print('hello')")
    assert "print('helo')" in json.dumps(provider.requests[0]["messages"])
    await assert_accessible(page)
    await button(request, "Approve", exact=True).click()

    reply = chat.get_by_role("article").last
    await expect(reply).to_have_text("One 🙂 twothree")
    await message.fill("Not sent yet")
    await page.reload()
    await expect(reply).to_have_text("One 🙂 twothree")
    await expect(message).to_have_value("Not sent yet")
    reloaded.set()
    await expect(reply).to_have_text("One 🙂 twothree four 🙂")
    os.kill(stack.pids("gateway")[0], signal.SIGKILL)
    await expect(page.get_by_text("Reconnecting to Terret")).to_be_visible()
    restarted.set()
    await expect(reply).to_have_text("One 🙂 twothree four 🙂 five")
    seen.set()
    await expect(reply).to_contain_text("four 🙂 five six.")
    await expect(chat.get_by_role("article")).to_have_count(2)
    await expect(chat).to_contain_text("200 in, 20 out$0.0004")

    await button(chat, "Reasoning").click()
    await expect(chat).to_contain_text("A typo.")
    changed = chat.get_by_role("group", name="Changed files")
    await button(changed, "Changed 1 file").click()
    await expect(changed).to_contain_text("+print('hello')")
    await assert_accessible(page)
    assert file.read_text() == "print('hello')\n"
    await button(changed, "Undo").click()
    await expect(button(changed, "Redo")).to_be_visible()
    assert file.read_text() == "print('helo')\n"
    await changed.get_by_role("link", name="Review").click()
    review = page.get_by_role("main" if device else "complementary")
    await expect(review).to_contain_text("+print('hello')")
    assert ("/workspaces/" in page.url) == bool(device)


@pytest.mark.slow
async def test_a_conversation_is_planned_steered_stopped_and_managed(open_page, person, provider, workspace):
    write_skill(workspace / ".agents/skills", "tidy", "Tidies things up.", "Sort the imports.")
    held = threading.Event()
    todos = [{"text": "Look", "status": "done"}, {"text": "Build", "status": "in_progress"}]
    provider.script(
        call("ask_user", question="Which colour?", options=["Red", "Blue"]),
        HOSTILE,
        [
            call("todo", items=todos),
            call("shell", command="echo begun; until [ -e go ]; do sleep 0.05; done; seq -s, 30000"),
        ],
        Reply(["Half a thought", held]),
        "Second try.",
    )
    workspace_id = (await person.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    page = await open_page(f"/chat?workspace={workspace_id}&prompt=Paint+it")
    chat, message = page.get_by_role("region", name="Conversation"), page.get_by_role("textbox", name="Message")
    await expect(message).to_have_value("Paint it")
    await button(page, "Review").click()
    await button(page, "Trust 1 skill").click()
    await button(page, "Use a skill").click()
    await page.get_by_role("option", name="tidy").click()
    await button(page, "Mode: Ask first").click()
    await page.get_by_role("menuitemradio", name="Plan").click()
    await button(page, "Local only").click()
    await button(page, "Keep it local").click()
    await button(page, "Model: Default").click()
    await expect(page.get_by_role("option", name="lab/vast")).to_be_visible()
    await expect(page.get_by_role("option", name="far/big")).to_have_count(0)
    await assert_accessible(page)
    await page.keyboard.type("vast")
    await page.keyboard.press("Enter")
    Image.new("RGB", (40, 30), "red").save(picture := io.BytesIO(), "PNG")
    paste = """(area, [bytes, type]) => {
        const clipboardData = new DataTransfer();
        clipboardData.items.add(new File([new Uint8Array(bytes)], "wall.png", {type}));
        area.dispatchEvent(new ClipboardEvent("paste", {clipboardData, bubbles: true}));
    }"""
    await message.evaluate(paste, [[0], "text/plain"])
    await expect(page.get_by_role("alert")).to_contain_text("wall.png is not a PNG")
    await message.evaluate(paste, [list(picture.getvalue()), "image/png"])
    await expect(button(page, "Remove wall.png")).to_be_visible()
    await message.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    assert not (await person.get("/v1/runs"))["runs"]

    async def lose_the_answer(route):
        await route.fetch()
        await route.abort()

    await page.route("**/v1/runs", lose_the_answer, times=1)
    await message.press("Enter")
    await expect(page.get_by_role("alert")).to_contain_text("cannot be reached")
    await page.reload()
    await expect(button(page, "Remove wall.png")).to_be_visible()
    await expect(button(page, "Workspace: workspace")).to_be_visible()
    await message.press("Enter")
    await expect(chat.get_by_role("img", name="wall.png")).to_be_visible()
    (run,) = (await person.get("/v1/runs"))["runs"]
    assert (run["mode"], run["model"], run["local_only"]) == ("plan", "lab/vast", True)
    await expect(page.get_by_role("navigation", name="Chats").get_by_role("img", name="Waiting")).to_be_visible()
    await button(chat, "Blue").click()

    await expect(chat).to_contain_text("<script>document.title = 'taken'</script>")
    await expect(chat.get_by_role("article").locator("img, script, a[href^=javascript]")).to_have_count(0)
    assert "Sort the imports." in json.dumps(provider.requests[0])
    assert "Blue" in provider.results(1)[0]
    await button(page, "Local only").click()
    await expect(page.get_by_role("dialog")).to_contain_text("cannot be turned off")
    await page.keyboard.press("Escape")
    await button(chat, "Yes, and accept edits").click()
    await button(chat, "Approve", exact=True).click()
    await expect(chat.get_by_text("begun", exact=True)).to_be_visible()
    await say(page, "Use matt paint")
    await expect(chat).to_contain_text("The model gets this at its next step")
    (workspace / "go").touch()
    await expect(chat).to_contain_text("Half a thought")
    assert "Use matt paint" in json.dumps(provider.requests[-1]["messages"][-1])
    await message.press("Escape")
    await expect(chat).to_contain_text("Stopped here")
    await button(chat, "Shell echo begun").click()
    await expect(chat).not_to_contain_text("15000")
    await button(chat, "Show the whole output").click()
    await expect(chat).to_contain_text("15000")
    await button(chat, "Shell echo begun").click()
    await button(page, "1 of 2 done: Build").click()
    await button(page, "Model: lab/vast").click()
    await page.get_by_role("option", name="Auto, cheapest").click()
    await button(chat, "Retry").click()
    await expect(chat).to_contain_text("Second try.")
    await expect(button(chat, "Retry")).to_be_visible()
    await button(chat, "Good answer").last.click()
    await expect(button(chat, "Good answer", pressed=True)).to_be_visible()
    assert (await person.get("/v1/runs"))["runs"][0]["rating"] == "good"
    await button(chat, "Why lab/").last.click()
    await expect(page.get_by_role("dialog", name="Why lab/")).to_contain_text("Prefer cheapest")
    await assert_accessible(page)
    await page.keyboard.press("Escape")

    await (await choose(page, "Rename")).get_by_label("Title").fill("Blue walls")
    await assert_accessible(page)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", name="Blue walls")).to_be_visible()
    async with page.expect_download() as saving:
        await button(await choose(page, "Export"), "Export").click()
    exported = await asyncio.to_thread(Path(await (await saving.value).path()).read_text)
    assert all(part in exported for part in ("# Blue walls", "> Use matt paint", ",15000,", "Second try."))
    await button(await choose(page, "Fork"), "Fork").click()
    await expect(page.get_by_role("heading", name="Blue walls (fork)")).to_be_visible()
    provider.script("They want blue walls.")
    await button(await choose(page, "Compact"), "Compact").click()
    await expect(chat).to_contain_text("Compacted the context")
    await expect(button(page, "Stop")).to_be_hidden()
    chats = page.get_by_role("navigation", name="Chats")
    await button(chats, "Search chats").click()
    await page.keyboard.type("FORK")
    await expect(chats.get_by_role("link")).to_have_text(["Blue walls (fork)"])
    await button(await choose(page, "Delete"), "Delete").click()
    await expect(chats).to_contain_text("No title matches")
    await expect(page).to_have_url("/chat")


@pytest.mark.slow
async def test_what_goes_wrong_stands_out(open_page, person, provider, workspace):
    broken = threading.Event()
    provider.script(
        Raw([sse(chunk({"content": "A false start"})), broken]),
        call("shell", command="echo serving; sleep 600", background=True),
        call("shell", command="rm -r docs"),
        call("shell", command="echo begun; sleep 600"),
        Reply(calls=[call("list_files")], usage=(100, 50_000)),
        Raw([b'{"error": {"message": "no such thing"}}'], 400, {"Content-Type": "application/json"}),
    )
    page = await open_page("/chat")
    chat = page.get_by_role("region", name="Conversation")
    await say(page, "Tidy up")
    await expect(page.get_by_role("alert")).to_have_text("Choose a workspace first.")
    await button(page, "Add a workspace").click()
    await page.get_by_label("Folder").fill(str(workspace))
    await page.keyboard.press("Enter")
    await expect(button(page, "Workspace: workspace")).to_be_visible()
    await button(page, "Send").click()
    await expect(chat.get_by_role("article")).to_have_text("A false start")
    broken.set()
    await expect(chat).to_contain_text("A reply broke off")
    await expect(chat.get_by_role("article")).to_have_count(0)
    for command, decision in ("serving", "Approve"), ("rm -r", "Deny"), ("begun", "Approve"):
        await button(chat.get_by_role("group").filter(has_text=command), decision, exact=True).click()
    await expect(button(chat, "rm -r docs Denied")).to_be_visible()
    await expect(chat.get_by_text("begun", exact=True)).to_be_visible()
    await chat.press("Escape")
    await expect(button(chat, "Outcome unknown")).to_be_visible()
    await expect(button(chat, "Retry")).to_be_visible()

    await person.start(workspace, session_id=page.url.split("/")[-1], budget_usd=0.5)
    await expect(chat.get_by_role("group", name="Paused")).to_contain_text("budget of $0.50")
    await button(page, "1 running").click()
    background = page.get_by_role("dialog", name="Background commands")
    await button(background, "echo serving").click()
    await expect(background.get_by_text("serving", exact=True)).to_be_visible()
    await assert_accessible(page)
    await button(background, "Stop").click()
    await expect(button(page, "1 ended")).to_be_visible()
    await page.keyboard.press("Escape")
    await button(chat, "Go on").click()
    await expect(chat).to_contain_text(re.compile("The run failed.*no such thing"))

    await page.get_by_role("textbox", name="Message").fill("Private words")
    assert "Private words" in await page.evaluate("JSON.stringify(localStorage)")
    await button(page, person.name).click()
    async with page.expect_navigation():
        await page.get_by_role("menuitem", name="Sign out").click()
    assert "Private words" not in await page.evaluate("JSON.stringify(localStorage)")


@pytest.mark.slow
async def test_a_long_chat_opens_at_its_end_and_keeps_the_readers_place(open_page, person, provider, workspace):
    steps = [[call("todo", items=[{"text": f"{a} {b}", "status": "done"}]) for b in range(25)] for a in range(6)]
    provider.script(*(Reply(f"Step {number}.", calls) for number, calls in enumerate(steps)), "The end.")
    session_id = (await person.run(workspace, "The beginning."))[0]["session_id"]
    page = await open_page("/chat")
    older = asyncio.Event()

    async def hold(route):
        await older.wait()
        await route.continue_()

    await page.route("**/log?*cursor=*", hold)
    await page.get_by_role("link", name="The beginning.").click()
    chat = page.get_by_role("region", name="Conversation")
    await expect(chat.get_by_text("The end.")).to_be_in_viewport()
    assert await button(chat, "To-do").count() < 50

    await chat.evaluate("(list) => list.scrollTo(0, 300)")
    mark = chat.get_by_text("Step 3.")
    await expect(mark).to_be_in_viewport()
    place = (await mark.bounding_box())["y"]
    older.set()
    await expect(button(chat, "Show earlier messages")).to_have_count(0)
    more = threading.Event()
    provider.script(Reply(["From elsewhere.\n\n", more, "A line.\n\n" * 60, "The last line."]))
    run = await person.start(workspace, "Another client's.", session_id=session_id)
    await expect(button(page, "Stop")).to_be_visible()
    assert (await mark.bounding_box())["y"] == pytest.approx(place, abs=2)

    await button(page, "Latest").click()
    await expect(chat.get_by_text("From elsewhere.")).to_be_in_viewport()
    more.set()
    await person.finish(run)
    await expect(button(chat, "Retry")).to_be_in_viewport()
    await expect(chat.get_by_text("The last line.")).to_be_in_viewport()
    assert await chat.evaluate(AT_END)
    await chat.press("Home")
    await expect(chat.get_by_text("The beginning.")).to_be_in_viewport()
