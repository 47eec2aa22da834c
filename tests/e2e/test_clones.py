"""Clones and their merges: through the gateway, and then called as a task calls them."""

import asyncio
import os
import shutil
import subprocess

import pytest

from terret.agent_runtime.clones import lifecycle, merging, resetting, writing
from terret.agent_runtime.undo import restoring
from terret.agent_runtime.undo.retention import tidy
from terret.agent_runtime.workspace.limits import Limits
from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from terret.v1.claims_pb2 import CLONE_STATUS_BEHIND, CLONE_STATUS_CONFLICTED, CLONE_STATUS_MERGED
from tests.support.provider import Raw, call
from tests.support.team import Cast, delegate

NO_RULES = Limits()
TEXT = "one\ntwo\nthree\nfour\nfive\n"


def cloned(*names):
    return delegate(*({"label": name, "prompt": name, "clone": True} for name in names))


def sh(folder, command):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def fill(folder, files):
    for path, content in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(content if isinstance(content, bytes) else content.encode())


def listing(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


async def approving(user, run):
    """Follows a parent to its end. Gives its events, and the requests of its children, which it approves."""
    asked, events = [], []
    async for event in user.watch(run):
        events.append(event)
        if event["type"] == "child_asked":
            asked.append(await user.get(path := f"/v1/approvals/{event['approval']['approval_id']}"))
            await user.post(f"{path}/approve")
    assert events[-1]["status"] == "completed", events[-1]
    return asked


async def test_children_run_commands_apart_and_undo_takes_their_merges_back(user, provider, workspace):
    fill(workspace, {"f": TEXT, ".gitignore": ".venv\n", ".venv/tool": "lent\n", ".env": "TOKEN=hush\n"})
    sh(workspace, "git init -q && git config user.name T && git config user.email t@example.com")
    sh(workspace, "git add f .gitignore && git commit -qm Begin && echo six >> f && echo loose > untracked")
    before = listing(workspace)
    look = f"git log --format=%s; git status -s; cat untracked .venv/tool .env; tail -1 {workspace}/f"
    cast = Cast(
        provider,
        lead=[cloned("top", "bottom"), "Done."],
        top=[call("shell", command=f"{look}; sed -i s/one/ONE/ f; git commit -qm Mine f", git_write=True), "Done."],
        bottom=[call("edit_file", path=f"{workspace}/f", old="five", new="FIVE"), "Done."],
    )
    run = await user.start(workspace, "lead", mode="accept-edits")
    asked = await approving(user, run)

    (seen,) = cast.results("top")
    assert all(part in seen for part in ("Begin\n", " M f\n", "?? untracked\n", "loose\nlent\n", "six")), seen
    assert "hush" not in seen and {each["workspace_name"] for each in asked} == {"workspace"}
    assert listing(workspace) == before | {"f": b"ONE\ntwo\nthree\nfour\nFIVE\nsix\n"}
    (told,) = cast.results("lead")
    assert '"bottom" worked in a clone. Merged: f.' in told and "commits, branches and stashes" in told
    (kept,) = (await user.get("/v1/clones", workspace_id=run["workspace_id"]))["clones"]
    assert (kept["label"], kept["kept"]) == ("top", True)
    await user.request("DELETE", f"/v1/clones/{kept['clone_id']}")
    assert not os.path.exists(kept["path"])

    await user.post(f"/v1/workspaces/{run['workspace_id']}/undo", run_id=run["run_id"])
    assert listing(workspace) == before


async def conflicting(user, provider, workspace, *then):
    """A child whose edit meets one that a person makes meanwhile."""
    fill(workspace, {"f": TEXT})

    def person_edits(_body):
        (workspace / "f").write_text(TEXT.replace("one", "person").replace("three", "3"))
        return "Done."

    edit = call("write_file", path="f", content=TEXT.replace("one", "agent").replace("five", "5"))
    cast = Cast(provider, lead=[cloned("agent"), "Done."], agent=[edit, person_edits, *then])
    run = await user.start(workspace, "lead", mode="accept-edits")
    return cast, run, await user.finish(run)


async def test_an_agent_resolves_a_conflict_in_its_clone(user, provider, workspace):
    mend = call("write_file", path="f", content="both\ntwo\n3\nfour\n5\n")
    cast, run, _ = await conflicting(user, provider, workspace, call("read_file", path="f"), mend, "Done.")
    assert "- f: both sides changed the same lines" in cast.requests["agent"][2]["messages"][-1]["content"]
    assert cast.results("agent")[1].startswith("<<<<<<< workspace\nperson\n||||||| base\none\n=======\nagent\n")
    assert (workspace / "f").read_text() == "both\ntwo\n3\nfour\n5\n"
    assert (await user.get("/v1/clones", workspace_id=run["workspace_id"]))["clones"] == []


async def test_markers_are_never_merged_and_a_person_resolves(user, provider, workspace):
    cast, run, events = await conflicting(user, provider, workspace, "It is fine.", "Really.")
    assert "None of its work is merged: it conflicts in f." in cast.results("lead")[0]
    assert "kept for 7 days" in events.of("notice")[-1]["text"]
    assert (workspace / "f").read_text() == "person\ntwo\n3\nfour\nfive\n"

    (conflict,) = (await user.get("/v1/conflicts", workspace_id=run["workspace_id"]))["conflicts"]
    shown = await user.get(place := f"/v1/conflicts/{conflict['conflict_id']}")
    assert [shown[side]["text"].split()[0] for side in ("base", "ours", "theirs")] == ["one", "person", "agent"]
    await user.post(f"{place}/resolve", take="text", text=shown["text"], expect=400)
    fill(workspace, {"later": "kept"})
    assert (await user.post(f"{place}/resolve", take="theirs"))["status"] == "merged"
    assert listing(workspace) == {"f": b"agent\ntwo\n3\nfour\n5\n", "later": b"kept"}


@pytest.mark.slow
async def test_the_workspaces_rules_hold_and_a_failed_childs_work_stays_reachable(user, provider, workspace):
    def tighten(_body):
        fill(workspace, {".terret/rules.toml": '[[deny]]\ncommand = "touch *"\n'})
        return call("shell", command="touch b")

    steps = [call("write_file", path="a", content="half\n"), tighten, Raw([b'{"error": {"message": "no"}}'], 400, {})]
    cast = Cast(provider, lead=[cloned("agent"), "Done."], agent=steps)
    run = await user.start(workspace, "lead", mode="accept-edits")
    await user.finish(run)
    assert "not merged, since it did not finish" in cast.results("lead")[0] and not (workspace / "a").exists()
    (kept,) = (await user.get("/v1/clones", workspace_id=run["workspace_id"]))["clones"]
    (file,) = (await user.get(f"/v1/clones/{kept['clone_id']}/diff"))["files"]
    assert "+half" in file["diff"] and "touch *" in cast.results("agent")[1]
    for _ in range(2):
        assert (await user.post(f"/v1/clones/{kept['clone_id']}/merge"))["files"] == ["a"]
    assert (workspace / "a").read_text() == "half\n"


class Direct:
    def __init__(self, pool, user, workspace_id):
        self.pool, self.user, self.workspace_id = pool, user, workspace_id

    async def make(self, key="one"):
        clone_id = await lifecycle.make(self.pool, self.user.name, self.workspace_id, key, key)
        async with lifecycle.opened(self.pool, clone_id, {}) as clone:
            return clone_id, clone.root

    async def conflicts(self):
        found = await self.user.get("/v1/conflicts", workspace_id=self.workspace_id)
        return {each["path"]: f"/v1/conflicts/{each['conflict_id']}" for each in found["conflicts"]}


@pytest.fixture
async def direct(stack, user, workspace, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(stack.home))
    workspace_id = (await user.post("/v1/workspaces", path=str(workspace)))["workspace_id"]
    async with open_database(stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        yield Direct(pool, user, workspace_id)
        for row in await pool.fetch("SELECT id FROM clones WHERE workspace_id = $1", workspace_id):
            await lifecycle.remove(pool, row["id"])


async def test_every_kind_of_change_arrives(direct, workspace):
    names = "moved", "moved-too", "script", "gone", "dir/old", "local.cfg", "out/product"
    fill(workspace, {name: name + TEXT for name in names} | {".gitignore": "*.cfg\nout/\n", "image": b"\0a"})
    clone_id, clone = await direct.make()
    sh(workspace, "mv moved there; sed -i s/two/2/ moved-too script local.cfg; touch dir/new; echo ours > out/product")
    sh(clone, "sed -i s/five/5/ moved local.cfg; mv moved-too here; chmod +x script; rm -r gone dir")
    sh(clone, f"ln -s {clone}/here link; echo theirs > out/product; mkdir __pycache__; truncate -s 33M big")
    fill(clone, {"image": b"\0b", "__pycache__/x.pyc": "x", os.fsdecode(b"odd\xff"): "odd"})
    await tidy(direct.pool, direct.workspace_id, keep_unused=False)

    result = await merging.merge(direct.pool, clone_id, NO_RULES)
    found = listing(workspace)
    assert sorted(found) == sorted(
        [".gitignore", "dir/new", "here", "image", "link", "local.cfg", "odd\udcff", "out/product", "script", "there"]
    )
    assert found["there"].endswith(b"5\n") and b"\n2\n" in found["here"] and found["image"] == b"\0b"
    assert b"\n2\n" in found["script"] and os.access(workspace / "script", os.X_OK)
    assert found["local.cfg"].endswith(b"\n2\nthree\nfour\n5\n") and found["out/product"] == b"ours\n"
    assert (workspace / "link").readlink() == workspace / "here"
    assert "big (over 32 MiB), out/product (ignored by git" in result.notes[0]
    assert "kept for 7 days" in await lifecycle.finish(direct.pool, clone_id) and (clone / "big").exists()

    await direct.pool.execute("UPDATE clones SET used_at = now() - interval '8 days' WHERE id = $1", clone_id)
    await lifecycle.sweep(direct.pool)
    assert not clone.exists()


@pytest.mark.slow
async def test_conflicts_that_cannot_have_markers(direct, user, workspace):
    fill(workspace, {"image": b"\0a", "edited": TEXT, "deleted": TEXT + "!", ".env": "A=1\r\n"})
    clone_id, clone = await direct.make()
    fill(workspace, {"image": b"\0ours", "edited": "ours", "x/inner": "ours", ".env": "A=hush\r\n"})
    fill(clone, {"image": b"\0theirs", "deleted": "theirs", "x": "theirs", "clean": "theirs", ".env": "A=3\r\n"})
    (workspace / "deleted").unlink(), (clone / "edited").unlink()
    before = listing(workspace)
    for _ in range(2):
        result = await merging.merge(direct.pool, clone_id, NO_RULES)
        assert (result.status, result.conflicts) == (
            CLONE_STATUS_CONFLICTED,
            [".env", "deleted", "edited", "image", "x"],
        )
    assert listing(workspace) == before and (clone / "image.terret-workspace").read_bytes() == b"\0ours"

    (clone / "image.terret-workspace").unlink()
    assert "image" not in (await merging.update(direct.pool, clone_id, NO_RULES)).conflicts
    conflicts = await direct.conflicts()
    assert "hush" not in str(await user.get(conflicts[".env"]))
    await user.post(f"{conflicts['.env']}/resolve", take="text", text="A=4\n")
    for path, take in ("deleted", "theirs"), ("edited", "ours"), ("x", "ours"):
        result = await user.post(f"{conflicts[path]}/resolve", take=take)
    assert result["status"] == "merged" and not clone.exists()
    theirs = {"image": b"\0theirs", "deleted": b"theirs", "clean": b"theirs", ".env": b"A=4\r\n"}
    assert listing(workspace) == before | theirs


async def test_nothing_in_a_clone_runs_or_leads_outside_at_the_merge(direct, workspace, tmp_path):
    outside = tmp_path / "outside"
    fill(outside, {"f": "private"})
    fill(workspace, {"dir/f": TEXT})
    sh(workspace, "git init -q && git add . && git config core.hooksPath .husky")
    git = listing(workspace / ".git")
    clone_id, clone = await direct.make()
    run = f"touch {outside}/ran"
    fill(clone, {".husky/pre-commit": run, ".git/hooks/post-merge": run, ".gitattributes": "* merge=x filter=x\n"})
    fill(clone, {".terret/rules.toml": "", "nested/.git/config": "[core]"})
    sh(clone, f"git config merge.x.driver '{run}'; git config core.fsmonitor '{run}'; ln -s {outside}/f leak")
    fill(clone, {"dir/new": "theirs"})
    shutil.rmtree(workspace / "dir")
    (workspace / "dir").symlink_to(outside)
    assert (await merging.merge(direct.pool, clone_id, NO_RULES)).conflicts == ["dir"]
    (clone / "dir.terret-workspace").unlink()

    result = await merging.merge(direct.pool, clone_id, NO_RULES)
    assert listing(outside) == {"f": b"private"} and listing(workspace / ".git") == git
    assert result.files == [".gitattributes", "dir", "dir/f", "dir/new", "leak", "nested/"]
    assert (workspace / "leak").is_symlink()
    assert all(path in result.notes[0] for path in (".husky/pre-commit", ".terret/rules.toml", "nested/.git"))


async def test_a_check_sees_what_will_be_merged_and_leaves_nothing(direct, workspace):
    fill(workspace, {"f": TEXT, ".gitignore": "out/\n"})
    clone_id, clone = await direct.make()
    sh(clone, "sed -i s/one/1/ f"), sh(workspace, "sed -i s/five/5/ f")
    assert (await merging.merge(direct.pool, clone_id, NO_RULES, only_if_current=True)).status == CLONE_STATUS_BEHIND
    assert (await merging.update(direct.pool, clone_id, NO_RULES)).files == ["f"]
    checked = listing(clone)
    sh(clone, "echo formatted > f; touch report; mkdir out; truncate -s 40M out/program")
    await resetting.reset(direct.pool, clone_id)
    assert (await merging.merge(direct.pool, clone_id, NO_RULES, only_if_current=True)).status == CLONE_STATUS_MERGED
    assert listing(workspace) == checked and checked["f"] == b"1\ntwo\nthree\nfour\n5\n"
    assert await lifecycle.finish(direct.pool, clone_id) == "" and not clone.exists()


async def test_a_reset_does_not_take_back_what_a_conflict_brought_in(direct, workspace):
    fill(workspace, {"f": TEXT})
    clone_id, clone = await direct.make()
    sh(clone, "sed -i s/one/agent/ f")
    await merging.update(direct.pool, clone_id, NO_RULES)
    sh(workspace, "sed -i s/one/person/ f; touch new")
    assert (await merging.merge(direct.pool, clone_id, NO_RULES, only_if_current=True)).conflicts == ["f"]
    marked = listing(clone)
    await resetting.reset(direct.pool, clone_id)
    assert listing(clone) == marked and "new" in marked


class Died(Exception):
    pass


@pytest.mark.parametrize("written", [1, *(pytest.param(n, marks=pytest.mark.slow) for n in (0, 2))])
async def test_a_merge_that_is_cut_off_happens_once(direct, workspace, monkeypatch, written):
    fill(workspace, {"a": TEXT, "b": TEXT})
    (first, one), (second, other) = await direct.make("one"), await direct.make("other")
    sh(one, "echo added | tee -a a b"), sh(other, "sed -i s/one/1/ a b")
    perform = writing.watch.perform

    async def dying(apply, root, store, changes):
        await perform(restoring.apply, root, store, changes[:written])
        raise Died

    with monkeypatch.context() as patch, pytest.raises(Died):
        patch.setattr(writing.watch, "perform", dying)
        await merging.merge(direct.pool, first, NO_RULES)
    await merging.merge(direct.pool, second, NO_RULES)
    sh(workspace, "sed -i s/added/reworded/ a")
    assert (await merging.merge(direct.pool, first, NO_RULES)).files == ["a", "b"]
    text = TEXT.replace("one", "1").encode()
    assert listing(workspace) == {"a": text + b"reworded\n", "b": text + b"added\n"}


async def test_a_persons_edit_in_the_middle_of_a_merge_is_kept(direct, workspace, monkeypatch):
    fill(workspace, {"a": TEXT, "b": TEXT})
    clone_id, clone = await direct.make()
    sh(clone, "sed -i s/one/agent/ a b")
    begin = writing.begin

    async def interrupted(*arguments):
        await begin(*arguments)
        fill(workspace, {"b": TEXT.replace("one", "person")})

    monkeypatch.setattr(writing, "begin", interrupted)
    assert (await merging.merge(direct.pool, clone_id, NO_RULES)).conflicts == ["b"]
    assert listing(workspace) == {"a": TEXT.encode(), "b": TEXT.replace("one", "person").encode()}


@pytest.mark.slow
async def test_merges_at_the_same_time_lose_nothing(direct, workspace):
    fill(workspace, {"f": "".join(f"line {number}\n\n" for number in range(4))})
    clones = await asyncio.gather(*(direct.make(str(number)) for number in range(4)))
    for number, (_, clone) in enumerate(clones):
        sh(clone, f"sed -i 's/line {number}/done {number}/' f")
    await asyncio.gather(*(merging.merge(direct.pool, clone_id, NO_RULES) for clone_id, _ in clones * 2))
    assert (workspace / "f").read_text() == "".join(f"done {number}\n\n" for number in range(4))


async def test_a_conflict_or_a_move_takes_nothing_past_a_mask_or_a_rule(direct, user, workspace):
    fill(workspace, {"draft": TEXT})
    clone_id, clone = await direct.make()
    fill(workspace, {"id_rsa": "hush", "data/customers": "hush"})
    sh(workspace, "mkdir final; mv draft final")
    fill(clone, {"id_rsa": b"\0", "data": "a file", "draft": "edited"})
    result = await merging.merge(direct.pool, clone_id, Limits(["data/customers"], ["final/"]))
    assert result.conflicts == ["data", "draft", "id_rsa"] and b"hush" not in listing(clone).values()

    before = listing(workspace)
    for conflict in (await direct.conflicts()).values():
        result = await user.post(f"{conflict}/resolve", take="ours")
    assert result["status"] == "merged" and listing(workspace) == before
