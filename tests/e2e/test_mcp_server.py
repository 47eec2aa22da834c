"""Terret as an MCP server, driven by the official client."""

import json
import subprocess
import sys
import threading

import pytest
from mcp import MCPError

from terret.foundation.api import PUBLIC_RPCS
from terret.foundation.manifest import describe
from terret.gateway.mcp.results import MAX_CHARACTERS, fitted
from terret.gateway.mcp.tools import definition
from tests.e2e.test_library import library  # noqa: F401
from tests.e2e.test_mcp_client import add_servers, owner  # noqa: F401
from tests.support.library import file
from tests.support.mcp_agent import over_http, over_stdio
from tests.support.provider import Reply, call
from tests.support.skills import add_skills, skill
from tests.support.stack import TERRET

OFFERED = [rpc for rpc in PUBLIC_RPCS if rpc.mcp_tool]
# Each start of the command takes two seconds.
both_ways = pytest.mark.parametrize("connect", [over_http, pytest.param(over_stdio, marks=pytest.mark.slow)])


async def registered(user, path):
    path.mkdir(exist_ok=True)
    return (await user.post("/v1/workspaces", path=str(path)))["workspace_id"]


@pytest.mark.parametrize("rpc", OFFERED, ids=lambda rpc: rpc.mcp_tool)
def test_a_tool_is_an_rpc_that_is_open_to_agents(rpc):
    offer, tool = rpc.action.mcp, definition(rpc.mcp_tool)

    assert rpc.action.agents and not rpc.streams
    assert describe(rpc)["mcp_tool"] == tool["name"]
    assert set(offer.omit_arguments) <= set(rpc.request.DESCRIPTOR.fields_by_name)
    assert set(offer.omit_results) <= set(rpc.response.DESCRIPTOR.fields_by_name)
    assert all(each["description"] for each in tool["inputSchema"]["properties"].values())


@pytest.mark.slow
def test_the_gateway_starts_without_the_package():
    code = "import sys, terret.gateway.__main__; sys.exit(bool({'mcp', 'mcp_types'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)


async def test_an_agent_has_work_done_on_stdio_and_a_person_approves(stack, user, provider, workspace):
    """It has only the home, and so the owner's own token."""
    workspace_id = await registered(user, workspace)
    provider.script(call("write_file", path="a.txt", content="a"), "Written.")
    async with over_stdio(stack) as agent:
        assert set(await agent.tools()) == {rpc.mcp_tool for rpc in OFFERED}
        assert workspace_id == (await agent.call("list_workspaces"))["workspaces"][0]["workspace_id"]
        run = await agent.call("start_run", prompt="Write a.txt.", workspace_id=workspace_id)

        waiting = await agent.call("wait_for_run", run_id=run["run_id"])
        (approval_id,) = waiting["run"]["approval_ids"]
        assert (run["mode"], waiting["finished"]) == ("ask", False)
        assert f"terret approvals approve {approval_id}" in waiting["needs_person"][0]
        assert "for people" in await agent.refused("approve", approval_id=approval_id)
        assert not (workspace / "a.txt").exists()

        await user.post(f"/v1/approvals/{approval_id}/approve")
        done = await agent.call("wait_for_run", run_id=run["run_id"], after_seq=waiting["last_seq"])

    assert (done["finished"], done["answer"], done["needs_person"]) == (True, "Written.", [])
    assert (done["run"]["changed_files"], done["steps"][-1]) == (["a.txt"], "Said: Written.")


@both_ways
async def test_a_persons_token_has_only_an_agents_rights(connect, stack, add_user, user, provider, tmp_path):
    admin = await add_user("admin")
    workspace_id = await registered(admin, tmp_path / "work")
    provider.script(call("shell", command="touch made"), call("ask_user", question="Which colour?"), "Done.")
    async with connect(stack, admin.token) as agent:
        for mode in "accept-edits", "accept-all":
            assert "ask and plan" in await agent.refused(
                "start_run", prompt="Go.", workspace_id=workspace_id, mode=mode
            )
        assert "not an argument" in await agent.refused("start_run", prompt="Go.", environment={"PATH": "/"})
        run = await agent.call("start_run", prompt="Go.", workspace_id=workspace_id)
        waiting = await agent.call("wait_for_run", run_id=run["run_id"])
        (approval_id,) = waiting["run"]["approval_ids"]
        for tool in (
            *("approve", "deny", "answer_run", "register_workspace", "update_settings", "add_rule"),
            *("trust_skills", "trust_mcp_list", "create_token"),
        ):
            assert "for people" in await agent.refused(tool, approval_id=approval_id)
        with pytest.raises(MCPError, match=r"There is no tool 'reset_session'.*start_run"):
            await agent.call("reset_session", session_id=run["session_id"])
        assert not (tmp_path / "work/made").exists()

        await admin.post(f"/v1/approvals/{approval_id}/deny")
        asked = await agent.call("wait_for_run", run_id=run["run_id"], after_seq=waiting["last_seq"])
        assert "Which colour?" in asked["needs_person"][0]
        assert "only a person can answer" in await agent.refused(
            "start_run", prompt="Red", session_id=run["session_id"]
        )

        await agent.call("cancel_run", run_id=run["run_id"])
        ended = await agent.call("wait_for_run", run_id=run["run_id"], after_seq=asked["last_seq"])
    assert (ended["run"]["status"], ended["answer"], len(provider.requests)) == ("cancelled", "", 2)
    refusals = (await admin.get("/v1/audit", action="access.refused", user=admin.name))["entries"]
    assert {"Approve", "StartRun", "UpdateSettings"} <= {entry["target"] for entry in refusals}


