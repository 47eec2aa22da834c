import os

import pytest

from terret.foundation import skill_folders
from terret.foundation.errors import TerretError
from terret.foundation.skill_folders import Search, batches
from terret.foundation.skill_limits import MAX_BYTES


def lay_out(root, *paths):
    for path in paths:
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_text("text")


def search(root, max_entries=1000):
    found = Search(str(root), max_entries)
    found.tree(str(root), "top")
    return found.found


def read(found):
    return {folder.source: folder for batch in batches(found) for folder in batch}


def paths(folder):
    return sorted(file.path for file in folder.files)


def test_a_tree_gives_each_skill_its_own_files(tmp_path):
    lay_out(tmp_path, "a/SKILL.md", "a/scripts/x.py", "a/scripts/__pycache__/x.pyc", "a/assets/sample/SKILL.md")
    lay_out(tmp_path, "a/inner/skill.md", "a/inner/y.md", ".claude/skills/b/Skill.MD", "node_modules/c/SKILL.md")
    lay_out(tmp_path, ".git/d/SKILL.md", "__MACOSX/a/SKILL.md")

    assert {source: paths(folder) for source, folder in read(search(tmp_path)).items()} == {
        "top/a": ["SKILL.md", "assets/sample/SKILL.md", "scripts/x.py"],
        "top/a/inner": ["skill.md", "y.md"],
        "top/.claude/skills/b": ["Skill.MD"],
    }


def test_secrets_and_what_lies_outside_are_left_out_and_named(tmp_path):
    lay_out(tmp_path, "a/SKILL.md", "a/.env", "a/.env.example", "a/.ssh/config", "a/.git/config", "a/real.md", "b/x")
    lay_out(tmp_path, os.fsdecode(b"a/caf\xe9"))
    links = {"same.md": "real.md", "settings": ".env", "remote": ".git/config", "out": "../b", "x": "../b/x"}
    for name, target in (links | {"self": ".", "loop": "loop"}).items():
        (tmp_path / "a" / name).symlink_to(target)

    folder = read(search(tmp_path))["top/a"]

    assert paths(folder) == [".env.example", "SKILL.md", "real.md", "same.md"]
    named = {note.split(" was left out")[0] for note in folder.notes}
    assert named == {".env", ".ssh/", "settings", "remote", "out/", "x", "self/", "loop", "caf\ufffd"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_by_itself_takes_only_the_neighbours_that_it_names(tmp_path, encoding):
    lay_out(tmp_path, "forms.md", "scripts/fill.py", "taxes.pdf", "photos/me.jpg")
    (tmp_path / "SKILL.md").write_text("For photos, see forms.md. Then run `scripts/fill.py`.", encoding)
    found = Search(str(tmp_path), 100)

    found.file(str(tmp_path / "SKILL.md"))

    (folder,) = read(found.found).values()
    assert paths(folder) == ["SKILL.md", "forms.md", "scripts/fill.py"]
    assert "left out (2 beside it)" in folder.notes[0]


def test_limits_are_kept_and_said(tmp_path):
    lay_out(tmp_path, "a/SKILL.md", "a/small", "a/large")
    os.truncate(tmp_path / "a/large", MAX_BYTES)

    folder = read(search(tmp_path))["top/a"]

    assert (paths(folder), folder.notes[0].split()[0]) == (["SKILL.md", "small"], "large")
    with pytest.raises(TerretError, match="over 3 files"):
        search(tmp_path, max_entries=3)


def test_a_stamp_changes_only_with_the_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(skill_folders, "_SETTLING_NS", 0)
    lay_out(tmp_path, "SKILL.md")
    first, again = search(tmp_path)[0].stamp(), search(tmp_path)[0].stamp()
    lay_out(tmp_path, "scripts/x.py")

    assert first == again != search(tmp_path)[0].stamp()
