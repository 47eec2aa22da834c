"""Fuzzes as an admin, on a stack of its own: `make fuzz`, or `python -m tests.fuzz [SEED [CASES [RPC...]]]`."""

import asyncio
import sys
import tempfile
from pathlib import Path

from schemathesis import GenerationMode

from terret.launcher.ports import Ports
from terret.v1.options_pb2 import EFFECT_READS
from tests.fuzz.aim import Aim
from tests.fuzz.fuzzer import Fuzzer
from tests.support.provider import Provider
from tests.support.stack import Stack, lab_config
from tests.support.user import User


async def fuzz(stack, provider, folder, closed_port, seed, cases, names):
    async with User(stack.url, stack.token) as owner:
        await owner.post("/v1/users", user="teammate", role="member")
        token = (await owner.post("/v1/users", user="fuzzer", role="admin"))["token"]
    async with User(stack.url, token) as admin:
        fuzzer = Fuzzer(admin, provider, Aim(folder, provider.url, closed_port, "teammate"), seed)
        await fuzzer.furnish()
        for rpc, operation in await fuzzer.operations():
            if names and rpc.name not in names:
                continue
            await fuzzer.probe(rpc, operation, admin, cases, edges=None, modes=list(GenerationMode))
            print(f"{rpc.name}: {fuzzer.statuses.total():,} requests so far, {len(fuzzer.faults)} faults", flush=True)
            if rpc.action.effect != EFFECT_READS:
                await fuzzer.furnish()
    return fuzzer


def main(seed=1, cases=100, *names):
    with (
        tempfile.TemporaryDirectory(prefix="terret-fuzz-") as scratch,
        Provider() as provider,
        Ports() as ports,
        Stack(Path(scratch, "home"), lab_config(provider)) as stack,
    ):
        try:
            folder = Path(scratch, "workspace")
            fuzzer = asyncio.run(fuzz(stack, provider, folder, ports.reserve(), int(seed), int(cases), names))
        finally:
            logs = stack.terret("logs", "-n", 100_000).stdout.splitlines()
            print(*(line for line in logs if '"level": "error"' in line), sep="\n")
    print(*fuzzer.faults, f"seed {seed}: {fuzzer.statuses.total():,} requests, {dict(fuzzer.statuses)}", sep="\n")
    sys.exit(bool(fuzzer.faults))


if __name__ == "__main__":
    main(*sys.argv[1:])
