"""HTTP to one provider. Its key goes to its own address and nowhere else."""

import asyncio
import ipaddress
import re
import urllib.request
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import orjson
from yarl import URL

from terret.foundation.keys import find_key
from terret.foundation.settings import Provider
from terret.router.draft import well_formed
from terret.router.failures import Cause, Failure, from_error, retry_after
from terret.router.framing import parse_json
from terret.router.profiles import PROFILES

_CONNECT_SECONDS = 4
_MAX_ERROR_BYTES = 64 * 1024
_MAX_LISTING_BYTES = 32 * 1024 * 1024
_MAX_DETAIL = 600
# Providers echo a key with its middle starred out.
_MASKED_KEY = re.compile(r"[\w-]*\*{3,}[\w-]*")
_CREDENTIALS = re.compile(r"(?<=://)[^/@\s]+@")


def http_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "terret", "Content-Type": "application/json"},
    )


class Endpoint:
    def __init__(self, provider: Provider, session: aiohttp.ClientSession, key: str | None = None) -> None:
        """`key` replaces the provider's `api_key_env`."""
        self.provider = provider
        self.profile = PROFILES.get(provider.preset, PROFILES[None])
        self._session = session
        self._base = URL(provider.base_url)
        self.address = str(self._base.with_user(None).with_query(None)) if self._base.host else provider.base_url
        self._proxy = _proxy_for(self._base) if provider.locality == "cloud" else None
        self._key = self._given_key = key or ""
        self._secrets = {
            key or "",
            self._base.password or "",
            *(value for value in self._base.query.values() if len(value) > 20),
        }
        self._draining: set[asyncio.Task[None]] = set()

    def key(self) -> str:
        """Looked up again until there is one, so that storing a key needs no restart."""
        if (variable := self.provider.api_key_env) and not self._key:
            key = (find_key(variable) or "").strip()
            if not key and self.provider.needs_key:
                raise Failure(Cause.NO_KEY, f"{variable} is not set")
            if not (key.isascii() and key.isprintable()):
                raise Failure(Cause.NO_KEY, f"{variable} holds characters that no key has")
            self._key = key
            self._secrets.add(key)
        return self._key

    @asynccontextmanager
    async def request(
        self, path: str, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """A GET, or with a body a POST. Whatever goes wrong, in the block too, is raised as a Failure."""
        if headers is None:
            headers = {"Authorization": f"Bearer {key}"} if (key := self.key()) else {}
        url = self._base.with_path(self._base.path.rstrip("/") + path, keep_query=True)
        try:
            response = await self._session.request(
                "GET" if body is None else "POST",
                url.with_user(None) if headers else url,
                data=body,
                headers=headers,
                proxy=self._proxy,
                allow_redirects=False,
            )
        except aiohttp.ClientError as error:
            raise _connection_failure(error) from None
        try:
            if response.status != 200 or response.content_type == "text/html":
                raise await self._refusal(response)
            yield response
        except aiohttp.ClientError:
            response.close()
            raise Failure(Cause.BROKEN, "the connection was lost") from None
        except BaseException:
            # Closing the connection is what tells the provider to stop generating.
            response.close()
            raise
        if response.content.is_eof():
            response.release()
        else:
            task = asyncio.create_task(_drain(response))
            self._draining.add(task)
            task.add_done_callback(self._draining.discard)

    async def fetch(self, path: str, body: object = None, headers: Mapping[str, str] | None = None) -> Any:
        async with self.request(path, None if body is None else orjson.dumps(body), headers) as response:
            data = await _read(response, _MAX_LISTING_BYTES)
            if len(data) > _MAX_LISTING_BYTES:
                raise Failure(Cause.TOO_LARGE, f"its answer to {path} is over {_MAX_LISTING_BYTES >> 20} MiB")
        return parse_json(data)

    def explain(self, failure: Failure, model_id: str = "", *, fix: bool = True) -> str:
        """The cause and the fix, fit to show and to log."""
        detail = failure.detail
        for secret in sorted(filter(None, self._secrets), key=len, reverse=True):
            # A stand-in key such as "x" must not eat into every word.
            pattern = re.escape(secret) if len(secret) >= 8 else rf"(?<!\w){re.escape(secret)}(?!\w)"
            detail = re.sub(pattern, "[key]", detail)
        detail = " ".join(detail.split())
        detail = detail if len(detail) <= _MAX_DETAIL else f"{detail[:_MAX_DETAIL]}…"
        detail = _CREDENTIALS.sub("", _MASKED_KEY.sub("[key]", detail))
        detail = "".join(filter(str.isprintable, well_formed(detail))).rstrip(".")
        status = f" (HTTP {failure.status})" if failure.status else ""
        cause = f"The provider {self.provider.name} {failure.cause.phrase}{status}{': ' if detail else ''}{detail}."
        return f"{cause} {self._fix(failure.cause, model_id)}" if fix else cause

    def _fix(self, cause: Cause, model_id: str) -> str:
        variable = self.provider.api_key_env
        match cause:
            case Cause.UNREACHABLE | Cause.SILENT:
                proxy = " and the proxy" if self._proxy else ""
                return f"Check that its server is running at {self.address}, and the network{proxy}."
            case Cause.BAD_KEY | Cause.NO_KEY if variable:
                store = f", or run `terret key {self.provider.preset}`" if self.provider.preset else ""
                return f"Set {variable} to a valid key and run `terret restart`{store}."
            case Cause.BAD_KEY:
                return "None was sent: set this provider's api_key_env to the variable that holds one."
            case Cause.NO_CREDIT:
                return "Add credit to the account, or choose another model."
            case Cause.WRONG_ADDRESS:
                ending = "has no path" if self.provider.dialect == "ollama" else "usually ends in /v1"
                return f"Check its base_url, {self.address}, which for this dialect {ending}."
            case Cause.UNTRUSTED:
                return "Check its base_url. For a private certificate authority, set SSL_CERT_FILE."
            case Cause.NO_MODEL if self.provider.dialect == "ollama":
                return f"Pull {model_id} there, or choose one from `terret models list`."
            case Cause.NO_MODEL:
                return f"Check the id {model_id!r} against the provider's list, or choose another model."
            case Cause.NO_TOOLS:
                return "Set `tools = false` for this model in the settings, and it will use tools another way."
            case Cause.OVERFLOW:
                return "Start a new session, or choose a model with a larger context."
            case Cause.REFUSED:
                return "Check the provider's settings, or choose another model."
        return "Try again later, or choose another model."

    async def _refusal(self, response: aiohttp.ClientResponse) -> Failure:
        status = response.status
        if 300 <= status < 400:
            target = response.headers.get("location", "another address").partition("?")[0]
            return Failure(Cause.WRONG_ADDRESS, f"it redirects to {target}, and redirects are not followed", status)
        if status < 300:
            return Failure(Cause.WRONG_ADDRESS, f"it answered with {response.content_type}", status)
        body: Any = response.reason or ""
        if response.content_type != "text/html":
            with suppress(aiohttp.ClientError, TimeoutError, ValueError, RecursionError):
                async with asyncio.timeout(_CONNECT_SECONDS):
                    data = await _read(response, _MAX_ERROR_BYTES)
                body = data.decode(errors="replace") or body
                body = parse_json(data)
        failure = from_error(body, status, retry_after(response.headers))
        if failure.cause is Cause.BAD_KEY:
            self._key = self._given_key
        return failure


def _connection_failure(error: aiohttp.ClientError) -> Failure:
    """Some of aiohttp's errors print the request, with its key, so none is quoted whole."""
    match error:
        case aiohttp.ConnectionTimeoutError():
            return Failure(Cause.SILENT, f"no connection within {_CONNECT_SECONDS} s")
        case aiohttp.ClientConnectorCertificateError():
            return Failure(Cause.UNTRUSTED, str(getattr(error.certificate_error, "verify_message", "")))
        case aiohttp.ClientSSLError():
            return Failure(Cause.WRONG_ADDRESS, "it does not speak TLS")
        case aiohttp.ClientConnectorError():
            refused = isinstance(error.os_error, ConnectionRefusedError)
            return Failure(Cause.UNREACHABLE, "connection refused" if refused else error.strerror or "no connection")
        case aiohttp.ClientHttpProxyError():
            return Failure(Cause.UNREACHABLE, "the proxy refused the connection", error.status)
        case aiohttp.InvalidURL():
            return Failure(Cause.WRONG_ADDRESS, "the address, or the proxy's, is not a valid URL")
    return Failure(Cause.UNREACHABLE, "it closed the connection without an HTTP answer")


async def _read(response: aiohttp.ClientResponse, limit: int) -> bytes:
    """Stops once it has more than `limit`."""
    data = bytearray()
    while len(data) <= limit and (piece := await response.content.readany()):
        data += piece
    return bytes(data)


async def _drain(response: aiohttp.ClientResponse) -> None:
    """A connection can be used again only after the end of its body, which the reply need not wait for."""
    try:
        with suppress(aiohttp.ClientError, TimeoutError):
            async with asyncio.timeout(1):
                await _read(response, _MAX_ERROR_BYTES)
    finally:
        response.release()


def _proxy_for(url: URL) -> str | None:
    """Decided once: aiohttp's own `trust_env` costs each request two trips to a thread."""
    host = url.host or ""
    with suppress(ValueError):
        if ipaddress.ip_address(host).is_loopback:
            return None
    if host == "localhost" or urllib.request.proxy_bypass(f"{host}:{url.port}"):
        return None
    proxy = urllib.request.getproxies().get(url.scheme)
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
