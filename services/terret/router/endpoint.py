"""HTTP to one provider. Its key goes to its own address and nowhere else.

Redirects are not followed. A secret that the provider echoes becomes `[key]`: any in an error, and one of 12 characters
or more in a reply or a list. One that the conversation already holds is left, since changing it would damage a file
that the model writes back.
"""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from typing import Any

import aiohttp
import orjson
from yarl import URL

from terret.foundation import connection
from terret.foundation.errors import TerretError
from terret.foundation.keys import find_key
from terret.foundation.secrecy import BLANK, Secrets
from terret.foundation.settings.models import Provider
from terret.router.draft import well_formed
from terret.router.failures import Cause, Failure, from_error, retry_after
from terret.router.fingerprints import fingerprint
from terret.router.fixes import fix_for
from terret.router.framing import parse_json
from terret.router.profiles import Profile, profile_of

_CONNECT_SECONDS = 4
_MAX_ERROR_BYTES = 64 * 1024
_MAX_LISTING_BYTES = 32 * 1024 * 1024
_MAX_DETAIL = 600


def http_session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=60),
        timeout=aiohttp.ClientTimeout(sock_connect=_CONNECT_SECONDS),
        cookie_jar=aiohttp.DummyCookieJar(),
        headers={"User-Agent": "terret", "Content-Type": "application/json"},
    )


class Endpoint:
    def __init__(self, provider: Provider, session: aiohttp.ClientSession, key: str | None = None) -> None:
        """A provider that was added through the API has its `key` given here, "" for none, and reads no variable."""
        self.provider = provider
        self.profile = profile_of(provider.preset, provider.dialect)
        # By model, the profile as the provider's refusals and counts have corrected it.
        self.learned: dict[str, Profile] = {}
        self._session = session
        self._base = URL(provider.base_url)
        self.address = str(self._base.with_user(None).with_query(None)) if self._base.host else provider.base_url
        # Stands for the address, which may be private.
        self.fingerprint = fingerprint("endpoint", self.address.rstrip("/").encode(), 6)
        self._roots = connection.api_roots(provider)
        self._proxy = connection.proxy_for(provider)
        self._given_key, self._key = key, ""
        self._headers: dict[str, str] | None = None
        self._secrets = Secrets(self._base, self._proxy)
        self._draining: set[asyncio.Task[None]] = set()

    def profile_for(self, model_id: str) -> Profile:
        return self.learned.get(model_id) or self.profile.for_model(model_id)

    def key(self) -> str:
        """Looked up again until there is one, and after a refusal, so that storing a key needs no restart."""
        if self._headers is not None:
            return self._key
        provider, key = self.provider, self._given_key
        if key is None:
            key = (provider.api_key_env and find_key(provider.api_key_env)) or ""
            if not key and provider.needs_key:
                raise Failure(Cause.NO_KEY, f"{provider.api_key_env} is not set")
        elif any(map(connection.HEADER_VARIABLE.search, provider.headers.values())):
            raise Failure(Cause.BAD_SETTING, "a header can name a variable only in the settings file")
        if not (key.isascii() and key.isprintable()):
            raise Failure(Cause.NO_KEY, f"{provider.api_key_env or 'it'} holds characters that no key has")
        try:
            self._key, self._headers = key, connection.request_headers(provider, key)
        except TerretError as error:
            raise Failure(Cause.BAD_SETTING, error.message) from None
        self._secrets.add(key, provider.headers)
        return key

    def key_fingerprint(self) -> str:
        """Of the key that was last sent. Empty where there was none."""
        return self._key and fingerprint("key", self._key.encode(), 6)

    def long_secrets(self) -> Collection[str]:
        """The secrets that it is sent, where they are too long to be in a text by chance."""
        with suppress(Failure):
            self.key()
        return self._secrets.long

    @asynccontextmanager
    async def request(self, path: str, body: bytes | None = None) -> AsyncIterator[aiohttp.ClientResponse]:
        """A GET, or with a body a POST. Whatever goes wrong, in the block too, is raised as a Failure."""
        response = await self._accepted(path, body)
        try:
            yield response
        except aiohttp.ClientError:
            response.close()
            raise Failure(Cause.BROKEN, "the connection was lost") from None
        except BaseException:
            # Closing the connection is what tells the provider to stop generating.
            response.close()
            raise
        if response.content.is_eof() or response.closed:
            response.release()
        else:
            task = asyncio.create_task(_drain(response))
            self._draining.add(task)
            task.add_done_callback(self._draining.discard)

    async def fetch(self, path: str, body: object = None) -> Any:
        async with self.request(path, None if body is None else orjson.dumps(body)) as response:
            data = await _read(response, _MAX_LISTING_BYTES)
            if len(data) > _MAX_LISTING_BYTES:
                raise Failure(Cause.TOO_LARGE, f"its answer to {path} is over {_MAX_LISTING_BYTES >> 20} MiB")
        for secret in self._secrets.long:
            data = data.replace(secret.encode(), BLANK.encode())
        return parse_json(data)

    async def _accepted(self, path: str, body: bytes | None) -> aiohttp.ClientResponse:
        """Where the base URL leaves the API's root open, the first that answers is kept."""
        missing = None
        for root in self._roots:
            response = await self._send(root + path, body)
            if response.status == 200 and response.content_type != "text/html":
                self._roots = [root]
                return response
            try:
                failure = await self._refusal(response)
            finally:
                response.close()
            if failure.cause is not Cause.WRONG_ADDRESS:
                raise failure
            missing = missing or failure
        assert missing
        raise missing

    async def _send(self, target: str, body: bytes | None) -> aiohttp.ClientResponse:
        self.key()
        headers = self._headers or {}
        if self._proxy and not self._proxy.lower().startswith(("http://", "https://")):
            raise Failure(Cause.BAD_SETTING, "the proxy variables name a proxy that is not an HTTP one")
        try:
            url = connection.address(self._base, target)
            return await self._session.request(
                "GET" if body is None else "POST",
                url.with_user(None) if "authorization" in headers else url,
                data=body,
                headers=headers,
                proxy=self._proxy,
                ssl=connection.trusted_certificates(self.provider),
                allow_redirects=False,
            )
        except TerretError as error:
            raise Failure(Cause.BAD_SETTING, error.message) from None
        except aiohttp.ClientError as error:
            raise _connection_failure(error) from None

    def explain(self, failure: Failure, model_id: str = "", *, fix: bool = True) -> str:
        """The cause and the fix, fit to show and to log."""
        detail = " ".join(self._secrets.blanked(failure.detail).split())
        detail = detail if len(detail) <= _MAX_DETAIL else f"{detail[:_MAX_DETAIL]}…"
        detail = "".join(filter(str.isprintable, well_formed(detail))).rstrip(".")
        status = f" (HTTP {failure.status})" if failure.status else ""
        cause = f"The provider {self.provider.name} {failure.cause.phrase}{status}{': ' if detail else ''}{detail}."
        if not fix:
            return cause
        added, proxied = self._given_key is not None, bool(self._proxy)
        return f"{cause} {fix_for(failure.cause, self.provider, self.address, model_id, added, proxied)}"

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
            self._headers = None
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
