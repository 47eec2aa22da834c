"""Refuses requests that another site's page makes through the user's browser."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings.serving import Gateway
from terret.gateway.bodies import failure

_LOOPBACK = {"127.0.0.1", "localhost", "::1"}
# Desktop programs and browser extensions call these with a token, and with an origin of their own.
_FOR_OTHER_PROGRAMS = {"/v1/chat/completions", "/v1/models"}


class OwnOriginOnly:
    def __init__(self, app: ASGIApp, settings: Gateway) -> None:
        self._app = app
        self._public = urlsplit(settings.public_url or "")
        self._hosts = {*_LOOPBACK, settings.listen, self._public.hostname}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # Health probes come by whatever address the machine has.
        problem = scope["path"] != "/healthz" and self._problem(scope["path"], Headers(scope=scope))
        app = failure(TerretError(Kind.FORBIDDEN, problem)) if problem else self._app
        await app(scope, receive, send)

    def _problem(self, path: str, headers: Headers) -> str:
        host = headers.get("host", "").lower()
        # A page can point its own name at this machine, and is then of the same origin.
        if host.rsplit(":", 0 if host.endswith("]") else 1)[0].strip("[]") not in self._hosts:
            return "Terret does not answer to this host name. To add it, set gateway.public_url."
        own = None, f"http://{host}", f"https://{host}", f"{self._public.scheme}://{self._public.netloc.lower()}"
        if headers.get("origin") not in own and not (path in _FOR_OTHER_PROGRAMS and "authorization" in headers):
            return "Terret does not answer pages from another origin."
        return ""
