"""contracts/ must say what the code does."""

import ast
import json
from collections import defaultdict
from functools import cache
from operator import itemgetter
from pathlib import Path

import terret
from terret.foundation import subjects
from terret.foundation.api import PUBLIC_RPCS, RPC_FOR, RPCS
from terret.foundation.declarations import rpc_for
from terret.gateway.contracts import documents
from terret.v1.options_pb2 import EFFECT_READS

CONTRACTS = Path(__file__).parents[1] / "contracts"
SOURCE = Path(terret.__file__).parent
SUBJECTS = {name: value for name, value in vars(subjects).items() if isinstance(value, subjects.Subject)}
# What a service does by calling these functions of `foundation`.
SHARED_USES = {
    "tell_of_change": [("CHANGED", "publish")],
    "follow_run_facts": [("RUN_FACT", "consume")],
    "present": [("PRESENCE", "publish"), ("ROLL_CALL", "listen")],
}


@cache
def nodes():
    """Calls and imports."""
    trees = ((file.relative_to(SOURCE), ast.parse(file.read_text())) for file in SOURCE.rglob("*.py"))
    wanted = ast.Call | ast.Import | ast.ImportFrom
    return [(file, node) for file, tree in trees for node in ast.walk(tree) if isinstance(node, wanted)]


def test_the_listed_subjects_are_the_ones_that_services_use():
    users = defaultdict(set)
    for file, node in nodes():
        if isinstance(node, ast.Call) and node.args and file.parts[0] != "foundation":
            called = getattr(node.func, "attr", None) or getattr(node.func, "id", "")
            named = [name.id for name in ast.walk(node.args[0]) if isinstance(name, ast.Name) and name.id in SUBJECTS]
            for use in [(name, called) for name in named] + SHARED_USES.get(called, []):
                users[use].add(file.parts[0].replace("_", "-"))
    in_code = [
        {
            "name": subject.name,
            "payload": subject.payload.DESCRIPTOR.full_name,
            "transport": "jetstream" if subject.durable else "core",
            "producers": sorted(users[name, "publish"]),
            "consumers": sorted(users[name, "listen"] | (users[name, "consume"] if subject.durable else set())),
        }
        for name, subject in SUBJECTS.items()
    ]

    listed = json.loads((CONTRACTS / "subjects.json").read_text())["subjects"]

    assert all(entry.pop("purpose") and entry["producers"] and entry["consumers"] for entry in listed)
    assert sorted(listed, key=itemgetter("name")) == sorted(in_code, key=itemgetter("name"))


def test_no_subject_can_bypass_the_list():
    importers, declarers = set(), set()
    for file, node in nodes():
        if isinstance(node, ast.Import | ast.ImportFrom):
            modules = [node.module] if isinstance(node, ast.ImportFrom) else [alias.name for alias in node.names]
            if any(module.split(".")[0] == "nats" for module in modules) and file.parts[0] != "launcher":
                importers.add(str(file))
        elif isinstance(node, ast.Call) and ast.unparse(node.func).split(".")[-1] == "Subject":
            declarers.add(str(file))

    assert (importers, declarers) == ({"foundation/bus.py"}, {"foundation/subjects.py"})


def test_generated_contracts_are_current():
    for name, text in documents().items():
        assert (CONTRACTS / name).read_text() == text, "run `make generate`"


def test_every_rpc_is_fully_declared():
    assert [rpc_for(rpc.request) for rpc in RPCS] == RPCS
    assert len(RPC_FOR) == len(RPCS)
    assert len({rpc.http for rpc in PUBLIC_RPCS}) == len(PUBLIC_RPCS)
    for rpc in PUBLIC_RPCS:
        assert rpc.action.role
        assert rpc.action.effect
        assert rpc.http[0] != "GET" or rpc.action.effect == EFFECT_READS
        assert set(rpc.path_fields) <= set(rpc.request.DESCRIPTOR.fields_by_name)
