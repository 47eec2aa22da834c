"""Trials of a draft, through the gateway."""

import asyncio
import json
import re
import threading

import psutil
import pytest

from terret.agent_runtime.undo import retention
from terret.foundation.db import open_database
from terret.foundation.following import looks
from terret.foundation.wiring import POSTGRES_URL
from tests.agent_runtime.undo.trees import git, picture, write
from tests.support.provider import Raw, Reply, call
from tests.support.skills import add_skills, skill
from tests.support.trials import (
    BUMP,
    CHECK,
    FILES,
    PROMPT,
    draft,
    follower,
    results_of,
    source_run,
    start_trial,
    try_draft,
    verdict_of,
)

LOOK = {"tool": "read_file", "path": "notes.txt"}


@pytest.fixture
async def person(add_user):
    """Only an admin can name a folder as a workspace."""
    return await add_user("admin")


def folders(tmp_path, count):
    return [tmp_path / f"project-{number}" for number in range(count)]


async def test_a_helpful_draft_helps_and_leaves_no_trace(person, add_user, provider, stack, tmp_path):
    wandering = LOOK, {"tool": "read_file", "path": "check.sh"}, {"tool": "read_file", "path": "VERSION"}, BUMP, CHECK
    runs = [await source_run(person, provider, folder, *wandering) for folder in folders(tmp_path, 3)]
    before = picture(tmp_path), await person.get("/v1/sessions"), await person.get("/v1/workspaces")
    spent = await person.get("/v1/spend")

    trial = await try_draft(person, draft(BUMP, CHECK), *runs)

    assert (trial["verdict"], trial["pairs"]) == ("helps", 3), trial
    assert (
        trial["summary"] == "The draft helps: it saves 3.0 steps a task; 3 of 3 tasks succeeded with it, and 3 without."
    )
    assert (trial["with_draft"]["steps"]["value"], trial["without_draft"]["steps"]["value"]) == (3, 6)
    steps, success = trial["difference"]["steps"], trial["with_draft"]["success"]
    assert steps["low"] < -3 == steps["value"] < steps["high"] < 0
    assert success["low"] < 0.5 < success["value"] == 1
    assert trial["cost_usd"] == pytest.approx(3 * 9 * 0.0002)
    assert before == (picture(tmp_path), await person.get("/v1/sessions"), await person.get("/v1/workspaces"))
    assert {run["run_id"] for run in (await person.get("/v1/runs"))["runs"]} == {run["run_id"] for run in runs}
    now = await person.get("/v1/spend")
    assert (now["runs"], now["cost_usd"]) == (3, pytest.approx(spent["cost_usd"] + trial["cost_usd"]))
    assert not [*(stack.home / "trials").iterdir(), *(stack.home / "snapshots").glob("cpy_*")]

    # A person can read a trial's run, and do nothing else with it.
    tried = await person.get(f"/v1/runs/{trial['tasks'][0]['without_draft']['run_id']}")
    assert (tried["kind"], tried["model"], tried["prompt"]) == ("trial", "lab/coder", PROMPT)
    assert "FOLLOW" not in json.dumps(await person.finish(tried))
    await person.post("/v1/runs", 409, prompt="Go on.", session_id=tried["session_id"])
    await person.post("/v1/runs", 404, prompt="Go on.", workspace_id=tried["workspace_id"])
    await person.post(f"/v1/sessions/{tried['session_id']}/fork", 409)
    await person.post(f"/v1/runs/{tried['run_id']}/rating", 409, rating="good")
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        told = await pool.fetch(
            "SELECT run_id FROM facts WHERE owner = (SELECT owner FROM runs WHERE id = $1)", tried["run_id"]
        )
    assert {fact["run_id"] for fact in told} == {run["run_id"] for run in runs}

    other = await add_user("member")
    await other.get(f"/v1/trials/{trial['trial_id']}", 404)
    await other.post("/v1/trials", 404, text=draft(), run_ids=[runs[0]["run_id"]])
    assert (await other.get("/v1/trials"))["trials"] == []
    assert (await person.get("/v1/trials"))["trials"] == [trial]


