"""A stand-in for a container network's DNS, over real UDP."""

import socket
import socketserver
import struct
import threading
from contextlib import contextmanager

_ADDRESS, _NO_SUCH_NAME = 1, 3


@contextmanager
def name_server(addresses):
    """Answers by a name's first label, from `addresses` as it is at that moment. Gives its own host:port."""

    class Answer(socketserver.BaseRequestHandler):
        def handle(self):
            query, server = self.request
            end = query.index(b"\0", 12) + 5
            known = addresses.get(query[13 : 13 + query[12]].decode(), [])
            found = known if struct.unpack("!H", query[end - 4 : end - 2]) == (_ADDRESS,) else []
            head = query[:2] + struct.pack("!5H", 0x8180 | (0 if known else _NO_SUCH_NAME), 1, len(found), 0, 0)
            records = (struct.pack("!3HIH", 0xC00C, _ADDRESS, 1, 0, 4) + socket.inet_aton(each) for each in found)
            server.sendto(head + query[12:end] + b"".join(records), self.client_address)

    with socketserver.UDPServer(("127.0.0.1", 0), Answer) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