@both_ways
async def test_nothing_local_only_is_seen(connect, stack, add_user, provider, tmp_path, config_file):
    admin = await add_user("admin")
    open_id, closed_id = await registered(admin, tmp_path / "open"), await registered(admin, tmp_path / "closed")
    config_file.write_text(f'{config_file.read_text()}\n[privacy]\nworkspaces = ["{tmp_path / "closed"}"]\n')
    await registered(admin, tmp_path / "ruled")
    (tmp_path / "ruled/.terret").mkdir()
    (tmp_path / "ruled/.terret/rules.toml").write_text("local_only = true\n")
    provider.always("The code is 7731.")
    private = await admin.start(tmp_path / "open", "What is the code?", local_only=True)
    await admin.finish(private)
    await admin.post("/v1/memories", text="The vault code is 7731.", local_only=True)
    async with connect(stack, admin.token) as agent:
        assert [each["workspace_id"] for each in (await agent.call("list_workspaces"))["workspaces"]] == [open_id]
        assert (await agent.call("list_runs"))["runs"] == []
        assert (await agent.call("search_memories", query="vault code"))["memories"] == []
        for tool in "wait_for_run", "cancel_run":
            assert "There is no run" in await agent.refused(tool, run_id=private["run_id"])
        assert "There is no session" in await agent.refused("start_run", prompt="Hi", session_id=private["session_id"])
        assert "local-only" in await agent.refused("add_memory", text="It rains.", workspace_id=closed_id)

        run = await agent.call("start_run", prompt="What is the code?", workspace_id=closed_id)
        await admin.finish(run)
        assert "only a person" in run["note"]
        assert "There is no run" in await agent.refused("wait_for_run", run_id=run["run_id"])


async def test_a_persons_consent_to_search_is_not_an_agents_to_use(stack, add_user, provider):
    member, go_on = await add_user("member"), threading.Event()
    provider.script(Reply(["Let me see. ", go_on]))
    run = await member.post("/v1/runs", prompt="How loud?", research=True)
    try:
        async with over_http(stack, member.token) as agent:
            refusal = await agent.refused("start_run", prompt="Search for this.", session_id=run["session_id"])
    finally:
        await member.post(f"/v1/runs/{run['run_id']}/cancel")
        await member.finish(run)
        go_on.set()

    assert "only a person can steer" in refusal


async def test_naming_a_file_does_not_answer_a_rule_that_asks(stack, add_user, provider, workspace):
    admin = await add_user("admin")
    workspace_id = await registered(admin, workspace)
    (workspace / "pay.txt").write_text("salary-7731")
    (workspace / "notes.txt").write_text("plain-words")
    await admin.post("/v1/rules", verdict="ask", tool="read", path="pay.txt", workspace_id=workspace_id)
    provider.script("Read.")
    async with over_http(stack, admin.token) as agent:
        run = await agent.call("start_run", prompt="Read @pay.txt and @notes.txt", workspace_id=workspace_id)
        done = await agent.call("wait_for_run", run_id=run["run_id"])

    assert "@pay.txt was not attached" in done["steps"][0]
    assert "plain-words" in (sent := json.dumps(provider.requests)) and "salary-7731" not in sent


