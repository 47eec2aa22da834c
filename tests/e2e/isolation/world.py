"""One of each private thing, for one user, with a mark in all that it holds."""

import base64
import io
import json
import subprocess

from PIL import Image

from terret.foundation.db import open_database
from terret.foundation.ids import new_id
from terret.foundation.wiring import POSTGRES_URL
from tests.support.judging import judge
from tests.support.library import file, open_library, until_embedded
from tests.support.offers import Drafts, eventually
from tests.support.provider import call
from tests.support.skills import add_skills, skill, skill_text, write_skill
from tests.support.trials import start_trial, verdict_of

MARK = "qxseven"
# What searches ask for. It is not the mark, since an answer may repeat its question.
WORD = "zeppelin"
TEXT = f"{WORD} {MARK}"


async def small_world(user, provider, folder):
    """A workspace with a session and a run, to give beside another's id."""
    folder.mkdir()
    provider.script("Hello.")
    run = await user.start(folder, "Hello.")
    await user.finish(run)
    return {kind: run[f"{kind}_id"] for kind in ("workspace", "session", "run")}


async def build_world(stack, user, reader, provider, folder):
    """Gives an id for each kind of object, by the name that `refers_to` or a field such as `run_id` has for it.

    What can be shared is shared with `reader` alone.
    """
    _project(folder)
    own, named = await add_skills(user, *(skill(f"{MARK}-{name}", f"Flies a {TEXT}.") for name in ("notes", "named")))
    long = call("shell", command=f"echo {MARK}; seq 30000", read_only=True)
    provider.script(
        long,
        call("write_file", path="report.pdf", content=TEXT),
        call("shell", command=f"echo {MARK}; sleep 600", background=True),
        TEXT,
    )
    Image.new("RGB", (8, 8), "teal").save(picture := io.BytesIO(), "PNG")
    image = {"name": f"{MARK}.png", "data": base64.b64encode(picture.getvalue()).decode()}
    run = await user.start(folder, TEXT, images=[image], skills=[own["name"], named["name"]])
    events = await user.finish(run, approve=True)
    assert events.results == ["ok"] * 3, events.of("tool_finished")
    place = f"/v1/workspaces/{run['workspace_id']}"
    found = [run, own, events.one("run_started")["images"][0], {"call_id": long["id"], "command_id": 1}]
    found.append({"step_id": (await user.get(f"{place}/operations"))["operations"][0]["operation_id"]})
    found.append({"rule_id": (await _rule(user, run))["rule_id"]})
    found.append({"check_id": await _check(user, place)})
    found.append(await _document(stack, user))
    found.append({"report_id": await _report(stack, user, provider, run)})
    found.append(await _feed(stack, user))
    found.append({"task_id": await _task(user, run)})
    found.append(await user.post("/v1/bulletin", text=TEXT, workspace_id=run["workspace_id"]))
    await user.post("/v1/team-context", key=MARK, value=TEXT, workspace_id=run["workspace_id"])
    found.append({"import_id": await _import(user)})
    found.append({"trial_id": (trial := await _trial(user, provider, run))})
    found.append({"candidate_id": await _candidate(stack, user, own, trial)})
    found.append({"workspace_skill_id": (local := await _trusted_skill(user, run))["skill_id"]})
    found.append(await _conflict(stack, user, provider, folder.with_name(f"{MARK}-cloned")))
    found.append({"approval_id": await _waiting(user, provider, folder)})
    found.append((await user.post("/v1/memories", text=TEXT, workspace_id=run["workspace_id"]))["memory"])
    found.append((await user.post("/v1/tokens", name=MARK))["details"])
    found.append(await user.post("/v1/research/novelty", text=TEXT))
    managed = await user.post("/v1/managed-workspaces", name=f"{MARK}-managed")
    found.append({"managed_workspace_id": managed["workspace_id"]})
    # It is only stored. No workspace here has a remote.
    found.append({"host_id": (host := f"{MARK}.invalid")})
    await user.post("/v1/git-credentials", host=host, token=f"{MARK}-0123456789", username=MARK)
    # It is disabled, and so never started.
    await user.post("/v1/mcp/servers", text=json.dumps({"wiki": {"command": MARK, "disabled": True}}))
    await user.post("/v1/agents", text=f"---\nname: reviewer\ndescription: {MARK}\n---\n{TEXT}")
    uses = [{"request": TEXT, "skill": each["name"]} for each in (named, local)]
    await user.post("/v1/imported-skill-uses", uses=uses, workspace_id=run["workspace_id"])
    ids = {name[:-3]: value for each in found[::-1] for name, value in each.items() if name.endswith("_id") and value}
    for kind in "workspace", "session", "run", "skill", "memory":
        await user.post("/v1/shares", users=[reader.name], **{f"{kind}_id": ids[kind]})
    await user.post("/v1/shares", users=[reader.name], workspace_id=managed["workspace_id"])
    return ids | {
        "user": user.name,
        "skill_name": named["name"],
        "other_skill_name": own["name"],
        "workspace_skill_name": local["name"],
        "follow": f"{run['run_id']}:0",
    }


