"""A backup of the shared stack, restored into an empty home."""

import stat
import threading
from pathlib import Path

from terret.foundation.wiring import POSTGRES_URL
from terret.launcher.backup.places import own_postgres
from tests.agent_runtime.tools.support import git
from tests.e2e.test_research import add_document
from tests.e2e.test_server_workspaces import do, make
from tests.support.git_host import TOKEN
from tests.support.library import search
from tests.support.provider import Reply, call
from tests.support.skills import add_skills, skill
from tests.support.stack import Stack
from tests.support.tables import rows_of
from tests.support.user import User

# What a restore changes on purpose, and what a worker changes twice a second.
CHANGED = {
    "agent_runtime.runs": ["restored", "status", "lease_until"],
    "agent_runtime.workspaces": ["path"],
    "agent_runtime.attempts": ["stopped"],
    "agent_runtime.workspace_tasks": ["status", "note"],
    "agent_runtime.clones": ["pending", "pending_in", "next_base"],
    "agent_runtime.tasks": ["status", "finished_at", "due", "approval_id", "decision", "leaving", "reason"],
    "agent_runtime.team_messages": ["status"],
    "approval.approvals": ["expires_at"],
    "approval.needs": ["proceeds"],
    "scientia_atlas.deliveries": ["status", "risked_at", "problem"],
    "scientia_atlas.probes": ["status", "finished_at", "notes"],
    "scientia_atlas.publications": ["status", "problem"],
    "research.vector_collections": ["identity"],
    "skill.trials": ["stopped"],
    "skill.vector_collections": ["identity"],
}


async def seen(user):
    """What a user finds through the gateway."""
    skills = await user.post("/v1/skills/search", query="bake bread with a starter")
    return {
        "sessions": [(each["session_id"], each["title"]) for each in (await user.get("/v1/sessions"))["sessions"]],
        "runs": [each["run_id"] for each in (await user.get("/v1/runs", search="zeppelin"))["runs"]],
        "skills": [each["name"] for each in skills["skills"] if each["close"]],
        "passages": [hit["text"] for hit in await search(user, "pump")],
        "memories": [each["text"] for each in (await user.get("/v1/memories"))["memories"]],
    }


async def test_a_backup_restored_into_an_empty_home_brings_back_everything(
    stack, add_user, provider, workspace, git_host, tmp_path, monkeypatch
):
    ann, bob = await add_user("admin"), await add_user("member")
    await add_skills(ann, skill("sourdough", "Bake bread with a sourdough starter."))
    await add_document(bob)
    await bob.post("/v1/memories", text="The kiln is in the yard.")
    (workspace / "a.txt").write_text("old\n")
    provider.script(call("shell", command="echo new > a.txt"), "Changed.")
    changed = await ann.start(workspace, "Paint the zeppelin.", mode="accept-all")
    await ann.finish(changed)
    await bob.post("/v1/git-credentials", host=git_host.name, token=TOKEN)
    managed = await make(bob, url=git_host.url("private/shop.git"))
    provider.script(call("write_file", path="unpushed.txt", content="Work"), "Saved.")
    bobs = await bob.post("/v1/runs", workspace_id=managed["workspace_id"], prompt="A zeppelin.", mode="accept-edits")
    assert (await bob.finish(bobs, approve=True)).results == ["ok"]
    provider.script(call("write_file", path="b.txt", content="B"))
    waiting = await ann.start(workspace)
    await ann.until(waiting, "approval_requested")
    added = {"name": "added", "url": provider.url, "api_key": "sk-added-0123456789", "local": True}
    await ann.post("/v1/catalog/providers", **added, models=[{"id": "coder", "context": 100000, "tools": True}])
    hold = threading.Event()
    provider.script(Reply(["Now", hold], [call("shell", command="echo once >> log")]), "Logged.")
    busy = await ann.start(workspace, mode="accept-all")
    await ann.until(busy, "text_delta")
    pushing = f"/v1/workspaces/{(await make(bob, url=git_host.url('shop.git'), name='other'))['workspace_id']}"
    git_host.open.clear()
    await bob.post(f"{pushing}/push", branch="under-way")
    before = [await seen(ann), await seen(bob)]
    assert (before[0]["runs"], before[0]["skills"]) == ([changed["run_id"]], ["sourdough"])
    assert before[1]["passages"] and before[1]["memories"]

    database = stack.wiring()[POSTGRES_URL]
    rows = await rows_of(database, CHANGED)
    try:
        stack.terret("backup", file := tmp_path / "terret.tar.gz")
        rows_after = await rows_of(database, CHANGED)
    finally:
        hold.set()
        git_host.open.set()
        await ann.finish(busy)
        await ann.post(f"/v1/runs/{waiting['run_id']}/cancel")
        await ann.request("DELETE", "/v1/catalog/providers/added")
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert "already has data" in stack.terret("restore", file, check=False).stderr

    copy = Stack(tmp_path / "new" / "home", "")
    assert "ended since then work again" in copy.terret("restore", file).stdout
    monkeypatch.setenv("TERRET_HOME", str(copy.home))
    async with own_postgres() as url:
        restored = await rows_of(url, CHANGED)
    assert restored.keys() == rows.keys() and len(rows) > 50
    assert len(restored.pop("scientia_atlas.restores")) == 1
    for table, found in restored.items():
        # The services' own upkeep may have changed a row meanwhile.
        steady = rows[table] == rows_after[table]
        assert found == rows[table] if steady else found >= rows[table] & rows_after[table], table

    provider.script("Written.")
    with copy:
        assert copy.token == stack.token
        async with User(copy.url, ann.token) as ann, User(copy.url, bob.token) as bob:
            assert [await seen(ann), await seen(bob)] == before
            await bob.get(f"/v1/runs/{changed['run_id']}", expect=404)

            assert "a backup made during this push" in (await bob.get(pushing))["task"]["note"]
            assert "restored from a backup" in (await ann.finish(busy)).one("run_finished")["error"]
            assert (workspace / "log").read_text() == "once\n" and not provider.requests
            assert (await ann.finish(waiting, approve=True)).answer == "Written."
            assert (workspace / "b.txt").read_text() == "B"
            await ann.post(f"/v1/workspaces/{changed['workspace_id']}/undo", run_id=changed["run_id"])
            assert (workspace / "a.txt").read_text() == "old\n"

            provider.script("Hello.")
            assert (await ann.run(workspace, model="added/coder")).answer == "Hello."
            assert provider.headers[-1]["Authorization"] == f"Bearer {added['api_key']}"

            path = managed["path"].replace(str(stack.home), str(copy.home))
            provider.script(call("shell", command="pwd; cat unpushed.txt"), "There.")
            await bob.finish(await bob.post("/v1/runs", session_id=bobs["session_id"], prompt="Look."), approve=True)
            assert f"{path}\nWork" in provider.results()[-1]
            assert f"Workspace: {path}\n" in provider.requests[-1]["messages"][0]["content"]
            await do(bob, managed, "push", branch="restored")
            assert git(git_host.folder / "private/shop.git", "show", "restored:unpushed.txt") == "Work"
            await bob.post(f"/v1/workspaces/{managed['workspace_id']}/undo", run_id=bobs["run_id"])
            assert not Path(path, "unpushed.txt").exists() and Path(managed["path"], "unpushed.txt").exists()
