"""What every HTTP request passes before its route."""

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from terret.foundation.errors import TerretError
from terret.foundation.patience import within
from terret.foundation.rpc import PEER
from terret.gateway.addresses import plain_address
from terret.gateway.bodies import failure
from terret.gateway.throttle import Throttle

# It may take two calls to the identity provider.
_SIGN_IN_SECONDS = 20


class Edge:
    """Notes the client's address, and limits the sign-in routes, which have no user yet to count against."""

    def __init__(self, app: ASGIApp, throttle: Throttle) -> None:
        self._app, self._throttle = app, throttle

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        # A copy, to which the parser cannot add a chunked body's trailers.
        scope["headers"] = [*scope["headers"], (PEER.encode(), plain_address((scope["client"] or [""])[0]).encode())]
        if not scope["path"].startswith("/v1/auth/"):
            await self._app(scope, receive, send)
            return
        try:
            self._throttle.admit_sign_in(Headers(scope=scope))
            await within(_SIGN_IN_SECONDS, self._app(scope, receive, send))
        except TerretError as error:
            await failure(error)(scope, receive, send)
