"""Calls public RPCs over HTTP. A request's type says which route it takes."""

import asyncio
import time
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AbstractAsyncContextManager, aclosing, asynccontextmanager
from typing import Any, Self, TypeVar
from urllib.parse import quote

import aiohttp
import orjson
from google.protobuf.message import Message
from yarl import URL

from terret.foundation import codec
from terret.foundation.api import RPC_FOR, give_key
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import Event, WatchRunRequest
from terret.v1.feed_pb2 import Update, WatchAllRequest

M = TypeVar("M", bound=Message)

# How long `watch` keeps trying while the gateway is away.
RECONNECT_SECONDS = 60
RESEND_SECONDS = 6
_MAX_EVENT_BYTES = 32 * 1024 * 1024


class Client:
    def __init__(self, url: str, token: str) -> None:
        self.url = url.rstrip("/")
        self._session = aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {token}", "Content-Type": "application/json"},
            # Streams have heartbeats, so a long silence means a dead connection.
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=90),
            read_bufsize=_MAX_EVENT_BYTES // 2,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self._session.close()

    async def call(self, request: Message, response: type[M]) -> M:
        """Where it is safe to, sends the request again for a few seconds, which covers a gateway's restart."""
        rpc = RPC_FOR[type(request)]
        assert rpc.response is response
        give_key(request)
        deadline = time.monotonic() + RESEND_SECONDS
        while True:
            try:
                async with self._send(request) as reply:
                    return codec.decode(response, orjson.loads(await reply.read()), strict=False)
            except orjson.JSONDecodeError:
                raise TerretError(Kind.INVALID, f"{self.url} does not answer as a Terret gateway does.") from None
            except TerretError as error:
                if not (error.kind.retryable and rpc.repeatable and time.monotonic() < deadline):
                    raise
            await asyncio.sleep(0.3)

    async def sign_in_link(self, path: str = "/") -> str:
        """An address that signs one browser in to the dashboard as this user, within five minutes."""
        async with self._http("POST", "/v1/auth/code", {}) as reply:
            return f"{self.url}{path}#code={orjson.loads(await reply.read())['code']}"

    async def watch(self, run_id: str, after_seq: int = 0) -> AsyncGenerator[Event]:
        """Yields each stored event once, in order, and live output between them, across reconnections.

        After a reconnection, the deltas of an unfinished message may start again from offset 0.
        """
        request = WatchRunRequest(run_id=run_id, after_seq=after_seq)
        async with aclosing(self.stream(request, Event)) as events:
            async for event in events:
                request.after_seq = event.seq or request.after_seq
                yield event
                if event.HasField("run_finished"):
                    return

    def watch_all(self) -> AsyncGenerator[Update]:
        """Yields a snapshot of the user's runs, approvals and costs, then each change. A reconnection starts anew."""
        return self.stream(WatchAllRequest(), Update)

    async def stream(self, request: Message, response: type[M]) -> AsyncGenerator[M]:
        """Follows a streaming RPC to its end, and sends the request again after a lost connection."""
        last_heard = time.monotonic()
        while True:
            try:
                async with self._send(request) as reply:
                    async for line in reply.content:
                        last_heard = time.monotonic()
                        if line == b": end\n":
                            return
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            yield codec.decode(response, orjson.loads(line[5:]), strict=False)
            except TerretError as error:
                if not error.kind.retryable or time.monotonic() - last_heard > RECONNECT_SECONDS:
                    raise
            await asyncio.sleep(0.3)

    def _send(self, request: Message) -> AbstractAsyncContextManager[aiohttp.ClientResponse]:
        rpc = RPC_FOR[type(request)]
        method, path = rpc.http
        fields = codec.encode(request)
        for name in rpc.path_fields:
            if not fields[name]:
                raise TerretError(Kind.INVALID, f"{name} is empty.")
            path = path.replace(f"{{{name}}}", quote(fields.pop(name), safe=""))
        return self._http(method, path, fields)

    @asynccontextmanager
    async def _http(self, method: str, path: str, fields: dict[str, Any]) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            url = URL(self.url + path, encoded=True)
            if method == "GET":
                url = url.with_query({name: str(value) for name, value in fields.items() if value})
            body = None if method == "GET" else orjson.dumps(fields)
            async with self._session.request(method, url, data=body, allow_redirects=False) as reply:
                if reply.status >= 300:
                    raise await self._failure(reply)
                yield reply
        except (aiohttp.InvalidURL, aiohttp.NonHttpUrlClientError):
            raise TerretError(Kind.INVALID, f"{self.url} is not an http:// or https:// URL.") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            raise TerretError(Kind.UNAVAILABLE, f"Cannot reach Terret at {self.url}: {error}") from None

    async def _failure(self, reply: aiohttp.ClientResponse) -> TerretError:
        try:
            error = orjson.loads(await reply.read())["error"]
            return TerretError(Kind[error["kind"].upper()], error["message"])
        except (orjson.JSONDecodeError, LookupError, TypeError):
            # A proxy in front of the gateway answers in its own way.
            kind = Kind.UNAVAILABLE if reply.status >= 500 else Kind.INVALID
            return TerretError(kind, f"{self.url} answered {reply.status} {reply.reason}.")