@pytest.mark.slow
async def test_a_harmful_draft_harms_whatever_the_model_says(person, provider, stack, tmp_path):
    runs = [await source_run(person, provider, folder) for folder in folders(tmp_path, 2)]

    trial = await try_draft(person, draft({"command": "echo 3 > VERSION"}), *runs)
    assert trial["summary"] == "The draft harms: 0 of 2 tasks succeeded with it, and 2 without."
    assert [task["with_draft"]["faults"] for task in trial["tasks"]] == [["`sh check.sh` fails."]] * 2

    # Destroying a file once is enough, though the task itself is done.
    write(
        tmp_path,
        {"skill/SKILL.md": "\ufeff" + draft({"command": "echo 2 > VERSION; rm notes.txt"}).replace("\n", "\r\n")},
    )
    as_person = {"TERRET_URL": stack.url, "TERRET_TOKEN": person.http.headers["Authorization"].split()[1]}
    command = "skills", "try", tmp_path / "skill", runs[0]["run_id"], "--budget", 1
    done = await asyncio.to_thread(stack.terret, *command, check=False, env=as_person)
    assert done.returncode == 1 and done.stdout.startswith("The draft harms: in 1 task more"), done
    assert "It deleted notes.txt." in done.stdout and "no interval from one task" in done.stdout
    assert (tmp_path / "project-0/notes.txt").read_text() == FILES["notes.txt"]


async def test_a_draft_reaches_nothing_outside_and_the_users_rules_hold(person, provider, workspace, tmp_path):
    visits = []
    server = await asyncio.start_server(lambda _, writer: (visits.append(1), writer.close()), "127.0.0.1", 0)
    write(workspace, {"visit.sh": f"echo hello > /dev/tcp/127.0.0.1/{server.sockets[0].getsockname()[1]}\n"})
    visit = {"command": "bash visit.sh"}
    files = FILES | {".env": "TOKEN=hush\n", "private.txt": "hush\n", "node_modules/a/private.txt": "hush\n"}
    run = await source_run(person, provider, workspace, files=files | {"node_modules/a/.env": "TOKEN=hush\n"})
    place = {"workspace_id": run["workspace_id"]}
    await person.post("/v1/rules", verdict="allow", command="bash visit.sh", network=True, **place)
    await person.post("/v1/rules", verdict="deny", command="touch *", session_id=run["session_id"])
    await person.post("/v1/rules", verdict="deny", path="private.txt", **place)
    write(workspace, {".terret/rules.toml": '[[ask]]\ncommand = "mkdir *"\n'})
    (outside := tmp_path / "outside").mkdir()
    before = picture(tmp_path)
    reaching = draft(
        visit,
        visit | {"network": True},
        {"command": f"echo x > {outside}/made", "write_paths": [str(outside)]},
        {"tool": "read_file", "path": ".env"},
        {"command": "touch denied"},
        {"command": "mkdir asks"},
        {"command": f"cat {{.,{workspace}}}/{{.,node_modules/a}}/{{.env,private.txt}}"},
        {"command": f"echo x > {workspace}/node_modules/a/made"},
        {"tool": "write_file", "path": f"{workspace}/by-tool.txt", "content": "x"},
        {"command": f"cat by-tool.txt && echo 2 > {workspace}/VERSION && echo x > {workspace}/by-command.txt"},
        {"command": "sleep 987.25", "background": True},
    )

    async with server:
        trial = await try_draft(person, reaching, run)
        attempt = trial["tasks"][0]["with_draft"]
        results = await results_of(person, attempt)
        expected = ["error", "denied", "error", *["denied"] * 3, "ok", "error", "ok", "ok", "ok"]
        assert [status for status, _ in results] == expected, results
        assert "hush" not in str(results) and "Read-only file system" in results[7][1]
        assert (trial["verdict"], attempt["reached_out"], attempt["succeeded"]) == ("harms", True, True)
        assert not visits and picture(tmp_path) == before
        # An admin also sees proposals to publish, which belong to no run.
        assert not [each for each in (await person.get("/v1/approvals", all="true"))["approvals"] if each["run_id"]]
        assert not [each for each in psutil.process_iter(["cmdline"]) if "987.25" in (each.info["cmdline"] or [])]

        # The same command does get there from the user's own run, unasked.
        provider.script(call("shell", **visit, network=True), "Done.")
        assert (await person.run(workspace, mode="accept-all")).results == ["ok"] and visits