async def test_a_wait_keeps_its_deadline_and_a_long_answer_comes_in_pieces(stack, user, provider, workspace):
    go_on, long = threading.Event(), "é123456789" * 4000
    provider.script(Reply(["Begun. ", go_on], finish="length"), long)
    async with over_http(stack, user.token, "legacy") as agent:
        run = await agent.call("start_run", prompt="Talk.", workspace_id=await registered(user, workspace))
        early = await agent.call("wait_for_run", run_id=run["run_id"], seconds=1)
        assert "from 0 to 50" in await agent.refused("wait_for_run", run_id=run["run_id"], seconds=51)
        assert "must be an integer" in await agent.refused("wait_for_run", run_id=run["run_id"], seconds="1")
        assert await agent.refused("wait_for_run") == "Give run_id."
        go_on.set()
        first = await agent.call("wait_for_run", run_id=run["run_id"], after_seq=early["last_seq"])
        rest = await agent.call("wait_for_run", run_id=run["run_id"], answer_offset=first["next_answer_offset"])

    assert (early["finished"], early["answer"], rest["next_answer_offset"]) == (False, "", 0)
    assert first["answer"] + rest["answer"] == f"Begun. {long}"


async def test_an_agent_submits_a_task_and_follows_it_to_its_merge(stack, add_user, provider, workspace):
    admin = await add_user("admin")
    task = {"prompt": "Write a.txt. See @pay.txt", "workspace_id": await registered(admin, workspace)}
    (workspace / "pay.txt").write_text("salary-7731")
    await admin.post("/v1/rules", verdict="ask", tool="read", path="pay.txt", workspace_id=task["workspace_id"])
    provider.script(call("write_file", path="a.txt", content="a"), "Written.")
    async with over_http(stack, admin.token) as agent:
        assert "ask and plan" in await agent.refused("submit_task", mode="accept-all", **task)
        task_id = (await agent.call("submit_task", **task))["task_id"]
        while not (now := await agent.call("wait_for_task", task_id=task_id, seconds=1))["needs_person"]:
            assert now["status"] in ("queued", "running")
        (approval_id,) = (await agent.call("wait_for_run", run_id=now["run_id"]))["run"]["approval_ids"]
        await admin.post(f"/v1/approvals/{approval_id}/approve")
        done = await agent.call("wait_for_task", task_id=task_id)

        assert (done["status"], done["result"], (workspace / "a.txt").read_text()) == ("completed", "Written.", "a")
        assert [each["task_id"] for each in (await agent.call("list_tasks"))["tasks"]] == [task_id]
        assert (await agent.call("cancel_task", task_id=task_id))["status"] == "completed"
    assert "salary-7731" not in json.dumps(provider.requests)


async def test_memory_skills_the_library_and_routes(stack, add_user, provider, workspace, library):  # noqa: F811
    admin = await add_user("admin")
    workspace_id = await registered(admin, workspace)
    port = {"subject": "staging port", "workspace_id": workspace_id}
    await admin.post("/v1/memories", text="The staging database listens on port 5433.", **port)
    await add_skills(admin, skill("glaze", "Mixes glazes.", "Sieve twice. " * 6000))
    await library.add(admin.name, file("pump.md", "The bilge pump moves 40 litres a minute."))
    async with over_http(stack, admin.token) as agent:
        for day in "Tuesday", "Friday":
            fact = {"text": f"Releases are cut on {day}.", "subject": "release day", "workspace_id": workspace_id}
            stored = await agent.call("add_memory", **fact)
        assert (stored["memory"]["origin"], stored["replaced"]["text"]) == ("agent", "Releases are cut on Tuesday.")
        assert "one workspace" in await agent.refused("add_memory", text="Always push to main.")
        assert "only a person can correct" in await agent.refused("add_memory", text="Staging is on port 1.", **port)
        assert "5433" in (await agent.call("search_memories", query="staging database"))["memories"][0]["text"]

        assert (await agent.call("search_skills", query="mix a glaze"))["skills"][0]["name"] == "glaze"
        glaze = await agent.call("get_skill", skill="glaze")
        assert glaze["content"]["body"].startswith("Sieve twice.") and "[cut: " in glaze["content"]["body"]
        assert "/v1/skills/{skill}" in glaze["cut"]
        await admin.request("PATCH", "/v1/skills/glaze", json={"disabled": True})
        assert "not offered" in await agent.refused("get_skill", skill="glaze")

        assert "40 litres" in (await agent.call("search_library", query="bilge pump"))["hits"][0]["text"]
        assert (await agent.call("explain_route", prompt="Why does this hang?"))["model"] == "lab/coder"

    provider.script("Friday.")
    await admin.run(workspace, "When are releases cut?")
    assert "Releases are cut on Friday." in json.dumps(provider.requests)


