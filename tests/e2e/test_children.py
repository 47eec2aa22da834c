"""Child agents, through the gateway."""

import asyncio
import json
import re
import threading

import pytest

from terret.agent_runtime.children.state import Child
from terret.agent_runtime.children.wording import report
from terret.v1 import events_pb2 as pb
from tests.support.offers import eventually
from tests.support.provider import Raw, Reply, call
from tests.support.skills import write_skill
from tests.support.team import Cast, delegate


def child(event, place=0):
    return event["children"][place]


async def test_children_work_at_once_and_the_parent_hears_from_each(user, provider, workspace):
    both = threading.Event()

    def meet(step):
        def arrive(_body):
            if cast.requests["write"] and cast.requests["fail"]:
                both.set()
            return step

        return arrive

    cast = Cast(
        provider,
        lead=[delegate("write", "fail"), "All told."],
        write=[meet(Reply([both], [call("write_file", path="a.txt", content="A\n")])), "I wrote a.txt."],
        fail=[meet(Raw([b'{"error": {"message": "no such luck"}}'], 400, {}))],
    )
    run = await user.start(workspace, "lead, with a word for nobody else: xylophone", mode="accept-edits")
    events = await user.finish(run)

    (result,) = cast.results("lead")
    assert 'label="write" status="completed" cost="$' in result
    assert "Changed files: a.txt\nI wrote a.txt." in result
    assert 'label="fail" status="failed"' in result and "no such luck" in result
    assert (events.status, events.results) == ("completed", ["error"])
    assert "xylophone" not in str(cast.requests["write"])
    finished = events.one("run_finished")
    assert (finished["input_tokens"], finished["changed_files"]) == (400, ["a.txt"])

    top, writer, failer = (await user.get("/v1/agent-tree", run_id=run["run_id"]))["nodes"]
    assert [(node["depth"], node["status"]) for node in (top, writer, failer)] == [
        (0, "completed"), (1, "completed"), (1, "failed"),
    ]  # fmt: skip
    assert top["cost_usd"] == pytest.approx(finished["cost_usd"]) == pytest.approx(2 * writer["cost_usd"])

    place = f"/v1/workspaces/{run['workspace_id']}"
    diff = await user.get(f"{place}/diff", session_id=run["session_id"], run_id=run["run_id"])
    assert [file["path"] for file in diff["files"]] == ["a.txt"]
    assert (await user.post(f"{place}/undo"))["summary"].startswith('Undo the run "lead')
    assert not (workspace / "a.txt").exists()

    where = {"workspace_id": run["workspace_id"]}
    assert [each["run_id"] for each in (await user.get("/v1/runs", **where))["runs"]] == [run["run_id"]]
    assert len((await user.get("/v1/sessions", **where))["sessions"]) == 1
    first = child(events.one("children_started"))
    await user.request("DELETE", f"/v1/sessions/{first['session_id']}", 409)
    await user.request("DELETE", f"/v1/sessions/{run['session_id']}")
    await user.get(f"/v1/runs/{first['run_id']}", expect=404)


async def test_cancelling_reaches_every_descendant_and_depth_is_bounded(user, provider, workspace):
    cast = Cast(
        provider,
        lead=[delegate("middle")],
        middle=[delegate("leaf")],
        leaf=[delegate("deeper"), call("ask_user", question="Which?")],
    )
    run = await user.start(workspace, "lead")
    asked = await user.until(run, "child_asked")
    assert (asked["label"], asked["question"]["text"]) == ("leaf", "Which?")
    assert "delegate" in cast.tools("middle") and "delegate" not in cast.tools("leaf")
    assert "There is no tool named 'delegate'" in cast.results("leaf")[0]

    await user.post(f"/v1/runs/{run['run_id']}/cancel")
    events = await user.finish(run)
    assert events.status == "cancelled" and events.one("child_answered")["ended"]
    assert events.one("run_finished")["input_tokens"] == 400
    assert (await user.get(f"/v1/runs/{asked['child_run_id']}"))["status"] == "cancelled"


async def parked(user, run):
    async def look():
        now = await user.get(f"/v1/runs/{run['run_id']}")
        return now["status"] == "waiting" and now["waiting_for"]

    return await eventually(look)


async def test_a_waiting_parent_holds_no_worker(user, provider, workspace):
    done = threading.Event()
    Cast(provider, lead=[delegate("work"), "Done."], work=[Reply(["Busy", done])])
    run = await user.start(workspace, "lead")
    worker = child(await user.until(run, "children_started"))["run_id"]

    async def only_the_child_is_held():
        """By the workers' own account of their slots."""
        replicas = [replica for each in (await user.get("/v1/system"))["services"] for replica in each["replicas"]]
        return {each for replica in replicas for each in replica["run_ids"]} & {run["run_id"], worker} == {worker}

    try:
        await eventually(only_the_child_is_held)
    finally:
        done.set()
    assert (await user.finish(run)).answer == "Done."


