"""A proxy in front of a test's gateway that can hold a request back."""

import select
import socket
import socketserver
import threading
from contextlib import contextmanager, suppress
from urllib.parse import urlsplit


@contextmanager
def holding_proxy(url, marker, gate):
    """Gives its URL. Bytes that hold `marker` wait for the gate."""
    target = urlsplit(url)

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            with suppress(OSError), socket.create_connection((target.hostname, target.port)) as gateway:
                other = {self.request: gateway, gateway: self.request}
                while data := (source := select.select(other, [], [])[0][0]).recv(1 << 16):
                    if marker in data:
                        gate.wait(30)
                    other[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
