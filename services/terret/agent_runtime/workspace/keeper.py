"""A keeper is a fork of the watchdog that acts for one call, and only until the worker's deadline.

This is its own side: `watch` is the worker's. It does one thing at a time, so it blocks and has no event loop.
"""

import ctypes
import fcntl
import os
import pickle
import select
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import IO

import psutil

from terret.agent_runtime.workspace import loopback
from terret.agent_runtime.workspace.allowance import LOOK_SECONDS, Allowance, Gauge
from terret.agent_runtime.workspace.deadline import Lapsed
from terret.foundation.errors import Kind, TerretError

# Each message from the worker is one of these, with the deadline. A request comes with a file that holds it.
REQUEST, EXTEND, STOP = b"r", b"e", b"s"
MESSAGE = struct.Struct("=cd")
REPLY_SIZE = struct.Struct("=Q")

_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None).prctl if sys.platform == "linux" else None


@dataclass
class _State:
    # None once the keeper has been left to itself.
    worker: socket.socket | None
    lock: int | None
    # Readable when a signal has come, and the end to write to for the same effect.
    bell: tuple[int, int]
    until: float = 0
    ended: bool = False
    stopped: bool = False
    # The request that is next or under way, then the files that came with it.
    files: list[int] = field(default_factory=list)
    alone: Callable[[], object] | None = None


_state: _State
# Run once the keeper's processes are gone, and before its lock is released.
at_end = ExitStack()


def memory_file(data: bytes) -> IO[bytes]:
    file = open(os.memfd_create("terret"), "r+b") if hasattr(os, "memfd_create") else tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.seek(0)
    return file


def adopt_orphans() -> None:
    """On Linux, a descendant whose parent dies becomes this process's child, and so can still be found."""
    if _prctl:
        _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1))


