"""Talks to a server that is a program. A keeper runs it, so nothing of it outlives this worker."""

import asyncio
import math
import os
import shutil
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import replace
from pathlib import Path

import anyio
from mcp.client._transport import TransportStreams
from mcp.shared.message import SessionMessage

from terret.agent_runtime.mcp.config import Server
from terret.agent_runtime.mcp.framing import message_in
from terret.agent_runtime.mcp.sources import Site, outside_path
from terret.agent_runtime.workspace import aftercare, keeper, resident, sandbox, watch
from terret.agent_runtime.workspace.deadline import Deadline, Lapsed
from terret.agent_runtime.workspace.reach import Reach
from terret.foundation.environment import NETWORK_SETTINGS, PERSONAL
from terret.foundation.errors import TerretError

MAX_MESSAGE_BYTES = 32 << 20
# For it to end by itself once its input is closed, or to have ended once its output is.
_GRACE_SECONDS = 1
_INHERITED = ("USER", "LOGNAME", "XDG_CONFIG_HOME", *PERSONAL, *NETWORK_SETTINGS)


async def _orders(site: Site, server: Server, folder: Path) -> resident.Orders:
    workspace, scratch = site.workspace, folder / resident.SCRATCH
    scratch.mkdir(0o700)
    given = {name: value for name, value in workspace.environment.items() if name in _INHERITED}
    given |= {"HOME": workspace.home, "PATH": outside_path(workspace, packages=bool(server.list_digest))}
    if server.sandboxed:
        start = server.cwd or "."
        if server.privileged:
            # Nothing may lead it to code that the model can change unseen, which compiled Python is too.
            workspace = replace(workspace, environment=given | {"PYTHONPYCACHEPREFIX": "/tmp/pycache"})
            start = start if server.list_digest else os.path.join("/tmp", server.cwd)
        # Its own variables are set only once the sandbox is laid out, since some would get a folder mounted.
        enter = ("/bin/sh", "-c", 'cd -- "$0" && exec "$@"', start)
        reach = Reach(writable=not site.planning, network=server.network)
        program = sandbox.Program([*enter, *server.argv], math.inf, True, reach, sandbox.unseen)
        lasting = await sandbox.prepare_lasting(workspace, program, scratch)
        variables = b"".join(os.fsencode(f"--setenv\0{name}\0{value}\0") for name, value in server.env.items())
        lasting = replace(lasting, launch=replace(lasting.launch, options=lasting.launch.options + variables))
    else:
        assert not workspace.shared
        environment = {**given, **server.env}
        # Not in the workspace, where npx and its like would look for what to run.
        lasting = sandbox.Lasting(keeper.Launch(server.argv, os.path.join(scratch, server.cwd), environment))
    return resident.Orders(
        folder,
        server.name,
        lasting.launch,
        private=False,
        harmless=False,
        connected=not server.contained,
        covered=lasting.covered,
        check=lasting.check,
        notes=aftercare.stem(workspace.root),
        supervisor=os.getpid(),
        serves=True,
    )


@asynccontextmanager
async def transport(site: Site, server: Server, ended: Callable[[str], None]) -> AsyncIterator[TransportStreams]:
    """`ended` is told why it stopped, with the last that it wrote to stderr."""
    loop = asyncio.get_running_loop()
    async with AsyncExitStack() as stack:
        folder = Path(tempfile.mkdtemp(prefix="terret-mcp-"))
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        orders = await _orders(site, server, folder)
        own = await stack.enter_async_context(watch.new_keeper(Deadline(math.inf)))
        (its_input, to_it), (from_it, its_output) = os.pipe(), os.pipe()
        theirs = [stack.enter_context(os.fdopen(file, "rb", 0)) for file in (its_input, its_output)]
        reader = asyncio.StreamReader(MAX_MESSAGE_BYTES)
        reading, _ = await loop.connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(from_it, "rb")
        )
        stack.callback(reading.close)
        writing, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(to_it, "wb"))
        received, incoming = anyio.create_memory_object_stream[SessionMessage | Exception]()
        outgoing, unsent = anyio.create_memory_object_stream[SessionMessage]()

        async def run() -> None:
            try:
                ended(await own.ask(resident.serve, orders, files=[its_input, its_output]))
            except TerretError as error:
                ended(error.message)
            except Lapsed:
                ended("It was ended with its keeper.")
            finally:
                # Only now does its output end, so that whoever waits for an answer learns why none came.
                for file in theirs:
                    file.close()

        async def receive() -> None:
            with received, suppress(anyio.BrokenResourceError):
                try:
                    while line := await reader.readline():
                        if message := message_in(line):
                            await received.send(SessionMessage(message))
                except ValueError:
                    ended(f"It sent a message of over {MAX_MESSAGE_BYTES >> 20} MiB.")

        async def send() -> None:
            with unsent:
                async for each in unsent:
                    writing.write(each.message.model_dump_json(by_alias=True, exclude_unset=True).encode() + b"\n")

        running, *pumps = map(asyncio.create_task, (run(), receive(), send()))
        try:
            with incoming, outgoing:
                yield incoming, outgoing
        finally:
            for pump in pumps:
                pump.cancel()
            writing.abort()
            with anyio.CancelScope(shield=True):
                if not (await asyncio.wait([running], timeout=_GRACE_SECONDS))[0]:
                    own.tell(keeper.STOP)
                    await asyncio.wait([running])
