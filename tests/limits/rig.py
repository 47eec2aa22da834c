"""A stack whose services run under a memory cap, and the ways to send it too much."""

import asyncio
import json
import os
from collections.abc import Awaitable, Callable
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import mkdtemp

import grpc
import psutil

from terret.foundation import codec, wiring
from terret.foundation.api import PUBLIC_RPCS
from tests.support.provider import Provider
from tests.support.stack import TERRET, Stack, lab_config
from tests.support.user import User, new_user

KIB, MIB, GIB = 1 << 10, 1 << 20, 1 << 30
# What a service may add to its data size at rest, and all that the command may have. Past it, allocations fail.
# It counts pages that are only reserved, and orjson reserves twelve times a body's size.
CAP = GIB
SEARCHED = f"{Path(TERRET).parent}:/usr/bin:/bin"
RPCS = {rpc.name: rpc for rpc in PUBLIC_RPCS}


@dataclass(frozen=True)
class Case:
    """`attempt` takes a Rig and gives what the user was told, which must match `says`."""

    name: str
    says: str
    attempt: Callable[["Rig"], Awaitable[str]]


def services(stack):
    return {
        f"{name} {number + 1}" if number else name: psutil.Process(pid)
        for name in wiring.SERVICES
        for number, pid in enumerate(stack.pids(name))
    }


def cap(stack):
    for process in services(stack).values():
        process.rlimit(psutil.RLIMIT_DATA, (process.memory_info().data + CAP, psutil.RLIM_INFINITY))


@contextmanager
def capped_stack(scratch):
    with Provider() as provider, Stack(Path(scratch, "home"), lab_config(provider)) as stack:
        cap(stack)
        yield stack, provider


@asynccontextmanager
async def open_rig(stack, provider):
    """For one case, with a new admin and an empty folder. Afterwards, every service must be the process that it was."""
    config, before = stack.home / "config.toml", services(stack)
    settings = config.read_text()
    provider.script()
    try:
        async with await new_user(stack, "admin") as user:
            folder = Path(mkdtemp(dir=stack.home.parent))
            workspace = await user.post("/v1/workspaces", path=str(folder))
            yield Rig(stack, provider, user, folder, workspace["workspace_id"])
    finally:
        config.write_text(settings)
        if died := [name for name, each in before.items() if not each.is_running() or each.status() == "zombie"]:
            stack.down()
            stack.up()
            cap(stack)
        assert not died, f"{', '.join(died)} died"


@dataclass
class Rig:
    stack: Stack
    provider: Provider
    user: User
    folder: Path
    workspace_id: str

    def configure(self, text):
        with (self.stack.home / "config.toml").open("a") as config:
            config.write(f"\n{text}\n")

    async def http(self, method, path, **options):
        """The status, and the message of a refusal."""
        async with self.user.http.request(method, path, **options) as reply:
            body = await reply.json()
            wait = " Retry-After" * ("Retry-After" in reply.headers)
            return f"{reply.status}{wait} {body['error']['message'] if reply.status >= 400 else json.dumps(body)}"

    async def over_http(self, name, fields):
        method, path = RPCS[name].http
        rest = {key: value for key, value in fields.items() if key not in RPCS[name].path_fields}
        return await self.http(method, path.format(**fields), **{"params" if method == "GET" else "json": rest})

    async def over_grpc(self, name, fields):
        rpc = RPCS[name]
        return await self.grpc(rpc.grpc_path, codec.decode(rpc.request, fields).SerializeToString(), reply=rpc.response)

    def channel(self):
        return grpc.aio.insecure_channel(self.stack.wiring()[wiring.address_variable("gateway")])

    async def grpc(self, path, data, *metadata, channel=None, reply=None, **options):
        if channel is None:
            async with self.channel() as own:
                return await self.grpc(path, data, *metadata, channel=own, reply=reply, **options)
        metadata = [("authorization", f"Bearer {self.user.token}"), *metadata]
        sent = channel.unary_unary(path)(data, metadata=metadata, **options)
        wait = " Retry-After" * ("grpc-retry-pushback-ms" in dict(tuple(await sent.trailing_metadata())))
        if (code := await sent.code()) is grpc.StatusCode.OK:
            return f"OK {json.dumps(codec.encode(reply.FromString(await sent)))}"
        return f"{code.name}{wait} {await sent.details()}"

    async def run(self, *script, **fields):
        """The notices and the error of a run in which all is approved."""
        self.provider.script(*script, "Done.")
        events = await self.user.run(self.folder, approve=True, **fields)
        return " ".join([*(notice["text"] for notice in events.of("notice")), events.one("run_finished")["error"]])

    async def terret(self, *arguments, stdin=os.devnull, env=None):
        """What the command prints. It must fail, and not by crashing."""
        with open(stdin, "rb") as source:  # noqa: ASYNC230
            command = await asyncio.create_subprocess_exec(
                *(TERRET, *map(str, arguments)),
                stdin=source,
                stdout=asyncio.subprocess.PIPE,
                stderr=asyncio.subprocess.STDOUT,
                cwd=self.folder,
                env=self.stack.env | {"TERRET_URL": self.stack.url, "TERRET_TOKEN": self.user.token} | (env or {}),
            )
        psutil.Process(command.pid).rlimit(psutil.RLIMIT_DATA, (CAP, psutil.RLIM_INFINITY))
        printed = " ".join((await command.communicate())[0].decode(errors="replace").split())
        assert command.returncode in (1, 2) and "Traceback" not in printed, f"{command.returncode}: {printed[-300:]}"
        return printed

    def file(self, name, content):
        """Text, bytes, or a number of bytes, which then take no room on the disk."""
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            if isinstance(content, int):
                file.write(b"a" * min(content, 64 * KIB))
                file.truncate(content)
            else:
                file.write(content.encode() if isinstance(content, str) else content)
        return path
