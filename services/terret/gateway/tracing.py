"""A span and a measure for each HTTP request. They name its route, and never its path, query or body."""

import time

from opentelemetry.trace import SpanKind
from starlette.datastructures import Headers
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from terret.foundation import metrics, telemetry

_METHODS = {"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"}


class Traced:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._routes: dict[int, str] = {}

    def _route(self, scope: Scope) -> str | None:
        """The router leaves only the endpoint that it chose."""
        if not self._routes:
            self._routes = {id(each.endpoint): each.path for each in scope["app"].routes if isinstance(each, Route)}
        return self._routes.get(id(scope.get("endpoint")))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if not scope["path"].startswith("/v1/"):
            await self._app(scope, receive, send)
            return
        began, method = time.monotonic(), scope["method"] if scope["method"] in _METHODS else "_OTHER"
        labels: dict[str, str | int] = {"http.request.method": method, "url.scheme": scope["scheme"]}

        async def sending(message: Message) -> None:
            if message["type"] == "http.response.start":
                labels["http.response.status_code"] = status = message["status"]
                if status >= 500:
                    labels[telemetry.ERROR_TYPE] = str(status)
                    telemetry.fail(span, str(status))
                if route := self._route(scope):
                    labels["http.route"] = route
                    span.update_name(f"{method} {route}")
                span.set_attributes(labels)
                # Up to here, since a stream lasts for as long as its client likes.
                metrics.HTTP_DURATION.record(time.monotonic() - began, labels)
            await send(message)

        with telemetry.span(method, telemetry.trace_context(Headers(scope=scope)), SpanKind.SERVER) as span:
            await self._app(scope, receive, sending)