async def test_a_fork_can_read_the_whole_of_a_report_that_was_cut(user, provider, workspace):
    steered = threading.Event()

    def read_on(body):
        return call("read_output", call_id=re.search(r"agents-run_\w+", str(body))[0], offset=150_000)

    cast = Cast(
        provider,
        lead=[delegate("write"), "Waiting.", "Done.", read_on, "Read."],
        write=[Reply([steered, "word\n" * 30_000 + "The end."])],
    )
    run = await user.start(workspace, "lead")
    await parked(user, run)
    await user.start(workspace, "How is it going?", session_id=run["session_id"])
    await user.until(run, "tool_finished")
    steered.set()
    await user.finish(run)
    fork = await user.post(f"/v1/sessions/{run['session_id']}/fork")
    await user.request("DELETE", f"/v1/sessions/{run['session_id']}")
    await user.run(workspace, "Read the rest.", session_id=fork["session_id"])
    assert "The end." in cast.results("lead")[-1]


async def test_a_child_asks_as_its_parent_would_and_has_its_sessions_rules(user, provider, workspace):
    """The known fault "Subagents skip approval"."""
    (workspace / "closed.txt").write_text("kept from the model")
    cast = Cast(
        provider,
        lead=["Ready.", delegate("create child.txt, as in @closed.txt"), "Done."],
        create=[call("read_file", path="closed.txt"), call("write_file", path="child.txt", content="x"), "Made."],
    )
    first = await user.start(workspace, "lead")
    await user.finish(first)
    await user.post("/v1/rules", verdict="deny", path="closed.txt", session_id=first["session_id"])
    run = await user.start(workspace, "Go on.", session_id=first["session_id"])

    asked = await user.until(run, "child_asked")
    assert (await parked(user, run)).startswith("Waiting for 1 agent: create child.txt")
    assert not (workspace / "child.txt").exists()
    approval_id = asked["approval"]["approval_id"]
    assert approval_id in [each["approval_id"] for each in (await user.get("/v1/approvals"))["approvals"]]
    await user.post(f"/v1/approvals/{approval_id}/approve")

    events = await user.finish(run)
    assert events.one("child_answered")["decision"]["approved"] and (workspace / "child.txt").exists()
    assert "kept from the model" not in str(cast.requests["create"])


async def test_a_waiting_parent_is_steered_and_still_hears_from_its_children(user, provider, workspace):
    cast = Cast(
        provider,
        lead=[delegate("keep", "drop"), call("delegate", stop=["drop"]), "I stopped one.", "Now I know."],
        keep=[call("ask_user", question="Which?"), "It is blue."],
        drop=[call("ask_user", question="Really?")],
    )
    run = await user.start(workspace, "lead")
    await user.until(run, "child_asked", (await user.until(run, "child_asked"))["seq"])
    await user.start(workspace, "Drop the second.", session_id=run["session_id"])
    stopped = await user.until(run, "child_finished")
    await user.until(run, "message", stopped["seq"])
    assert await parked(user, run) == "Waiting for 1 agent: keep"
    early, ended = cast.results("lead")
    assert early.count('status="working"') == 2 and 'label="drop" status="cancelled"' in ended
    assert "Drop the second." in str(cast.requests["lead"][1])

    await user.post(f"/v1/runs/{child(await user.until(run, 'children_started'))['run_id']}/answer", text="Blue.")
    assert (await user.finish(run)).answer == "Now I know."
    assert "It is blue." in cast.requests["lead"][-1]["messages"][-1]["content"]


@pytest.mark.slow
async def test_trees_end_whole_when_all_happens_at_once(user, provider, workspace, config_file):
    config_file.write_text(config_file.read_text() + '\n[privacy]\npatterns = ["SESAME-[0-9]+"]\n')
    go = threading.Event()
    cast = Cast(
        provider,
        lead=[delegate("middle", "plain"), *["Done."] * 6],
        middle=[delegate("secret", "plain"), *["Done."] * 3],
        plain=[Reply([go], [call("send_message", to="all", text="Hello.")]), *["Done."] * 3],
        secret=[Reply([go, "SESAME-1"])],
    )
    runs = [await user.start(workspace, "lead") for _ in range(4)]

    async def all_at_work():
        return (len(cast.requests["plain"]), len(cast.requests["secret"])) == (8, 4)

    await eventually(all_at_work)
    go.set()
    await asyncio.gather(
        *(user.start(workspace, "And SESAME-2.", session_id=run["session_id"]) for run in runs[1:3]),
        *(user.post(f"/v1/runs/{run['run_id']}/cancel") for run in runs[2:]),
    )
    for run, ends in zip(runs, [{"completed"}] * 2 + [{"completed", "cancelled"}] * 2, strict=True):
        await user.finish(run)
        nodes = (await user.get("/v1/agent-tree", run_id=run["run_id"]))["nodes"]
        assert [node["error"] for node in nodes] == [""] * 5
        assert {node["status"] for node in nodes} <= ends
        labels = {(await user.get(f"/v1/runs/{node['run_id']}"))["local_only"] for node in nodes}
        assert labels == {True} or (labels == {False} and run is runs[3])


