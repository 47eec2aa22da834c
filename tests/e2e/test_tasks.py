"""The task queue, through the gateway."""

import asyncio
import base64
import io
import json
import os
import threading

import pytest
from PIL import Image

from tests.support.offers import eventually
from tests.support.provider import Reply, call
from tests.support.skills import add_skills, skill
from tests.support.swarm import AT_REST, Swarm, swarm_config
from tests.support.team import Cast


class Queue:
    def __init__(self, user, workspace_id):
        self.user, self.workspace_id = user, workspace_id

    async def submit(self, prompt, expect=200, **fields):
        fields = {"mode": "accept-all", "environment": {"PATH": os.environ["PATH"]}} | fields
        return await self.user.post("/v1/tasks", expect, prompt=prompt, workspace_id=self.workspace_id, **fields)

    async def batch(self, *tasks, expect=200, **fields):
        return await self.user.post("/v1/task-batches", expect, workspace_id=self.workspace_id, tasks=tasks, **fields)

    async def until(self, task, wanted=lambda task: task["status"] in AT_REST):
        async with asyncio.timeout(60):
            while not wanted(found := await self.user.get(f"/v1/tasks/{task['task_id']}")):  # noqa: ASYNC110
                await asyncio.sleep(0.05)
        return found

    async def act(self, task, verb, expect=200, **fields):
        return await self.user.post(f"/v1/tasks/{task['task_id']}/{verb}", expect, **fields)

    async def do(self, prompt, **fields):
        return await self.until(await self.submit(prompt, **fields))


@pytest.fixture
async def user(add_user):
    """A new one, so that what the router learns from checks reaches no other test."""
    return await add_user("admin")


