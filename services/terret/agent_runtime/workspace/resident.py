"""The keeper of a background command. It answers to no worker, so all that others need is in the command's folder.

Its sandbox is set up once and may last for hours, so it is looked at again: each second for a masked or read-only file
that was replaced, which lifts the mask, and every five seconds or so for hooks and settings in repositories that are
newer than the command. Either ends the command.
"""

import fcntl
import json
import os
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil

from terret.agent_runtime.workspace import aftercare, keeper, loopback
from terret.agent_runtime.workspace.allowance import Gauge, first_process
from terret.agent_runtime.workspace.text import printable

# In a command's folder. ALIVE is locked for as long as the command runs. STOP, a pipe, ends it at once from the same
# machine, and STOP_NOTE at its next tick from any.
STARTED, ENDED, SCRATCH, OUTPUT = "started.json", "ended.json", "scratch", "output-"
ALIVE, STOP, STOP_NOTE = "alive", "stop", "stop-asked"
# Output is kept in files of this size, each named by its offset, and only the last two are kept.
PIECE_BYTES = 2 << 20
IDLE_SECONDS = 2 * 3600
_FIRST_SECONDS = 1
_TICK_SECONDS = 1
_CHECK_SECONDS = 5
_LAST_WORDS_BYTES = 1000


@dataclass(frozen=True)
class Orders:
    folder: Path
    command: str
    launch: keeper.Launch
    # Whether it is in the session's private network. The request brings that, unless this is the first there.
    private: bool
    # It can change nothing, and read no more than any command.
    harmless: bool
    # It has the machine's network, or a socket.
    connected: bool
    # The real paths that the sandbox masks or makes read-only.
    covered: Sequence[str]
    check: aftercare.Check | None
    notes: Path
    # The worker's parent, without which it does not go on.
    supervisor: int
    # It is an MCP server. The request brings its input and output, and only its errors are kept.
    serves: bool = False


