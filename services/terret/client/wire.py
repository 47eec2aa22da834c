"""HTTP to one gateway: where it is, whether it can be trusted with the token, and what its failures mean."""

import os
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property
from typing import Any, Self

import aiohttp
import orjson
from yarl import URL

from terret.foundation.errors import Kind, TerretError
from terret.foundation.logins import LOCAL, Login, login_for, team_url
from terret.foundation.presets import is_loopback
from terret.launcher.state import State, owner_token, read_state

_MAX_EVENT_BYTES = 32 * 1024 * 1024


class Wire:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        ca_file: str | os.PathLike[str] | None = None,
        allow_http: bool = False,
    ) -> None:
        """What is left out is found as the command finds it: in the variables, its login, or the local stack.

        `ca_file` holds certificates to trust besides the system's. `allow_http` lets the token leave this machine
        without TLS.
        """
        url = url or team_url() or LOCAL
        self.local = url == LOCAL
        login = Login(_local_stack().url, owner_token()) if self.local else login_for(url)
        self.url, self._token = login.url, login.token if token is None else token.strip()
        if token is None and not self._token:
            message = f"There is no token for {self.url}. Run `terret login {self.url}`, or set TERRET_TOKEN."
            raise TerretError(Kind.UNAUTHENTICATED, message)
        if not (self._token.isascii() and self._token.isprintable()):
            raise TerretError(Kind.UNAUTHENTICATED, "That is not a token: it has several lines, or unusual characters.")
        in_the_clear = self.url.startswith("http:") and not is_loopback(URL(self.url).host or "")
        if in_the_clear and not (self.local or allow_http or login.allow_http):
            raise TerretError(
                Kind.INVALID,
                f"{self.url} is plain HTTP, so your token would cross the network in the clear. Use https://. On a "
                "network that is encrypted by other means, use `terret login --allow-http` or TERRET_ALLOW_HTTP=1.",
            )
        # The local stack is known by the port that it holds, and its certificate is for another name.
        self._trust = False if self.local else _trusting(os.fspath(ca_file or login.ca_file))

    @cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            # The usual limit of 100 would leave a call waiting for ever behind as many streams.
            connector=aiohttp.TCPConnector(limit=0, ssl=self._trust),
            headers={"Content-Type": "application/json"}
            | ({"Authorization": f"Bearer {self._token}"} if self._token else {}),
            # Streams have heartbeats, so a long silence means a dead connection.
            timeout=aiohttp.ClientTimeout(sock_connect=10, sock_read=90),
            read_bufsize=_MAX_EVENT_BYTES // 2,
        )

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    async def aclose(self) -> None:
        await self._session.close()

    async def send(self, method: str, path: str, fields: dict[str, Any] | None = None) -> Any:
        """One request with JSON as it is, for the routes that are not RPCs."""
        async with self._http(method, path, fields or {}) as reply:
            try:
                return orjson.loads(await reply.read())
            except orjson.JSONDecodeError:
                raise TerretError(Kind.INVALID, f"{self.url} does not answer as a Terret gateway does.") from None

    @asynccontextmanager
    async def _http(self, method: str, path: str, fields: dict[str, Any]) -> AsyncIterator[aiohttp.ClientResponse]:
        base = self.url
        if self.local:
            # The port of a stack that has stopped may be anyone's by now, and must not be sent the token.
            self.url, base = (stack := _local_stack()).url, stack.direct_url
        try:
            url = URL(str(URL(base)).rstrip("/") + path, encoded=True)
            if method == "GET":
                url = url.with_query({name: str(value) for name, value in fields.items()})
            body = None if method == "GET" else orjson.dumps(fields)
            async with self._session.request(method, url, data=body, allow_redirects=False) as reply:
                if reply.status >= 300:
                    raise await self._failure(reply)
                yield reply
        except aiohttp.InvalidURL:
            raise TerretError(Kind.INVALID, f"{self.url} is not an http:// or https:// URL.") from None
        except aiohttp.ClientConnectorCertificateError as error:
            cause = str(getattr(error.certificate_error, "verify_message", error)).rstrip(".")
            fix = " For a private CA, give `terret login` --ca-file, or set TERRET_CA_FILE."
            message = f"The certificate of {self.url} is not trusted: {cause}."
            raise TerretError(Kind.INVALID, message + fix * ("issuer" in cause or "self" in cause)) from None
        except aiohttp.ClientConnectorSSLError as error:
            raise TerretError(Kind.INVALID, f"{self.url} does not speak TLS: {error.os_error}") from None
        except (aiohttp.ClientError, TimeoutError) as error:
            # So does a gateway with TLS, when it is spoken to without.
            hung_up = isinstance(error, aiohttp.ServerDisconnectedError) and base.startswith("http:") and not self.local
            hint = ". If it serves TLS, use https://." if hung_up else ""
            raise TerretError(Kind.UNAVAILABLE, f"Cannot reach Terret at {self.url}: {error}{hint}") from None

    async def _failure(self, reply: aiohttp.ClientResponse) -> TerretError:
        wait = reply.headers.get("Retry-After", "")
        retry_after = int(wait) if wait.isdecimal() else 0
        try:
            error = orjson.loads(await reply.read())["error"]
            return TerretError(Kind[error["kind"].upper()], error["message"], retry_after)
        except (orjson.JSONDecodeError, LookupError, TypeError):
            # A proxy in front of the gateway answers in its own way.
            known = {413: Kind.TOO_LARGE, 429: Kind.RATE_LIMITED}
            kind = known.get(reply.status, Kind.UNAVAILABLE if reply.status >= 500 else Kind.INVALID)
            moved = f", and points to {place}" if (place := reply.headers.get("Location")) else ""
            return TerretError(kind, f"{self.url} answered {reply.status} {reply.reason}{moved}.", retry_after)


def _local_stack() -> State:
    if state := read_state():
        return state
    raise TerretError(Kind.UNAVAILABLE, "Terret is not running. Start it with `terret up --detach`.")


def _trusting(ca_file: str) -> ssl.SSLContext | bool:
    """As aiohttp takes it: True is the system's certificates alone."""
    if not ca_file:
        return True
    context = ssl.create_default_context()
    try:
        context.load_verify_locations(os.path.expanduser(ca_file))
    except OSError as error:
        cause = "holds no PEM certificate" if isinstance(error, ssl.SSLError) else f"cannot be read: {error.strerror}"
        raise TerretError(Kind.INVALID, f"The CA file {ca_file} {cause}.") from None
    return context
