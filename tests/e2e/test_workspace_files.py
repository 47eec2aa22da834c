"""What a person sees of a workspace's files, git status and changes, through the gateway."""

import base64
import os
import subprocess

import pytest

from tests.support.provider import call


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())


def git(folder, *arguments, check=True):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.com"]
    subprocess.run(["git", "-C", folder, *identity, *arguments], check=check, capture_output=True)


def commit(folder, files):
    write(folder, files)
    git(folder, "init", "-b", "main")
    git(folder, "add", "-A")
    git(folder, "commit", "-m", "Work")


async def register(user, folder):
    return f"/v1/workspaces/{(await user.post('/v1/workspaces', path=str(folder)))['workspace_id']}"


@pytest.fixture
async def url(user, workspace):
    return await register(user, workspace)


async def refusal(user, route, status, **query):
    return (await user.get(route, expect=status, **query))["error"]["message"]


async def test_files_are_found_listed_and_read_in_parts(user, workspace, url):
    long = "".join(f"line {number} é\n" for number in range(30_000))
    files = {"src/cart.py": "", "src/Card/art.py": "", "tests/test_cart.py": "", "chart.py": "", "dist/cart.js": ""}
    write(workspace, files | {".gitignore": "dist/\n", "long.txt": long, "wide": "a" + "é" * 200_000, "~": b"\0\xff"})
    (workspace / "source").symlink_to("src")

    found = await user.get(f"{url}/find", query="CART", limit=3)
    assert (found["paths"], found["more"]) == (["src/cart.py", "tests/test_cart.py", "chart.py"], 1)
    assert (await user.get(f"{url}/find", query="cart tst"))["paths"] == ["tests/test_cart.py"]
    assert (await user.get(f"{url}/find", query="[^\\"))["paths"] == []

    first = await user.get(f"{url}/folder", limit=4)
    rest = await user.get(f"{url}/folder", cursor=first["next_cursor"])
    entries = {entry["name"]: entry for entry in first["entries"] + rest["entries"]}
    assert list(entries) == ["dist", "src", "tests", ".gitignore", "chart.py", "long.txt", "source", "wide", "~"]
    assert [name for name in entries if entries[name]["ignored"]] == ["dist"]
    assert (entries["source"]["folder"], entries["source"]["link"]) == (True, True)
    assert (await user.get(f"{url}/folder", path="dist"))["entries"][0]["ignored"]

    for name in "wide", "long.txt":
        start = await user.get(f"{url}/file", path=name)
        onward = {"path": name, "offset": start["next_offset"], "version": start["version"]}
        end = await user.get(f"{url}/file", **onward)
        assert (start["text"] + end["text"], end["next_offset"]) == ((workspace / name).read_text(), 0)
    assert start["text"].endswith("\n")
    write(workspace, {"long.txt": long + "more"})
    assert "changed while" in await refusal(user, f"{url}/file", 409, **onward)
    assert (await user.get(f"{url}/file", path="~"))["binary"]
    assert base64.b64decode((await user.get(f"{url}/file", path="~", raw="true"))["data"]) == b"\0\xff"
    os.truncate(workspace / "wide", 1 << 30)
    assert (await user.get(f"{url}/file", path="wide"))["size"] == 1 << 30


async def test_nothing_is_shown_that_tools_could_not_read(user, add_user, workspace, url):
    commit(workspace, {".env": "KEY=old", "customers/list.csv": "old", "notes/plan.md": "plan", "app.py": ""})
    write(workspace, {".env": "KEY=hunter2", "customers/list.csv": "hunter2", "../outside": "hunter2"})
    git(workspace, "add", "customers")
    (workspace / "out").symlink_to("../outside")
    (workspace / "alias").symlink_to("customers/list.csv")
    os.mkfifo(workspace / "pipe")
    for verdict, path in ("deny", "customers/"), ("ask", "notes/"):
        await user.post("/v1/rules", verdict=verdict, path=path, workspace_id=url.split("/")[-1])

    causes = {"../outside": "outside", "out": "outside", ".env": "secrets", ".git/index": "git's own"}
    for path, cause in (causes | {"customers/list.csv": "Your rule", "alias": "Your rule"}).items():
        assert cause in await refusal(user, f"{url}/file", 403, path=path, raw="true")
    assert "not a regular file" in await refusal(user, f"{url}/file", 400, path="pipe")
    assert "Your rule" in await refusal(user, f"{url}/folder", 403, path="customers")
    assert "Your rule" in await refusal(user, f"{url}/git/diff", 403, path="customers/list.csv", area="staged")
    assert (await user.get(f"{url}/file", path="notes/plan.md"))["text"] == "plan"
    assert (await user.get(f"{url}/find"))["paths"] == ["app.py"]
    status = await user.get(f"{url}/git")
    assert ([file["path"] for file in status["files"]], status["withheld"]) == ([".env", "alias", "out"], 1)
    for path, area, note in (".env", "changed", "secrets"), ("out", "untracked", "a link to ../outside"):
        (file,) = (await user.get(f"{url}/git/diff", path=path, area=area))["files"]
        assert note in file["note"]
        assert not file["diff"]

    other = await add_user("admin")
    workspace.rename(workspace.with_name("moved"))
    for route in "find", "folder", "file?path=app.py", "git", "git/diff?path=app.py":
        assert "no workspace" in await refusal(other, f"{url}/{route}", 404)
        assert "moved or deleted" in await refusal(user, f"{url}/{route}", 404)


