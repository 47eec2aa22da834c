"""Bounds what one HTTP connection can cost. uvicorn alone takes headers of any size, and waits for ever."""

import asyncio
import time
from http import HTTPStatus
from typing import Any

import orjson
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from terret.gateway.addresses import plain_address
from terret.gateway.sizes import MAX_HEAD_BYTES, MAX_URL_BYTES

# From the connection's start, or from the first byte of a later request.
HEAD_SECONDS = 15.0
# Between requests. Whichever side closes first may do so just as the other sends, and only a client can then try
# again. So this outlasts the idle times of clients and load balancers, which go up to ten minutes.
IDLE_SECONDS = 620
# A body has this long, and a second more for each _BODY_BYTES_A_SECOND that have come.
BODY_SECONDS = 30.0
_BODY_BYTES_A_SECOND = 8192
# For a client that has stopped reading.
READ_SECONDS = 60.0
LOOK_SECONDS = 3.0


class BoundedConnection(HttpToolsProtocol):
    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        if self.client:
            self.client = plain_address(self.client[0]), self.client[1]
        self._since = self._read_at = time.monotonic()
        # Bytes that the parser may be holding, bytes of this request's body, and bytes not yet sent at the last look.
        self._held = self._body = self._unsent = 0
        self._refused = False
        # A request is expected, or has begun and not all come.
        self._receiving = True
        self._watch: asyncio.TimerHandle = self.loop.call_later(LOOK_SECONDS, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._watch.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        if not self._refused:
            if not (self._receiving or self._answering()):
                self._since, self._receiving = time.monotonic(), True
            self._held += len(data)
            super().data_received(data)
            if self._held > MAX_HEAD_BYTES:
                self._refuse_head()

    def on_message_begin(self) -> None:
        self._receiving = True
        super().on_message_begin()

    def on_headers_complete(self) -> None:
        size = len(self.url) + sum(len(name) + len(value) + 4 for name, value in self.headers)
        if len(self.url) > MAX_URL_BYTES or size > MAX_HEAD_BYTES:
            self._refuse_head()
        if not self._refused:
            self._since, self._held, self._body = time.monotonic(), 0, 0
            super().on_headers_complete()

    def on_body(self, body: bytes) -> None:
        if not self._refused:
            self._held, self._body = 0, self._body + len(body)
            super().on_body(body)

    def on_message_complete(self) -> None:
        if not self._refused:
            self._held, self._receiving = 0, False
            super().on_message_complete()

    def on_response_complete(self) -> None:
        self._since = time.monotonic()
        super().on_response_complete()

    def _look(self) -> None:
        self._watch = self.loop.call_later(LOOK_SECONDS, self._look)
        now, unsent = time.monotonic(), self.transport.get_write_buffer_size()
        if not unsent or unsent < self._unsent:
            self._read_at = now
        self._unsent = unsent
        if now - self._read_at > READ_SECONDS:
            self.transport.abort()
        elif not self._answering():
            if now - self._since > (HEAD_SECONDS if self._receiving else IDLE_SECONDS):
                self.transport.close()
        elif self.cycle.more_body and now - self._since > BODY_SECONDS + self._body / _BODY_BYTES_A_SECOND:
            if not self.cycle.response_started:
                self._send(HTTPStatus.REQUEST_TIMEOUT, "invalid", "The request's body came too slowly.")
            self.cycle.disconnected = True
            self.transport.close()

    def _answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _refuse_head(self) -> None:
        """The connection is left for the client to close. Closing it on unread data could lose the refusal."""
        if self._refused or self.transport.is_closing():
            return
        self._refused = True
        if self._answering():
            self.transport.abort()
        elif len(getattr(self, "url", b"")) > MAX_URL_BYTES:
            self._send(HTTPStatus.REQUEST_URI_TOO_LONG, "too_large", f"A URL is at most {MAX_URL_BYTES >> 10} KiB.")
        else:
            message = f"A request's headers are at most {MAX_HEAD_BYTES >> 10} KiB."
            self._send(HTTPStatus.REQUEST_HEADER_FIELDS_TOO_LARGE, "too_large", message)

    def _send(self, status: HTTPStatus, kind: str, message: str) -> None:
        body = orjson.dumps({"error": {"kind": kind, "message": message}})
        head = f"HTTP/1.1 {status.value} {status.phrase}\r\ncontent-type: application/json\r\nconnection: close\r\n"
        self.transport.write(f"{head}content-length: {len(body)}\r\n\r\n".encode() + body)
