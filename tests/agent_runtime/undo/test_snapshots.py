"""Snapshots and restores, without a stack."""

import os
import shutil
import tempfile
from contextlib import suppress
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from terret.agent_runtime.undo import restoring, snapshots
from terret.agent_runtime.undo.store import Store
from terret.agent_runtime.workspace import keeper
from terret.agent_runtime.workspace.deadline import Lapsed
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import TerretError
from terret.foundation.ids import new_id
from tests.agent_runtime.undo.trees import git, picture, write


@pytest.fixture(autouse=True)
def writes(tmp_path, monkeypatch):
    """Restores run in this process. Set `left` to cut one off after that many checks."""
    monkeypatch.setenv("TERRET_HOME", str(tmp_path / "home"))
    budget = SimpleNamespace(left=-1)

    def check():
        budget.left -= 1
        if budget.left == -1:
            raise Lapsed

    monkeypatch.setattr(keeper, "check", check)
    return budget


class Bench:
    def __init__(self, root, **environment):
        self.workspace, self.store = Workspace(root, environment, local_only=False), Store(new_id("wsp"))
        os.makedirs(self.store.path)

    def take(self, since=""):
        return snapshots.take(self.workspace, self.store, lambda: False, since)

    def step(self, action):
        before = self.take()
        action()
        return snapshots.compare(self.store, before, self.take(before))

    def plan(self, changes):
        return restoring.plan(self.workspace, self.store, [change.inverted() for change in reversed(changes)])

    def undo(self, changes):
        planned, conflicts = self.plan(changes)
        return conflicts | restoring.apply(self.workspace.root, self.store, planned)[1]

    def covered(self):
        empty = self.store.put_folder(snapshots.Folder({}, 0, False, ""))
        return {change.path for change in snapshots.compare(self.store, empty, self.take())[0] if not change.of_folder}


names = st.sampled_from(["a", "b", "A", "-x y", "\n", "é", os.fsdecode(b"\xff")])
paths = st.lists(names, min_size=1, max_size=3).map("/".join)
edits = st.one_of(
    st.tuples(st.just("write"), paths, st.sampled_from([b"", b"one", b"two", b"a\r\nb\n", b"\0\xff"])),
    st.tuples(st.just("link"), paths, st.sampled_from(["a", "..", "/nowhere", "../outside"])),
    st.tuples(st.just("chmod"), paths, st.sampled_from([0o700, 0o755, 0o751])),
    st.tuples(st.just("move"), paths, paths),
    st.tuples(st.sampled_from(["remove", "mkdir"]), paths, st.none()),
)


def remove(path):
    if path.is_dir() and not path.is_symlink():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def make_room(root, name):
    for parent in reversed(Path(name).parents[:-1]):
        if (root / parent).is_symlink() or not (root / parent).is_dir():
            remove(root / parent)
            (root / parent).mkdir()
    return root / name


def play(root, script):
    for verb, name, value in script:
        path = make_room(root, name)
        if verb == "chmod":
            if path.exists() and not path.is_symlink():
                path.chmod(value)
        elif verb == "move":
            with suppress(OSError):
                path.rename(make_room(root, value))
        else:
            if not (verb == "write" and path.is_file() and not path.is_symlink()):
                remove(path)
            if verb == "write":
                path.write_bytes(value)
            elif verb == "link":
                path.symlink_to(value)
            elif verb == "mkdir":
                path.mkdir()


