import re
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from terret.foundation.errors import TerretError
from terret.skill.library import bundle
from terret.skill.library.document import Document, parse, write
from terret.v1.skill_parts_pb2 import SkillFile, SkillFolder

DATA = Path(__file__).parents[3] / "shared" / "data" / "skills"
CLEAN = """\
---
name: kiln
description: >-
  Plans a firing
  for glazed café ware.
allowed-tools: Read Bash(git log:*)
metadata:
  version: 1.10
---

# Firing

Go slowly.

---

Then cool.
"""
SAVED = {
    "byte-order mark": "\ufeff" + CLEAN,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "blank lines first": "\ufeff\r\n \n" + CLEAN,
    "blank lines last": CLEAN + "\n\n",
    "no last newline": CLEAN.rstrip(),
    "no blank line before the body": CLEAN.replace("---\n\n# ", "---\n# "),
    "spaces after the dashes": CLEAN.replace("---\n", "--- \t\n", 2),
    "spaces after each field": CLEAN.replace("\n", " \n", 9),
    "key case": CLEAN.replace("name:", "Name:").replace("description:", "DESCRIPTION:").replace("-tools", "_Tools"),
    "tabs": CLEAN.replace("\n  ", "\n\t"),
    "quotes and a comment": CLEAN.replace("name: kiln", '# Mine\n"name" : "kiln"  # short'),
    "no space after a colon": CLEAN.replace("name: ", "name:"),
    "a no-break space after a colon": CLEAN.replace("name: ", "name:\u00a0"),
    "dots to end": CLEAN.replace("1.10\n---", "1.10\n..."),
}


def read(text, path="SKILL.md"):
    return bundle.read(SkillFolder(source="/skills/kiln", files=[SkillFile(path=path, data=text.encode())]))


def with_head(head):
    return parse(f"---\n{head}\n---\nBody\n".encode(), "kiln")


def assert_valid(text):
    """By the specification, and by a parser that takes 2024 for a number."""
    head = yaml.safe_load(text[4:].split("\n---\n")[0] + "\n")
    metadata = head.pop("metadata", {})
    assert set(head) <= {"name", "description", "license", "compatibility", "allowed-tools"}
    assert all(isinstance(value, str) for value in [*head.values(), *metadata, *metadata.values()])
    assert re.fullmatch(r"[a-z0-9]+(-[a-z0-9]+)*", head["name"])
    assert len(head["name"]) <= 64
    assert 1 <= len(head["description"]) <= 1024
    assert len(head.get("compatibility", "")) <= 500


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
def test_notepads_utf_16_reads_the_same(encoding):
    text = CLEAN + "Glaçure 釉 🔥\n"
    saved = SkillFile(path="SKILL.md", data=("\ufeff" + text.replace("\n", "\r\n")).encode(encoding))

    assert bundle.read(SkillFolder(source="/skills/kiln", files=[saved])) == read(text)


def test_a_clean_file():
    found = read(CLEAN)

    assert found.document.description == "Plans a firing for glazed café ware."
    assert found.document.body == "# Firing\n\nGo slowly.\n\n---\n\nThen cool."
    assert found.document.allowed_tools == ["Read", "Bash(git log:*)"]
    assert found.document.fields["metadata"] == {"version": "1.10"}
    assert found.warnings == []


@pytest.mark.parametrize("way", SAVED)
def test_it_reads_the_same_however_it_was_saved(way):
    saved, clean = read(SAVED[way], "skill.md"), read(CLEAN)

    assert (saved.document, saved.digest) == (clean.document, clean.digest)


def test_an_unquoted_colon_loads_with_a_warning_and_spoils_no_other_field():
    found = with_head("name: kiln\ndescription: Ship notes: draft and post them\nmetadata:\n  by: 'A: B'")

    assert found.description == "Ship notes: draft and post them"
    assert found.fields == {"metadata": {"by": "A: B"}}
    assert "not valid YAML (line 3" in found.warnings[0]


@pytest.mark.parametrize("broken", ["", "license: see: LICENSE\n"])
@pytest.mark.parametrize(
    ("value", "meant"),
    [
        (">-\n  One: first\n  and two.", "One: first and two."),
        ("|\n  One: first\n  and two.", "One: first\nand two."),
        ("One\n  and two: second.", "One and two: second."),
        ("\n  Use when: asked", "Use when: asked"),
        ("no", "no"),
        ("Fires pots  # a comment", "Fires pots"),
        ("[Beta] Fires pots", "[Beta] Fires pots"),
        ('"Fire" is the word', '"Fire" is the word'),
        ("'It's hot'", "It's hot"),
        ("*Fast* firing", "*Fast* firing"),
        ("Closes issue #12 and tags it", "Closes issue #12 and tags it"),
    ],
)
def test_a_description_is_the_text_that_was_meant(value, meant, broken):
    found = with_head(f"name: 2024\n{broken}description: {value}")

    assert (found.name, found.description) == ("2024", meant)


