"""The HTTP API: one route for each public RPC."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import orjson
from fastapi import FastAPI, Request, Response
from fastapi.telemetry import TelemetryConfig
from google.protobuf.message import Message
from sse_starlette import EventSourceResponse, ServerSentEvent
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route

from terret.foundation import codec
from terret.foundation.api import PUBLIC_RPCS, Rpc
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.patience import within
from terret.foundation.peers import Peers
from terret.foundation.rpc import Handler, Handlers, as_terret_error
from terret.foundation.settings.serving import Gateway
from terret.gateway import accounts, dashboard
from terret.gateway.bodies import check_length, failure, json_response, read_json
from terret.gateway.contracts import openapi
from terret.gateway.door import Door
from terret.gateway.edge import Edge
from terret.gateway.mcp.route import McpRoute
from terret.gateway.openai.routes import OpenAIRoutes
from terret.gateway.origins import OwnOriginOnly
from terret.gateway.tracing import Traced
from terret.v1.options_pb2 import EFFECT_READS

_HEALTH_SECONDS = 3
# Fields that a standard header can set.
_HEADERS = {"after_seq": "last-event-id", "idempotency_key": "idempotency-key"}


def build_app(
    pool: Pool, door: Door, peers: Peers, handlers: Handlers, routes: list[Route], settings: Gateway
) -> FastAPI:
    # `Traced` makes the spans, so that HTTP and gRPC are traced alike and nothing is exported unasked.
    quiet: TelemetryConfig = {"tracing": False, "metrics": False, "logs": False, "auto_configure": False}
    app = FastAPI(openapi_url=None, redirect_slashes=False, telemetry=quiet)
    app.add_middleware(OwnOriginOnly, settings)
    app.add_middleware(Edge, door.throttle)
    app.add_middleware(Traced)
    app.router.routes.extend(OpenAIRoutes(door, peers, settings.heartbeat_seconds).table())
    app.router.routes.extend([*routes, McpRoute(door, handlers).route(), dashboard.assets()])
    for rpc in PUBLIC_RPCS:
        method, path = rpc.http
        app.router.add_route(path, _endpoint(door, rpc, handlers[rpc.request], settings.heartbeat_seconds), [method])

    @app.get("/openapi.json")
    async def schema() -> Response:
        return json_response(openapi())

    @app.get("/healthz")
    async def health() -> Response:
        try:
            await within(_HEALTH_SECONDS, pool.fetchval("SELECT 1"))
        except Exception as error:
            return failure(error)
        return json_response({"status": "serving"})

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        if dashboard.is_page(request.method, request.url.path, error):
            return dashboard.page()
        try:
            if request.url.path.startswith("/v1/"):
                await door.identify(request.headers)
        except Exception as refusal:
            return failure(refusal)
        body = {"kind": "not_found", "message": "There is no such route. /openapi.json lists them."}
        return json_response({"error": body}, error.status_code, dict(error.headers or {}))

    return app


def _endpoint(door: Door, rpc: Rpc, handler: Handler, heartbeat: float) -> Callable[[Request], Awaitable[Response]]:
    async def endpoint(http: Request) -> Response:
        try:
            check_length(http, rpc.max_request_bytes)
            caller = await door.admit_rpc(rpc, http.headers)
            request = await _read(rpc, http)
            if not rpc.streams:
                # A browser has six connections, and reads that waited would take them all. The page asks again.
                if accounts.is_browser(http.headers) and rpc.action and rpc.action.effect == EFFECT_READS:
                    caller = replace(caller, waits=False)
                return json_response(codec.encode(await handler(request, caller)))
            events = handler(request, caller)
            # A refusal must be an HTTP status, so the stream opens only after the handler's go-ahead.
            await anext(events)
        except ClientDisconnect:
            return Response(status_code=400)
        except Exception as error:
            return failure(error)
        return EventSourceResponse(
            _frames(events),
            headers={"Cache-Control": "no-store, no-transform"},
            ping=heartbeat,
            ping_message_factory=lambda: ServerSentEvent(comment="alive", sep="\n"),
        )

    return endpoint


async def _read(rpc: Rpc, http: Request) -> Message:
    fields = {} if rpc.http[0] == "GET" else await read_json(http, rpc.max_request_bytes)
    if isinstance(fields, dict):
        known = rpc.request.DESCRIPTOR.fields_by_name
        given = {
            name: value for name, header in _HEADERS.items() if name in known and (value := http.headers.get(header))
        }
        if not given.get("after_seq", "0").isdecimal():
            raise TerretError(Kind.INVALID, "Last-Event-ID must be the number of an event.")
        # Also beside a body: a DELETE whose narrowing query was ignored would remove more than was meant.
        fields |= codec.from_query(rpc.request, {**http.query_params, **given}) | http.path_params
    return codec.decode(rpc.request, fields)


async def _frames(events: AsyncGenerator[Any]) -> AsyncIterator[bytes]:
    async with aclosing(events):
        try:
            async for event in events:
                number = b"id: %d\n" % event.seq if getattr(event, "seq", 0) else b""
                yield b"%sdata: %s\n\n" % (number, orjson.dumps(codec.encode(event)))
        except Exception as error:
            # The client reconnects, and then gets any lasting failure as a status.
            as_terret_error(error)
            return
    # Tells a client that asked for what follows the last event that nothing will.
    yield b": end\n\n"
