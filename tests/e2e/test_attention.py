"""Interruptions, as a person with several agents gets them."""

import asyncio
import json
import os
import re
import signal
import threading

import pytest

from terret.foundation.following import looks
from tests.cli.terminal import Terminal
from tests.e2e.test_webhook import chat  # noqa: F401
from tests.support.interruptions import attended_swarm, interruptions, shown
from tests.support.provider import Reply, call


def agents(provider, **first_steps):
    """A parent that delegates to one child for each step. A child ends with the result that it got."""

    def answer(body):
        last = body["messages"][-1]
        if last["role"] == "tool":
            return f"Got: {last['content']}"
        named = [step for name, step in first_steps.items() if f"job-{name}" in json.dumps(body["messages"][1:])]
        return named[0] if named else call("delegate", tasks=[{"label": n, "prompt": f"job-{n}"} for n in first_steps])

    provider.always(answer)


def write(name):
    return call("write_file", path=name, content="secret-words\n")


def configure(config_file, **values):
    lines = "".join(f"{name} = {json.dumps(value)}\n" for name, value in values.items())
    config_file.write_text(f"{config_file.read_text()}\n[webhook]\nown_requests = true\n[attention]\n{lines}")


async def until_nothing_waits(user):
    async for _ in looks(20):
        if not (waiting := (await user.get("/v1/interruptions", waiting="true"))["interruptions"]):
            return
    raise AssertionError(waiting)


async def logged(user, count):
    async for _ in looks(30):
        if len(needs := (await user.get("/v1/attention"))["needs"]) >= count:
            return needs
    raise AssertionError(needs)


async def test_blocked_agents_make_one_interruption_that_is_decided_together(
    add_user,
    provider,
    workspace,
    config_file,
    chat,  # noqa: F811
):
    # Nothing but all of them being blocked can end this wait in time.
    configure(config_file, batch_seconds=3600)
    user, stranger = await add_user("admin"), await add_user("admin")
    agents(provider, a=write("a"), b=write("b"), c=write("c"), d=call("ask_user", question="Which secret-words?"))
    async with interruptions(user) as news:
        run = await user.start(workspace)
        told = await news.get()
    assert (told["summary"], told["reason"]) == ("3 approvals and 1 question", "No agent is at work.")
    assert {need["route"] for need in told["needs"]} == {"batch"}
    _, message = await chat.next()
    assert f"`{user.name}`, waiting for them: 3 approvals and 1 question." in message["text"]
    assert len(message["data"]["needs"]) == 4
    assert "secret-words" not in json.dumps(message)
    assert not (await stranger.get("/v1/interruptions"))["interruptions"]

    needs = {need["agent"]: need for need in told["needs"]}
    a, b, c = [await shown(user, needs[name]) for name in "abc"]
    await stranger.post("/v1/approval-batches", 404, approve=[a])
    await user.post("/v1/approval-batches", 400, approve=[a, {"approval_id": b["approval_id"]}])
    answer = await user.post("/v1/approval-batches", approve=[a, b | {"digest": a["digest"]}])
    assert [(each["status"], bool(each["error"])) for each in answer["outcomes"]] == [
        ("approved", False),
        ("pending", True),
    ]
    assert len((await user.get("/v1/approvals"))["approvals"]) == 2
    await user.post("/v1/approval-batches", approve=[b], deny=[c], reason="Not that one.")
    await user.post(f"/v1/runs/{needs['d']['run_id']}/answer", text="The blue one.")

    events = await user.finish(run, approve=None)
    assert sorted(file.name for file in workspace.iterdir()) == ["a", "b"]
    assert "Not that one." in events.answer
    assert "The blue one." in events.answer
    await until_nothing_waits(user)
    assert (chat.posts.qsize(), (await user.get("/v1/attention"))["interruptions"]) == (0, 1)
    await user.request("DELETE", f"/v1/sessions/{run['session_id']}")
    assert not (await user.get("/v1/attention"))["needs"]
    assert not (await user.get("/v1/interruptions"))["interruptions"]


