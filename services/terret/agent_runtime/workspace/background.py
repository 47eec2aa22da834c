"""Commands that outlive their call. Each has a folder in Terret's home, through which any worker reaches it.

They hold no lock, so what one writes during another step is recorded as that step's. One with the network is killed
when its session becomes local-only.
"""

import asyncio
import codecs
import fcntl
import json
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from terret.agent_runtime.workspace import aftercare, resident, sandbox, watch
from terret.agent_runtime.workspace.reach import Reach
from terret.agent_runtime.workspace.resident import ALIVE, ENDED, OUTPUT, PIECE_BYTES, SCRATCH, STARTED, STOP, STOP_NOTE
from terret.agent_runtime.workspace.workspace import Workspace
from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError

MAX_RUNNING = 8
# Of those that have ended, the newest are kept.
MAX_ENDED = 16
_STOP_SECONDS = 20


@dataclass(frozen=True)
class Command:
    folder: Path
    command: str
    started_at: float
    harmless: bool
    connected: bool
    # Where its keeper has the private network open, with each file's inode.
    network: Sequence[tuple[str, int]]
    # It was started on another machine, or in another container.
    elsewhere: bool
    running: bool
    # Set if it exited by itself.
    code: int | None
    # Otherwise, why it was ended.
    ending: str
    disarmed: Sequence[str]

    @property
    def number(self) -> int:
        return int(self.folder.name)


@dataclass(frozen=True)
class Page:
    text: str
    # Where it starts and ends, and how much there has been in all, in bytes.
    start: int
    end: int
    total: int


def _folder(session_id: str) -> Path:
    return paths.home() / "background" / (session_id or "none")


def _numbers(folder: Path, prefix: str = "") -> list[int]:
    try:
        return sorted(int(name.removeprefix(prefix)) for name in os.listdir(folder) if name.startswith(prefix))
    except FileNotFoundError:
        return []


