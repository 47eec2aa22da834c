"""Rules: stored, remembered, and in the workspace's own file."""

import json

import pytest

from tests.agent_runtime.tools.support import SECRET, git, make_repository, put
from tests.support.provider import call


async def add_rule(user, workspace, verdict, **fields):
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    return await user.post("/v1/rules", verdict=verdict, workspace_id=workspace_id, **fields)


def shell(*commands):
    return [call("shell", command=command) for command in commands]


async def test_a_rule_for_the_first_command_does_not_cover_the_rest(user, provider, workspace):
    await add_rule(user, workspace, "allow", command="ls *")
    provider.script(
        *shell("ls -l", "ls && touch m", "ls; touch m", "ls $(touch m)", "ls > m", "ls\ntouch m", "ls ("), "."
    )

    events = await user.run(workspace)

    assert events.results == ["ok"] + ["denied"] * 6
    assert len(events.of("approval_requested")) == 6
    assert not list(workspace.iterdir())


async def test_a_git_grant_is_remembered_for_the_workspace(user, provider, workspace):
    make_repository(workspace, {"a": ""})
    git(workspace, "config", "user.name", "Tester")
    git(workspace, "config", "user.email", "tester@example.com")
    provider.script(*shell("git commit --allow-empty -m One"), ".", *shell("git commit --allow-empty -m Two"), ".")
    run = await user.start(workspace)
    asked = await user.until(run, "approval_requested")
    assert asked["assessment"]["remembers"] == ["allow `git commit *` with git"]

    await user.post(f"/v1/approvals/{asked['approval_id']}/approve", remember="workspace")
    await user.finish(run, approve=None)

    assert (await user.run(workspace)).results == ["ok"]
    assert git(workspace, "log", "--format=%s").split() == ["Two", "One", "First"]


async def test_a_sessions_rules_are_its_own_and_go_with_it(user, provider, workspace):
    provider.script(*(call("write_file", path=path, content="x") for path in "aab"), ".")
    run = await user.start(workspace)
    session, asked = run["session_id"], await user.until(run, "approval_requested")
    await user.post(f"/v1/approvals/{asked['approval_id']}/approve", remember="session")
    assert (await user.finish(run, after=asked["seq"])).results == ["ok", "ok", "denied"]
    provider.script(call("write_file", path="a", content="y"), ".")
    assert (await user.run(workspace)).results == ["denied"]

    await user.request("DELETE", f"/v1/sessions/{session}")

    await user.get(f"/v1/approvals/{asked['approval_id']}", expect=404)
    assert session not in str(await user.get("/v1/rules"))
    entries = (await user.get("/v1/audit", session_id=session))["entries"]
    assert [entry["action"] for entry in entries] == [
        "rule.removed",
        "session.deleted",
        "approval.denied",
        "rule.added",
        "approval.approved",
    ]
    assert all(entry["detail"] for entry in entries[2:])


async def test_rules_belong_to_one_user(user, add_user, provider, workspace):
    mine, other = await add_rule(user, workspace, "deny", command="mkdir *"), await add_user("admin")
    await other.post("/v1/rules", verdict="deny", command="touch *")
    await other.post("/v1/rules", expect=404, verdict="allow", tool="shell", workspace_id=mine["workspace_id"])
    await other.request("DELETE", f"/v1/rules/{mine['rule_id']}", expect=404)
    assert [rule["command"] for rule in (await other.get("/v1/rules"))["rules"]] == ["touch *"]

    for who, results in (user, ["ok", "denied"]), (other, ["denied", "ok"]):
        provider.script(*shell("touch a", "env mkdir b"), ".")
        assert (await who.run(workspace, mode="accept-all")).results == results


async def test_a_denied_path_is_reached_by_no_tool(user, provider, workspace):
    make_repository(workspace, {"pay/2024.csv": SECRET, "uv.lock": "kept"})
    (workspace / "link").symlink_to("pay/2024.csv")
    await add_rule(user, workspace, "deny", tool="read", path="pay/")
    await add_rule(user, workspace, "deny", tool="edit", path="*.lock")
    refused = [
        call("read_file", path="link"),
        call("git_blame", path="pay/2024.csv"),
        call("write_file", path="uv.lock", content=""),
    ]
    filtered = [call("grep", pattern="hunter"), call("git_log", patch=True)]
    provider.script(*refused, *filtered, *shell("cat link; git show HEAD; echo > uv.lock"), ".")

    events = await user.run(workspace, mode="accept-all")

    assert events.results == ["denied"] * 3 + ["ok", "ok", "error"]
    assert "deny reading pay/" in provider.results()[0]
    assert SECRET not in str(provider.requests)
    assert (workspace / "uv.lock").read_text() == "kept"