def hang_bell() -> tuple[int, int]:
    """A pipe that becomes readable when a child ends."""
    bell = os.pipe()
    for end in bell:
        os.set_blocking(end, False)
    signal.set_wakeup_fd(bell[1], warn_on_full_buffer=False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    return bell


def serve(worker: socket.socket, lock: int | None) -> None:
    global _state
    _state = _State(worker, lock, hang_bell())
    signal.signal(signal.SIGTERM, lambda *_: setattr(_state, "ended", True))
    adopt_orphans()
    try:
        with at_end, suppress(Lapsed, ConnectionError):
            _receive(worker)
            while not _state.alone:
                check()
                if _state.files:
                    _answer(worker)
                else:
                    wait()
            _state.worker = None
            worker.close()
            _state.alone()
    finally:
        if lock is not None:
            fcntl.flock(lock, fcntl.LOCK_UN)


def _receive(worker: socket.socket) -> None:
    data, files, _, _ = socket.recv_fds(worker, MESSAGE.size, 8)
    if len(data) < MESSAGE.size:
        raise Lapsed
    kind, _state.until = MESSAGE.unpack(data)
    if kind == REQUEST:
        _state.files, _state.stopped = files, False
    elif kind == STOP:
        _state.stopped = True


def _answer(worker: socket.socket) -> None:
    with open(_state.files[0], "rb", closefd=False) as request:
        try:
            function, arguments = pickle.load(request)
            reply = pickle.dumps((function(*arguments), None))
        except Lapsed:
            raise
        except TerretError as error:
            reply = pickle.dumps((None, (error.kind, error.message)))
        except Exception as error:
            reply = pickle.dumps((None, error))
    while _state.files:
        os.close(_state.files.pop())
    # A frozen worker reads nothing, and must not hold the keeper up past the deadline.
    unsent = memoryview(REPLY_SIZE.pack(len(reply)) + reply)
    while True:
        with suppress(BlockingIOError):
            unsent = unsent[worker.send(unsent, socket.MSG_DONTWAIT) :]
        if not unsent:
            return
        wait(seconds=0.001)


def _readable(files: Collection[int], seconds: float) -> list[int]:
    poller = select.poll()
    for file in files:
        poller.register(file, select.POLLIN)
    return [file for file, _ in poller.poll(max(seconds, 0) * 1000)]


def check() -> None:
    """Raises Lapsed if the worker has gone or its deadline has passed."""
    while _state.worker and _readable([_state.worker.fileno()], 0):
        try:
            _receive(_state.worker)
        except ConnectionError:
            raise Lapsed from None
    if _state.ended or (_state.worker and time.monotonic() >= _state.until):
        raise Lapsed


def wait(files: Collection[int] = (), seconds: float = 3600) -> list[int]:
    """Sleeps until anything happens, and gives those of `files` that can be read. Raises as `check` does."""
    own = [_state.bell[0]]
    if _state.worker:
        own.append(_state.worker.fileno())
        seconds = min(seconds, _state.until - time.monotonic())
    ready = _readable([*own, *files], seconds)
    if own[0] in ready:
        os.read(own[0], 4096)
    check()
    return [file for file in ready if file in files]


def stopped() -> bool:
    """Whether the worker has asked for the request under way to end."""
    return _state.stopped


def brought() -> list[int]:
    """The open files that came with the request under way, which are closed when it is answered."""
    return _state.files[1:]


def go_on_alone(work: Callable[[], object]) -> None:
    """Once this request is answered, the keeper leaves the worker and its deadline, does `work`, and ends."""
    _state.alone = work


def take_lock() -> None:
    lock = _state.lock
    assert lock is not None
    with suppress(BlockingIOError):
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return
    taken = threading.Event()

    def queue() -> None:
        fcntl.flock(lock, fcntl.LOCK_EX)
        taken.set()
        os.write(_state.bell[1], b"!")

    threading.Thread(target=queue, daemon=True).start()
    while not taken.is_set():
        if _state.stopped:
            raise Lapsed
        wait()


@dataclass(frozen=True)
class Launch:
    """How to start a program."""

    argv: Sequence[str]
    folder: str
    environment: Mapping[str, str]
    # For bubblewrap, which is then argv[0]: its options, each ending in a NUL.
    options: bytes = b""
    # What comes before argv, to run it in an outer sandbox.
    outer: Sequence[str] = ()
    allowance: Allowance | None = None


def start(launch: Launch, streams: Sequence[int], network: Sequence[int] = ()) -> subprocess.Popen[bytes]:
    """`streams` are its input, output and errors. `network` is a private one to join, as `loopback` gives it."""
    with memory_file(launch.options + b"--share-net\0" * bool(network)) as options:
        passed = [options.fileno()] if launch.options else []
        check()
        try:
            return subprocess.Popen(
                [*launch.outer, launch.argv[0], *(["--args", str(passed[0])] if passed else []), *launch.argv[1:]],
                cwd=launch.folder,
                env=launch.environment,
                stdin=streams[0],
                stdout=streams[1],
                stderr=streams[2],
                pass_fds=passed,
                start_new_session=True,
                preexec_fn=partial(loopback.join, network) if network else None,
            )
        except OSError as error:
            raise TerretError(Kind.CONFLICT, f"{launch.argv[0]} could not be started: {error.strerror}.") from None
        except subprocess.SubprocessError:
            raise TerretError(Kind.CONFLICT, "This machine does not let commands share a private network.") from None


def run(launch: Launch) -> tuple[int, str]:
    """The request brings its streams, then any network.

    Once all its processes are gone, gives the exit code, and the limit for which it was ended if it was.
    """
    program = start(launch, brought()[:3], brought()[3:])
    gauge, exceeded = launch.allowance and Gauge(launch.allowance, program.pid), ""
    try:
        while running(program) and not _state.stopped and not (gauge and (exceeded := gauge.exceeded())):
            wait(seconds=LOOK_SECONDS if gauge else 3600)
    finally:
        end(program)
        if gauge:
            gauge.close()
    return program.returncode, exceeded


def running(program: subprocess.Popen[bytes]) -> bool:
    _reap(program)
    return program.returncode is None


def _reap(program: subprocess.Popen[bytes]) -> bool:
    """Says whether any child is left."""
    try:
        while (dead := os.waitpid(-1, os.WNOHANG))[0]:
            if dead[0] == program.pid:
                program.returncode = os.waitstatus_to_exitcode(dead[1])
    except ChildProcessError:
        return False
    return True


def end(program: subprocess.Popen[bytes]) -> None:
    """A sandbox's first process is adopted, and can be reaped only when the kernel has ended all the others."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(program.pid, signal.SIGKILL)
    while _reap(program) and kill_children():
        time.sleep(0.002)


def kill_children(spared: Collection[int] = ()) -> bool:
    """Says whether there was one to kill. One that has become another user, as under sudo, is out of reach."""
    killed = False
    for child in psutil.Process().children():
        if child.pid not in spared:
            with suppress(ProcessLookupError, PermissionError):
                os.kill(child.pid, signal.SIGKILL)
                killed = True
    return killed