async def test_git_status_of_a_repository_a_folder_of_one_and_none(user, workspace, url):
    assert not (await user.get(f"{url}/git"))["repository"]
    git(workspace, "init", "-b", "main")
    status = await user.get(f"{url}/git")
    assert (status["repository"], status["branch"], status["commit"]) == (True, "main", "")

    commit(workspace, {"app/a b.py": "one\n", "app/old.py": "same\n", "gone": "x\n", "both": "base\n"})
    git(workspace, "checkout", "-b", "work", "--track", "main")
    commit(workspace, {"both": "ours\n"})
    git(workspace, "checkout", "main")
    commit(workspace, {"both": "theirs\n"})
    commit(workspace, {"both": "theirs again\n"})
    git(workspace, "checkout", "work")
    git(workspace, "merge", "main", check=False)
    git(workspace, "mv", "app/old.py", "app/new.py")
    write(workspace, {"app/a b.py": "two\n"})
    git(workspace, "add", "app")
    write(workspace, {"app/a b.py": "three\n", "fresh/é.txt": "hello\n"})
    (workspace / "gone").unlink()
    # It would run if git took the repository's word outside the sandbox.
    git(workspace, "config", "filter.spy.clean", f"touch {workspace}/spied; cat")
    write(workspace, {".git/info/attributes": "* filter=spy"})

    status = await user.get(f"{url}/git")
    assert [status[name] for name in ("branch", "upstream", "ahead", "behind")] == ["work", "main", 1, 2]
    assert [tuple(file.values()) for file in status["files"]] == [
        ("app/a b.py", "staged", "modified", ""),
        ("app/a b.py", "changed", "modified", ""),
        ("app/new.py", "staged", "modified", "app/old.py"),
        ("both", "conflicted", "modified", ""),
        ("gone", "changed", "deleted", ""),
        ("fresh/é.txt", "untracked", "created", ""),
    ]
    expected = "-one\n+two", "-two\n+three", "rename from app/old.py", "+<<<<<<<", "-x", "+hello"
    for file, text in zip(status["files"], expected, strict=True):
        del file["kind"]
        assert text in (await user.get(f"{url}/git/diff", **file))["files"][0]["diff"]
    assert not (workspace / "spied").exists()
    inner = await user.get(f"{await register(user, workspace / 'app')}/git")
    assert [file["path"] for file in inner["files"]] == ["a b.py", "a b.py", "new.py"]


async def test_one_file_is_taken_back_and_one_run_is_redone(user, provider, workspace, url):
    write(workspace, {"a": "0", "b": "0"})
    provider.script(
        call("shell", command="echo 1 | tee a b"),
        call("shell", command="echo 2 > a; mkdir -p new/deep; touch new/deep/c"),
        "Done.",
        call("write_file", path="later", content="x"),
        "Done.",
    )
    run, later = [(await user.run(workspace, name, mode="accept-all"))[0]["run_id"] for name in ("First", "Second")]
    write(workspace, {"b": "mine"})

    assert (await user.post(f"{url}/undo", run_id=run, path="a"))["applied"]
    assert (await user.post(f"{url}/undo", run_id=run, path="new/deep/c"))["applied"]
    assert not (await user.post(f"{url}/undo", run_id=run, path="b"))["applied"]
    await user.post(f"{url}/undo", expect=404, run_id=run, path="later")
    assert {file.name: file.read_text() for file in workspace.iterdir()} == {"a": "0", "b": "mine", "later": "x"}
    files = (await user.get(f"{url}/diff", run_id=run, compare="true"))["files"]
    assert [(f["taken_back"], f["changed_since"]) for f in files] == [(True, False), (False, True), (True, False)]

    write(workspace, {"b": "1\n"})
    for each in run, later:
        assert (await user.post(f"{url}/undo", run_id=each))["conflicts"] == []
    assert [file["path"] for file in (await user.post(f"{url}/redo", run_id=run))["files"]] == ["b"]
    await user.post(f"{url}/redo", expect=409, run_id=run)
    steps = [entry for entry in (await user.get(f"{url}/operations"))["operations"] if entry["kind"] == "step"]
    assert [(step["prompt"], step["undone"]) for step in steps] == [("Second", True), *[("First", False)] * 2]
