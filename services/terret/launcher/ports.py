"""Ports, kept for the life of a stack so that a restarted process finds its own still free."""

import errno
import socket
import sys
from contextlib import ExitStack

from terret.foundation.errors import Kind, TerretError
from terret.launcher.locks import open_cache_lock, try_lock

HOST = "127.0.0.1"


class Ports(ExitStack):
    def reserve(self, port: int = 0, key: str = "", host: str = HOST) -> int:
        """0 picks a free one. `key` is the setting that asks for any other."""
        with ExitStack() as held:
            # Two stacks that start together could both bind a port on which neither listens yet.
            if port and not try_lock(held.enter_context(open_cache_lock(f"port-{port}"))):
                raise _refused(port, key, "another Terret is using it")
            holder = held.enter_context(socket.socket(_family(host)))
            holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            try:
                holder.bind((host, port))
            except OSError as error:
                if error.errno == errno.EADDRNOTAVAIL:
                    raise TerretError(Kind.INVALID, f"gateway.listen: {host} is not this machine's address.") from None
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


def is_listening(port: int, host: str = HOST) -> bool:
    with socket.socket(_family(host)) as probe:
        probe.settimeout(1)
        return probe.connect_ex((host, port)) == 0


def host_and_port(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _family(host: str) -> socket.AddressFamily:
    return socket.AF_INET6 if ":" in host else socket.AF_INET
