"""A private network, with only a loopback, that several sandboxes can share.

It is two open files, a user namespace and the network namespace that it owns, and lasts while anyone has them open.
"""

import ctypes
import json
import os
import subprocess
from collections.abc import Sequence

from terret.foundation.errors import Kind, TerretError

_libc = ctypes.CDLL(None, use_errno=True)


def create(bwrap: str) -> list[int]:
    """bubblewrap makes it, since a system may let no other program make namespaces."""
    argv = [bwrap, "--unshare-user", "--unshare-net", "--die-with-parent", "--ro-bind", "/", "/", "--info-fd", "2"]
    pipe = subprocess.PIPE
    with subprocess.Popen(
        [*argv, "/bin/sh", "-c", "echo; read _"], stdin=pipe, stdout=pipe, stderr=pipe, env={}
    ) as made:
        assert made.stdout and made.stderr
        ready = made.stdout.read(1)
        said = os.read(made.stderr.fileno(), 4096).decode(errors="replace")
        if not ready:
            raise TerretError(Kind.CONFLICT, f"bubblewrap cannot make a private network: {said}")
        pid = json.loads(said)["child-pid"]
        return [os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in ("user", "net")]


def join(network: Sequence[int]) -> None:
    """For a new process, before it becomes bubblewrap. The sandbox gets no rights over the network."""
    for namespace in network:
        if _libc.setns(namespace, 0):
            raise OSError(ctypes.get_errno(), "setns")