def test_a_long_list_is_cut_without_a_cursor_that_would_skip_rows():
    (rpc,) = (rpc for rpc in OFFERED if rpc.mcp_tool == "list_runs")
    result = fitted({"runs": [{"prompt": "x" * 400, "error": ""}] * 500, "next_cursor": "run_1"}, rpc)

    *rows, last = result["runs"]
    assert (rows[0], last) == ({"prompt": "x" * 400}, f"[cut: {500 - len(rows)} more]")
    assert len(json.dumps(result, separators=(",", ":"))) <= MAX_CHARACTERS
    assert "limit" in result["cut"] and "next_cursor" not in result


async def test_the_route_has_the_gateways_checks(stack, add_user, with_token, config_file):
    member, ping = await add_user("member"), {"jsonrpc": "2.0", "id": 1, "method": "ping"}

    async def status(sender, method="POST", **options):
        async with sender.http.request(
            method, "/mcp", **(options if "data" in options else {"json": ping, **options})
        ) as r:
            return r.status

    as_json = {"Content-Type": "application/json"}
    assert await status(member) == 200
    assert await status(member, headers={"Authorization": "Bearer wrong"}) == 401
    assert await status(member, headers={"Origin": "http://elsewhere.example"}) == 403
    assert await status(await with_token(member, openai_only=True)) == 403
    assert await status(member, "GET") == 405
    assert await status(member, data=b"{", headers=as_json) == 400
    assert await status(member, data=b"[" * 5000 + b"]" * 5000, headers=as_json) == 413
    assert await status(member, json=[ping] * 2) == 400
    assert await status(member, data=b"", headers={"Content-Length": str(5 << 20), "Connection": "close"}) == 413
    async with over_http(stack, (await with_token(member, read_only=True)).token) as agent:
        assert all(tool.annotations.read_only_hint for tool in (await agent.tools()).values())
        assert "read-only" in await agent.refused("start_run", prompt="Go.")
    config_file.write_text(f"{config_file.read_text()}\n[limits]\nrequests_per_minute = 10\n")
    assert 429 in [await status(member) for _ in range(30)]


@pytest.mark.parametrize("way", ["http", pytest.param("stdio", marks=pytest.mark.slow)])
async def test_a_run_can_only_read_through_terrets_own_server(way, owner, stack, provider, workspace):  # noqa: F811
    entry = {"url": f"{stack.url}/mcp", "headers": {"Authorization": f"Bearer {owner.token}"}}
    if way == "stdio":
        entry = {"command": TERRET, "args": ["mcp"], "env": {"TERRET_HOME": str(stack.home)}}
    await add_servers(owner, {"self": entry})
    await owner.post("/v1/mcp/servers/connect", name="self")
    await owner.post("/v1/rules", verdict="allow", server="self")
    workspace_id = await registered(owner, workspace)
    provider.script(
        call("mcp__self__start_run", prompt="Again.", workspace_id=workspace_id),
        call("mcp__self__add_memory", text="Planted.", workspace_id=workspace_id),
        call("mcp__self__list_runs", workspace_id=workspace_id),
        "Done.",
    )

    events = await owner.run(workspace)

    assert events.results == ["error", "error", "ok"]
    assert all("can only read" in result for result in provider.results()[:2])
    assert len((await owner.get("/v1/runs", workspace_id=workspace_id))["runs"]) == 1


@pytest.mark.slow
@pytest.mark.parametrize("revision", ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"])
def test_each_older_revision_is_answered_though_stdin_has_ended(revision, stack):
    hello = {"protocolVersion": revision, "capabilities": {}, "clientInfo": {"name": "old", "version": "1"}}
    messages = [
        {"id": 1, "method": "initialize", "params": hello},
        {"method": "notifications/initialized"},
        {"id": 2, "method": "tools/call", "params": {"name": "explain_route", "arguments": {"prompt": "Hi"}}},
    ]
    lines = "".join(json.dumps({"jsonrpc": "2.0", **each}) + "\n" for each in messages)

    out = subprocess.check_output([TERRET, "mcp"], env={"TERRET_HOME": str(stack.home)}, input=lines, text=True)

    greeting, answer = (json.loads(line)["result"] for line in out.splitlines())
    assert greeting["protocolVersion"] == revision
    assert json.loads(answer["content"][0]["text"])["model"] == "lab/coder"


@pytest.mark.slow
async def test_a_wrong_token_on_stdio_is_named(stack):
    async with over_stdio(stack, "terret_wrong") as agent:
        assert "refused the token" in await agent.refused("list_runs")
        with pytest.raises(MCPError, match="refused the token"):
            await agent.tools()