async def test_a_denied_path_is_closed_however_its_accents_are_spelled(user, provider, workspace):
    names = {"caf\xe9/": "cafe\u0301/a", "cre\u0300me*": "cr\xe8me.csv"}
    put(workspace, dict.fromkeys(names.values(), SECRET) | {"open": "plain"})
    for pattern in names:
        await add_rule(user, workspace, "deny", path=pattern)
    provider.script([call("read_file", path=name) for name in names.values()], *shell("grep -rs . ."), ".")

    events = await user.run(workspace, mode="accept-all")

    assert events.results[:2] == ["denied"] * 2 and "open:plain" in provider.results()[2]
    assert SECRET not in str(provider.requests)


async def test_a_local_only_folder_is_so_however_its_accents_are_spelled(user, provider, config_file, tmp_path):
    (folder := tmp_path / "cafe\u0301").mkdir()
    config_file.write_text(f'{config_file.read_text()}\n[privacy]\nworkspaces = ["{tmp_path}/caf\xe9"]\n')
    provider.script(".")
    await user.finish(run := await user.start(folder))
    assert run["local_only"]


async def test_a_path_that_asks_is_read_once_approved(user, provider, workspace):
    put(workspace, {"notes/a": SECRET})
    await add_rule(user, workspace, "ask", path="notes/")
    provider.script(call("grep", pattern="hunter"), call("grep", pattern="hunter", path="notes"), ".")

    (await user.run(workspace, approve=True)).one("approval_requested")

    assert [SECRET in result for result in provider.results()] == [False, True]


async def test_the_workspaces_file_only_tightens_and_stays(user, provider, workspace):
    text = '\ufeff[[deny]]\r\ncommand = "mkdir *"\r\n\r\n[[allow]]\r\ncommand = "touch *"\r\n'
    put(workspace, {".terret/rules.toml": text})
    provider.script(*shell("touch m"), ".")
    assert (await user.run(workspace)).results == ["denied"]
    provider.script(call("write_file", path=".terret/rules.toml", content=""), *shell("rm -r .terret", "mkdir m"), ".")

    events = await user.run(workspace, mode="accept-all")

    assert events.results == ["denied", "error", "denied"]
    assert events.one("approval_requested")["assessment"]["tier"] == "review"
    assert (workspace / ".terret/rules.toml").read_bytes() == text.encode()


async def test_a_rules_file_that_is_a_link_fails_the_run(user, provider, workspace):
    put(workspace, {"elsewhere/rules.toml": ""})
    (workspace / ".terret").symlink_to("elsewhere")
    provider.script(*shell("rm .terret"), ".")

    events = await user.run(workspace, mode="accept-all")

    assert events.status == "failed"
    assert "rules.toml is mended: it is a link" in str(events.one("run_finished"))


@pytest.mark.slow
def test_the_rules_commands(stack, workspace):
    def rules(*arguments, **options):
        return stack.terret("rules", *arguments, cwd=workspace, **options)

    put(workspace, {".terret/rules.toml": '[[allow]]\ntool = "shell"\n[[deny]]\npath = "*.sql"'})
    assert "allow `npm install *` with the network" in rules("add", "allow", "npm install *", "--network").stdout
    assert "top of the workspace" in rules("add", "deny", "--path", workspace / "pay", check=False).stderr
    (rule,) = json.loads(rules("list", "-w", ".", "--json").stdout)

    answer = json.loads(rules("explain", "npm install x && node a.js", "--network", "--json").stdout)
    assert [(part["verdict"], part["rule_id"]) for part in answer["parts"]] == [("allow", rule["rule_id"]), ("ask", "")]
    assert (answer["verdict"], answer["assessment"]["tier"]) == ("ask", "confirm")
    shown = rules("explain", "--tool", "edit_file", "--path", "db/a.sql", "--mode", "accept-all").stdout
    assert "deny reading and changing *.sql" in shown
    assert "can only tighten: allow any command" in shown

    rules("remove", rule["rule_id"])
    assert "There is no rule" in rules("remove", rule["rule_id"], check=False).stderr


async def test_a_failed_edit_tells_nothing_of_a_denied_file(user, provider, workspace):
    (workspace / "customers.txt").write_text("north\nnorth\nsouth\n")
    await add_rule(user, workspace, "deny", path="customers.txt")
    provider.script(
        [call("edit_file", path="customers.txt", old=old, new="x") for old in ("north", "south", "west")], "."
    )

    events = await user.run(workspace, mode="accept-all")

    assert events.results == ["denied"] * 3
    assert len(set(provider.results())) == 1