def _runs(folder: Path) -> bool:
    try:
        with suppress(FileNotFoundError), open(folder / ALIVE, "rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    return False


def _ask_to_stop(command: Command) -> None:
    with suppress(OSError):
        if command.elsewhere:
            (command.folder / STOP_NOTE).touch()
            return
        with open(os.open(command.folder / STOP, os.O_WRONLY | os.O_NONBLOCK), "wb", buffering=0) as pipe:
            pipe.write(b"!")


def still_runs(command: Command) -> bool:
    return _runs(command.folder)


def _load(folder: Path) -> Command:
    started, running = json.loads((folder / STARTED).read_bytes()), _runs(folder)
    ended: dict[str, Any] = {"ending": "" if running else "Terret stopped", "code": None, "disarmed": []}
    with suppress(FileNotFoundError, ValueError):
        ended, running = json.loads((folder / ENDED).read_bytes()), False
    return Command(
        folder,
        started["command"],
        started["at"],
        started["harmless"],
        started["connected"],
        started["network"],
        started["machine"] != resident.machine(),
        running,
        None if ended["ending"] else ended["code"],
        ended["ending"],
        ended["disarmed"],
    )


def sessions() -> list[str]:
    """The ids of those that have had a command lately."""
    return [folder.name for folder in _folder("").parent.glob("*")]


def commands(session_id: str) -> list[Command]:
    """Oldest first."""
    found, folder = [], _folder(session_id)
    for number in _numbers(folder):
        with suppress(FileNotFoundError, ValueError):
            found.append(_load(folder / str(number)))
    return found


def runs_elsewhere(session_id: str) -> bool:
    """Only the container that has the session's commands can reach their ports."""
    running = [command for command in commands(session_id) if command.running]
    return bool(running) and running[-1].elsewhere


def find(session_id: str, number: int) -> Command:
    try:
        return _load(_folder(session_id) / str(number))
    except (FileNotFoundError, ValueError):
        known = ", ".join(str(command.number) for command in commands(session_id)) or "none"
        raise TerretError(
            Kind.NOT_FOUND, f"There is no background command {number}. The session has: {known}."
        ) from None


def keep_alive(session_id: str) -> None:
    """Restarts the idle clock of the session's background commands."""
    with suppress(FileNotFoundError):
        os.utime(_folder(session_id))


@contextmanager
def network_of(running: Sequence[Command]) -> Iterator[list[int]]:
    """The private network that these commands share, if they have one."""
    with ExitStack() as stack:
        network: list[int] = []
        for command in (each for each in running if not each.elsewhere):
            # Its keeper may have gone, and another process have its id.
            with suppress(OSError):
                files = []
                for path, inode in command.network:
                    if os.stat(path).st_ino == inode:
                        files.append(stack.enter_context(open(path, "rb", buffering=0)).fileno())
                if files and [os.fstat(file).st_ino for file in files] == [inode for _, inode in command.network]:
                    network = files
                    break
        yield network


def check_room(session_id: str) -> None:
    if sum(command.running for command in commands(session_id)) >= MAX_RUNNING:
        raise TerretError(Kind.TOO_LARGE, f"A session runs at most {MAX_RUNNING} background commands. Stop one first.")


async def start(workspace: Workspace, command: str, program: sandbox.Program) -> Command:
    """Call it under the workspace's lock. Returns after a moment, or when the command exits if that is sooner."""
    check_room(workspace.session_id)
    session, known = _folder(workspace.session_id), commands(workspace.session_id)
    running, numbers = [each for each in known if each.running], _numbers(session)
    for number in [n for n in numbers if n not in {each.number for each in running}][: 1 - MAX_ENDED]:
        shutil.rmtree(session / str(number), ignore_errors=True)
    folder = session / str(max(numbers, default=0) + 1)
    (folder / SCRATCH).mkdir(0o700, parents=True)
    lasting = await sandbox.prepare_lasting(workspace, program, folder / SCRATCH)
    private = program.sandboxed and not program.reach.network
    orders = resident.Orders(
        folder,
        command,
        lasting.launch,
        private,
        program.reach == Reach(),
        program.reach.connected,
        lasting.covered,
        lasting.check,
        aftercare.stem(workspace.root),
        os.getppid(),
    )
    async with watch.new_keeper(workspace.deadline) as keeper:
        with network_of(running if private else []) as network:
            if await keeper.ask(resident.start, orders, files=network):
                await keeper.ask(resident.stay)
    return _load(folder)


def read(command: Command, offset: int, size: int) -> Page:
    """Starts later than `offset` where what was there is no longer kept. A negative one counts from the end."""
    with ExitStack() as stack:
        pieces = {}
        for at in _numbers(command.folder, OUTPUT):
            with suppress(FileNotFoundError):
                pieces[at] = stack.enter_context(open(command.folder / f"{OUTPUT}{at}", "rb")).fileno()
        total = max((at + os.fstat(file).st_size for at, file in pieces.items()), default=0)
        start = min(max(total + offset if offset < 0 else offset, min(pieces, default=0)), total)
        data = b""
        for at, file in pieces.items():
            if at <= (reached := start + len(data)) < at + PIECE_BYTES:
                data += os.pread(file, min(start + size, total) - reached, reached - at)
    # A character that is cut in two is left for the next page.
    decoder = codecs.getincrementaldecoder("utf-8")("replace")
    text = decoder.decode(data, final=not command.running and start + len(data) == total)
    return Page(text.replace("\0", "\u2400"), start, start + len(data) - len(decoder.getstate()[0]), total)


async def stop(stopping: Sequence[Command]) -> list[Command]:
    """Returns once their processes are gone."""
    for command in stopping:
        _ask_to_stop(command)
    try:
        async with asyncio.timeout(_STOP_SECONDS):
            while any(_runs(command.folder) for command in stopping):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
    except TimeoutError:
        raise TerretError(Kind.CONFLICT, "A background command was told to stop, but has not yet. Try again.") from None
    return [_load(command.folder) for command in stopping if command.folder.exists()]


async def stop_session(session_id: str) -> None:
    """Ends the session's background commands, from any worker, and deletes their output."""
    await stop(commands(session_id))
    shutil.rmtree(_folder(session_id), ignore_errors=True)
