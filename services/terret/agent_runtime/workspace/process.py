"""The one place that starts a program for a workspace, and sees that nothing of it is left afterwards."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from typing import IO

from terret.agent_runtime.workspace.layout import Layout
from terret.agent_runtime.workspace.output import MAX_OUTPUT_BYTES, Output
from terret.foundation import wiring
from terret.foundation.errors import Kind, TerretError
from terret.foundation.sandbox_probe import ISOLATION

# How often a running command's output is passed on.
_SHOW_SECONDS = 0.1
_CHECK_SECONDS = 0.05
# The first process in the sandbox. When it ends, the kernel ends all the others before bubblewrap returns.
_INIT = ("/bin/sh", "-c", '"$@"; exit $?', "sandbox")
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


@dataclass(frozen=True)
class Exit:
    code: int
    timed_out: bool
    output: Output
    errors: str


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
    loop = asyncio.get_running_loop()
    half = MAX_OUTPUT_BYTES // 2
    output = Output(half, half) if job.show else Output(MAX_OUTPUT_BYTES, 0)
    errors = Output(2000, 2000)
    with ExitStack() as stack:
        info = stack.enter_context(_memory_file(b""))
        process = stack.enter_context(_spawn(job, info))
        closed = loop.create_future()
        pipes = {pipe.fileno(): kept for pipe, kept in ((process.stdout, output), (process.stderr, errors)) if pipe}

        def receive(pipe: int) -> bool:
            with suppress(BlockingIOError):
                if data := os.read(pipe, 1 << 16):
                    pipes[pipe].add(data)
                    return True
                loop.remove_reader(pipe)
                if not closed.done():
                    closed.set_result(None)
            return False

        for pipe in pipes:
            os.set_blocking(pipe, False)
            loop.add_reader(pipe, receive, pipe)
            stack.callback(loop.remove_reader, pipe)
        showing = asyncio.create_task(_keep_showing(job.show, output)) if job.show else None
        try:
            timed_out = await _wait(job, process, output, closed)
        finally:
            if showing:
                showing.cancel()
            await _end(job, process, info)
        for pipe in pipes:
            # A pipe holds at most 1 MiB. Without a sandbox, a process that got away could go on filling it.
            all(receive(pipe) for _ in range(17))
    if job.show and not job.stop.is_set() and (news := output.take_news()):
        await job.show(news)
    return Exit(process.returncode, timed_out, output, errors.text().strip())


def _memory_file(data: bytes) -> IO[bytes]:
    file = open(os.memfd_create("terret"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


def _spawn(job: Job, info: IO[bytes]) -> subprocess.Popen[bytes]:
    """Uses Popen, since it does not copy this process as the event loop's own fork would, and cannot be cancelled."""
    with ExitStack() as stack:
        argv, passed = list(job.argv), []
        if job.layout:
            # The variables are set inside: LD_LIBRARY_PATH and its like must not act on bubblewrap itself.
            variables = [word for pair in job.environment.items() for word in ("--setenv", *pair)]
            words = [*ISOLATION, *["--share-net"] * job.network, *job.layout.arguments(), *variables]
            options = stack.enter_context(_memory_file(os.fsencode("\0".join([*words, "--chdir", job.folder, ""]))))
            passed = [options.fileno(), info.fileno()]
            argv = [require_program("bwrap"), "--args", str(passed[0]), "--info-fd", str(passed[1]), *_INIT, *argv]
        try:
            return subprocess.Popen(
                argv,
                cwd="/" if job.layout else job.folder,
                env={} if job.layout else job.environment,
                stdin=stack.enter_context(_memory_file(job.stdin)) if job.stdin else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT if job.show else subprocess.PIPE,
                pass_fds=passed,
                start_new_session=True,
            )
        except OSError as error:
            raise TerretError(Kind.CONFLICT, f"{argv[0]} could not be started: {error.strerror}.") from None


async def _keep_showing(show: Callable[[str], Awaitable[None]], output: Output) -> None:
    while True:
        await asyncio.sleep(_SHOW_SECONDS)
        if news := output.take_news():
            await show(news)


async def _wait(job: Job, process: subprocess.Popen[bytes], output: Output, closed: asyncio.Future[None]) -> bool:
    """Says whether time ran out."""
    loop = asyncio.get_running_loop()
    deadline, pause = loop.time() + job.timeout, 0.001
    while process.poll() is None and not job.stop.is_set() and (job.show or not output.lost):
        if loop.time() >= deadline:
            return True
        if closed.done():
            await asyncio.sleep(pause := min(pause * 1.2, _CHECK_SECONDS))
        else:
            await asyncio.wait([closed], timeout=_CHECK_SECONDS)
    return False


async def _end(job: Job, process: subprocess.Popen[bytes], info: IO[bytes]) -> None:
    if not job.layout:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    killed = not job.layout
    while process.poll() is None:
        # bubblewrap may not yet have said which process is the sandbox's first.
        with suppress(ValueError, ProcessLookupError):
            if not killed:
                os.kill(json.loads(os.pread(info.fileno(), 4096, 0))["child-pid"], signal.SIGKILL)
                killed = True
        await asyncio.sleep(0.002)