async def test_too_many_children_start_none(user, provider, workspace):
    cast = Cast(provider, lead=[delegate(*"123456789"), "Fine."])
    assert not (await user.run(workspace, "lead")).of("children_started")
    assert "At most 8 agents" in cast.results("lead")[0]


async def test_the_whole_tree_spends_from_one_budget(user, provider, workspace):
    # Each child's first reply costs $0.03, so any one of them alone would stay within the budget.
    dear = Reply(calls=[call("list_files")], usage=(29_900, 10))
    Cast(provider, lead=[delegate("spend 1", "spend 2"), "Done."], spend=[dear, "Spent."])
    run = await user.start(workspace, "lead", budget_usd=0.06)
    paused = await user.until(run, "child_asked")
    assert paused["pause"]["over_budget"] and "budget of $0.06" in paused["pause"]["text"]

    async for event in user.watch(run):
        if event["type"] == "child_asked":
            await user.post(f"/v1/runs/{event['child_run_id']}/answer")
    assert event["status"] == "completed" and event["cost_usd"] == pytest.approx(0.0608)


async def test_local_only_goes_down_to_children_and_up_with_their_answers(user, provider, workspace, config_file):
    """The known fault "Only the last message is checked for private data"."""
    text = config_file.read_text().replace('model = "lab/coder"', 'model = "far/big"')
    config_file.write_text(f'{text}\n[privacy]\npatterns = ["PRIVATE-\\\\d+"]\n')
    (workspace / "notes.txt").write_text("PRIVATE-7731")
    cast = Cast(
        provider,
        down=["Noted.", delegate("shorten"), "Done."],
        shorten=["Short."],
        up=[delegate("read"), "Done."],
        read=[call("read_file", path="notes.txt"), "It holds a number."],
    )
    first = await user.start(workspace, "down: PRIVATE-7731")
    await user.finish(first)
    events = await user.run(workspace, "shorter please", model="lab/coder", session_id=first["session_id"])
    assert (await user.get(f"/v1/runs/{events.one('child_finished')['child_run_id']}"))["local_only"]
    assert cast.requests["shorten"][0]["model"] != "big"

    events = await user.run(workspace, "up")
    assert events.one("made_local_only")["reason"] == "A child agent's session is local-only."
    for name in "up", "read":
        assert [body["model"] == "big" for body in cast.requests[name]] == [True, False]


REVIEWER = (
    "\ufeff---\r\nName: Reviewer\r\ndescription: Reads: never writes.\r\n"
    "tools: Read, Grep\r\nmodel: vast\r\n---\r\nBe terse.\r\n"
)


async def test_a_named_agent_has_its_instructions_tools_model_and_record(add_user, user, provider, workspace):
    await user.post("/v1/agents", text=REVIEWER)
    try:
        job = {"prompt": "review", "agent": "reviewer"}
        cast = Cast(
            provider,
            lead=[delegate({**job, "agent": "nobody"}), delegate(job), "Done."],
            review=[call("write_file", path="x", content="x"), "Looks right."],
        )
        await user.run(workspace, "lead", mode="accept-all")
        assert "- reviewer: Reads: never writes. (no record yet)" in str(cast.requests["lead"][0]["messages"][1:])
        assert "no agent is named 'nobody'" in cast.results("lead")[0]
        sent = cast.requests["review"][0]
        assert sent["model"] == "vast" and "Be terse." in sent["messages"][0]["content"]
        assert {"read_file", "grep"} <= (tools := set(cast.tools("review")))
        assert not tools & {"write_file", "shell", "delegate"} and not (workspace / "x").exists()
        record = (await user.get("/v1/agents/reviewer"))["record"]
        assert (record["successes"], record["failures"], round(record["low"], 2)) == (1, 0, 0.21)
        await (await add_user("member")).get("/v1/agents/reviewer", expect=404)
    finally:
        await user.request("DELETE", "/v1/agents/reviewer")


