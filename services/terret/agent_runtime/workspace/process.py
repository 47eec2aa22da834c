"""The one place that starts a program for a workspace, and sees that nothing of it is left afterwards."""

import asyncio
import os
import shutil
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, field
from typing import Any

from terret.agent_runtime.workspace import keeper, watch
from terret.agent_runtime.workspace.allowance import Allowance, machine_memory
from terret.agent_runtime.workspace.layout import Layout
from terret.agent_runtime.workspace.output import LIVE_BYTES, MAX_OUTPUT_BYTES, Output
from terret.foundation import live_settings, wiring
from terret.foundation.errors import Kind, TerretError
from terret.foundation.sandbox_probe import ISOLATION

# How often a running command's output is passed on.
_SHOW_SECONDS = 0.1
# The first process in the sandbox. When it ends, the kernel ends all the others before bubblewrap returns.
_INIT = '"$@"; exit $?'
_OUTER = ("--unshare-user-try", "--unshare-pid", "--as-pid-1", "--die-with-parent")
_PROGRAMS_INSIDE = "/run/programs"


@dataclass(frozen=True)
class Job:
    argv: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    timeout: float
    # With `show`, output is for reading: both streams as one, its head and its tail. Without, it is for parsing:
    # errors apart, and the program is stopped at the limit.
    show: Callable[[str], Awaitable[None]] | None = None
    stop: asyncio.Event = field(default_factory=asyncio.Event)
    stdin: bytes = b""
    # None runs it outside any sandbox.
    layout: Layout | None = None
    network: bool = False
    # A private network, as `loopback` gives it, to have in place of an empty one.
    loopback: Sequence[int] = ()
    # The most bytes that `show` is given at a time.
    burst: int = LIVE_BYTES
    # Even with `show`.
    errors_apart: bool = False


@dataclass(frozen=True)
class Exit:
    code: int
    timed_out: bool
    output: Output
    errors: str
    # The limit on memory, processes or output for which it was stopped.
    exceeded: str = ""

    def why_stopped(self, seconds: int) -> str:
        """A sentence, unless it ended by itself. `seconds` was its time limit."""
        if self.timed_out:
            return f"It was stopped at its time limit of {seconds:,} s."
        return self.exceeded and f"It was stopped, since {self.exceeded}."


def find_program(name: str) -> str | None:
    """Never looks on a run's PATH, which leads into its workspace."""
    folders = [os.environ.get(wiring.PROGRAMS, ""), *os.environ.get("PATH", os.defpath).split(os.pathsep)]
    return shutil.which(name, path=os.pathsep.join(filter(os.path.isabs, folders)))


def require_program(name: str) -> str:
    if program := find_program(name):
        return os.path.realpath(program)
    raise TerretError(Kind.CONFLICT, f"{name} is not installed. `terret doctor` says how to get it.")


def install(layout: Layout, name: str) -> str:
    """Adds one of Terret's own programs, and gives its path in the sandbox. Where it really is stays hidden."""
    program = require_program(name)
    if program.startswith(("/usr/", "/nix/store/")):
        return program
    layout.place(program, f"{_PROGRAMS_INSIDE}/bin/{name}")
    if os.path.isdir(libraries := f"{os.path.dirname(os.path.dirname(program))}/lib"):
        layout.place(libraries, f"{_PROGRAMS_INSIDE}/lib")
    return f"{_PROGRAMS_INSIDE}/bin/{name}"


async def execute(job: Job) -> Exit:
    """The task's keeper starts it. Raises Lapsed if the keeper ended it, or would not start it."""
    if job.stop.is_set():
        return Exit(-signal.SIGKILL, False, Output(0, 0), "")
    loop = asyncio.get_running_loop()
    half = MAX_OUTPUT_BYTES // 2
    output = Output(half, half, job.burst) if job.show else Output(MAX_OUTPUT_BYTES, 0)
    errors = Output(half, half) if job.errors_apart else Output(2000, 2000)
    full = asyncio.Event()
    most_bytes = live_settings.current().sandbox.output_mb << 20 if job.show else MAX_OUTPUT_BYTES
    async with AsyncExitStack() as stack:
        own = await stack.enter_async_context(watch.watched())
        stdin = stack.enter_context(keeper.memory_file(job.stdin) if job.stdin else open(os.devnull, "rb"))  # noqa: ASYNC230, SIM115
        pipes: dict[int, Output] = {}

        def receive(pipe: int) -> bool:
            with suppress(BlockingIOError):
                pipes[pipe].add(os.read(pipe, 1 << 16))
                if output.total > most_bytes:
                    full.set()
                return True
            return False

        def pipe_to(kept: Output) -> int:
            reading, writing = os.pipe()
            stack.callback(os.close, reading)
            stack.callback(os.close, writing)
            pipes[reading] = kept
            os.set_blocking(reading, False)
            loop.add_reader(reading, receive, reading)
            stack.callback(loop.remove_reader, reading)
            return writing

        joined = job.show and not job.errors_apart
        files = [stdin.fileno(), stdout := pipe_to(output), stdout if joined else pipe_to(errors), *job.loopback]
        running = asyncio.create_task(own.ask(keeper.run, launch_of(job), files=files))
        helpers: list[asyncio.Task[Any]] = [asyncio.create_task(event.wait()) for event in (job.stop, full)]
        showing = [asyncio.create_task(_keep_showing(job.show, output))] if job.show else []
        try:
            done, _ = await asyncio.wait([running, *helpers], timeout=job.timeout, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in (running, *helpers, *showing):
                task.cancel()
            await asyncio.wait([running])
        code, exceeded = (-signal.SIGKILL, "") if running.cancelled() else running.result()
        if job.show and full.is_set() and running.cancelled():
            exceeded = f"it printed over {most_bytes >> 20:,} MiB (sandbox.output_mb)"
        for pipe in pipes:
            # A pipe holds at most 1 MiB. Without a sandbox, a process that got away could go on filling it.
            all(receive(pipe) for _ in range(17))
    if job.show and not job.stop.is_set() and (news := output.take_news()):
        await job.show(news)
    return Exit(code, not done, output, errors.text().strip(), exceeded)


def launch_of(job: Job) -> keeper.Launch:
    if not job.layout:
        return keeper.Launch(job.argv, job.folder, dict(job.environment))
    # The variables are set inside: LD_LIBRARY_PATH and its like must not act on bubblewrap itself.
    variables = [word for pair in job.environment.items() for word in ("--setenv", *pair)]
    shared = ["--share-net"] if job.network else []
    words = [*ISOLATION, *shared, *job.layout.arguments(), *variables, "--chdir", job.folder, ""]
    settings = live_settings.current().sandbox
    memory = settings.memory_mb << 20 if settings.memory_mb else machine_memory() // 2
    allowance = Allowance(memory, settings.processes, job.layout.in_memory())
    bwrap, outer = require_program("bwrap"), []
    if job.layout.untrusted:
        around = job.layout.outer()
        inner = install(around, "bwrap")
        bwrap, outer = inner, [bwrap, *_OUTER, *around.arguments(), "--chdir", "/"]
    argv = [bwrap, "/bin/sh", "-c", allowance.prelude() + _INIT, "sandbox", *job.argv]
    return keeper.Launch(argv, "/", {}, os.fsencode("\0".join(words)), outer, allowance)


async def _keep_showing(show: Callable[[str], Awaitable[None]], output: Output) -> None:
    while True:
        await asyncio.sleep(_SHOW_SECONDS)
        if news := output.take_news():
            await show(news)
