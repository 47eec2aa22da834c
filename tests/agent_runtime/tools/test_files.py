import asyncio
import codecs
import os
import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from terret.agent_runtime.tools import diffing, editing
from terret.foundation.errors import TerretError
from terret.v1.approvals_pb2 import ACCESS_EDIT, ACCESS_READ
from tests.agent_runtime.tools.support import SECRET, Agent, git, put


async def test_a_file_is_read_as_plain_text(agent, workspace):
    put(workspace, {"src/a.txt": codecs.BOM_UTF8 + "één\ntwee\n".encode(), "empty": ""})
    outcome = await agent.call("read_file", path="src/a.txt")
    assert (outcome.text, outcome.folders) == ("één\ntwee\n", ["src"])
    assert await agent.text("read_file", path=str(workspace / "src/a.txt")) == "één\ntwee\n"
    assert await agent.text("read_file", path="src/a.txt", offset=2) == "twee\n[Lines 2-2 of 2.]"
    assert await agent.text("read_file", path="empty") == "[The file is empty.]"
    assert "the file has 2 lines" in await agent.refusal("read_file", path="src/a.txt", offset=3)
    assert (await agent.plan("read_file", path="src/a.txt")).intent.access == ACCESS_READ


async def test_pages_fit_and_add_up_to_the_file(workspace, home):
    text = "".join(f"line é {number}\n" for number in range(500))
    put(workspace, {"long.txt": text})
    agent, offset, pages = Agent(workspace, home, room=1000), 1, []
    while offset:
        page = await agent.text("read_file", path="long.txt", offset=offset)
        assert len(page.encode()) <= 1000
        pages.append(page[: page.rindex("[")])
        offset = (more := re.search(r"offset=(\d+)", page)) and int(more[1])
    assert len(pages) > 5
    assert "".join(pages) == text


async def test_a_line_longer_than_a_page_is_given_whole(workspace, home):
    put(workspace, {"min.js": "x" * 5000 + "END\nnext\n"})
    page = await Agent(workspace, home, room=1000).text("read_file", path="min.js")
    assert page == "x" * 5000 + "END\n[Lines 1-1 of 2. Go on with offset=2.]"


@pytest.mark.parametrize(
    ("path", "cause"),
    [("gone", "does not exist"), ("folder", "is a folder"), ("a.bin", "binary"), ("pipe", "not a regular file"),
     ("loop", "not a regular file"), ("a.bin/x", "not a folder"), ("huge", "at most 32 MiB"), ("a\0b", "no NUL"),
     ("x" * 300, "too long")],
)  # fmt: skip
async def test_what_cannot_be_read_or_edited_is_named(agent, workspace, path, cause):
    put(workspace, {"folder/x": "", "a.bin": b"\x7fELF\0\0", "huge": ""})
    os.truncate(workspace / "huge", 33 << 20)
    os.mkfifo(workspace / "pipe")
    (workspace / "loop").symlink_to("loop")
    assert cause in await agent.refusal("read_file", path=path)
    assert cause in await agent.refusal("edit_file", path=path, old="a", new="b")


async def test_writing_makes_folders_and_keeps_the_mode(agent, workspace):
    plan = await agent.plan("write_file", path="a/b/run.sh", content="one\n")
    assert (plan.intent.access, plan.intent.summary) == (ACCESS_EDIT, "Create a/b/run.sh")
    assert plan.intent.diff == "--- /dev/null\n+++ b/a/b/run.sh\n@@ -0,0 +1,1 @@\n+one\n"
    assert not (workspace / "a").exists()
    assert (await plan.run()).changed_files == ["a/b/run.sh"]
    (workspace / "a/b/run.sh").chmod(0o751)
    await agent.call("write_file", path="a/b/run.sh", content="two\n")
    assert (workspace / "a/b/run.sh").stat().st_mode & 0o777 == 0o751
    assert os.listdir(workspace / "a/b") == ["run.sh"]
    (workspace / "a/b/run.sh").chmod(0o444)
    assert "read-only" in await agent.refusal("write_file", path="a/b/run.sh", content="three\n")