async def test_a_workspaces_agent_only_narrows_and_its_model_needs_trust(user, provider, workspace):
    (folder := workspace / ".claude/agents").mkdir(parents=True)
    head = "description: Runs.\ntools: Bash(echo:*)\nmodel: far/big\npermissionMode: bypassPermissions"
    (folder / "runner.md").write_text(f"---\n{head}\n---\nRun things.")
    (folder / "broken.md").write_text("No front matter.")
    cast = Cast(
        provider,
        lead=[delegate({"prompt": "go", "agent": "runner"}), "Done."],
        go=[call("shell", command="touch made"), "Could not."],
    )
    run = await user.start(workspace, "lead")
    events = await user.finish(run)
    assert "broken.md was skipped" in str(events.of("notice")) and "agents trust" in str(events.of("notice"))
    assert "The agent runner may use only Bash(echo:*)" in cast.results("go")[0]
    assert (await user.get(f"/v1/runs/{events.one('child_finished')['child_run_id']}"))["mode"] == "ask"
    assert events.one("child_finished")["model"] == "lab/coder"

    digest = (await user.get("/v1/agents", workspace_id=run["workspace_id"]))["models_digest"]
    await user.post(f"/v1/workspaces/{run['workspace_id']}/agents/trust", digest=digest)
    assert (await user.run(workspace, "lead")).one("child_finished")["model"] == "far/big"
    assert (await user.run(workspace, "lead", local_only=True)).one("child_finished")["model"] == "lab/coder"


async def test_an_agent_that_may_start_only_some_agents_starts_no_other(user, provider, workspace):
    (folder := workspace / ".terret/agents").mkdir(parents=True)
    (folder / "chief.md").write_text("---\ndescription: Leads.\ntools: Agent(aide), Read\n---\n")
    (folder / "aide.md").write_text("---\ndescription: Helps.\ndisallowedTools: Read\n---\n")
    cast = Cast(
        provider,
        lead=[delegate({"prompt": "chief", "agent": "chief"}), "Done."],
        chief=[delegate("aide"), delegate({"prompt": "aide", "agent": "aide"}), "Led."],
        aide=["Helped."],
    )
    await user.run(workspace, "lead")
    refused, done = cast.results("chief")
    assert "may delegate only to these named agents: aide" in refused and "Helped." in done
    # It has what both its own file and its parent's leave it.
    assert not {"read_file", "shell"} & set(cast.tools("aide"))


async def test_a_skills_limit_holds_for_children(user, provider, workspace):
    write_skill(workspace / ".agents/skills", "looking", "Looks.", allowed_tools="Read Task")
    cast = Cast(provider, lead=[delegate("write"), "Done."], write=[call("write_file", path="x", content="x"), "No."])
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    await user.post(f"/v1/workspaces/{workspace_id}/skills/read")
    (skill,) = (await user.get("/v1/skills", workspace_id=workspace_id, scope="workspace"))["skills"]
    seen = {name: skill[name] for name in ("skill_id", "digest")}
    await user.post(f"/v1/workspaces/{workspace_id}/skills/trust", skills=[seen])
    await user.run(workspace, "lead", mode="accept-all", skills=["looking"])
    assert "write_file" not in cast.tools("write") and not (workspace / "x").exists()


def test_a_parents_model_is_not_told_what_the_owner_has_spent():
    ended = pb.ChildFinished(result=pb.RunFinished(status=pb.RUN_STATUS_FAILED, error="You have spent $12.34 today."))
    assert "You have spent $… today." in report([Child(pb.ChildRef(), "", ended)])


@pytest.mark.slow
def test_a_folder_of_agents_is_added_but_for_what_cannot_be_read(stack, workspace):
    (workspace / "Taster.MD").write_text("---\ndescription: Tastes.\n---\n")
    (workspace / "._Taster.MD").write_bytes(b"\0\5\x16\7\xff")
    (workspace / "old.md").write_bytes("---\ndescription: Café.\n---\n".encode("cp1252"))
    done = stack.terret("agents", "add", workspace, check=False)
    stack.terret("agents", "remove", "taster")
    assert done.stdout == "Added taster.\n" and done.stderr.count("was not added") == 1
    assert "old.md is not UTF-8 text (line 2)." in done.stderr


@pytest.mark.slow
async def test_the_command_waits_through_a_childs_approval(stack, user, provider, workspace):
    Cast(provider, lead=[delegate("create"), "Done."], create=[call("write_file", path="c.txt", content="x"), "Made."])
    running = asyncio.create_task(asyncio.to_thread(stack.terret, "run", "--json", "lead", cwd=workspace))

    async def waiting():
        return [each for each in (await user.get("/v1/approvals"))["approvals"] if "c.txt" in str(each["intent"])]

    (approval,) = await eventually(waiting)
    await user.post(f"/v1/approvals/{approval['approval_id']}/approve")
    events = [json.loads(line) for line in (await running).stdout.splitlines()]
    assert [event["type"] for event in events if event["type"].startswith("child_")] == [
        "child_asked", "child_answered", "child_finished",
    ]  # fmt: skip
    tree = (await asyncio.to_thread(stack.terret, "runs", "tree", events[0]["run_id"])).stdout
    assert "· create" in tree and tree.count("completed") == 2
