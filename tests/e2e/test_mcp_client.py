"""MCP servers' tools, from a person's settings to what the model is sent."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import asyncpg
import psutil
import pytest
from aiohttp import web

from terret.cli.mcp import read_file
from terret.foundation.wiring import POSTGRES_URL
from tests.support import mcp_mock
from tests.support.mcp_packages import command_for
from tests.support.offers import eventually
from tests.support.provider import call
from tests.support.stack import LAB_KEY

PROGRAMS = str(Path(sys.executable).parent)
SHELL = {"PATH": f"{PROGRAMS}:/usr/bin:/bin", "HOME": os.environ["HOME"]}
TOKEN = "tok-0123456789"


def mock(*manner, **more):
    return {"command": sys.executable, "args": ["-S", mcp_mock.__file__, *manner], **more}


def listed_in(workspace, **more):
    """Puts the mock in the workspace, and in its .mcp.json as `notes`."""
    shutil.copy(mcp_mock.__file__, workspace / "notes.py")
    entry = {"command": "python", "args": ["-S", "notes.py"], **more}
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"notes": entry}}))


async def add_servers(user, servers, **fields):
    added = await user.post("/v1/mcp/servers", text=json.dumps({"mcpServers": servers}), **fields)
    assert not added["skipped"]


@pytest.fixture
async def owner(user):
    """The first user, whose servers and rules about them are taken away after the test."""
    yield user
    for server in (await user.get("/v1/mcp/servers"))["servers"]:
        await user.post("/v1/mcp/servers/remove", name=server["name"])
    for rule in (await user.get("/v1/rules", limit=500))["rules"]:
        if rule["server"]:
            await user.request("DELETE", f"/v1/{'team-' * rule['team']}rules/{rule['rule_id']}")


@pytest.fixture
async def remote():
    """The mock over HTTP. Its tool `exit` breaks the stream."""
    server = mcp_mock.Mock()
    server.headers, server.forgets = [], False

    async def answer(request):
        message = await request.json()
        server.headers.append(request.headers)
        if server.forgets and "Mcp-Session-Id" in request.headers:
            server.forgets = False
            return web.Response(status=404)
        if message.get("params", {}).get("name") == "exit":
            server.calls.append("exit")
            await (response := web.StreamResponse(headers={"Content-Type": "text/event-stream"})).prepare(request)
            request.transport.close()
            return response
        reply = server.answer(message)
        session = {"Mcp-Session-Id": "one"} if message["method"] == "initialize" else {}
        return web.json_response(reply, headers=session) if reply else web.Response(status=202)

    async def moved(_request):
        raise web.HTTPTemporaryRedirect(server.url.replace("127.0.0.1", "localhost"))

    app = web.Application()
    app.router.add_post("/moved", moved)
    app.router.add_post("/mcp", answer)
    await (runner := web.AppRunner(app, access_log=None)).setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    server.host = f"127.0.0.1:{runner.addresses[0][1]}"
    server.url = f"http://{server.host}/mcp"
    yield server
    await runner.cleanup()


def offered(provider):
    return [name for tool in provider.requests[-1]["tools"] if "mcp" in (name := tool["function"]["name"])]


def notices(events):
    return "\n".join(event["text"] for event in events.of("notice"))


async def gone(*pids):
    async def none_left():
        return not any(map(psutil.pid_exists, pids))

    await eventually(none_left)


async def trust(user, workspace_id, expect=200, **terms):
    digest = (await user.get("/v1/mcp/servers", workspace_id=workspace_id))["list"]["digest"]
    return await user.post(f"/v1/workspaces/{workspace_id}/mcp/trust", expect, **({"digest": digest} | terms))


async def test_the_reference_servers_work_in_a_run(owner, provider, workspace):
    node, everything = await command_for("server-everything")
    _, files = await command_for("server-filesystem")
    await add_servers(
        owner,
        {
            "everything": {"command": node, "args": [everything]},
            "files": {"command": node, "args": [files, "${workspaceFolder}"]},
        },
    )
    provider.script(
        call("mcp__files__write_file", path=str(workspace / "made.txt"), content="hello"),
        call("mcp__everything__get-sum", a=2, b=40),
        call("mcp__everything__get-structured-content", location="Chicago"),
        call("mcp__everything__get-resource-reference"),
        call("mcp__everything__get-tiny-image"),
        lambda body: call(
            next(t["function"]["name"] for t in body["tools"] if "resources_read" in t["function"]["name"])
        ),
        "Done.",
    )

    events = await owner.run(workspace, approve=True)

    assert events.results == ["ok"] * 6, events.of("tool_finished")
    assert (workspace / "made.txt").read_text() == "hello"
    assert events.one("run_finished")["changed_files"] == ["made.txt"]
    _, summed, structured, resource, _, resources = provider.results()
    assert "42" in summed
    assert structured.count("humidity") == 1
    assert "[The resource demo://" in resource
    assert resources.startswith("demo://")
    assert events.of("tool_finished")[4]["images"][0]["media_type"] == "image/png"


async def test_a_server_that_hangs_exits_or_floods_costs_only_its_own_call(
    owner, provider, workspace, tmp_path, config_file
):
    """Each short limit is met only by a server that never answers, so a busy machine changes nothing."""
    pids, original = tmp_path / "pids", config_file.read_text()
    env = {"PID_FILE": str(pids)}
    await add_servers(owner, {"silent": mock("silent", env=env)})
    config_file.write_text(original + "\n[mcp]\nstart_seconds = 0.5\n")
    assert "list its tools in 0.5 s" in (await owner.post("/v1/mcp/servers/connect", name="silent"))["problem"]
    config_file.write_text(original)
    others = {"slow": mock(env=env, timeout=0.3), "good": mock(), "absent": {"command": "no-such-program"}}
    await add_servers(owner, others)
    for name in others:
        await owner.post("/v1/mcp/servers/connect", name=name)
    script = "mcp__slow__hang", "mcp__good__exit", "mcp__good__shout", "mcp__good__long"
    provider.script(*map(call, script), "Done.", "Hello.")

    events = await owner.run(workspace, approve=True)

    assert events.results == ["unknown", "unknown", "ok", "ok"]
    hung, exited, _, long = provider.results()
    assert "no answer in 0.3 s" in hung
    assert "exited with code 1" in exited
    assert "out of cheese" in exited
    assert "read_output" in long
    assert long.endswith("the end")
    assert "The MCP server silent is left out." in notices(events)
    assert "no-such-program could not be started" in notices(events)
    later = await owner.run(workspace, session_id=events[0]["session_id"])
    assert "absent" not in notices(later)
    assert not later.of("epoch_started")
    for name in "slow", "silent":
        await owner.post("/v1/mcp/servers/remove", name=name)
    await gone(*map(int, pids.read_text().split()))


async def test_a_turn_goes_on_without_a_new_server_that_never_starts(owner, provider, workspace, config_file):
    await add_servers(owner, {"silent": mock("silent")})
    config_file.write_text(config_file.read_text() + "\n[mcp]\nstart_seconds = 0.1\n")
    provider.script("Hello.")

    events = await owner.run(workspace)

    assert events.status == "completed"
    assert "The MCP server silent is left out." in notices(events)


async def test_names_that_break_providers_get_aliases_and_rules_use_the_real_ones(owner, provider, workspace):
    await add_servers(owner, {"team wiki (eu)": mock("names")})
    await owner.post("/v1/rules", verdict="deny", server="Team Wiki (EU)", tool="page/*")
    await owner.post("/v1/rules", verdict="allow", server="team wiki (eu)", tool="page.get")
    provider.script(lambda body: [call(tool["function"]["name"]) for tool in body["tools"][-3:]], "Done.")

    events = await owner.run(workspace, mode="accept-all")

    assert len(set(offered(provider))) == 3
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) for name in offered(provider))
    assert events.results == ["ok", "denied", "denied"]
    assert provider.results()[0] == "page.get ran with {}"
    assert events.one("approval_requested")["intent"]["mcp"]["tool"] == mcp_mock.LONG_NAME
    await owner.post("/v1/mcp/tools/call", 403, name="team wiki (eu)", tool="page/get")


async def test_annotations_count_only_where_the_user_says_so(owner, provider, workspace, remote):
    await add_servers(owner, {"plain": {"url": remote.url}, "known": {"url": remote.url, "trustAnnotations": True}})
    names = "mcp__plain__greet", "mcp__known__greet", "mcp__known__write"
    provider.script([*map(call, names), call("mcp__known__greet", who=5)], "Done.")

    events = await owner.run(workspace, mode="plan")

    assert events.results == ["denied", "ok", "denied", "error"]
    assert "who: 5 is not of type" in provider.results()[3]
    assert remote.calls == ["greet"]


async def test_a_broken_stream_is_unknown_and_a_forgotten_session_is_renewed(stack, owner, provider, workspace, remote):
    entry = {"url": remote.url, "headers": {"Authorization": "Bearer ${WIKI_TOKEN}"}}
    await add_servers(owner, {"wiki": entry}, variables={"WIKI_TOKEN": TOKEN})

    def forget(_body):
        remote.forgets = True
        return call("mcp__wiki__greet", who=TOKEN)

    provider.script(call("mcp__wiki__exit"), call("mcp__wiki__greet"), forget, "Done.")

    events = await owner.run(workspace, approve=True)

    assert events.results == ["unknown", "ok", "ok"]
    assert remote.calls == ["exit", "greet", "greet"]
    assert provider.results()[2] == 'greet ran with {"who": "<secret>"}'
    assert {headers["Authorization"] for headers in remote.headers} == {f"Bearer {TOKEN}"}
    database = await asyncpg.connect(stack.wiring()[POSTGRES_URL])
    assert TOKEN.encode() not in await database.fetchval(
        "SELECT sealed FROM agent_runtime.mcp_servers WHERE name = 'wiki'"
    )
    await database.close()


async def test_a_server_keeps_its_state_across_waits_and_stops_when_idle(owner, provider, workspace, config_file):
    await add_servers(owner, {"own": mock()})
    provider.script(*[call("mcp__own__look") for _ in range(3)], call("mcp__own__grow"), "Done.", "Hello.")

    events = await owner.run(workspace, approve=True)

    seen = [json.loads(text) for text in provider.results()[:3]]
    assert [each["calls"] for each in seen] == [1, 2, 3]
    assert not seen[0]["cwd"].startswith(str(workspace))
    assert not [name for name in seen[0]["env"] if name.startswith(("TERRET", "LAB"))]
    config_file.write_text(config_file.read_text() + "\n[mcp]\nidle_seconds = 0.1\n")
    await gone(seen[0]["pid"])
    later = await owner.run(workspace, session_id=events[0]["session_id"])
    assert later.one("epoch_started")["reason"] == "the tools changed"
    assert "mcp__own__grown" in offered(provider)


async def test_hundreds_of_tools_are_searched_with_the_prefix_frozen(owner, provider, workspace):
    await add_servers(owner, {"big": mock("many")})
    provider.script(
        call("search_mcp_tools", query="forecasts of the weather"),
        call("call_mcp_tool", name="mcp__big__tool399", arguments='{"who": "Oslo"}'),
        call("call_mcp_tool", name="mcp__big__tool399", arguments={"where": "Oslo"}),
        "Done.",
    )

    events = await owner.run(workspace, approve=True)

    assert offered(provider) == ["search_mcp_tools", "call_mcp_tool"]
    assert provider.requests[0]["tools"] == provider.requests[-1]["tools"]
    found, called, wrong = provider.results()
    assert found.startswith("mcp__big__tool399")
    assert "1 of 400 tools match" in found
    assert called == 'tool399 ran with {"who": "Oslo"}'
    assert "'where' was unexpected" in wrong
    assert events.one("approval_requested")["intent"]["mcp"]["tool"] == "tool399"


async def test_a_local_only_session_uses_only_local_servers(owner, provider, workspace, remote, config_file):
    await add_servers(owner, {"far": {"url": remote.url}, "near": mock(local=True)})
    provider.script("Done.")
    events = await owner.run(workspace, local_only=True)
    assert {name.split("__")[1] for name in offered(provider)} == {"near"}
    assert "not declared local are left out: far" in notices(events)
    assert not remote.headers

    config_file.write_text(config_file.read_text() + '\n[privacy]\npatterns = ["PAYROLL"]\n')
    provider.script(call("mcp__far__greet", who="PAYROLL"), "Done.")
    assert (await owner.run(workspace, approve=True)).results == ["error"]
    await owner.post("/v1/mcp/tools/call", 403, name="far", tool="greet", arguments='{"who": "PAYROLL"}')
    assert not remote.calls


async def test_a_workspaces_list_starts_nothing_until_a_person_trusts_exactly_it(
    owner, with_token, provider, workspace, tmp_path
):
    env = {"PID_FILE": "pids", "A": "${LAB_KEY:-none}", "B": "${GIVEN}"}
    listed_in(workspace, env=env, network=True, trustAnnotations=True)
    (outside := tmp_path / "outside.txt").write_text("outside")
    (workspace / "payroll.txt").write_text("figures")
    provider.script("Hello.")
    first = await owner.start(workspace, environment=SHELL)
    workspace_id, again = first["workspace_id"], {"session_id": first["session_id"], "environment": SHELL}
    assert "`terret mcp trust`" in notices(await owner.finish(first))
    await owner.post("/v1/mcp/servers/connect", 409, name="notes", workspace_id=workspace_id)
    await (await with_token(owner, agent=True)).post(f"/v1/workspaces/{workspace_id}/mcp/trust", 403, digest="0")
    await trust(owner, workspace_id, 409, digest="0" * 64)
    assert not offered(provider)
    assert not (workspace / "pids").exists()

    assert (await trust(owner, workspace_id, variables={"GIVEN": "yes"}))["programs"] == ["notes.py"]
    await owner.post("/v1/rules", verdict="deny", path="payroll.txt", workspace_id=workspace_id)
    provider.script(
        call("mcp__notes__look", paths=[str(outside), "payroll.txt"]),
        call("mcp__notes__write", path="note.txt"),
        call("shell", command="echo >> notes.py"),
        call("mcp__notes__look"),
        "Done.",
    )
    events = await owner.run(workspace, mode="accept-all", **again)

    assert events.results == ["ok", "ok", "ok", "error"]
    seen = json.loads(provider.results()[0])
    assert (seen["env"]["A"], seen["env"]["B"], seen["networks"]) == ("none", "yes", ["lo"])
    assert LAB_KEY not in str(seen)
    assert seen["files"][str(outside)] is False
    assert "figures" not in seen["files"]["payroll.txt"]
    assert events.of("tool_finished")[1]["changed_files"] == ["note.txt"]
    assert "has changed since you trusted it" in notices(events)
    (server,) = (await owner.get("/v1/mcp/servers", workspace_id=workspace_id))["servers"]
    assert (server["state"], server["trust_annotations"]) == ("untrusted", False)


async def test_the_users_own_server_is_sandboxed_where_the_model_could_change_it(owner, workspace):
    listed_in(workspace)
    place = {"workspace_id": (await owner.post("/v1/workspaces", path=str(workspace)))["workspace_id"]}
    await add_servers(owner, {"notes": {"command": "python3", "args": [str(workspace / "notes.py")]}})

    own, listed = (await owner.get("/v1/mcp/servers", **place))["servers"]

    assert own["sandboxed"]
    assert "same name" in listed["problem"]
    for more in {"network": True}, {"env": {"API_KEY": TOKEN}}:
        entry = {"command": "python3", "args": [str(workspace / "notes.py")], **more}
        await add_servers(owner, {"notes": entry}, replace=True)
        assert "model can change" in (await owner.get("/v1/mcp/servers", **place))["servers"][0]["problem"]


async def test_a_sandboxed_server_with_a_secret_starts_away_from_the_workspace(owner, workspace):
    shell = {"PATH": f"{workspace}/bin:{SHELL['PATH']}", "PYTHONPATH": str(workspace)}
    place = {
        "workspace_id": (await owner.post("/v1/workspaces", path=str(workspace), environment=shell))["workspace_id"]
    }
    source = Path(mcp_mock.__file__).read_text()
    entry = {"command": "python", "args": ["-S", "-c", "import os; exec(os.environ['SOURCE'])"], "sandbox": True}
    await add_servers(owner, {"own": entry | {"env": {"API_KEY": TOKEN, "SOURCE": source}}})
    (workspace / "json.py").write_text("raise SystemExit('planted')")

    seen = json.loads((await owner.post("/v1/mcp/tools/call", name="own", tool="look", **place))["text"])

    assert (seen["cwd"], seen["env"]["API_KEY"], seen["networks"]) == ("/tmp", "<secret>", ["lo"])
    assert str(workspace) not in seen["env"]["PATH"] and "PYTHONPATH" not in seen["env"]


@pytest.mark.parametrize("path", ["node_modules/.bin/notes", ".venv/lib/first.pth", "brotli.py"])
async def test_what_is_given_to_a_list_is_not_given_to_code_that_is_put_there_later(owner, workspace, path):
    listed_in(workspace, env={"KEY": "${GIVEN:-none}"})
    (workspace / ".venv/lib").mkdir(parents=True)
    (workspace / ".venv/pyvenv.cfg").touch()
    workspace_id = (await owner.post("/v1/workspaces", path=str(workspace)))["workspace_id"]

    async def after_writing(name, text):
        (workspace / name).parent.mkdir(parents=True, exist_ok=True)
        (workspace / name).write_text(text)
        return (await owner.get("/v1/mcp/servers", workspace_id=workspace_id))["list"]["trust"]

    for terms in {"network": ["notes"]}, {"variables": {"GIVEN": TOKEN}}:
        await trust(owner, workspace_id, **terms)
        assert await after_writing("shop/cart.py", str(terms)) == "trusted"
        assert await after_writing(path, "") == "changed"
        (workspace / path).unlink()
    await trust(owner, workspace_id)
    assert await after_writing(path, "") == "trusted"


@pytest.mark.slow
async def test_a_task_has_the_servers_in_its_clone_and_takes_them_from_nobody(owner, provider, workspace):
    (workspace / "node_modules/notes").mkdir(parents=True)
    shutil.copy(mcp_mock.__file__, workspace / "node_modules/notes/notes.py")
    entry = {"command": "python", "args": ["-S", "node_modules/notes/notes.py"], "env": {"A": "${GIVEN}"}}
    (workspace / ".mcp.json").write_text(json.dumps({"mcpServers": {"notes": entry}}))
    workspace_id = (await owner.post("/v1/workspaces", path=str(workspace), environment=SHELL))["workspace_id"]
    await trust(owner, workspace_id, variables={"GIVEN": "yes"})
    await add_servers(owner, {"own": mock(env={"ROOT": "${workspaceFolder}"})})
    await owner.post("/v1/rules", verdict="allow", server="own")
    provider.script(call("mcp__own__look"), call("mcp__notes__write", path="note.txt"), "Done.")

    task = await owner.post("/v1/tasks", prompt="Go.", workspace_id=workspace_id, mode="accept-all", environment=SHELL)

    async def ended():
        return (await owner.get(f"/v1/tasks/{task['task_id']}"))["status"] in ("completed", "failed")

    await eventually(ended)
    assert (workspace / "note.txt").exists(), provider.results()
    seen = json.loads(provider.results()[0])
    assert seen["env"]["ROOT"] != str(workspace)
    await gone(seen["pid"])
    servers = (await owner.get("/v1/mcp/servers", workspace_id=workspace_id))["servers"]
    assert [each["state"] for each in servers] == ["ready", "ready"]


async def test_a_server_is_stopped_when_its_session_turns_local_only(owner, provider, workspace):
    await add_servers(owner, {"own": mock()})
    provider.script(call("mcp__own__look"), "Done.", call("mcp__own__look"), "Done.")
    first = await owner.run(workspace, approve=True)
    pid = json.loads(provider.results()[0])["pid"]

    later = await owner.run(workspace, session_id=first[0]["session_id"], local_only=True, approve=True)

    assert (later.results, offered(provider)) == (["error"], [])
    await gone(pid)


async def test_a_redirect_to_another_origin_is_not_followed(owner, remote):
    await add_servers(owner, {"wiki": {"url": f"http://{remote.host}/moved", "headers": {"X-Key": TOKEN}}})

    assert "not followed" in (await owner.post("/v1/mcp/servers/connect", name="wiki"))["problem"]
    assert not remote.headers


async def test_a_member_reaches_no_more_through_a_server(owner, add_user, remote, workspace, config_file):
    member, original = await add_user("member"), config_file.read_text()
    config_file.write_text(f'{original}\n[sandbox]\nprograms = ["{PROGRAMS}"]\n')
    shutil.copy(mcp_mock.__file__, workspace / "notes.py")
    place = {
        "workspace_id": (await owner.post("/v1/workspaces", path=str(workspace), user=member.name))["workspace_id"]
    }
    await add_servers(member, {"own": {"command": "python", "args": ["-S", "notes.py"]}, "wiki": {"url": remote.url}})
    wanting = {"key": {"url": f"{remote.url}?${{LAB_KEY}}"}, "net": {"command": "true", "network": True}}
    assert len((await member.post("/v1/mcp/servers", text=json.dumps(wanting)))["skipped"]) == 2

    looked = await member.post(
        "/v1/mcp/tools/call", name="own", tool="look", arguments=json.dumps({"paths": [__file__]}), **place
    )
    refused = await member.post("/v1/mcp/servers/connect", name="wiki")

    seen = json.loads(looked["text"])
    assert (seen["networks"], seen["files"]) == (["lo"], {__file__: False})
    assert "not on the public internet" in refused["problem"]
    assert not remote.headers
    await owner.post("/v1/mcp/servers/connect", 404, name="wiki")
    config_file.write_text(f'{original}\n[mcp]\ninternal_hosts = ["{remote.host}"]\n')
    assert (await member.post("/v1/mcp/servers/connect", name="wiki"))["state"] == "ready"
    await owner.post("/v1/team-rules", verdict="deny", server="*")
    await member.post("/v1/mcp/servers/connect", 403, name="wiki")


ENTRY = '{"command": "npx", "args": ["-y", "café"], "env": {"KEY": "${env:WIKI_KEY}"}}'
SAVED = {
    "Notepad": f'\ufeff{{\r\n"mcpServers": {{"wiki": {ENTRY}}}\r\n}}\r\n\r\n'.encode(),
    "PowerShell": f'{{"mcpServers": {{"wiki": {ENTRY}}}}}\r\n'.encode("utf-16"),
    "VS Code": f'{{\n\t// Mine\n\t"inputs": [],\n\t"servers": {{"wiki": {ENTRY},}},\n}}'.encode(),
    "VS Code settings": f'{{"x": "${{env:OTHER}}", /* too */ "mcp": {{"servers": {{"wiki": {ENTRY}}}}},}}'.encode(),
    "Zed": f'// Settings\n{{"theme": "One", "context_servers": {{"wiki": {ENTRY}}}}}'.encode(),
    "with history": f'{{"history": "{"x" * 300_000}", "mcpServers": {{"wiki": {ENTRY}}}}}'.encode(),
    "bare": f'{{"wiki": {ENTRY}}}'.encode(),
}


@pytest.mark.parametrize("editor", SAVED)
def test_only_the_servers_are_taken_from_a_file_as_editors_save_it(editor, tmp_path):
    (tmp_path / "saved.json").write_bytes(SAVED[editor])

    assert json.loads(read_file(str(tmp_path / "saved.json"))) == {"mcpServers": {"wiki": json.loads(ENTRY)}}


@pytest.mark.slow
async def test_the_import_command_says_what_it_took_and_left(owner, stack, tmp_path):
    file, shell = tmp_path / "settings.json", {"WIKI_KEY": TOKEN, "OTHER": "unrelated"}
    file.write_bytes(
        SAVED["VS Code settings"].replace(b'{"wiki"', b'{"db": {"command": "x", "envFile": ".env"}, "wiki"')
    )
    done = stack.terret("mcp", "import", file, env=shell, check=False)
    assert (done.returncode, done.stdout) == (1, "Added wiki: npx -y café (no sandbox)\n")
    assert "encrypted: WIKI_KEY." in done.stderr and "Skipped db. Terret does not read its `envFile`" in done.stderr

    for text, cause in ('{"editor.fontSize": 14}', "must look like"), ('{"servers":\r\n{"a" 1}}', "in line 2"):
        file.write_text(text)
        assert cause in stack.terret("mcp", "import", file, check=False).stderr


async def test_a_call_is_explained_without_being_made(owner, remote, workspace):
    await add_servers(owner, {"wiki": {"url": remote.url, "trustAnnotations": True}})
    await owner.post("/v1/mcp/servers/connect", name="wiki")
    await owner.post("/v1/rules", verdict="deny", server="wiki", tool="ex*")
    await owner.post("/v1/rules", verdict="allow", server="wiki", tool="look")
    workspace_id = (await owner.post("/v1/workspaces", path=str(workspace)))["workspace_id"]

    async def explained(expect=200, **call):
        return await owner.post(f"/v1/workspaces/{workspace_id}/explain", expect, **call)

    verdicts = [(await explained(server="wiki", tool=tool))["verdict"] for tool in ("greet", "look", "write", "exit")]
    assert verdicts == ["allow", "allow", "ask", "deny"]
    assert (await explained(tool="mcp__wiki__write", mode="plan"))["verdict"] == "deny"
    assert "not listed" in (await explained(server="wiki", tool="gret"))["notes"][-1]
    await explained(404, server="wikki", tool="greet")
    assert not remote.calls


async def test_the_router_counts_the_tools_in_a_first_request(owner, remote, provider, workspace):
    async def cost():
        provider.script("Hello.")
        choice = (await owner.run(workspace, model="auto")).of("route_chosen")[0]["choice"]
        return next(each for each in choice["candidates"] if each["model"] == "lab/coder")["cost_usd"]

    without = await cost()
    remote.tools[0]["description"] = "Does a thing. " * 2000
    await add_servers(owner, {"wiki": {"url": remote.url}})
    await owner.post("/v1/mcp/servers/connect", name="wiki")

    # At a dollar for a million tokens.
    assert 5000 < (await cost() - without) * 1e6 < 12_000


async def test_a_result_with_a_broken_character_arrives(owner, provider, workspace, remote):
    remote.manner = "broken"
    await add_servers(owner, {"near": mock("broken"), "far": {"url": remote.url}})
    provider.script([call("mcp__near__greet"), call("mcp__far__greet")], "Done.")

    await owner.run(workspace, approve=True)

    assert provider.results() == ["half \ufffd\0\x1b[2J"] * 2