async def clear_away(user):
    """Nothing may go on calling the provider, or stay shared, in later tests."""
    for task in (await user.get("/v1/tasks", unfinished="true"))["tasks"]:
        await user.post(f"/v1/tasks/{task['task_id']}/cancel")
    for trial in (await user.get("/v1/trials"))["trials"]:
        await verdict_of(user, await user.post(f"/v1/trials/{trial['trial_id']}/cancel"))
    for run in (await user.get("/v1/runs", unfinished="true"))["runs"]:
        await user.post(f"/v1/runs/{run['run_id']}/cancel")
        await user.finish(run, approve=None)
    for each in (await user.get("/v1/outcomes"))["imports"]:
        if each["shared"] and each["name"] == MARK:
            await user.request("DELETE", f"/v1/outcomes/shared/{each['import_id']}")
    for each in (await user.get("/v1/shared", by_me="true"))["shared"]:
        await user.post("/v1/shares/remove", all=True, **{f"{each['kind']}_id": each["id"]})


def _project(folder):
    (folder / "src").mkdir(parents=True)
    for name in "README.md", "src/cart.py", f"{WORD}-{MARK}.txt":
        (folder / name).write_text(TEXT)
    write_skill(folder / ".agents/skills", f"{MARK}-local", f"Lands a {TEXT}.")
    subprocess.run("git init -q && git add .", shell=True, cwd=folder, check=True)


async def _conflict(stack, user, provider, folder):
    """A child's clone that is kept for its conflict, and a claim, which a person holds."""

    def edit_meanwhile(_body):
        for name in names:
            (folder / name).write_text(TEXT)
        return TEXT

    folder.mkdir()
    # Two, so that the clone is still there when one is resolved.
    names = f"{MARK}.txt", f"{MARK}.md"
    child = call("delegate", tasks=[{"label": MARK, "prompt": TEXT, "clone": True}])
    provider.script(child, [call("write_file", path=n, content=MARK) for n in names], edit_meanwhile, TEXT, TEXT, TEXT)
    await user.run(folder, TEXT, mode="accept-edits")
    conflict, _ = (await user.get("/v1/conflicts"))["conflicts"]
    ids = {"conflict_id": conflict["conflict_id"], "clone_id": conflict["clone_id"], "claim_id": new_id("clm")}
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        query = "INSERT INTO claims VALUES ($1, $2, $3, '', $4, 'person', $4, now(), now() + interval '1 hour')"
        await pool.execute(query, ids["claim_id"], user.name, conflict["workspace_id"], MARK)
    return ids


async def _trusted_skill(user, run):
    (local,) = (await user.get("/v1/skills", workspace_id=run["workspace_id"], scope="workspace"))["skills"]
    seen = {name: local[name] for name in ("skill_id", "digest")}
    await user.post(f"/v1/workspaces/{run['workspace_id']}/skills/trust", skills=[seen])
    return local


async def _rule(user, run):
    await user.post("/v1/rules", verdict="deny", command=f"{MARK} *", session_id=run["session_id"])
    return await user.post("/v1/rules", verdict="deny", command=f"{MARK} *", workspace_id=run["workspace_id"])


async def _check(user, place):
    await user.post(f"{place}/check-command", command=f"echo {MARK}")
    check = await user.post(f"{place}/checks")

    async def finished():
        return (await user.get(f"{place}/checks/output"))["check"].get("finished_at")

    await eventually(finished)
    return check["check_id"]