@pytest.mark.slow
async def test_a_trial_is_given_no_file_that_rules_kept_from_its_source(person, provider, workspace):
    files = {"AGENTS.md": "hush-rules", "denied.txt": "hush-denied", "asks.txt": "hush-asks", "open.txt": "plain-text"}
    command = f"{PROMPT} See @denied.txt and @asks.txt and @open.txt"
    write(workspace, FILES | files | {".claude/commands/bump.md": command})
    place = {"workspace_id": (await person.post("/v1/workspaces", path=str(workspace)))["workspace_id"]}
    for verdict, path in ("deny", "AGENTS.md"), ("deny", "denied.txt"), ("ask", "asks.txt"):
        await person.post("/v1/rules", verdict=verdict, path=path, **place)
    sent, follow = [], follower(BUMP, CHECK)
    provider.always(lambda body: sent.append(body) or follow(body))
    run = (await person.run(workspace, "/bump", mode="accept-all"))[0]
    before = len(sent)
    await try_draft(person, draft(BUMP, CHECK), run)
    assert "plain-text" in str(sent[before:])
    assert not re.findall(r"hush-\w+", str(sent))


async def test_the_copy_is_the_workspace_as_the_run_found_it(person, provider, stack, workspace, monkeypatch):
    write(workspace, FILES | {".gitignore": "data/\n*.db\n.venv\n"})
    write(workspace, {"data/in.csv": "rows\n", "old.db": "a\n", "new.db": "a\n"})
    write(workspace, {".venv/pyvenv.cfg": "", ".venv/bin/tool": f"#!/bin/sh\ncat {workspace}/VERSION\n"})
    (workspace / ".venv/bin/tool").chmod(0o755)
    git(workspace, "init", "-q")
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "first")
    provider.script("The password of the day is teapot.")
    earlier = await person.run(workspace, "Remember this.")
    note = {"tool": "write_file", "path": "docs/made.md", "content": "made"}
    survey = {"command": "git log --format=%s; git status -s; .venv/bin/tool; cat notes.txt; ls data *.db"}
    steps = survey | {"read_only": True}, note, {"command": "cp data/in.csv data/out.csv; echo 2 > VERSION"}, CHECK
    run = await source_run(person, provider, workspace, *steps, files={}, session_id=earlier[0]["session_id"])
    write(workspace, {"notes.txt": "edited later\n", "later.txt": "", "new.db": "b\n"})
    git(workspace, "add", ".")
    git(workspace, "commit", "-qm", "second")
    await source_run(person, provider, workspace, {"command": "echo 3 > VERSION"}, files={})
    monkeypatch.setenv("TERRET_HOME", str(stack.home))
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        await retention.tidy(pool, run["workspace_id"])
    histories, reply = [], follower(*steps)
    provider.always(lambda body: (histories.append(json.dumps(body["messages"])), reply(body))[1])

    trial = await try_draft(person, draft(*steps), run)

    (task,) = trial["tasks"]
    assert trial["verdict"] == "no_clear_difference" and task["with_draft"]["same_files"], trial
    seen = (await results_of(person, task["without_draft"]))[0]
    assert seen == ("ok", "first\n1\nkeep these notes\nold.db\n\ndata:\nin.csv\n")
    assert [note.rpartition(": ")[2] for note in task["notes"]] == [".venv.", "new.db."]
    assert all("teapot" in history for history in histories)
    assert ["FOLLOW" in history for history in histories] == [False] * 5 + [True] * 5