@pytest.mark.parametrize("tools", ["Read, Bash(git add:*)", "[Read, 'Bash(git add:*)']", "\n- Read\n- Bash(git add:*)"])
def test_tools_may_be_listed_in_any_usual_way(tools):
    assert with_head(f"description: x\nallowed-tools: {tools}").allowed_tools == ["Read", "Bash(git add:*)"]


MULTIPLYING = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}x]\n" for n in range(9))


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (b"# Title\n\nText\n", "no front matter"),
        (b"", "no front matter"),
        (b"---\nname: kiln\n---\nText\n", "no description"),
        (b"---\nname: kiln\ndescription: '  '\n---\n", "no description"),
        (b"---\nname: kiln\ndescription: x\n", "does not end"),
        ("---\ndescription: café\n---\n".encode("latin-1"), r"not UTF-8 text \(line 2\)"),
        (CLEAN.encode("utf-16")[:-1], "not UTF-8 text"),
        (CLEAN.encode("utf-16-le"), "Save it as UTF-8"),
        (CLEAN.encode("utf-32"), "Save it as UTF-8"),
        (f"---\ndescription: x\n{MULTIPLYING}---\n".encode(), "aliases"),
        (b"---\ndescription: x\na: " + b"[" * 30 + b"]" * 30 + b"\n---\n", "nested"),
        (b"---\ndescription: " + b"x" * 70_000 + b"\n---\n", "over 64,000 characters"),
        (b"---\ndescription: x\n---\n" + b"x" * (1 << 20), "over 1 MiB"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_cannot_be_used_is_refused_with_the_reason(data, reason):
    with pytest.raises(TerretError, match=reason):
        parse(data, "kiln")


def test_what_the_specification_has_no_place_for_is_written_as_metadata():
    long = "word " * 300 + "end"
    found = with_head(f"name: Kiln Log\ndescription: {long}\ntags: [a, b]\ndisable-model-invocation: true")

    text = write(found)

    assert_valid(text)
    back = parse(text.encode(), "kiln-log")
    assert back.warnings == []
    assert back.by_name_only
    assert back.fields["metadata"] == {
        "tags": '["a", "b"]',
        "disable-model-invocation": "true",
        "original-description": long,
        "original-name": "Kiln Log",
    }


PIECES = st.lists(st.sampled_from([*"ab:#'\"\n\t -[{*&!é\\\u2028\u00a0", "---", "\n---\n", "no", "12", " \n"])).map(
    "".join
)


@settings(max_examples=150)
@given(name=PIECES, description=PIECES.filter(str.strip), note=PIECES)
def test_whatever_is_written_is_valid_and_reads_back(name, description, note):
    text = write(Document(name, description, "Body", {"metadata": {"note": note}}))

    assert_valid(text)
    back = parse(text.encode())
    assert (back.description, back.fields["metadata"]["note"], back.body) == (description.strip(), note, "Body")


@settings(max_examples=150)
@given(head=st.lists(PIECES, max_size=4))
def test_whatever_loads_can_be_written(head):
    keys = ["description", "name", "metadata", "allowed-tools"]
    try:
        found = with_head("\n".join(f"{key}: {value}" for key, value in zip(keys, head, strict=False)))
    except TerretError:
        return
    assert_valid(write(found))


@pytest.mark.skipif(not DATA.is_dir(), reason="needs ../shared/data/skills")
def test_published_skills_load_and_can_be_written():
    files = [*(DATA / "corpus").rglob("SKILL.md"), *(DATA / "broken_yaml").rglob("SKILL.md")]
    assert files
    for file in files:
        data = file.read_bytes()
        if not data.startswith(b"---"):
            with pytest.raises(TerretError, match="no front matter"):
                parse(data, file.parent.name)
            continue
        found = parse(data, file.parent.name)
        if "broken_yaml" in file.parts:
            assert "not valid YAML" in found.warnings[0]
            assert f"description: {found.description}" in data.decode().replace('description: "', "description: ")
        else:
            expected = yaml.load(data[4:].split(b"\n---")[0], yaml.CSafeLoader)
            assert found.name == expected["name"]
            assert found.description.split() == expected["description"].split()
        assert_valid(write(found))