async def test_a_held_request_can_be_decided_and_cannot_expire_and_its_wait_is_bounded(
    add_user, provider, workspace, config_file
):
    original, user, working = config_file.read_text(), await add_user("admin"), threading.Event()
    configure(config_file, hourly_budget=0, defer_seconds=3600)
    later = Reply([working], calls=[write("b")])
    never = threading.Event()
    agents(provider, a=write("a"), b=later, c=Reply([never, "Done."]))
    run = await user.start(workspace)
    (need,) = await logged(user, 1)
    assert (need["route"], need["interruption_id"], need["inputs"]["hourly_budget"]) == ("defer", "", 0)
    (held,) = (await user.get("/v1/approvals"))["approvals"]
    assert (held["gathered"], held.get("expires_at")) == (True, None)
    await user.post(f"/v1/approvals/{held['approval_id']}/approve")

    config_file.write_text(original)
    configure(config_file, batch_seconds=0.2)
    async with interruptions(user) as news:
        working.set()
        told = await news.get()
    assert (told["reason"], [need["agent"] for need in told["needs"]]) == ("The longest wait is over.", ["b"])
    assert (await user.get(f"/v1/approvals/{told['needs'][0]['approval_id']}"))["expires_at"]
    await user.post("/v1/approval-batches", approve=[await shown(user, told["needs"][0])])
    never.set()
    await user.finish(run, approve=None)
    assert sorted(file.name for file in workspace.iterdir()) == ["a", "b"]


async def test_a_persons_own_chat_asks_at_once_whatever_the_budget(add_user, provider, workspace, config_file):
    configure(config_file, hourly_budget=0, proceed_seconds=0)
    user = await add_user("admin")
    provider.script(write("a"), call("ask_user", question="Which?"), "Done.")
    run = await user.start(workspace)
    asked = await user.until(run, "approval_requested")
    approval = await user.post(f"/v1/approvals/{asked['approval_id']}/approve")
    assert (approval["gathered"], bool(approval["expires_at"])) == (False, True)
    needs = await logged(user, 2)
    assert [(need["kind"], need["route"], bool(need["told_at"])) for need in needs] == [
        ("question", "interrupt", True),
        ("approval", "interrupt", True),
    ]
    await user.post(f"/v1/runs/{run['run_id']}/answer", text="That.")
    await user.finish(run, approve=None)
    assert provider.results()[-1] == "The user answered: That."
    assert (await user.get("/v1/attention"))["interruptions"] == 0


async def test_a_tasks_question_proceeds_past_the_budget_but_its_approval_waits(
    add_user, provider, workspace, config_file
):
    configure(config_file, hourly_budget=0, proceed_seconds=0)
    user, heard = await add_user("admin"), []

    def answer(body):
        heard.append(results := [message["content"] for message in body["messages"] if message["role"] == "tool"])
        return [call("ask_user", question="Which?"), write("a"), "Done."][len(results)]

    provider.always(answer)
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    for waits, summary in (False, "1 approval"), (True, "1 question"):
        async with interruptions(user) as news:
            task = await user.post("/v1/tasks", workspace_id=workspace_id, prompt="Go.", wait_for_answers=waits)
            while (told := await news.get())["needs"][0]["task_id"] != task["task_id"]:
                pass
        assert told["summary"] == summary
        assert (heard[-1] == []) if waits else heard[-1][0].startswith("Nobody answered. Use your judgement")
        await user.post(f"/v1/tasks/{task['task_id']}/cancel")
    needs = (await user.get("/v1/attention"))["needs"]
    assert [(need["route"], need["proceeded"]) for need in needs] == [("defer", False)] * 2 + [("proceed", True)]
    assert not (workspace / "a").exists()


@pytest.mark.slow
def test_waiting_for_tasks_puts_one_prompt_for_all_their_requests(stack, provider, workspace, tmp_path):
    def answer(body):
        name = re.search(r"Make file-(\w)", json.dumps(body["messages"]))[1]
        if body["messages"][-1]["role"] == "tool":
            return "Done."
        steps = {"c": call("ask_user", question="Which?", options=["Red"]), "d": call("shell", command="rm -r x")}
        return steps.get(name, write(name))

    provider.always(answer)
    (tmp_path / "tasks.json").write_text(json.dumps([f"Make file-{name}" for name in "abc"]))
    with Terminal(stack, workspace, "tasks", "submit", "-f", str(tmp_path / "tasks.json"), "--wait") as terminal:
        terminal.question("Run the 2 calls above? (1 more to follow)")
        assert (terminal.text.count("+secret-words"), terminal.raw.count(b"\a")) == (2, 1)
        terminal.say("a")
        terminal.question("Type a number")
        terminal.say("1")
        assert terminal.exit_status() == 0
        assert ("Answered: Red" in terminal.text, terminal.raw.count(b"\a")) == (True, 1)
    assert sorted(file.name for file in workspace.iterdir()) == ["a", "b"]

    with Terminal(stack, workspace, "approvals", "watch") as terminal:
        task_id = stack.terret("tasks", "submit", "Make file-d", "-w", str(workspace)).stdout.strip()
        terminal.choose("Run this command? (needs review)", "n")
        terminal.see("Denied: $ rm -r x")
    stack.terret("tasks", "show", task_id, "--wait")
    assert re.search(r"require human +risk high.*It needs review", stack.terret("attention", "--why").stdout)