@pytest.mark.parametrize(
    ("before", "old", "new", "after"),
    [
        (b"red\r\nblue\r\n", "red\nblue", "red\ngreen\nblue", b"red\r\ngreen\r\nblue\r\n"),
        (b"red\r\nblue\r\n", "red\r\nblue", "red\r\ngreen", b"red\r\ngreen\r\n"),
        (b"red\r\nblue", "blue", "blue\ngreen", b"red\r\nblue\r\ngreen"),
        (b"red\rblue\r", "red", "red\ngreen", b"red\rgreen\rblue\r"),
        (b"a\r\nb\nc\rd\n", "a\nb\nc\nd", "A\nb\nC\nd", b"A\r\nb\nC\rd\n"),
        (b"a\nb\r\nc\n", "b", "b\nB", b"a\nb\r\nB\r\nc\n"),
        (b"a\r\nb\r\n", "\nb", "", b"a\r\n"),
        (b"a\x0cb\xe2\x80\xa8c", "b", "B", b"a\x0cB\xe2\x80\xa8c"),
        (codecs.BOM_UTF8 + b"a\n", "a", "é", codecs.BOM_UTF8 + "é\n".encode()),
        ("\ufeffé\r\nb\r\n".encode("utf-16-le"), "é\nb", "é\n😀", "\ufeffé\r\n😀\r\n".encode("utf-16-le")),
        ("\ufeffa\n".encode("utf-16-be"), "a", "b", "\ufeffb\n".encode("utf-16-be")),
        (b"caf\xe9\nold\n", "old", "new", b"caf\xe9\nnew\n"),
        (
            b"x = 'caf\xe9' # \xfc\n",
            "x = 'caf\ufffd' # \ufffd",
            "y = 'caf\ufffd' # \ufffd!",
            b"y = 'caf\xe9' # \xfc!\n",
        ),
    ],
)
async def test_an_edit_changes_only_the_bytes_that_it_means_to(agent, workspace, before, old, new, after):
    put(workspace, {"f": before})
    await agent.call("edit_file", path="f", old=old, new=new)
    assert (workspace / "f").read_bytes() == after


@given(
    st.lists(st.tuples(st.text("ab é", min_size=1, max_size=3), st.sampled_from(["\n", "\r\n", "\r"])), min_size=1),
    st.data(),
)
def test_changing_one_line_of_a_span_leaves_every_ending(lines, data):
    lines = [(f"<{number}>{text}", ending) for number, (text, ending) in enumerate(lines)]
    first, changed, last = sorted(data.draw(st.integers(0, len(lines) - 1)) for _ in range(3))
    edited = [("new" if number == changed else text, ending) for number, (text, ending) in enumerate(lines)]
    old, new = ("\n".join(text for text, _ in version[first : last + 1]) for version in (lines, edited))
    result, _ = editing.replace("".join(map("".join, lines)), old, new, False, "f")
    assert result == "".join(map("".join, edited))


async def test_legacy_bytes_are_never_guessed_at(agent, workspace):
    put(workspace, {"f": b"caf\xe9 \xfc\n"})
    assert await agent.text("read_file", path="f") == "caf\ufffd \ufffd\n"
    assert "iconv" in await agent.refusal("edit_file", path="f", old="caf", new="thé")
    assert "unclear" in await agent.refusal("edit_file", path="f", old="\ufffd \ufffd", new="\ufffd")
    assert "destroy" in await agent.refusal("write_file", path="f", content="caf\ufffd\n")


async def test_overwriting_keeps_the_encoding(agent, workspace):
    put(workspace, {"f": "\ufeffold".encode("utf-16-le")})
    await agent.call("write_file", path="f", content="new")
    assert (workspace / "f").read_bytes() == "\ufeffnew".encode("utf-16-le")


async def test_a_failed_match_says_where_to_look(agent, workspace):
    put(workspace, {"f": "top\n\tif x:\n\t\tgo()\ngo()\naaa\n"})
    assert "2 times in f, at lines 3, 4" in await agent.refusal("edit_file", path="f", old="go()", new="stop()")
    assert "2 times" in await agent.refusal("edit_file", path="f", old="aa", new="b")
    assert "line 2 differs from it only in spaces" in await agent.refusal(
        "edit_file", path="f", old="if x:\n  go", new=""
    )
    assert "first line is at line 1" in await agent.refusal("edit_file", path="f", old="top\nelse", new="")
    assert "the same" in await agent.refusal("edit_file", path="f", old="top", new="top")
    assert await agent.text("edit_file", path="f", old="go", new="run", replace_all=True) == "Edited f in 2 places."