async def _document(stack, user):
    """With three origins, so that it is still there when two have been removed."""
    async with open_library(stack) as library:
        for name in "first", "second", "third":
            added = await library.add(user.name, file(f"{MARK}-{name}", TEXT, title=TEXT))
    await until_embedded(user)
    document = await user.get(f"/v1/research/documents/{added.document_id}")
    spare = document["origins"][2]["origin_id"]
    return document["origins"][1] | {"document_id": added.document_id, "spare_origin_id": spare}


async def _report(stack, user, provider, run):
    """It is filed under the shared session, whose last run has to stay the one that changed files."""
    provider.script(call("search_library", query=WORD), f'It is a {TEXT} [1: "{TEXT}"].', judge())
    events = await user.finish(await user.post("/v1/runs", prompt=TEXT, research=True))
    assert events.status == "completed", events[-1]
    async with open_database(stack.wiring()[POSTGRES_URL], "research") as pool:
        await pool.execute("UPDATE reports SET session_id = $1 WHERE owner = $2", run["session_id"], user.name)
    return events.one("research_ended")["report_id"]


async def _feed(stack, user):
    """As a poll would leave it. The stack's settings let no request go to its address. An upload fails beside it."""
    await user.post("/v1/research/files", files=[{"path": f"{MARK}.md"}])
    await user.request("PUT", "/v1/research/topics", json={"topics": [TEXT]})
    ids = {"feed_id": new_id("fed"), "feed_item_id": new_id("itm")}
    async with open_database(stack.wiring()[POSTGRES_URL], "research") as pool:
        await pool.execute(
            """
            WITH feed AS (
                INSERT INTO feeds (id, owner, url, every_minutes, keep_all, next_poll_at)
                VALUES ($1, $3, $4, 60, false, now() + interval '1 day'))
            INSERT INTO feed_items (id, feed_id, key, digest, source_id, work, body, terms, topic)
            VALUES ($2, $1, '', '', $4, '', $5, 1, $5)
            """,
            *(*ids.values(), user.name, f"https://{MARK}.invalid/", f"A feed's {TEXT}."),
        )
    return ids


async def _task(user, run):
    """It is blocked for good, and so is any task that depends on it. No model is called."""
    tasks = [{"name": MARK, "prompt": TEXT, "model": "lab/absent"}, {"prompt": TEXT, "after": [MARK]}]
    first, second = (await user.post("/v1/task-batches", workspace_id=run["workspace_id"], tasks=tasks))["tasks"]

    async def at_rest():
        listed = (await user.get("/v1/tasks"))["tasks"]
        return [task["status"] for task in listed] == ["blocked", "failed"] and not await _clones(user, first)

    await eventually(at_rest)
    return second["task_id"]


async def _clones(user, task):
    return [clone for clone in (await user.get("/v1/clones"))["clones"] if clone["key"] == task["task_id"]]


async def _import(user):
    begun = await user.post("/v1/outcomes/imports", name=MARK, models=[{"name": "lab/coder"}], prompts=1, outcomes=1)
    return begun["import_id"]


async def _trial(user, provider, run):
    provider.always(TEXT)
    trial = await start_trial(user, skill_text(f"{MARK}-tried", TEXT), run)
    await user.post(f"/v1/trials/{trial['trial_id']}/cancel")
    return (await verdict_of(user, trial))["trial_id"]


async def _candidate(stack, user, version_of, trial_id):
    """As mining would leave it, which takes a dozen runs."""
    name = f"{MARK}-mined"
    offered = await Drafts(stack, user).offer(name=name, text=skill_text(name, TEXT))
    async with open_database(stack.wiring()[POSTGRES_URL], "skill") as pool:
        await pool.execute(
            """
            INSERT INTO candidates (id, owner, local_only, stage, steps, name, draft, skill_id, due_at)
            VALUES ($1, $2, false, 'tried', $3, $4, $5, $6, NULL)
            """,
            *(offered["candidate_id"], user.name, [MARK], name, TEXT, version_of["skill_id"]),
        )
        await pool.execute("UPDATE trials SET candidate_id = $1 WHERE id = $2", offered["candidate_id"], trial_id)
    return offered["candidate_id"]


async def _waiting(user, provider, folder):
    (other := folder.with_name(f"{folder.name}-2")).mkdir()
    provider.script(call("write_file", path=MARK, content=TEXT))
    return (await user.until(await user.start(other, TEXT), "approval_requested"))["approval_id"]
