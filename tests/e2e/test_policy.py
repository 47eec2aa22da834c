"""Team rules, the highest mode and allowed models, and each way in which a user might get past them."""

import json
import threading

from terret.foundation.following import looks
from tests.agent_runtime.tools.support import until
from tests.support.mining import DRAFT, mined_candidate
from tests.support.provider import Reply, call
from tests.support.skills import add_skills, skill
from tests.support.trials import BUMP, draft, source_run, try_draft


async def register(user, workspace):
    return f"/v1/workspaces/{(await user.post('/v1/workspaces', path=str(workspace)))['workspace_id']}"


async def test_a_team_rule_holds_whatever_a_user_allows(team, add_user, provider, workspace):
    user, member = team.requester, await add_user("member")
    rule = await team.rule("deny", "touch banned")
    await team.rule("deny", path="customers/")
    await team.rule("ask", "touch watched")
    (workspace / "customers").mkdir()
    (workspace / "customers/list").write_text("private names")
    (workspace / ".terret").mkdir()
    (workspace / ".terret/rules.toml").write_text('[[allow]]\ncommand = "touch *"\n')
    await user.post("/v1/rules", verdict="allow", tool="shell")

    await member.post("/v1/team-rules", 403, verdict="allow", tool="shell")
    refusal = await member.request("DELETE", f"/v1/rules/{rule['rule_id']}", 403)
    assert "a team rule, set by owner" in str(refusal)
    assert [(each["team"], each["added_by"]) for each in (await member.get("/v1/rules"))["rules"]] == [
        (True, "owner")
    ] * 3
    await team.admin.post("/v1/team-rules", 400, verdict="deny", command="ls", approvers=1)
    await team.admin.post("/v1/team-rules", 400, verdict="ask", command="ls", approvers=3)

    commands = "touch banned", "name=banned; touch $name", "cat customers/list; touch free", "touch watched"
    provider.script(*(call("shell", command=command) for command in commands), "Done.")
    run = await user.start(workspace, mode="accept-all")
    asked = await user.until(run, "approval_requested")
    url = f"/v1/approvals/{asked['approval_id']}/approve"
    await user.post(url, 400, remember="workspace")
    await user.post(url, arguments='{"command": "touch banned"}')

    assert (await user.finish(run, approve=None)).results == ["denied", "denied", "ok", "denied"]
    plain, hidden, read, edited = provider.results()
    assert all("A team rule, set by owner, says: deny `touch banned`" in text for text in (plain, hidden, edited))
    assert "private names" not in read
    assert {path.name for path in workspace.iterdir()} == {"customers", ".terret", "free"}


async def test_a_skills_allowed_tools_loosen_no_team_rule(team, provider, workspace):
    await add_skills(team.requester, skill("ship", "Ship it.", allowed_tools="Bash(touch:*)"))
    await team.rule("ask", "touch release", approvers=1)
    await team.rule("allow", "mkdir *")
    provider.script(call("shell", command="mkdir made"), call("shell", command="touch release"))
    run = await team.requester.start(workspace, mode="accept-all", skills=["ship"])
    asked = await team.requester.until(run, "approval_requested")
    assert (asked["intent"]["command"], asked["assessment"]["approvers"]) == ("touch release", 1)
    assert not any(workspace.iterdir())


async def test_a_draft_is_written_by_an_allowed_model(team, provider, workspace):
    candidate = await mined_candidate(team.requester, provider, workspace, runs=3)
    await team.limit(allowed_models='["lab/vast"]')
    provider.script(Reply([hold := threading.Event(), DRAFT]))
    await team.requester.post(f"/v1/candidates/{candidate['candidate_id']}/develop")
    await until(lambda: provider.requests)
    # Ends the draft, whose trial would take replies from the next test's script.
    await team.admin.request("PATCH", f"/v1/users/{team.requester.name}", json={"role": "viewer"})
    await team.admin.request("PATCH", f"/v1/users/{team.requester.name}", json={"role": "admin"})
    hold.set()
    assert {request["model"] for request in provider.requests} == {"vast"}


async def test_what_a_person_starts_by_hand_cannot_stand_in_for_approvers(team, provider, workspace):
    user = team.requester
    url = await register(user, workspace)
    (workspace / "payroll").write_text("salaries")
    await team.rule("ask", "touch deployed", approvers=1)
    await team.rule("ask", path="payroll", approvers=2)

    await user.post(f"{url}/check-command", command="touch deployed")
    assert "set by owner, says: ask an approver before" in str(await user.post(f"{url}/checks", 403))
    provider.script("Done.")
    await user.run(workspace, "Read @payroll")
    assert "salaries" not in json.dumps(provider.requests)
    explained = await user.post(f"{url}/explain", command="ls && touch deployed", mode="accept-all")
    assert (explained["verdict"], explained["assessment"]["approvers"]) == ("ask", 1)


