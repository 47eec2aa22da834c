"""Files that users write give the same result however they were saved, or a message that names the cause."""

import json

import pytest

from terret.cli import mcp, private_files
from terret.cli.outcome_file import read_outcomes
from terret.cli.text_files import read_text
from terret.cli.use_file import read_uses
from terret.foundation import hook_config
from terret.foundation.errors import TerretError
from terret.foundation.rules_file import RULES_FILE, by_rules_file

# Each reader with a file for it, and what it must make of that.
FILES = {
    "outcomes": (
        lambda file: read_outcomes(file).prompts,
        '{"prompt": "Café", "model": "a", "score": 1}\n\n{"Prompt": "Café", "model": "b", "score": 0}',
        {"Café": [("a", 1), ("b", 0)]},
    ),
    "uses": (
        lambda file: [(use.request, use.skill) for use in read_uses(file)],
        '{"request": "Café", "skill": " pdf "}\n\n{"Request": "Two", "skill": "x"}\n',
        [("Café", "pdf"), ("Two", "x")],
    ),
    "servers": (
        lambda file: json.loads(mcp.read_file(file)),
        '{\n// Ours\n"mcpServers": {"wiki": {"command": "café"},}\n}',
        {"mcpServers": {"wiki": {"command": "café"}}},
    ),
    "text": (lambda file: read_text(file, 1 << 20).splitlines(), "Café\nTwo\n", ["Café", "Two"]),
}


@pytest.mark.parametrize("kind", FILES)
def test_the_encoding_and_line_ends_make_no_difference(tmp_path, kind):
    (read, text, expected), file = FILES[kind], tmp_path / "file"
    for encoding in "utf-8", "utf-8-sig", "utf-16":
        for ending in "\n", "\r\n", "\r":
            file.write_text(text, encoding, newline=ending)
            assert read(str(file)) == expected


@pytest.mark.parametrize("kind", FILES)
def test_a_legacy_encoding_is_refused_with_its_line(tmp_path, kind):
    read, text, _ = FILES[kind]
    (tmp_path / "file").write_text(text, "cp1252")
    with pytest.raises(TerretError, match=r"Line 1: It is not UTF-8|not UTF-8 text \(line [13]\)"):
        read(str(tmp_path / "file"))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_folder_is_local_only_however_its_rules_were_saved(tmp_path, encoding):
    (tmp_path / ".terret").mkdir()
    (tmp_path / RULES_FILE).write_text("local_only = true\n", encoding, newline="\r\n")
    assert private_files.has_rule(tmp_path)


def test_local_only_among_line_ends_that_toml_refuses_is_not_passed_over():
    with pytest.raises(TerretError, match="valid TOML"):
        by_rules_file("# Ours\rlocal_only = true\r")


def test_hooks_may_have_comments_last_commas_and_capitals():
    text = '// Ours\n{"Hooks": {"PreToolUse": [{"Matcher": "Bash", "Hooks": [{"Command": "ls // x"},]}]}}'
    assert hook_config.in_settings(hook_config.settings_in(text)) == (
        [hook_config.make("PreToolUse", "Bash", "ls // x")],
        [],
    )
    with pytest.raises(TerretError, match="line 3"):
        hook_config.settings_in("\n\n{hooks}")