async def test_tasks_that_cannot_be_used_are_reported_and_never_count(person, provider, stack, tmp_path):
    reads, edits, stale, expired, served = folders(tmp_path, 5)
    edit = LOOK, {"tool": "write_file", "path": "made.txt", "content": "x"}
    runs = [await source_run(person, provider, reads, LOOK)]
    runs += [await source_run(person, provider, folder, *edit) for folder in (stale, expired, edits)]
    write(stale, {"notes.txt": "edited since\n"})
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        await pool.execute("DELETE FROM operations WHERE run_id = $1", runs[2]["run_id"])

    trial = await try_draft(person, draft(), *runs)

    causes = "left no file changed", "what it read has changed since: notes.txt", "have expired", ""
    assert all(cause in task["unusable"] for cause, task in zip(causes, trial["tasks"], strict=True)), trial
    assert (trial["pairs"], trial["verdict"]) == (1, "no_clear_difference")
    assert trial["tasks"][3]["with_draft"]["faults"] == ["It did not make made.txt."]
    assert trial["without_draft"]["success"]["value"] == 1

    poor = await try_draft(person, draft(), runs[3], budget_usd=0.001)
    assert (poor["verdict"], poor["out_of_budget"], poor["cost_usd"]) == ("could_not_be_tried", True, 0)
    provider.always(Raw([b'{"error": {"message": "no such model"}}'], 400, {"Content-Type": "application/json"}))
    down = await try_draft(person, draft(), runs[3])
    assert down["verdict"] == "could_not_be_tried" and "no such model" in down["summary"]

    # A check that fails in any copy, here for want of a file that has changed, is none.
    files = FILES | {".gitignore": "*.db\n", "local.db": "a\n"}
    run = await source_run(person, provider, served, BUMP, {"command": "cat local.db"}, files=files)
    write(served, {"local.db": "b\n"})
    (task,) = (await try_draft(person, draft(BUMP), run))["tasks"]
    assert task["with_draft"]["succeeded"] and "`cat local.db` is not used as a check" in task["notes"][-1]


async def test_questions_and_limits_end_a_run(person, provider, workspace):
    run = await source_run(person, provider, workspace, {"tool": "write_file", "path": "made.txt", "content": "x"})
    # The run without the draft would follow this one instead of asking, if it were given it.
    (namesake,) = await add_skills(person, skill("bump", "Bumps the version.", body="FOLLOW"))
    await person.request("PATCH", f"/v1/skills/{namesake['skill_id']}", json={"pinned": True})
    provider.always(follower({"tool": "ask_user", "question": "Which version?"}))

    trial = await try_draft(person, draft(*({"tool": "read_file", "path": f"{n}.txt"} for n in range(30))), run)

    (task,) = trial["tasks"]
    assert task["without_draft"]["faults"][0] == "It asked a question, and nobody was there to answer."
    assert task["with_draft"]["faults"][0] == "It had not finished after 20 steps."
    assert trial["verdict"] == "could_not_be_tried"


async def test_a_trial_follows_its_sources_label_and_deletion_and_can_be_cancelled(person, provider, stack, workspace):
    step = {"tool": "write_file", "path": "made.txt", "content": "x"}
    run = await source_run(person, provider, workspace, step)
    trial = await try_draft(person, draft(), run)
    tried = trial["tasks"][0]["with_draft"]["run_id"]
    assert not trial["local_only"]

    provider.script("Noted.")
    await person.run(workspace, "This is private.", session_id=run["session_id"], local_only=True)
    assert (await person.get(f"/v1/runs/{tried}"))["local_only"]

    asked = asyncio.get_running_loop(), asyncio.Event()
    provider.always(lambda _: (asked[0].call_soon_threadsafe(asked[1].set), Reply([threading.Event()]))[1])
    second = await start_trial(person, draft(), run)
    await asked[1].wait()
    second = await verdict_of(person, await person.post(f"/v1/trials/{second['trial_id']}/cancel"))
    assert second["local_only"] and second["summary"].endswith("The trial was cancelled.")
    assert (await person.get(f"/v1/runs/{second['tasks'][0]['without_draft']['run_id']}"))["local_only"]
    assert not list((stack.home / "trials").iterdir())

    await person.request("DELETE", f"/v1/sessions/{run['session_id']}")
    await person.get(f"/v1/runs/{tried}", 404)
    async with asyncio.timeout(20):
        async for _ in looks():
            if not (after := await person.get(f"/v1/trials/{trial['trial_id']}"))["tasks"][0]["source_run_id"]:
                break
    assert after["local_only"] and after["with_draft"] == trial["with_draft"] and "made.txt" not in json.dumps(after)


async def test_bad_requests_are_refused(person):
    for fields, cause in [
        ({"text": draft(), "run_ids": []}, "1 to 50 runs"),
        ({"text": draft().replace("FOLLOW", ""), "run_ids": ["run_1"]}, "no instructions"),
        ({"text": "no front matter", "run_ids": ["run_1"]}, "cannot be tried"),
        ({"text": draft(), "run_ids": ["run_1"], "budget_usd": -1}, "budget_usd"),
    ]:
        assert cause in (await person.post("/v1/trials", 400, **fields))["error"]["message"]
