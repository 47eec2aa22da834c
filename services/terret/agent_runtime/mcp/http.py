"""Talks to a server over Streamable HTTP."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import httpx2
from mcp.client._transport import TransportStreams
from mcp.client.streamable_http import streamable_http_client

from terret.agent_runtime.mcp.config import Server
from terret.agent_runtime.mcp.framing import mended_body
from terret.agent_runtime.mcp.stdio import MAX_MESSAGE_BYTES
from terret.foundation import live_settings, outbound
from terret.foundation.errors import Kind, TerretError
from terret.foundation.presets import is_loopback

_CONNECT_SECONDS = 10


class _PublicOnly(httpx2.AsyncHTTPTransport):
    """Connects to the address that was checked, since the name may lead elsewhere when it is asked again."""

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        url = request.url
        name = url.raw_host.decode()
        host = outbound.plain_host(f"[{name}]" if ":" in name else name)
        port = url.port or (443 if url.scheme == "https" else 80)
        addresses = await outbound.resolve(host, port, live_settings.current().mcp.internal_hosts, "mcp.internal_hosts")
        pinned = httpx2.Request(
            request.method,
            url.copy_with(host=str(min(addresses, key=lambda address: address.version))),
            headers=request.headers,
            stream=request.stream,
            extensions={**request.extensions, "sni_hostname": name},
        )
        return await super().handle_async_request(pinned)


class _Bounded(httpx2.AsyncByteStream):
    def __init__(self, stream: httpx2.AsyncByteStream, ended: Callable[[str], None]) -> None:
        self._stream, self._ended = stream, ended

    def __aiter__(self) -> AsyncIterator[bytes]:
        return mended_body(self._pieces())

    async def _pieces(self) -> AsyncIterator[bytes]:
        total = 0
        async for piece in self._stream:
            if (total := total + len(piece)) > MAX_MESSAGE_BYTES:
                # The client keeps no error of a stream of events.
                self._ended(why := f"It sent an answer of over {MAX_MESSAGE_BYTES >> 20} MiB.")
                raise httpx2.ReadError(why)
            yield piece

    async def aclose(self) -> None:
        await self._stream.aclose()


@asynccontextmanager
async def transport(
    server: Server, guest: bool, answered: Callable[[int], None], ended: Callable[[str], None]
) -> AsyncIterator[TransportStreams]:
    """`answered` is told the status of each answer to a message, and `ended` why one was broken off."""

    async def inspect(response: httpx2.Response) -> None:
        if response.request.method == "POST":
            answered(response.status_code)
        if response.headers.get("content-encoding", "identity") != "identity":
            raise TerretError(Kind.CONFLICT, "It compressed its answer, though it was asked not to.")
        assert isinstance(response.stream, httpx2.AsyncByteStream)
        response.stream = _Bounded(response.stream, ended)

    # A proxy would reach what a guest may not, and would see what is to stay local.
    direct = server.local or is_loopback(httpx2.URL(server.url).host)
    async with (
        httpx2.AsyncClient(
            headers={**server.headers, "Accept-Encoding": "identity"},
            timeout=httpx2.Timeout(None, connect=_CONNECT_SECONDS),
            transport=_PublicOnly() if guest else httpx2.AsyncHTTPTransport() if direct else None,
            event_hooks={"response": [inspect]},
        ) as http,
        streamable_http_client(server.url, http_client=http, max_sse_event_size=MAX_MESSAGE_BYTES) as streams,
    ):
        yield streams
