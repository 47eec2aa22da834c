"""What is owed to a workspace after a command, kept on disk so that no crash skips it. All of this runs in keepers."""

import fcntl
import hashlib
import os
import pickle
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from terret.agent_runtime.workspace import disarm, keeper
from terret.agent_runtime.workspace.repository import Repository
from terret.agent_runtime.workspace.survey import Identity, Survey, survey_after
from terret.foundation import paths

# Lists the entries that are marked in the real index while a command runs.
JOURNAL = "terret-masked"


@dataclass(frozen=True)
class Check:
    """The look at git directories that follows a command."""

    baseline: disarm.Baseline
    trees: Sequence[str]
    sealed: set[Identity]
    since: int

    def look(self) -> Survey:
        return survey_after(self.trees, self.sealed, self.since)

    def make(self, after: Survey | None = None) -> list[str]:
        return disarm.disarm(self.baseline, after or self.look(), self.trees, self.since)


def stem(root: Path) -> Path:
    """How the names of a workspace's notes start."""
    return paths.home() / "locks" / "owed" / hashlib.sha256(bytes(root)).hexdigest()[:32]


# This keeper's notes and journals. Each is locked, which tells others that its command is not over.
_owed: list[tuple[Check, Path, IO[bytes]]] = []
_journals: dict[Repository, tuple[int, Path | None]] = {}


def _note(notes: Path, owed: Check | Repository) -> tuple[Path, IO[bytes]]:
    notes.parent.mkdir(0o700, parents=True, exist_ok=True)
    draft = notes.with_name(uuid.uuid4().hex)
    file = draft.open("wb")
    fcntl.flock(file, fcntl.LOCK_EX)
    pickle.dump(owed, file)
    file.flush()
    return draft.rename(f"{notes}.{draft.name}"), file


def owe(notes: Path, check: Check) -> None:
    """If the worker does not come back for it, this keeper makes the check, or else the next to hold the lock."""
    _owed.append((check, *_note(notes, check)))
    keeper.at_end.callback(pay)


def pay(after: Survey | None = None) -> list[str]:
    if not _owed:
        return []
    check, path, file = _owed.pop()
    with file:
        disarmed = check.make(after)
        path.unlink(missing_ok=True)
    return disarmed


def take_over(notes: Path) -> list[tuple[Repository, Path]]:
    """Takes the lock, and makes the checks that were left. Gives the indexes that may have marks, with their notes."""
    keeper.take_lock()
    marked = []
    for path in [notes.with_name(name) for name in os.listdir(notes.parent) if name.startswith(f"{notes.name}.")]:
        # NFS locks only a file that is open for writing.
        with suppress(FileNotFoundError, BlockingIOError), path.open("r+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # A power cut can leave a note empty. One that cannot be acted on must not shut the workspace for good.
            with suppress(EOFError, pickle.UnpicklingError, OSError):
                if isinstance(owed := pickle.load(file), Repository):
                    marked.append((owed, path))
                    continue
                owed.make()
            path.unlink()
    return marked


def _lock_journal(found: Repository, flags: int = 0) -> int:
    journal = os.open(f"{found.git_dir}/{JOURNAL}", os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK | flags, 0o600)
    try:
        fcntl.flock(journal, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError:
        os.close(journal)
        raise
    return journal


def begin_journal(notes: Path, found: Repository, entries: bytes) -> None:
    """Raises FileExistsError where another command has one."""
    journal = _lock_journal(found, os.O_CREAT | os.O_EXCL)
    note, file = _note(notes, found)
    file.close()
    _journals[found] = journal, note
    os.write(journal, entries)


def read_journal(found: Repository) -> bytes:
    """Raises OSError unless there is one, and it is this keeper's or its command is over."""
    if found not in _journals:
        _journals[found] = _lock_journal(found), None
    journal, _ = _journals[found]
    return os.pread(journal, os.fstat(journal).st_size, 0)


def end_journal(found: Repository) -> None:
    journal, note = _journals.pop(found)
    Path(found.git_dir, JOURNAL).unlink(missing_ok=True)
    os.close(journal)
    if note:
        note.unlink(missing_ok=True)