async def test_the_highest_mode_binds_new_runs_those_under_way_and_allow_rules(team, provider, workspace):
    user = team.requester
    url = await register(user, workspace)
    await user.post("/v1/rules", verdict="allow", tool="shell")
    await user.post(f"{url}/check-command", command="touch checked", after_runs=True)
    await team.rule("allow", "touch blessed")
    provider.script(
        call("shell", command="touch before"),
        call("ask_user", question="Go on?"),
        call("write_file", path="edited", content=""),
        call("shell", command="touch blessed"),
        call("shell", command="touch after"),
        "Done.",
    )
    run = await user.start(workspace, mode="accept-all")
    await user.until(run, "question_asked")
    await team.limit(highest_mode="accept-edits")
    # A message steers the run, and gives it nothing.
    await user.start(workspace, "Yes.", session_id=run["session_id"], mode="accept-all")

    events = await user.finish(run)
    asked = events.one("approval_requested")
    assert (asked["intent"]["command"], asked["assessment"]["remembers"]) == ("touch after", [])
    assert "An admin has set the highest mode to accept-edits" in asked["reason"]
    async for _ in looks(20):
        if (checks := (await user.get(f"{url}/checks"))["checks"]) and "finished_at" in checks[0]:
            break
    assert "highest mode" in str(checks[0])
    assert {path.name for path in workspace.iterdir()} == {"before", "edited", "blessed"}
    assert [bool(rule["overruled"]) for rule in (await user.get("/v1/rules"))["rules"]] == [False, True]

    fork = await user.post(f"/v1/sessions/{run['session_id']}/fork")
    refusal = await user.post("/v1/runs", 403, prompt="Go.", session_id=fork["session_id"], mode="accept-all")
    assert "An admin has set the highest mode to accept-edits" in str(refusal)
    await user.post(f"/v1/runs/{run['run_id']}/again", 403, mode="accept-all")
    provider.script("Done.")
    again = await user.post(f"/v1/runs/{run['run_id']}/again")
    assert (again["mode"], (await user.finish(again)).status) == ("accept-edits", "completed")

    await team.limit(highest_mode="plan")
    assert (await user.get("/v1/policy"))["barred_modes"] == ["ask", "accept-edits", "accept-all"]
    provider.script(call("shell", command="touch blessed"), "A plan.")
    events = await user.run(workspace)
    assert (events.one("run_started")["mode"], events.results) == ("plan", ["denied"])
    await user.post(f"{url}/checks", 403)


async def test_no_trial_runs_below_accept_all(team, provider, workspace):
    run = await source_run(team.requester, provider, workspace, BUMP)
    await team.limit(highest_mode="accept-edits")
    provider.script()
    trial = await try_draft(team.requester, draft(BUMP), run)
    assert "An admin has set the highest mode to accept-edits" in str(trial)
    assert not provider.requests


async def test_an_agents_token_cannot_steer_a_run_in_a_freer_mode(team, with_token, provider, workspace):
    provider.script(call("ask_user", question="Which?"))
    run = await team.requester.start(workspace, mode="accept-all")
    await team.requester.until(run, "question_asked")
    agent = await with_token(team.requester, agent=True)
    refusal = await agent.post("/v1/runs", 409, prompt="Remove it all.", session_id=run["session_id"])
    assert "in accept-all mode and not ask" in str(refusal)


async def test_no_call_reaches_a_model_that_is_not_allowed(team, provider, workspace):
    user = team.requester
    provider.script("Done.")
    earlier = (await user.run(workspace, model="far/big"))[0]
    await team.limit(allowed_models='["FAR/*", "*/vast"]')
    provider.script(call("ask_user", question="Go on?"), "Done.")
    run = await user.start(workspace, model="auto")
    first = (await user.until(run, "route_chosen"))["model"]
    await user.until(run, "question_asked")
    assert first in ("far/big", "lab/vast")

    await team.limit(allowed_models='["lab/narrow"]')
    await user.post(f"/v1/runs/{run['run_id']}/answer", text="Yes.")
    assert (await user.finish(run)).status == "completed"
    assert provider.requests[-1]["model"] == "narrow"

    # Neither the session's own model nor the default, which is lab/coder, is used.
    provider.script("A summary.", "Done.", "Hello.")
    await user.finish(await user.post(f"/v1/sessions/{earlier['session_id']}/compact"))
    await user.run(workspace, session_id=earlier["session_id"])
    chat = {"messages": [{"role": "user", "content": "Hi."}]}
    await user.post("/v1/chat/completions", model="auto", **chat)
    for name in "far/big", "big":
        refusal = await user.post("/v1/chat/completions", 403, model=name, **chat)
        assert "An admin has not allowed the model far/big" in refusal["error"]["message"]
    again = await user.finish(await user.post(f"/v1/runs/{earlier['run_id']}/again"))
    assert "An admin has not allowed the model far/big" in again.one("run_finished")["error"]
    assert {request["model"] for request in provider.requests} == {"narrow"}

    listed = await user.get("/v1/catalog/models")
    assert ([model["name"] for model in listed["models"]], listed["barred"]) == (["lab/narrow"], 4)
    assert [each["id"] for each in (await user.get("/v1/models"))["data"] if "/" in each["id"]] == ["lab/narrow"]
    route = await user.post("/v1/route", prompt="Fix the bug.")
    assert (route["model"], len(route["rejected"])) == ("lab/narrow", 4)
    assert all("An admin has not allowed it" in each["reason"] for each in route["rejected"])

    await team.limit(allowed_models='["nowhere/*"]')
    assert "Ask an admin to allow one." in str(await user.post("/v1/route", 403, prompt="Fix the bug."))
    await team.admin.post("/v1/settings", 400, values={"policy.allowed_models": '["coder"]'})