@pytest.fixture
async def queue(user, workspace):
    yield Queue(user, (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"])
    for task in (await user.get("/v1/tasks", unfinished="true"))["tasks"]:
        await user.post(f"/v1/tasks/{task['task_id']}/cancel")
    await eventually(lambda: _no_runs(user))


async def _no_runs(user):
    return not [run for run in (await user.get("/v1/runs", unfinished="true"))["runs"] if run["task_id"]]


@pytest.fixture
def limits(config_file):
    def change(**values):
        lines = "".join(f"{name} = {value}\n" for name, value in values.items())
        config_file.write_text(f"{config_file.read_text()}\n[tasks]\n{lines}")

    return change


def kinds(task):
    return [step["kind"] for step in task["history"]]


def said(request):
    return json.dumps([message["content"] for message in request["messages"] if message["role"] == "user"])


def write(path, content):
    return call("write_file", path=path, content=content)


async def test_a_task_completes_only_when_its_check_passes_and_the_router_and_skills_learn_of_it(
    queue, user, provider, workspace
):
    async def outcomes():
        runs = {each["model"]: each for each in (await user.get("/v1/outcomes"))["runs"]}.get("lab/vast", {})
        return [runs.get(signal, 0) for signal in ("check_failed", "check_passed", "completed")]

    async def evidence():
        route = await user.post("/v1/route", prompt="Add 2 and 2.", model="auto")
        return next(each["evidence"] for each in route["candidates"] if each["model"] == "lab/vast")

    (named,) = await add_skills(user, skill("sum-up", "Adds numbers."))
    assert await evidence() == 0
    seen = []

    def fix(_request):
        seen.append((workspace / "sum").exists())
        return call("shell", command="echo 4 > sum")

    provider.script(write("sum", "5\n"), "Done.", fix, "Now it is 4.")
    Image.new("RGB", (8, 8), "teal").save(picture := io.BytesIO(), "PNG")
    task = await queue.do(
        "Add 2 and 2.",
        check='touch litter; echo "found $(cat sum) in $LANG"; grep -q 4 sum',
        model="lab/vast",
        skills=[named["name"]],
        local_only=True,
        budget_usd=3,
        environment={"PATH": os.environ["PATH"], "LANG": "C"},
        images=[{"name": "sum.png", "data": base64.b64encode(picture.getvalue()).decode()}],
    )

    assert (task["status"], task["result"], task["local_only"]) == ("completed", "Now it is 4.", True)
    assert kinds(task) == ["assigned", "check_failed", "check_passed", "merged"]
    assert seen == [False] and {file.name: file.read_text() for file in workspace.iterdir()} == {"sum": "4\n"}
    first = provider.requests[0]
    assert first["model"] == "vast" and "sum-up" in said(first) and "data:image/png" in said(first)
    assert "found 5 in C" in said(provider.requests[2])

    async def learned():
        uses = (await user.get(f"/v1/skills/{named['skill_id']}/uses"))["uses"]
        of_skill = [use["outcome"] for use in uses] == ["check_passed", "check_failed"]
        return of_skill and await outcomes() == [1, 1, 0] and await evidence() > 0

    await eventually(learned)


async def test_a_task_that_never_passes_blocks_its_dependants_until_it_is_retried(queue, provider, workspace, limits):
    limits(check_retries=0)
    provider.script(write("draft", "x"), "Done.")
    tasks = [
        {"name": "base", "prompt": "Lay the base.", "check": "test -e draft -a -e final", "mode": "accept-all"},
        {"name": "wall", "prompt": "Build the wall.", "after": ["base"]},
        {"prompt": "Put on the roof.", "after": ["wall"]},
    ]
    base, _, roof = submitted = (await queue.batch(*tasks, idempotency_key="house"))["tasks"]
    again = (await queue.batch(*tasks, idempotency_key="house"))["tasks"]
    assert [task["task_id"] for task in again] == [task["task_id"] for task in submitted]
    assert (await queue.until(roof))["reason"] == f"It depends on {base['task_id']}, which failed."
    assert "Its check failed 1 time" in (await queue.until(base))["reason"] and not list(workspace.iterdir())

    provider.script(write("final", "y"), "The base is concrete.", "The wall stands.", "It has a roof.")
    await queue.act(base, "retry", note="It needs a file named final.")
    await queue.until(roof, lambda task: task["status"] == "completed")
    assert sorted(file.name for file in workspace.iterdir()) == ["draft", "final"]
    assert "It needs a file named final." in said(provider.requests[0])
    assert "The base is concrete." in said(provider.requests[2])


@pytest.mark.parametrize(
    ("tasks", "status", "words"),
    [
        ([{"name": "a", "after": ["b"]}, {"name": "b", "after": ["a"]}], 400, "form a cycle"),
        ([{"name": "a"}, {"name": "a"}], 400, "Two tasks are named a"),
        ([{}, {"after": ["nothing"]}], 404, "There is no task nothing"),
        ([{}, {"files": ["../other"]}], 400, "Task 2: ../other is outside the workspace"),
        ([{}, {"agents": ["nobody"]}], 404, "There is no agent nobody"),
    ],
)
async def test_a_bad_batch_is_refused_whole(queue, user, tasks, status, words):
    refusal = await queue.batch(*({"prompt": "Go."} | task for task in tasks), expect=status)
    assert words in json.dumps(refusal)
    assert not (await user.get("/v1/tasks", workspace_id=queue.workspace_id))["tasks"]


async def test_an_agents_token_gets_no_mode_and_no_command_unasked(queue, user, with_token, provider, workspace):
    agent = Queue(await with_token(user, agent=True), queue.workspace_id)
    await agent.batch({"prompt": "Go.", "mode": "accept-all"}, expect=403)
    provider.always("Done.")
    for verb, status in ("deny", "failed"), ("approve", "completed"):
        task = await agent.submit("Go.", mode="ask", check="touch ran; echo it ran")
        task = await agent.until(task, lambda task: task["needs_person"])
        (asked,) = (await user.get("/v1/approvals", run_id=task["run_id"]))["approvals"]
        assert asked["intent"]["command"] == "touch ran; echo it ran"
        await user.post(f"/v1/approvals/{asked['approval_id']}/{verb}")
        task = await agent.until(task)
        assert (task["status"], "check_passed" in kinds(task)) == (status, verb == "approve")

    private = await queue.submit("Secret.", local_only=True, after=[(await queue.until(task))["task_id"]])
    await agent.user.get(f"/v1/tasks/{private['task_id']}", 404)
    assert "Secret" not in json.dumps(await agent.user.get("/v1/tasks"))


async def test_a_handoff_needs_verification_and_carries_context_and_changes(queue, user, provider, workspace):
    piece = {"work": "Write the second half."}
    provider.script(
        write("first", "1"),
        call("hand_off", context="The first half is written.", open_work=[piece]),
        call("hand_off", context="The first half is written.", open_work=[piece | {"verification": "second exists"}]),
        call("shell", command="cp first second"),
        "Done.",
    )
    task = await queue.do("Write both halves.")
    assert "no verification criteria" in provider.results(2)[-1]
    assert kinds(task) == ["assigned", "handed_off", "assigned", "merged"]
    assert task["history"][0]["agent"] != task["agent"]
    taken_over = provider.requests[3]
    assert "The first half is written." in said(taken_over) and "Done when: second exists" in said(taken_over)
    assert not provider.results(3) and (workspace / "second").read_text() == "1"
    refusal = await queue.act(task, "handoff", 400, context="More.", open_work=[piece])
    assert "verification" in json.dumps(refusal)


async def test_an_agent_whose_file_a_rule_denies_gets_no_task(queue, user, provider, workspace):
    (folder := workspace / ".terret/agents").mkdir(parents=True)
    (folder / "closed.md").write_text("---\nname: closed\ndescription: Works.\n---\nhush")
    await user.post("/v1/rules", verdict="deny", path="closed.md", workspace_id=queue.workspace_id)
    provider.script(call("hand_off", context="Over to you.", agent="closed"), "Done.")
    task = await queue.do("Go.")
    assert "There is no agent closed" in provider.results(1)[-1] and kinds(task) == ["assigned", "merged"]
    await queue.submit("Go.", 404, agents=["closed"])
    # Those that depend on it have its words by now, so its label must be final.
    await user.post("/v1/runs", 409, prompt="More.", session_id=task["session_id"], local_only=True)


async def test_an_agents_cost_includes_the_task_that_it_is_at(queue, user, provider):
    async def costs():
        return [agent["cost_usd"] for agent in (await user.get("/v1/task-agents"))["agents"]]

    provider.script(call("ask_user", question="Which?"))
    task = await queue.until(await queue.submit("Go.", wait_for_answers=True), lambda task: task["needs_person"])
    assert task["cost_usd"] > 0 and await costs() == [task["cost_usd"]]
    await queue.act(task, "cancel")
    assert await costs() == [task["cost_usd"]]


async def test_a_looping_agent_is_nudged_once_and_then_replaced(queue, user, provider, workspace):
    def step(request):
        if "stalled-attempt" in said(request):
            return "Finished."
        return call("read_file", path="half") if len(request["messages"]) > 2 else write("half", "1")

    provider.script(*[step] * 20)
    task = await queue.do("Go.")
    assert kinds(task) == ["assigned", "nudged", "stalled", "assigned", "merged"]
    assert said(provider.requests[-2]).count("You keep making the same calls") == 1
    assert "changes made so far, in: half" in said(provider.requests[-1]) and (workspace / "half").exists()
    after = {each["agent"]: each["failed"] for each in (await user.get("/v1/task-agents"))["agents"]}
    assert after == {"agent-1": 1, "agent-2": 0} and task["agent"] == "agent-2"


@pytest.mark.slow
async def test_a_silent_agent_loses_its_task_and_claims_but_one_that_waits_does_not(queue, user, provider, limits):
    limits(stall_seconds=1.5)
    replies = iter([Reply([threading.Event()]), Reply([go := threading.Event(), "Done."])])
    Cast(
        provider,
        Hang=[lambda _: next(replies)],
        Ask=[write("a", "1"), "Done."],
        Work=[call("shell", command="sleep 5"), "Done."],
    )
    asking, working = await queue.submit("Ask.", mode="ask"), await queue.submit("Work.")
    task = await queue.until(await queue.submit("Hang.", files=["b"]), lambda task: kinds(task).count("assigned") == 2)
    claims = (await user.get("/v1/claims", workspace_id=queue.workspace_id))["claims"]
    go.set()
    assert [claim["label"] for claim in claims if claim["path"] == "b"] == [f"{task['agent']} ({task['task_id']})"]
    assert kinds(await queue.until(task))[:4] == ["assigned", "nudged", "stalled", "assigned"]
    assert kinds(await queue.until(working)) == ["assigned", "merged"]
    assert kinds(await queue.until(asking, lambda task: task["needs_person"])) == ["assigned"]


async def test_tasks_take_turns_at_a_file_and_at_the_limit(queue, provider, workspace, limits):
    limits(concurrency=1)
    (workspace / "notes.md").write_text("")
    held = threading.Event()
    provider.script(write("notes.md", "1"), Reply([held, "Done."]), *["Done."] * 3)
    first = await queue.until(await queue.submit("First."), lambda task: task["files"] == ["notes.md"])
    tasks = (
        {"prompt": "Low.", "priority": "low"},
        {"prompt": "Tidy notes.md."},
        {"prompt": "Now.", "priority": "urgent"},
    )
    low, same, _ = (await queue.batch(*tasks))["tasks"]
    assert first["task_id"] in (await queue.until(same, lambda task: task["reason"]))["reason"]
    assert "tasks.concurrency" in (await queue.until(low, lambda task: task["reason"]))["reason"]
    held.set()
    await queue.until(low)
    assert [request["messages"][1]["content"][:4] for request in provider.requests[2:]] == ["Now.", "Tidy", "Low."]


@pytest.mark.slow
async def test_a_conflict_that_the_agent_leaves_waits_for_a_person(queue, user, provider, workspace, limits):
    limits(conflict_retries=1)
    (file := workspace / "title").write_text("old\n")

    def overtaken(_request):
        file.write_text("person's\n")
        return "Done."

    provider.script(call("shell", command="echo agent > title"), overtaken, "I cannot choose.")
    task = await queue.do("Retitle.", check="grep both title")
    assert (task["status"], kinds(task)) == ("stuck", ["assigned", "conflict", "conflict", "stuck"])
    assert "- title" in said(provider.requests[2]) and file.read_text() == "person's\n"
    (conflict,) = (await user.get("/v1/conflicts", workspace_id=queue.workspace_id))["conflicts"]
    await user.post(f"/v1/conflicts/{conflict['conflict_id']}/resolve", take="text", text="both\n")
    task = await queue.until(task, lambda task: task["status"] == "completed")
    assert kinds(task)[4:] == ["check_passed", "merged"] and file.read_text() == "both\n"


@pytest.mark.slow
async def test_cancelling_stops_a_run_or_a_check_and_merges_nothing(queue, user, provider, workspace):
    Cast(provider, Run=[write("a", "1"), Reply([threading.Event()])], Check=[write("b", "1"), "Done."])
    running = await queue.until(await queue.submit("Run."), lambda task: task["files"])
    checking = await queue.until(await queue.submit("Check.", check="sleep 100"), lambda t: t["status"] == "checking")
    for task in running, checking:
        assert (await queue.act(task, "cancel"))["status"] == "cancelled"
        await queue.until(task, lambda task: "is kept" in task["reason"])
    assert (await user.finish(running)).status == "cancelled" and not list(workspace.iterdir())

    await user.request("DELETE", f"/v1/sessions/{running['session_id']}")
    await user.get(f"/v1/tasks/{running['task_id']}", 404)


@pytest.mark.slow
async def test_the_named_agent_with_the_better_record_gets_the_task(queue, provider, workspace, limits):
    limits(check_retries=0)
    (folder := workspace / ".terret/agents").mkdir(parents=True)
    for name in "hasty", "careful":
        (folder / f"{name}.md").write_text(f"---\nname: {name}\ndescription: Works.\n---\nBe {name}.")
    provider.always("Done.")
    assert (await queue.do("Go.", agents=["hasty", "careful"], check="false"))["agent"] == "hasty-1"
    provider.script("Done.")
    assert (await queue.do("Go.", agents=["hasty", "careful"]))["agent"] == "careful-1"
    assert "Be careful." in provider.requests[0]["messages"][0]["content"]


@pytest.mark.slow
async def test_the_command_submits_a_file_of_tasks_and_waits(stack, user, queue, provider, workspace, tmp_path):
    text = "- name: one\n  prompt: First.\n\n- prompt: Second.\n  after: one\n  check: test -e made\n"
    (file := tmp_path / "tasks.yaml").write_bytes(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode())
    provider.script(write("made", "1"), "Done.", "Done.")
    env = {"TERRET_URL": stack.url, "TERRET_TOKEN": user.token}
    options = "-w", workspace, "--mode", "accept-edits", "--wait", "--json"
    tasks = json.loads(stack.terret("tasks", "submit", "--file", file, *options, env=env).stdout)
    assert [task["status"] for task in tasks] == ["completed"] * 2 and tasks[1]["after"] == [tasks[0]["task_id"]]
    assert "check passed" in stack.terret("tasks", "show", tasks[1]["task_id"], env=env).stdout


async def test_a_few_agents_lose_no_edit(stack, user, provider, workspace, config_file):
    config_file.write_text(config_file.read_text() + swarm_config(4))
    swarm = await Swarm(stack, user, provider, workspace, count=4, modules=2, together=3, seconds=100).run()
    swarm.assert_nothing_lost()
    assert swarm.most_running >= 3 and swarm.steps["conflict"]
