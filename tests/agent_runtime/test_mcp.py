"""Reading lists of MCP servers, naming their tools and checking arguments."""

import json
import re
import socket

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from terret.agent_runtime.mcp.aliases import alias
from terret.agent_runtime.mcp.arguments import parse, problems
from terret.agent_runtime.mcp.config import entries, expanded, read_server
from terret.agent_runtime.mcp.installed import stamp
from terret.agent_runtime.trust import programs_named
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation.errors import TerretError

NAMES = st.tuples(*[st.text("a_.é", min_size=1, max_size=70)] * 2)


def test_a_list_reads_as_people_save_it():
    text = '\ufeff{\r\n // Us\r\n "servers": {"a": {"Type": "HTTP", "URL": "https://a.test//x,]", /* " */},},}'

    ((name, entry),) = entries(text, "It").items()

    assert read_server(name, entry).url == "https://a.test//x,]"
    assert read_server("b", {"command": "b", "timeout": "30"}).timeout == 30


@pytest.mark.parametrize(
    ("entry", "fault"),
    [
        ({"type": "sse", "url": "https://a.test"}, "Streamable HTTP"),
        ({"command": "a", "args": "b"}, "`args` must be a list"),
        ({"command": "a", "local": "false"}, "`local` must be true or false"),
        ({"url": "file:///etc"}, "http or https"),
        ({"url": "https://a.test", "headers": {"A": "b\r\nC: d"}}, "one line"),
        ({"command": "${PYTEST_CURRENT_TEST}"}, "no value for PYTEST_CURRENT_TEST"),
        ([], "must be an object"),
    ],
)
def test_a_wrong_entry_names_its_fault(entry, fault):
    assert fault in expanded(read_server("a", entry), {}, "").problem


def test_what_is_shown_of_a_server_has_no_secret():
    program = read_server("a", {"command": "db", "args": ["postgres://me:hunter2@db.test/shop"]})

    assert program.target == "db postgres://me:<secret>@db.test/shop"
    assert read_server("b", {"url": "https://me:hunter2@a.test/hunter2?k=hunter2"}).target == "https://a.test"


@pytest.mark.parametrize(
    ("entry", "said"),
    [
        ({"env": {"DATABASE_URL": "postgres://me:hunter2@db.test/shop"}}, "No postgres://me:hunter2@db.test/shop"),
        ({"env": {"HEADERS": '{"Authorization": "Bearer hunter2-long"}'}}, "Bad token hunter2-long"),
        ({"env": {"PASSPHRASE": "hunter2 is my cat"}}, "Wrong: hunter2 is my cat"),
        ({"env": {"PASSWORD": 'hunter2"quoted'}}, json.dumps({"password": 'hunter2"quoted'})),
        ({"args": ["--api-key", "hunter2-long"]}, "Unknown key hunter2-long"),
        ({"args": ["https://a.test/?apiKey=hunter2-long&x=1"]}, "No route for hunter2-long"),
    ],
)
def test_a_secret_that_a_server_repeats_is_blanked(entry, said):
    blanked = expanded(read_server("a", {"command": "a", **entry}), {}, "").blanked(said)

    assert "hunter2" not in blanked and "<secret>" in blanked


def test_a_privileged_server_that_runs_the_project_is_bound_to_all_its_code(workspace):
    (workspace / "shop").mkdir()

    def stamps(text):
        (workspace / "shop/serve.py").write_text(text)
        entries = {"command": "uv", "args": ["run", "shop"]}, {"command": "npx", "args": ["wiki"]}
        return [stamp(Workspace(workspace, {}, False), [read_server("a", entry)], []) for entry in entries]

    assert [before == after for before, after in zip(stamps("1"), stamps("2"), strict=True)] == [False, True]


def test_trust_covers_what_a_command_runs_and_not_its_data(workspace):
    files = {
        "tools/a.py": "import json, b\nfrom .lib import (\n c,\n)",
        **dict.fromkeys(("tools/b.py", "tools/json.py", "tools/lib/c.py", "web/e.js", "package.json"), ""),
        "web/d.js": "require('./e'); open('./state.json')",
        **dict.fromkeys(("tools/unused.py", "web/state.json", "data.db"), ""),
    }
    for name, text in files.items():
        (workspace / name).parent.mkdir(exist_ok=True, parents=True)
        (workspace / name).write_text(text)
    commands = [("", ["python", "-m", "tools.a", "data.db"]), ("", ["sh", "-c", "npx tsx web/d.js"])]

    assert sorted(programs_named(Workspace(workspace, {}, False), commands)) == sorted(list(files)[:-3])


@given(NAMES, NAMES)
@example(("a_", "a"), ("a", "_a"))
@example(("a__a", "a"), ("a", "a__a"))
def test_aliases_are_distinct_and_plain(one, other):
    assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", alias(*one))
    assert (alias(*one) == alias(*other)) == (one == other)


def test_a_recursive_schema_is_followed_to_any_depth():
    schema = json.dumps({"type": "object", "properties": {"child": {"$ref": "#"}, "n": {"type": "integer"}}})

    assert problems(schema, parse('{"child": {"n": 18446744073709551617}}')) == []
    assert problems(schema, {"child": {"child": {"n": "x"}}}) == ["child.child.n: 'x' is not of type 'integer'"]


def test_a_remote_reference_is_never_fetched():
    with socket.create_server(("127.0.0.1", 0)) as canary:
        canary.setblocking(False)
        schema = {"properties": {"a": {"$ref": f"http://127.0.0.1:{canary.getsockname()[1]}/a.json"}}}
        with pytest.raises(TerretError, match="never fetched"):
            problems(json.dumps(schema), {"a": 1})
        with pytest.raises(BlockingIOError):
            canary.accept()


def test_a_pattern_that_takes_for_ever_is_given_up(monkeypatch):
    monkeypatch.setattr("terret.agent_runtime.mcp.arguments._MOST_SECONDS", 0.05)
    with pytest.raises(TerretError, match="takes over"):
        problems(json.dumps({"properties": {"a": {"pattern": "^(a+)+$"}}}), {"a": "a" * 60 + "!"})
