"""Sends what schemathesis makes of /openapi.json, with real ids mixed in so that requests get past `not_found`."""

import asyncio
import json
import random
import time
from collections import Counter
from urllib.parse import quote, unquote

import hypothesis
import schemathesis
from schemathesis import GenerationMode
from yarl import URL

from terret.foundation import codec
from terret.foundation.api import PUBLIC_RPCS
from terret.v1.options_pb2 import EFFECT_READS
from tests.support.provider import call
from tests.support.skills import add_skills, skill

# The first of each kind is the likeliest to do harm.
EDGES = {
    "string": [
        "a\0b",
        "",
        " ",
        "\ud800",
        "9" * 30,
        "-1",
        "%_\\'\"*>",
        "é😀\u202e\n",
        random.Random(0).randbytes(4000).hex(),
    ],
    "integer": [2**63 - 1, 2**31 - 1, -1, -(2**31), -(2**63), 10**30],
    "number": [1.7e308, -1.0, 5e-324],
    "boolean": [True],
    "time": ["9999-12-31T23:59:59.999999999Z", "0001-01-01T00:00:00Z", "0001-01-01T00:00:00+23:59", 5],
}


_WRITE = "Write a file."


class Fuzzer:
    def __init__(self, user, provider, aim, seed):
        """`user` is an admin who is thrown away afterwards."""
        self.user, self.provider, self.aim, self.seed = user, provider, aim, seed
        self.random = random.Random(seed)
        self.real = {}
        # Those that were added, which could keep a run from asking.
        self.rules = []
        self.statuses = Counter()
        self.faults = []

    async def furnish(self):
        """Gives the user one of most things, with a run that waits for approval."""
        await self.settle()
        for rule_id, path in self.rules:
            await self.user.http.delete(f"{path}/{rule_id}")
        self.rules = []
        self.aim.folder.mkdir(exist_ok=True)
        self.provider.always(_reply)
        done = await self.user.start(self.aim.folder, _WRITE, mode="accept-edits")
        self._note(await self.user.finish(done))
        waiting = await self.user.start(self.aim.folder, _WRITE)
        self._note(await self.user.until(waiting, "approval_requested"))
        self._note(await add_skills(self.user, skill("fuzzed", "Is there to be asked about.")))
        self._note(await self.user.post("/v1/rules", verdict="deny", command="x", session_id=done["session_id"]))
        imported = {"name": f"i{self.random.random()}", "models": [{"name": "lab/coder"}], "prompts": 1, "outcomes": 1}
        self._note(await self.user.post("/v1/outcomes/imports", **imported))
        self._note(await self.user.get(f"/v1/workspaces/{done['workspace_id']}/operations"))
        self._note(await self.user.post("/v1/tokens", name="spare"))
        self.real["user_code"] = (await self.user.post("/v1/auth/device", name="fuzzer"))["user_code"]
        self._note(done)
        self.real |= {"skill": "fuzzed", "model": "lab/coder", "user": self.aim.teammate, "cursor": ""}

    async def settle(self):
        """Leaves no run that could take a reply from a later script."""
        for task in (await self.user.get("/v1/tasks", unfinished="true", limit=500))["tasks"]:
            await self.user.http.post(f"/v1/tasks/{task['task_id']}/cancel")
        while runs := (await self.user.get("/v1/runs", unfinished="true"))["runs"]:
            for run in runs:
                await self.user.http.post(f"/v1/runs/{run['run_id']}/cancel")
                await self.user.finish(run, approve=None)

    async def operations(self):
        """Reads come first and what destroys last, so that most requests find their objects."""
        schema = schemathesis.openapi.from_dict(await self.user.get("/openapi.json"))
        rpcs = sorted(PUBLIC_RPCS, key=lambda rpc: rpc.action.effect)
        return [(rpc, schema[rpc.http[1]][rpc.http[0]]) for rpc in rpcs]

    async def probe(self, rpc, operation, sender, cases, edges, modes=(GenerationMode.POSITIVE,)):
        example = self._with_real_ids(rpc, json.loads(rpc.action.examples[0]), 1)
        generated = [fields for mode in modes for fields in await asyncio.to_thread(self._draw, operation, mode, cases)]
        requests = [self._mixed(rpc, example, fields) for fields in generated]
        requests += [example | change for change in _at_edges(rpc.request.DESCRIPTOR, example, edges)]
        for fields in requests:
            await self._send(rpc, sender, self.aim.at(rpc, fields))

    def _draw(self, operation, mode, count):
        drawn = []

        @hypothesis.seed(self.seed)
        @hypothesis.settings(
            max_examples=count,
            database=None,
            deadline=None,
            phases=[hypothesis.Phase.generate],
            suppress_health_check=list(hypothesis.HealthCheck),
        )
        @hypothesis.given(operation.as_strategy(mode))
        def draw(case):
            named = {name: unquote(str(value)) for name, value in case.path_parameters.items()} | (case.query or {})
            odd_body = isinstance(case.body, str | list | int | float)
            drawn.append(case.body if odd_body else named | (case.body if isinstance(case.body, dict) else {}))

        try:
            draw()
        except (hypothesis.errors.Unsatisfiable, schemathesis.core.control.SkipTest):
            # An operation without inputs cannot be called wrongly.
            assert mode is GenerationMode.NEGATIVE
        return drawn

    def _mixed(self, rpc, example, fields):
        if not isinstance(fields, dict):
            return fields
        if self.random.random() < 0.5:
            fields = example | {name: value for name, value in fields.items() if self.random.random() < 0.4}
        return self._with_real_ids(rpc, fields, 0.85)

    def _with_real_ids(self, rpc, fields, share):
        return fields | {name: self.real[name] for name in fields if name in self.real and self.random.random() < share}

    async def _send(self, rpc, sender, fields):
        method, path = rpc.http
        rest = dict(fields) if isinstance(fields, dict) else fields
        for name in rpc.path_fields:
            value = rest.pop(name, "x") if isinstance(rest, dict) else self.real.get(name, "x")
            path = path.replace(f"{{{name}}}", _escaped(value))
        if method == "GET":
            path += "?" + "&".join(f"{_escaped(name)}={_escaped(value)}" for name, value in rest.items())
        body = None if method == "GET" else json.dumps(rest)
        async with sender.http.request(method, URL(path, encoded=True), data=body) as reply:
            self.statuses[reply.status] += 1
            if reply.status >= 500 and reply.status != 502:
                self.faults.append(f"{rpc.name} {ascii(fields)[:400]}: {reply.status} {await reply.text()}")
            elif reply.status == 200 and not rpc.streams and rpc.action.effect != EFFECT_READS:
                self._note(made := await reply.json(), replace=False)
                if rpc.name in ("AddRule", "AddTeamRule"):
                    self.rules.append((made["rule_id"], path))

    def _note(self, value, replace=True):
        items = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
        for name, item in items:
            if str(name).endswith("_id") and item and (replace or name not in self.real):
                self.real[name] = item
            self._note(item, replace)


def _reply(request):
    asked = _WRITE in str(request["messages"][-1:])
    return call("write_file", path="a.txt", content=str(time.time())) if asked else "Done."


def _escaped(value):
    return quote(value if isinstance(value, str) else json.dumps(value), safe="", errors="surrogatepass")


def _at_edges(message, example, count):
    """Changes that each put one field at an edge, which few random cases would leave the only thing wrong."""
    for name, field in codec.own_fields(message).items():
        inner = codec.map_value(field) or field
        if inner.enum_type:
            values = list(codec.enum_names(inner.enum_type).values())[::-1][:count]
        elif inner.message_type and inner.message_type.full_name != codec.TIMESTAMP:
            given = (example.get(name) or [{}])[0] if field.is_repeated else example.get(name, {})
            values = [given | change for change in _at_edges(inner.message_type, given, count)]
        else:
            values = EDGES[codec.JSON_TYPES.get(inner.type, "time")][:count]
            values = [min(value, 2**31 - 1) for value in values] if inner.type == inner.TYPE_INT32 else values
        for value in values:
            if codec.map_value(field):
                yield {name: {str(value): value}}
            else:
                yield {name: [value] if field.is_repeated else value}
