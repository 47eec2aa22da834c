import os

import pytest

from tests.agent_runtime.tools.support import SECRET, Agent, make_repository, put


@pytest.fixture(params=["sandboxed", "no_sandbox"], autouse=True)
def either_way(request):
    request.getfixturevalue(request.param)


async def test_glob(agent, workspace):
    names = ["a.py", "src/b.py", "src/deep/c.py", "src/d.ts", ".github/e.yml", "app/[id].tsx", "build/f.py"]
    make_repository(workspace, dict.fromkeys(names, "") | {".gitignore": "build/\n"})
    for pattern, found in {
        "*.py": "a.py src/b.py src/deep/c.py",
        "src/*.py": "src/b.py",
        "./src/**/*.{py,ts}": "src/b.py src/d.ts src/deep/c.py",
        "**/*.yml": ".github/e.yml",
        "[id].tsx": "app/[id].tsx",
        f"{workspace}/*.py": "a.py",
    }.items():
        assert (await agent.text("glob", pattern=pattern)).split("\n") == found.split()
    assert await agent.text("glob", pattern="*", path="src/deep") == "src/deep/c.py"
    assert await agent.text("glob", pattern="f.py", include_ignored=True) == "build/f.py"
    assert (await agent.text("glob", pattern="HEAD", include_ignored=True)) == "[No files match.]"


async def test_grep(agent, workspace):
    put(workspace, {"a.py": "one\nTwo(\nthree\n", "b/c.txt": "two\r\n", "d.txt": "\ufefftwo\n".encode("utf-16-le")})
    assert await agent.text("grep", pattern="^two$") == "b/c.txt:1:two\nd.txt:1:two"
    assert await agent.text("grep", pattern="two", ignore_case=True, glob="*.py") == "a.py:2:Two("
    assert await agent.text("grep", pattern="two", glob="b/*") == "b/c.txt:1:two"
    assert await agent.text("grep", pattern="two", files_only=True) == "b/c.txt\nd.txt"
    around = await agent.call("grep", pattern="Two(", literal=True, context=1, path="a.py")
    assert (around.text, around.summary) == ("a.py-1-one\na.py:2:Two(\na.py-3-three", "1 match")
    assert "unclosed group" in await agent.refusal("grep", pattern="Two(")
    assert "No matches" in await agent.text("grep", pattern="four")


async def test_odd_files_and_patterns_stay_data(agent, workspace):
    put(workspace, {"-x": "--files\n", "new\nline": "--files\n", "wide": "needle" + "x" * 9000, "bin": b"needle\0"})
    os.mkfifo(workspace / "pipe")
    assert await agent.text("grep", pattern="--files") == "-x:1:--files\nnew\nline:1:--files"
    assert await agent.text("grep", pattern="--files", path="-x") == "-x:1:--files"
    wide = await agent.text("grep", pattern="needle")
    assert len(wide) < 700
    assert "omitted" in wide
    assert await agent.text("grep", pattern="needle", path="bin") == "bin:1:needle\u2400"
    put(workspace, {f"late/{name}": "pin\n" + "x\n" * 100_000 + "\0" for name in "ab"})
    assert await agent.text("grep", pattern="pin") == "late/a:1:pin\nlate/b:1:pin"


async def test_an_empty_workspace_has_no_matches(agent):
    assert "No matches" in await agent.text("grep", pattern="x", glob="*.py")
    assert "No files match" in await agent.text("glob", pattern="*")


async def test_secrets_and_links_out_are_not_searched(tmp_path, workspace, home, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(workspace / "data"))
    put(workspace, dict.fromkeys([".env", "a/id_rsa", ".aws/config", "data/token", ".env.example"], SECRET))
    (workspace / "out").symlink_to(put(tmp_path / "other", {"file": SECRET}))
    agent = Agent(workspace, home)
    assert await agent.text("grep", pattern=".", include_ignored=True) == f".env.example:1:{SECRET}"
    assert await agent.text("grep", pattern=SECRET, files_only=True) == ".env.example"
    assert SECRET not in await agent.text("grep", pattern=".", glob=".env")
    assert "may hold secrets" in await agent.refusal("grep", pattern=".", path=".env")
    assert "token" not in await agent.text("glob", pattern="*")


async def test_a_search_names_the_folder_whose_instructions_apply(agent, workspace):
    put(workspace, {"src/a.py": "x"})
    assert (await agent.call("glob", pattern="*", path="src")).folders == ["src"]
    assert (await agent.call("grep", pattern="x", path="src/a.py")).folders == ["src"]