async def test_a_stuck_task_interrupts_until_it_is_dealt_with(add_user, provider, workspace, config_file):
    config_file.write_text(f"{config_file.read_text()}\n[tasks]\nconflict_retries = 0\n")
    user = await add_user("admin")

    def answer(body):
        if body["messages"][-1]["role"] != "tool":
            return write("a")
        (workspace / "a").write_text("mine\n")
        return "Done."

    provider.always(answer)
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    async with interruptions(user) as news:
        task = await user.post("/v1/tasks", workspace_id=workspace_id, prompt="Go.", mode="accept-edits")
        (need,) = (await news.get())["needs"]
    assert (need["kind"], need["route"], need["task_id"]) == ("conflict", "require_human", task["task_id"])
    await user.post(f"/v1/tasks/{task['task_id']}/cancel")
    await until_nothing_waits(user)


@pytest.mark.slow
@pytest.mark.timeout(1300)
async def test_batching_halves_the_interruptions_of_forty_tasks(stack, add_user, provider, workspace, config_file):
    runs = [
        await attended_swarm(stack, await add_user("admin"), provider, workspace / str(on), config_file, batching=on)
        for on in (False, True)
    ]
    print(*runs, sep="\n")
    assert 2 * runs[1].interruptions <= runs[0].interruptions


@pytest.mark.slow
async def test_a_held_request_outlasts_the_service(stack, add_user, provider, workspace, config_file):
    configure(config_file, batch_seconds=3600)
    user, working = await add_user("admin"), threading.Event()
    agents(provider, a=write("a"), b=Reply([working], calls=[write("b")]))
    run = await user.start(workspace)
    await logged(user, 1)
    async with interruptions(user) as news:
        os.kill(stack.pid("approval"), signal.SIGKILL)
        working.set()
        told = await asyncio.wait_for(news.get(), 60)
    assert told["summary"] == "2 approvals"
    await user.post("/v1/approval-batches", approve=[await shown(user, need) for need in told["needs"]])
    assert (await user.finish(run, approve=None)).status == "completed"


@pytest.mark.slow
async def test_a_batchs_message_loses_its_calls_once_the_parent_is_local_only(
    stack,
    team,
    provider,
    workspace,
    config_file,
    chat,  # noqa: F811
):
    settings = '[webhook]\nshow_calls = true\n[privacy]\npatterns = ["Project Heron"]\n'
    config_file.write_text(f"{config_file.read_text()}\n{settings}")
    await team.rule("ask", "touch *", approvers=1)
    agents(provider, **{name: call("shell", command=f"touch unreleased-{name}") for name in "ab"})
    run = await team.requester.start(workspace)
    chat.status = 500
    while len((message := (await chat.next())[1])["data"].get("needs", ())) < 2:
        pass
    assert "unreleased-a" in message["text"]

    await team.requester.post("/v1/runs", session_id=run["session_id"], prompt="This is for Project Heron.")
    async for _ in looks(20):
        if all(need["local_only"] for need in await logged(team.requester, 2)):
            break
    while not chat.posts.empty():
        await chat.next()
    # A request may have been told of alone first, and that message is tried again too.
    while len((message := (await chat.next())[1])["data"].get("needs", ())) < 2:
        assert "unreleased" not in json.dumps(message)
    assert [need["local_only"] for need in message["data"]["needs"]] == [True, True]
    assert "unreleased" not in json.dumps(message)


@pytest.mark.slow
async def test_the_command_line_decides_several(stack, add_user, provider, workspace):
    user = await add_user("admin")
    agents(provider, **{name: write(name) for name in "abcd"})
    run = await user.start(workspace)
    ids = {need["agent"]: need["approval_id"] for need in await logged(user, 4)}

    def terret(*words):
        return stack.terret("approvals", *words, check=False, env={"TERRET_URL": stack.url, "TERRET_TOKEN": user.token})

    assert terret("approve", ids["a"], "apr_missing").returncode
    assert len(json.loads(terret("list", "--json").stdout)) == 4
    assert terret("deny", ids["c"], ids["d"], "--reason", "Not those.").returncode == 0
    done = terret("approve", ids["a"], ids["b"], ids["c"])
    assert (done.returncode, re.findall(r"(?m)^[\w ]+", done.stdout)) == (1, ["Approved", "Approved", "Not decided"])
    assert "Not those." in (await user.finish(run, approve=None)).answer
    assert sorted(file.name for file in workspace.iterdir()) == ["a", "b"]