@pytest.mark.parametrize("lines", [30, 9000])
@pytest.mark.parametrize("new", ["seven", "se\nven"])
def test_the_diff_is_one_that_git_applies(tmp_path, lines, new):
    before = "".join(f"{number}{' 7' * (number % 1000 in (7, 25))}\n" for number in range(lines)) + "end 7"
    after = before.replace(" 7", new)
    diff = diffing.unified_diff("f", before, after)
    if len(diff) > diffing.MAX_DIFF_CHARACTERS:
        assert "The diff goes on" in diff
    else:
        git(put(tmp_path, {"f": before, "patch": diff}), "apply", "patch")
        assert (tmp_path / "f").read_text() == after


async def test_a_write_from_an_old_read_fails(workspace, home):
    put(workspace, {"plan.md": "start\n"})
    first, second = Agent(workspace, home), Agent(workspace, home)
    for agent in first, second:
        await agent.call("read_file", path="plan.md")
    await second.call("write_file", path="plan.md", content="start\nsecond\n")
    assert "has changed since" in await first.refusal("write_file", path="./plan.md", content="first\n")
    assert "has changed since" in await first.refusal("edit_file", path="plan.md", old="start", new="first")
    await first.call("read_file", path="plan.md")
    await first.call("edit_file", path="plan.md", old="start", new="first")
    assert (workspace / "plan.md").read_text() == "first\nsecond\n"


async def test_a_plan_is_bound_to_the_content(agent, workspace):
    put(workspace, {"f": "a\n"})
    edit, create = (
        await agent.plan("edit_file", path="f", old="a", new="b"),
        await agent.plan("write_file", path="g", content=""),
    )
    put(workspace, {"f": "a\nmore\n", "g": "theirs"})
    assert (await agent.plan("edit_file", path="f", old="a", new="b")).basis != edit.basis
    for plan in edit, create:
        with pytest.raises(TerretError, match="has changed"):
            await plan.run()
    assert (workspace / "g").read_text() == "theirs"


async def test_a_write_waits_for_another_process_and_then_sees_its_change(agent, workspace):
    put(workspace, {"f": "a"})
    plan = await agent.plan("write_file", path="f", content="mine")
    script = (
        "import fcntl, os; fcntl.flock(os.open('.', 0), fcntl.LOCK_EX); print(flush=True); "
        "input(); open('f', 'w').write('theirs')"
    )
    other = await asyncio.create_subprocess_exec(
        sys.executable, "-c", script, cwd=workspace, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    await other.stdout.readline()
    writing = asyncio.create_task(plan.run())
    await asyncio.sleep(0.1)
    await other.communicate(b"\n")
    with pytest.raises(TerretError, match="has changed"):
        await writing
    assert (workspace / "f").read_text() == "theirs"


async def test_a_plan_tells_nothing_of_a_secret_file(agent, workspace):
    put(workspace, {".env": f"KEY={SECRET}\nDEBUG=0\n"})
    plans = [
        await agent.plan("read_file", path=".env"),
        await agent.plan("write_file", path=".env", content="A=1\n"),
        await agent.plan("edit_file", path=".env", old="KEY=wrong guess", new="x"),
        await agent.plan("edit_file", path=".env", old="DEBUG=0", new="DEBUG=1"),
    ]
    assert all(plan.intent.secret and SECRET not in str(plan.intent) for plan in plans)
    assert SECRET not in repr(await plans[-1].run())
    assert await agent.text("read_file", path=".env") == f"KEY={SECRET}\nDEBUG=1\n"


async def test_listing(agent, workspace):
    put(workspace, {"src/a.py": "", "b.txt": "", os.fsdecode(b"caf\xe9"): ""})
    assert await agent.text("list_files") == "b.txt\ncaf\ufffd\nsrc/"
    assert await agent.text("list_files", path="src") == "a.py"
    assert "is a file" in await agent.refusal("list_files", path="b.txt")


@pytest.mark.parametrize(
    ("before", "content", "after"),
    [(b"a\r\nb", "c\nd\n", b"c\r\nd\r\n"), (b"a\r\nb\n", "c\n", b"c\n"), (b"a\n", "c\r\n", b"c\r\n")],
)
async def test_a_whole_write_keeps_the_files_one_line_ending(agent, workspace, before, content, after):
    put(workspace, {"a": before})
    await agent.call("write_file", path="a", content=content)
    assert (workspace / "a").read_bytes() == after
