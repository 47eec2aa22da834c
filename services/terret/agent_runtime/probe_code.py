"""Runs the code that a model wrote for a probe, in a sandbox that holds nothing but Python."""

import asyncio
import os
import sys

import orjson

from terret.agent_runtime.workspace import process, sandbox
from terret.agent_runtime.workspace.layout import Layout
from terret.agent_runtime.workspace.sandbox import SYSTEM_PATH
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handlers
from terret.v1.probes_pb2 import RunProbeCodeRequest, RunProbeCodeResponse

_SECONDS = 10
_AT_ONCE = 4
_MOST_RETURNED = 1 << 20
_STARTED = "started\n"
# What the code prints is dropped. It could still write to `out`, but gains nothing: it does not know what is expected.
_HARNESS = f"""
import json, os, resource, sys
job = json.load(sys.stdin)
out = os.fdopen(os.dup(1), "w")
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
for limit, most in (resource.RLIMIT_CPU, 3), (resource.RLIMIT_AS, 512 << 20), (resource.RLIMIT_FSIZE, 16 << 20):
    resource.setrlimit(limit, (most, most))
print({_STARTED!r}, end="", file=out, flush=True)
names = dict(__name__="solution")
exec(job["code"], names)
function = names[job["function"]]
print("[" + ",".join(json.dumps(function(*call)) for call in json.loads(job["calls"])) + "]", file=out, flush=True)
os._exit(0)
"""


class ProbeCodeHandlers:
    def __init__(self) -> None:
        self._slots = asyncio.Semaphore(_AT_ONCE)

    def table(self) -> Handlers:
        return {RunProbeCodeRequest: self.run}

    async def run(self, request: RunProbeCodeRequest, _caller: Caller) -> RunProbeCodeResponse:
        await sandbox.require("A model's code runs only in the sandbox, and there is none.")
        python = os.path.realpath(sys.executable)
        layout = Layout()
        layout.add_missing([python, os.path.realpath(f"{sys.base_prefix}/{sys.platlibdir}")])
        job = process.Job(
            [python, "-I", "-S", "-c", _HARNESS],
            "/tmp",
            {"PATH": SYSTEM_PATH},
            _SECONDS,
            stdin=orjson.dumps({"code": request.code, "function": request.function, "calls": request.calls}),
            layout=layout,
        )
        async with self._slots:
            done = await process.execute(job)
        printed = done.output.text()
        if not printed.startswith(_STARTED):
            raise TerretError(Kind.CONFLICT, f"Python did not start in the sandbox. {done.errors}")
        return RunProbeCodeResponse(returned=printed[len(_STARTED) : _MOST_RETURNED], timed_out=done.timed_out)
