"""The command line reaches all that the API offers, and its help stays quick and in order."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import terret.cli
from terret.foundation.api import PUBLIC_RPCS
from tests.support.stack import TERRET

SOURCE = Path(terret.cli.__file__).parents[2]
# The client builds these requests itself.
STREAMS = {"WatchRunRequest": "client.watch", "WatchAllRequest": "client.watch_all"}


@pytest.fixture(scope="module")
def called():
    """The last two parts, and the last, of each name called or chosen in a module that the entry point leads to."""
    names, seen, modules = set(), set(), ["terret.cli.main"]
    while modules:
        path = SOURCE / f"{modules.pop().replace('.', '/')}.py"
        if path in seen or not path.exists():
            continue
        seen.add(path)
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("terret.cli"):
                modules += [node.module, *(f"{node.module}.{each.name}" for each in node.names)]
            elif isinstance(node, ast.Call):
                parts = ast.unparse(node.func).split(".")
                names |= {parts[-1], ".".join(parts[-2:])}
            elif isinstance(node, ast.IfExp):
                names |= {ast.unparse(branch).split(".")[-1] for branch in (node.body, node.orelse)}
    return names


@pytest.mark.parametrize("request_type", [rpc.request.__name__ for rpc in PUBLIC_RPCS])
def test_some_command_sends_each_public_request(request_type, called):
    assert STREAMS.get(request_type, request_type) in called


def test_help_imports_nothing_heavy_and_has_each_command_under_a_heading():
    done = subprocess.run([sys.executable, "-X", "importtime", TERRET, "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"asyncio", "aiohttp", "rich", "prompt_toolkit", "pydantic", "google.protobuf"}
    assert "Work:" in done.stdout
    assert "Other:" not in done.stdout
