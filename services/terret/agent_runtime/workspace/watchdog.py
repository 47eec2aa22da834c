"""A worker's watchdog: a small process beside it, which forks a keeper for each call that needs one.

It shares each keeper's lock. So if a keeper is killed, the lock lasts until what the keeper had started is gone.
"""

import gc
import os
import select
import signal
import socket
import sys
import time
import traceback
from contextlib import suppress

# What keepers are asked to do is loaded once, here.
from terret.agent_runtime.workspace import aftercare, disk, keeper, resident  # noqa: F401


def main() -> None:
    worker = socket.socket(fileno=0)
    bell = keeper.hang_bell()
    keeper.adopt_orphans()
    gc.freeze()
    locks: dict[int, int | None] = {}
    worker.send(b"!")
    while True:
        ready, _, _ = select.select([0, bell[0]], [], [])
        if bell[0] in ready:
            os.read(bell[0], 4096)
            _bury(locks)
        if 0 in ready:
            _, files, _, _ = socket.recv_fds(worker, 1, 2)
            if not files:
                return
            path = os.pread(files[1], 8192, 0)
            os.close(files[1])
            lock = os.open(path, os.O_RDWR | os.O_CREAT, 0o600) if path else None
            if not (pid := os.fork()):
                _become_keeper(files[0], lock, [*bell, *filter(None, locks.values())])
            os.close(files[0])
            locks[pid] = lock


def _become_keeper(connection: int, lock: int | None, others: list[int]) -> None:
    code = 1
    try:
        signal.set_wakeup_fd(-1)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        for file in others:
            os.close(file)
        keeper.serve(socket.socket(fileno=connection), lock)
        code = 0
    except BaseException:
        traceback.print_exc()
        sys.stderr.flush()
    finally:
        os._exit(code)


def _bury(locks: dict[int, int | None]) -> None:
    freed, strays = [], False
    while True:
        with suppress(ChildProcessError):
            while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                freed.append(locks.pop(dead[0], None))
                strays = strays or dead[1] != 0
        if not (strays and keeper.kill_children(spared=locks)):
            break
        time.sleep(0.002)
    for lock in filter(None, freed):
        os.close(lock)


if __name__ == "__main__":
    with suppress(ConnectionError):
        main()
