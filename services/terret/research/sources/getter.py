"""Gets an address that a user or a model named: from public hosts only, and within limits of size and time."""

import asyncio
import os
import re
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from ssl import SSLContext

import aiohttp
from aiohttp.abc import AbstractResolver, ResolveResult
from yarl import URL

from terret.foundation import live_settings, outbound
from terret.foundation.connection import certificates
from terret.foundation.errors import Kind, TerretError
from terret.foundation.research_sources import checked_url, why_closed

REDIRECTS = (301, 302, 303, 307, 308)
MAX_REDIRECTS = 10


@dataclass(frozen=True)
class Got:
    status: int
    # After redirects.
    url: str
    headers: Mapping[str, str]
    # Empty unless the status says success.
    body: bytes
    media_type: str
    charset: str
    # Where it leads, if that is on another host and the request was to stay on its own.
    redirected_to: str = ""


async def get(
    url: str, *, etag: str = "", last_modified: str = "", accept: str = "*/*", stay_on_host: bool = False
) -> Got:
    """Gives any status, 304 among them. It raises where the address is refused or no whole answer came."""
    first = target = checked_url(url)
    research = live_settings.current().research
    wanted = {"Accept": accept, "If-None-Match": etag, "If-Modified-Since": last_modified}
    headers = {name: value for name, value in wanted.items() if value and value.isascii() and value.isprintable()}
    try:
        async with asyncio.timeout(research.timeout_seconds):
            for _ in range(MAX_REDIRECTS + 1):
                got = await _get_once(target, headers, research.page_mb << 20)
                if got.status not in REDIRECTS or not (location := got.headers.get("Location")):
                    return got
                target = checked_url(location, target)
                if stay_on_host and not same_host(first, target):
                    return Got(got.status, got.url, got.headers, b"", "", "", str(target))
    except TimeoutError:
        problem = f"took over {research.timeout_seconds:g} seconds"
    except (aiohttp.ClientError, OSError) as error:
        problem = failure(error)
    else:
        problem = f"redirects more than {MAX_REDIRECTS} times"
    raise TerretError(Kind.PROVIDER, f"{target.raw_host} {problem}.")


async def read_body(response: aiohttp.ClientResponse, max_bytes: int) -> bytes:
    """Counts what decompression gives, as it comes."""
    body = bytearray()
    too_large = (response.content_length or 0) > max_bytes
    while not too_large and (chunk := await response.content.read(1 << 16)):
        body += chunk
        too_large = len(body) > max_bytes
    if too_large:
        raise TerretError(Kind.TOO_LARGE, f"What {response.url.raw_host} sent is over {max_bytes >> 20} MiB.")
    return bytes(body)


def failure(error: Exception) -> str:
    """Never the error's own text, which may hold the whole address and a key in it."""
    if isinstance(error, aiohttp.ClientSSLError):
        return "has a certificate that is not trusted, or does not speak TLS"
    if isinstance(error, aiohttp.ClientConnectorDNSError):
        return "cannot be found by its name"
    if isinstance(error, aiohttp.ClientConnectorError):
        return f"cannot be reached ({os.strerror(error.errno).lower()})" if error.errno else "cannot be reached"
    return "broke off its answer, or sent one that cannot be read"


def trusted() -> SSLContext | bool:
    return certificates(live_settings.current().research.ca_file)


@cache
def user_agent() -> str:
    return f"Terret/{version('terret')}"


def same_host(first: URL, then: URL) -> bool:
    usual_ports = first.is_default_port() and then.is_default_port()
    return first.raw_host == then.raw_host and (usual_ports or first.port == then.port)


async def _get_once(url: URL, headers: Mapping[str, str], max_bytes: int) -> Got:
    settings = live_settings.current()
    if reason := why_closed(settings, str(url)):
        raise TerretError(Kind.FORBIDDEN, reason)
    addresses = await outbound.resolve(
        url.host_subcomponent or "", url.port or 0, settings.research.internal_hosts, "research.internal_hosts"
    )
    connector = aiohttp.TCPConnector(resolver=_Pinned(addresses), ssl=trusted())
    async with (
        aiohttp.ClientSession(connector=connector, headers={"User-Agent": user_agent()}) as session,
        session.get(url, headers=headers, allow_redirects=False, max_field_size=1 << 16) as response,
    ):
        body = await read_body(response, max_bytes) if response.status < 300 else b""
        kind = _plain(response.content_type), _plain(response.charset or "")
        return Got(response.status, str(url), response.headers, body, *kind)


def _plain(name: str) -> str:
    """A header can hold any bytes. Those that are not UTF-8 come as surrogates, which protobuf and JSON refuse."""
    return re.sub(r"[^!-~]", "", name)


class _Pinned(AbstractResolver):
    """Gives the addresses that were checked. The name could lead elsewhere if it were looked up again."""

    def __init__(self, addresses: list[outbound.Address]) -> None:
        self._addresses = addresses

    async def resolve(
        self, host: str, port: int = 0, family: socket.AddressFamily = socket.AF_INET
    ) -> list[ResolveResult]:
        return [
            ResolveResult(
                hostname=host,
                host=str(address),
                port=port,
                family=socket.AF_INET if address.version == 4 else socket.AF_INET6,
                proto=0,
                flags=socket.AI_NUMERICHOST,
            )
            for address in self._addresses
        ]

    async def close(self) -> None:
        pass