@cache
def machine() -> str:
    """The same for two processes if a process id means the same to both."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/pid")
    return ""


def _write(path: Path, **fields: object) -> None:
    draft = path.with_suffix(".draft")
    draft.write_text(json.dumps(fields))
    draft.rename(path)


class _Resident:
    def __init__(self, orders: Orders) -> None:
        self._orders, self._folder = orders, orders.folder
        self._supervisor = psutil.Process(orders.supervisor or os.getpid())
        self._total = 0
        # The first process in the sandbox.
        self._first = 0
        self._ending = ""
        self._disarmed: list[str] = []
        self._next_tick = time.monotonic() + _TICK_SECONDS
        self._next_check = self._next_tick + _TICK_SECONDS
        self._alive = os.open(self._folder / ALIVE, os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(self._alive, fcntl.LOCK_EX)
        os.mkfifo(self._folder / STOP, 0o600)
        self._stop = os.open(self._folder / STOP, os.O_RDWR | os.O_NONBLOCK)
        network = [os.dup(file) for file in keeper.brought() if not orders.serves]
        if orders.private and not network:
            network = loopback.create((orders.launch.outer or orders.launch.argv)[0])
        if orders.check:
            aftercare.owe(orders.notes, orders.check)
        self._pipe, writing = os.pipe()
        os.set_blocking(self._pipe, False)
        self._program = keeper.start(
            orders.launch, [*(keeper.brought() if orders.serves else (0, writing)), writing], network
        )
        keeper.at_end.callback(self._finish)
        self._gauge = orders.launch.allowance and Gauge(orders.launch.allowance, self._program.pid)
        shared = [(f"/proc/{os.getpid()}/fd/{file}", os.fstat(file).st_ino) for file in network]
        reach = {"harmless": orders.harmless, "connected": orders.connected, "network": shared}
        _write(self._folder / STARTED, command=orders.command, at=time.time(), machine=machine(), **reach)

    def attend(self, until: float = float("inf")) -> bool:
        """Says whether the command still runs."""
        while not self._ending and keeper.running(self._program) and not keeper.stopped():
            if (now := time.monotonic()) >= until:
                return True
            if now >= self._next_tick:
                self._next_tick = now + _TICK_SECONDS
                self._ending = self._reason_to_end()
                continue
            if self._gauge and now >= self._gauge.next_look:
                self._ending = self._gauge.exceeded()
                continue
            wake = min(until, self._next_tick, self._gauge.next_look if self._gauge else until)
            ready = keeper.wait([self._pipe, self._stop], wake - now)
            if self._stop in ready:
                self._ending = "it was stopped"
            elif ready and self._keep_output():
                # A flood must not take a core from the rest.
                time.sleep(0.002)
        return False

    def _keep_output(self) -> bool:
        piece = self._total - self._total % PIECE_BYTES
        try:
            data = os.read(self._pipe, min(1 << 16, piece + PIECE_BYTES - self._total))
        except BlockingIOError:
            return False
        try:
            with open(self._folder / f"{OUTPUT}{piece}", "ab") as file:
                file.write(data)
        except OSError as error:
            self._ending = f"its output could not be stored ({error.strerror})"
        if self._total == piece:
            (self._folder / f"{OUTPUT}{piece - 2 * PIECE_BYTES}").unlink(missing_ok=True)
        self._total += len(data)
        return True

    def _reason_to_end(self) -> str:
        # Listed, since NFS remembers for a while that a name was not there.
        with suppress(FileNotFoundError):
            if STOP_NOTE in os.listdir(self._folder):
                return "it was stopped"
        try:
            if not self._supervisor.is_running() or self._supervisor.status() == psutil.STATUS_ZOMBIE:
                return "Terret stopped"
            if not self._orders.serves and time.time() - self._folder.parent.stat().st_mtime > IDLE_SECONDS:
                return f"its session had no run for {IDLE_SECONDS // 3600} hours"
        except (psutil.NoSuchProcess, FileNotFoundError):
            return "Terret stopped"
        if path := self._uncovered():
            return f"{printable(path)} was replaced, so the sandbox no longer guarded it. Start it again"
        if self._orders.check and (began := time.monotonic()) >= self._next_check:
            # Files come and go while it looks. What it misses now, it finds next time.
            with suppress(OSError):
                self._disarmed = self._orders.check.make()
            # In a large workspace, looking takes no more than a fiftieth of the time.
            self._next_check = time.monotonic() + max(_CHECK_SECONDS, 50 * (time.monotonic() - began))
        return "git settings or hooks appeared that it could have written" if self._disarmed else ""

    def _uncovered(self) -> str:
        """A mask is a mount on one file. It is lost when an editor saves by giving a new file that name."""
        if not self._orders.covered:
            return ""
        with suppress(OSError):
            self._first = self._first or first_process(self._program.pid)
            points = (line.split(b" ")[4] for line in Path(f"/proc/{self._first}/mountinfo").read_bytes().splitlines())
            mounts = {os.fsdecode(re.sub(rb"\\(\d{3})", lambda code: bytes([int(code[1], 8)]), p)) for p in points}
            # Until this one is there, the sandbox is still being set up.
            if "/run/terret" in mounts:
                return next((p for p in self._orders.covered if p not in mounts and os.path.lexists(p)), "")
        return ""

    def _finish(self) -> None:
        exited = not keeper.running(self._program)
        keeper.end(self._program)
        all(self._keep_output() for _ in range(18))
        disarmed = [printable(path) for path in (*self._disarmed, *aftercare.pay())]
        ending = "" if exited else self._ending or "Terret stopped, or the call that started it was interrupted"
        shutil.rmtree(self._folder / SCRATCH, ignore_errors=True)
        with suppress(FileNotFoundError):
            _write(self._folder / ENDED, code=self._program.returncode, ending=ending, disarmed=disarmed)
        os.close(self._stop)
        os.close(self._alive)


_resident: _Resident


def start(orders: Orders) -> bool:
    """Says whether the command outlived its first moment. Until `stay`, it ends with its call like any other."""
    global _resident
    _resident = _Resident(orders)
    if not (running := _resident.attend(time.monotonic() + _FIRST_SECONDS)):
        keeper.at_end.close()
    return running


def serve(orders: Orders) -> str:
    """Runs a server until it ends or the worker stops it. Says why it ended, and then what it last wrote to stderr."""
    folder, report = orders.folder, list[str]()

    def read_and_remove() -> None:
        with suppress(OSError):
            ended = json.loads((folder / ENDED).read_bytes())
            pieces = sorted(folder.glob(f"{OUTPUT}*"), key=lambda path: int(path.name.removeprefix(OUTPUT)))
            errors = (
                b"".join(path.read_bytes() for path in pieces)[-_LAST_WORDS_BYTES:].decode(errors="replace").strip()
            )
            report.append(
                f"It ended: {ended['ending']}." if ended["ending"] else f"It exited with code {ended['code']}."
            )
            report.extend([f"The end of its stderr: {errors}"] if errors else [])
        shutil.rmtree(folder, ignore_errors=True)

    with keeper.at_end:
        keeper.at_end.callback(read_and_remove)
        _Resident(orders).attend()
    return "\n".join(report) or "It ended."


def stay() -> None:
    keeper.go_on_alone(_resident.attend)