@settings(max_examples=80, suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(st.lists(st.lists(edits, max_size=6), min_size=2, max_size=4), st.integers(0, 12))
def test_any_steps_can_be_undone_and_redone_even_if_that_is_cut_off(writes, tmp_path, scripts, cut):
    outer = Path(tempfile.mkdtemp(dir=tmp_path))
    root, changes = outer / "root", []
    root.mkdir()
    (outer / "outside").mkdir()
    bench = Bench(root)
    play(root, scripts[0])
    first = picture(outer)
    for script in scripts[1:]:
        changes += bench.step(lambda script=script: play(root, script))[0]
    last = picture(outer)

    planned, conflicts = bench.plan(changes)
    writes.left = cut
    with suppress(Lapsed):
        restoring.apply(root, bench.store, planned)
    writes.left = -1
    assert restoring.apply(root, bench.store, planned)[1] == conflicts == {}
    assert picture(outer) == first
    assert bench.undo(planned) == {}
    assert picture(outer) == last


def test_a_change_within_one_tick_of_the_clock_is_seen(workspace, monkeypatch):
    monkeypatch.setattr(snapshots, "_identity", lambda status: (status.st_size, status.st_ino))
    write(workspace, {"a": "one"})
    # Both writes, and both snapshots, fall in the same tick.
    monkeypatch.setattr(snapshots, "_Scan", partial(snapshots._Scan, began_ns=os.stat(workspace / "a").st_ctime_ns))

    changes, _ = Bench(workspace).step(lambda: write(workspace, {"a": "two"}))

    assert [change.path for change in changes] == ["a"]


def test_an_old_file_is_not_read_again_unless_it_changes_even_with_its_time_put_back(workspace, monkeypatch):
    write(workspace, {"a": "one", "sub/b": "one"})
    monkeypatch.setattr(snapshots._Scan, "_settled", lambda *_: True)
    bench, read, old = Bench(workspace), [], os.stat(workspace / "a")
    bench.take()
    monkeypatch.setattr(
        snapshots, "content", lambda *given, real=snapshots.content: read.append(given[1]) or real(*given)
    )

    def disguised():
        while os.stat(workspace / "a").st_ctime_ns == old.st_ctime_ns:
            write(workspace, {"a": "two"})
            os.utime(workspace / "a", ns=(old.st_atime_ns, old.st_mtime_ns))

    assert [change.path for change in bench.step(disguised)[0]] == read == ["a"]


@pytest.mark.parametrize(("version", "hashes"), [("2", "sha1"), ("4", "sha256")])
def test_it_covers_what_git_would(workspace, version, hashes):
    rules = "\ufeff*.log\r\n!keep.log\n/top\nbuild/\ndoc/**/*.tmp\n# x\n\\#y\nsp\\ \nz[^a]  \n"
    rules += "all/**\n!all/in\n**/deep/er\n"
    files = "a.log keep.log top s/top s/a.log s/b.log s/build build/x build/t/tracked doc/a.tmp doc/p/q/a.tmp a.tmp #y"
    files += " za zb all/in all/out s/deep/er s/deep/est excluded s/own own t.log"
    write(workspace, dict.fromkeys([*files.split(), "sp ", "sp"], "") | {".gitignore": rules})
    write(workspace, {"s/.gitignore": "!b.log\n/own\n"})
    git(workspace, "init", f"--object-format={hashes}")
    write(workspace, {".git/info/exclude": "excluded\n"})
    git(workspace, "add", "-f", "build/t/tracked", "t.log", "top")
    git(workspace, "add", "-N", "za")
    git(workspace, "update-index", "--index-version", version)

    for root in workspace, workspace / "s":
        listed = git(root, "ls-files", "-z", "-co", "--exclude-standard").decode().split("\0")[:-1]
        assert Bench(root).covered() == set(listed)


def test_a_file_that_only_enters_or_leaves_a_snapshot_is_left_alone(workspace, monkeypatch):
    monkeypatch.setattr("terret.agent_runtime.undo.reading.MAX_FILE_BYTES", 20)
    files = {".gitignore": "in\ndir\n", "in": "1", "dir/a": "1", "out": "1", "grows": "1", "shrinks": "1" * 30}
    write(workspace, files)
    bench, after = Bench(workspace), {".gitignore": "out\n", "out": "2", "grows": "2" * 30, "shrinks": "2"}

    changes, left_out = bench.step(lambda: write(workspace, after))

    assert [item.split()[0] for item in left_out] == ["grows", "shrinks"]
    assert bench.undo(changes) == {}
    expected = files | {"grows": "2" * 30, "shrinks": "2"}
    assert {name: (workspace / name).read_text() for name in files} == expected


def test_keys_and_terrets_home_are_never_copied(tmp_path):
    write(tmp_path, {".ssh/id": "k", ".config/x": "k", "p/.aws/c": "k", "home/token": "k", "p/.git/config": "k"})
    write(tmp_path, {"p/a": "mine"})

    assert Bench(tmp_path, HOME=str(tmp_path)).covered() == {"p/a"}


def test_a_restore_goes_neither_through_a_link_nor_into_a_repository(workspace, tmp_path):
    write(workspace, {"linked/a": "1", "bare/config": "1"})
    bench = Bench(workspace)
    changes, _ = bench.step(lambda: [(workspace / name).unlink() for name in ("linked/a", "bare/config")])
    (workspace / "linked").rename(tmp_path / "outside")
    (workspace / "linked").symlink_to(tmp_path / "outside")
    git(workspace / "bare", "init", "--bare")
    (workspace / "bare/config").unlink()

    assert set(bench.undo(changes)) == {"linked/a", "bare/config"}
    assert not list((tmp_path / "outside").iterdir())
    assert not (workspace / "bare/config").exists()


def test_an_edit_made_while_a_restore_is_under_way_stays(workspace):
    write(workspace, {"a": "1"})
    bench = Bench(workspace)
    planned, _ = bench.plan(bench.step(lambda: write(workspace, {"a": "2", "b": "2"}))[0])
    write(workspace, {"a": "mine", "b": "mine"})

    assert set(restoring.apply(workspace, bench.store, planned)[1]) == {"a", "b"}
    assert [content for _, content in picture(workspace).values()] == [b"mine", b"mine"]


def test_a_damaged_copy_is_never_written_back(workspace):
    write(workspace, {"a": "one"})
    bench = Bench(workspace)
    (change,), _ = bench.step(lambda: write(workspace, {"a": "two"}))
    Path(bench.store.path, change.before.digest[:2], change.before.digest[2:]).write_text("\0\0\0")

    assert bench.undo([change]) == {"a": "its stored copy is missing or damaged"}
    assert (workspace / "a").read_text() == "two"


@pytest.mark.parametrize("limit", ["MAX_ENTRIES", "MAX_NEW_BYTES"])
def test_a_workspace_that_is_too_large_is_refused_before_it_is_copied(workspace, monkeypatch, limit):
    monkeypatch.setattr(snapshots, limit, 5)
    write(workspace, {f"{number}/file": str(number) for number in range(8)})
    bench = Bench(workspace)

    with pytest.raises(TerretError, match="gitignore"):
        bench.take()
    assert not os.listdir(bench.store.path)
