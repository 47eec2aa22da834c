"""Three-way merges of texts and of listings."""

import random
import stat

import pytest

from terret.agent_runtime.clones import lines, trees
from terret.agent_runtime.clones.contents import Contents
from terret.agent_runtime.undo.ignores import with_parents
from terret.agent_runtime.undo.states import State, is_folder
from terret.agent_runtime.undo.store import Store

FILE, FOLDER = stat.S_IFREG | 0o644, State(stat.S_IFDIR | 0o755)


@pytest.mark.parametrize(
    ("base", "ours", "theirs", "merged"),
    [
        (b"a\r\nb\r\nc", b"A\r\nb\r\nc", b"a\r\nb\r\nC", b"A\r\nb\r\nC"),
        (b"a\nb\nc", b"A\nb\nc", b"a\nb\nc\n", b"A\nb\nc\n"),
        (b"\xe9\nb\nc\n", b"\xe9\nb\nc\nd\n", b"\xe8\nb\nc\nd\n", b"\xe8\nb\nc\nd\n"),
        (b"a", b"b", b"c", b"<<<<<<< workspace\nb\n||||||| base\na\n=======\nc\n>>>>>>> clone\n"),
        (b"", b"b\r\n", b"c\r\n", b"<<<<<<< workspace\r\nb\r\n||||||| base\r\n=======\r\nc\r\n>>>>>>> clone\r\n"),
    ],
)
def test_bytes_stay_as_they_are(base, ours, theirs, merged):
    assert lines.merge(base, ours, theirs) == (merged, b"<<<" in merged)


def edited(rng, base, mark):
    text = list(base)
    for number in range(rng.randint(0, 3)):
        at = rng.randint(0, len(text))
        text[at : at + rng.randint(0, 2)] = [b"%s%d\n" % (mark, number)] * rng.randint(0, 1)
    return text


def test_no_line_that_either_side_wrote_is_lost_and_none_that_it_removed_returns():
    clean = 0
    for seed in range(1500):
        rng = random.Random(seed)
        base = [b"%d\n" % number if rng.random() < 0.8 else b"\n" for number in range(rng.randint(0, 30))]
        ours, theirs = edited(rng, base, b"ours"), edited(rng, base, b"theirs")
        merged, marked = lines.merge(*map(b"".join, (base, ours, theirs)))
        found = [line for line in merged.splitlines(keepends=True) if line != b"\n"]
        wanted = ({*ours} & {*theirs} | {*ours, *theirs} - {*base}) - {b"\n"}
        assert wanted <= {*found} if marked else sorted(wanted) == sorted(found), seed
        clean += not marked
    assert 500 < clean < 1400


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.setenv("TERRET_HOME", str(tmp_path))
    (tmp_path / "snapshots/wsp").mkdir(parents=True)
    return Store("wsp")


def changed(rng, store, files, mark):
    files = {path: state for path, state in files.items() if not is_folder(state)}
    for number in range(rng.randint(0, 3)):
        path = "/".join(rng.choices("ab", k=rng.randint(1, 3)))
        new = State(FILE, store.put(b"\0%s%d" % (mark, number)))
        if files and rng.random() < 0.3:
            new = files.pop(rng.choice(sorted(files)))
        files = {p: s for p, s in files.items() if not (f"{p}/".startswith(f"{path}/") or path.startswith(f"{p}/"))}
        files |= {path: new} if rng.random() < 0.8 else {}
    return dict.fromkeys(with_parents(files), FOLDER) | files


def test_no_content_is_lost_however_files_and_folders_move(store):
    def digests(files):
        return {state.digest for state in files.values()}

    clashes = 0
    for seed in range(1500):
        rng = random.Random(seed)
        base = changed(rng, store, changed(rng, store, {}, b"old"), b"base")
        ours, theirs = changed(rng, store, base, b"ours"), changed(rng, store, base, b"theirs")
        merged = trees.merge(store, base, Contents(files=ours), Contents(files=theirs), {})
        result = trees.for_clone(store, merged, theirs, lambda _: False) if merged.clashes else merged.files
        assert (digests(ours) | digests(theirs)) - digests(base) - {""} <= digests(result), seed
        assert all(is_folder(result.get(path.rpartition("/")[0])) for path in result if "/" in path), seed
        clashes += bool(merged.clashes)
    assert 200 < clashes < 1000
