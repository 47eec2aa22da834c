"""Loopback ports, kept for the life of a stack so that a restarted process finds its own still free."""

import socket
import sys
from contextlib import ExitStack

from terret.foundation.errors import Kind, TerretError
from terret.launcher.locks import open_cache_lock, try_lock

HOST = "127.0.0.1"


class Ports(ExitStack):
    def reserve(self, port: int = 0, key: str = "") -> int:
        """0 picks a free one. `key` is the setting that asks for any other."""
        with ExitStack() as held:
            # Two stacks that start together could both bind a port on which neither listens yet.
            if port and not try_lock(held.enter_context(open_cache_lock(f"port-{port}"))):
                raise _refused(port, key, "another Terret is using it")
            holder = held.enter_context(socket.socket())
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                holder.bind((HOST, port))
            except OSError as error:
                raise _refused(port, key, str(error.strerror).lower()) from None
            port = int(holder.getsockname()[1])
            # Only Linux lets a server listen on a port that an idle socket holds.
            if sys.platform != "linux":
                holder.close()
            self.push(held.pop_all())
        return port


def _refused(port: int, key: str, cause: str) -> TerretError:
    return TerretError(
        Kind.CONFLICT, f"{key}: port {port} cannot be used: {cause}. Set another, or 0 for any free one."
    )


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        probe.settimeout(1)
        return probe.connect_ex((HOST, port)) == 0
