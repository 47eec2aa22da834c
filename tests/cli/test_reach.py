"""The command line reaches all that the API offers, and its help stays quick and in order."""

import asyncio
import json
import shlex
import socket
import subprocess
import sys
from importlib import import_module
from pkgutil import iter_modules

import pytest
import typer

from terret.cli import commands
from terret.cli.commands.overview import commands_in
from terret.cli.main import app
from terret.foundation import codec
from terret.foundation.api import PUBLIC_RPCS
from terret.foundation.db import open_database
from terret.foundation.settings.serving import Gateway
from terret.foundation.wiring import POSTGRES_URL
from terret.gateway.allowances import Allowances
from terret.gateway.door import Door
from terret.gateway.http import build_app
from terret.gateway.listening import http_server
from terret.gateway.throttle import Throttle
from tests.support.stack import TERRET

COMMAND = typer.main.get_command(app)


@pytest.fixture
async def arrived(stack, monkeypatch):
    """The requests that have passed the gateway's routes, token check and decoding. No service acts on them."""
    requests = []

    def handler(rpc):
        async def answer(request, _caller):
            requests.append(request)
            return rpc.response()

        async def stream(request, caller):
            # The go-ahead.
            yield None
            yield await answer(request, caller)

        return stream if rpc.streams else answer

    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    monkeypatch.setenv("TERRET_URL", f"http://{address}")
    monkeypatch.setenv("TERRET_TOKEN", stack.token)
    handlers = {rpc.request: handler(rpc) for rpc in PUBLIC_RPCS}
    async with (
        open_database(stack.wiring()[POSTGRES_URL], "gateway") as pool,
        # Only the OpenAI routes need peers.
        http_server(
            address,
            build_app(pool, Door(pool, Throttle(Allowances("")), None), None, handlers, [], Gateway()),
            Gateway(),
        ),
    ):
        yield requests


@pytest.fixture
def terret(capfd):
    async def run(*words):
        assert not await asyncio.to_thread(COMMAND.main, list(words), "terret", standalone_mode=False)
        return capfd.readouterr().out

    return run


@pytest.mark.slow
async def test_each_example_of_each_action_arrives_as_flags_and_as_json(terret, arrived):
    listed = json.loads(await terret("actions", "--json"))
    assert [action["name"] for action in listed] == [rpc.name for rpc in PUBLIC_RPCS]
    for rpc, action in zip(PUBLIC_RPCS, listed, strict=True):
        shown = (await terret("actions", rpc.name)).split("\nexamples:\n")[1].split("  terret call ")[1:]
        assert shown, rpc.name
        for example, line in zip(action["examples"], shown, strict=True):
            for words in shlex.split(line), [rpc.name, json.dumps(example)]:
                printed = await terret("call", *words, *(["--yes"] if action["effect"] == "destroys" else []))

                request = arrived.pop()
                if "idempotency_key" in rpc.request.DESCRIPTOR.fields_by_name and "idempotency_key" not in example:
                    request.idempotency_key = ""
                assert (request, arrived) == (codec.decode(rpc.request, example), []), words
                assert json.loads(printed) == codec.encode(rpc.response())


async def test_an_optional_zero_arrives_as_given(terret, arrived):
    for flags in [], ["--seconds", "0"]:
        await terret("call", "WaitForRun", "--run-id", "run_1", *flags)

    assert [request.HasField("seconds") for request in arrived] == [False, True]


async def test_keys_maps_and_long_text_have_flags_of_their_own(terret, arrived, tmp_path):
    (tmp_path / "key").write_text("sk-secret\n")
    (tmp_path / "request").write_text('{"name": "old", "preset": "openai", "local": true}')
    flags = f"--name new --no-local --headers A=b=c --headers D= --api-key-file {tmp_path}/key @{tmp_path}/request"
    await terret("call", "add-provider", *flags.split())
    await terret("call", "explain_route", "--prompt-file", f"{tmp_path}/key")

    given = {"name": "new", "preset": "openai", "local": False, "headers": {"A": "b=c", "D": ""}}
    assert arrived[0] == codec.decode(type(arrived[0]), given | {"api_key": "sk-secret"})
    assert arrived[1].prompt == "sk-secret\n"


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("GetRun", "--run-id is required"),
        ("GetRun run_1", "must be a JSON object"),
        ("ListRuns --limit many", "--limit: must be a whole number"),
        ("ListRuns {", "is not JSON"),
        ("ListRuns @/no/such/file", "No such file"),
        ("RateRun --run-id run_1 --rating fine", "'good', 'bad'"),
        ("AddProvider --api-key sk-secret", "Use --api-key-file FILE"),
    ],
)
def test_a_wrong_flag_is_named(line, problem, capsys):
    with pytest.raises(SystemExit, match="2"):
        COMMAND.main(["call", *line.split()], "terret", standalone_mode=False)
    printed = capsys.readouterr().err
    assert problem in printed.replace("good, bad", "'good', 'bad'")
    assert "sk-secret" not in printed


def test_help_imports_nothing_heavy_and_has_each_command_under_a_heading():
    done = subprocess.run([sys.executable, "-X", "importtime", TERRET, "--help"], capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"asyncio", "aiohttp", "rich", "prompt_toolkit", "pydantic", "google.protobuf"}
    assert "Work:" in done.stdout
    sources = [f"{name}.{typer_name}" for name, typer_name in top_level_typers()]
    assert sorted(name for source in sources for name in commands_in(source)) == sorted(COMMAND.commands)


def top_level_typers():
    found = {
        each: (name, typer_name)
        for _, name, _ in iter_modules(commands.__path__)
        for typer_name, each in vars(import_module(f"terret.cli.commands.{name}")).items()
        if isinstance(each, typer.Typer)
    }
    inner = {group.typer_instance for each in found for group in each.registered_groups}
    return [place for each, place in found.items() if each not in inner]


def test_a_command_imports_only_its_own_part_of_the_api():
    code = "import sys, terret.cli.commands.runs, terret.cli.runs; print(*sys.modules)"
    imported = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "terret.v1.runs_pb2" in imported
    assert not imported & {"terret.v1.editions_pb2", "terret.cli.commands.atlas", "rich", "pydantic", "grpc"}
