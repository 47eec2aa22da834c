"""`/v1/chat/completions` and `/v1/models`."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass

from fastapi import Request, Response
from starlette.requests import ClientDisconnect
from starlette.routing import BaseRoute, Route
from starlette.types import Receive, Scope, Send

from terret.foundation.api import MAX_UPLOAD_BYTES
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, as_terret_error
from terret.gateway.bodies import check_length, json_response, read_json, retry_header
from terret.gateway.door import Door
from terret.gateway.openai import requests
from terret.gateway.openai.replies import Completion, Json, error_body, frame
from terret.v1.catalog_pb2 import ListModelsRequest, ListModelsResponse
from terret.v1.models_pb2 import Generation
from terret.v1.options_pb2 import EFFECT_CHANGES, EFFECT_READS, ROLE_MEMBER, ROLE_VIEWER, Action

# While a provider is failing, the status is held back this long, so that the client can be given a real one.
_FAILING_SECONDS = 10
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store, no-transform"),
    (b"x-accel-buffering", b"no"),
]
_CALLING = Action(role=ROLE_MEMBER, effect=EFFECT_CHANGES, agents=True)
_READING = Action(role=ROLE_VIEWER, effect=EFFECT_READS, agents=True)


@dataclass(frozen=True)
class OpenAIRoutes:
    door: Door
    peers: Peers
    heartbeat_seconds: float

    def table(self) -> list[BaseRoute]:
        return [
            self._route("POST", "/v1/chat/completions", _CALLING, self.complete),
            self._route("GET", "/v1/models", _READING, self.list_models),
            self._route("GET", "/v1/models/{name:path}", _READING, self.get_model),
        ]

    async def complete(self, http: Request, caller: Caller) -> Response:
        chat = requests.parse(await read_json(http, MAX_UPLOAD_BYTES))
        parts = self.door.throttle.counted(self.peers.stream(requests.to_call(chat), Generation, caller), caller)
        parts = self.door.streams.while_admitted(parts, caller)
        completion = Completion(bool(chat.stream_options and chat.stream_options.include_usage))
        return Answer(parts, completion, self.heartbeat_seconds if chat.stream else None)

    async def list_models(self, _http: Request, caller: Caller) -> Response:
        return json_response({"object": "list", "data": await self._models(caller)})

    async def get_model(self, http: Request, caller: Caller) -> Response:
        for model in await self._models(caller):
            if model["id"] == http.path_params["name"]:
                return json_response(model)
        raise TerretError(Kind.NOT_FOUND, "There is no such model. /v1/models lists them.")

    async def _models(self, caller: Caller) -> list[Json]:
        listed = await self.peers.call(ListModelsRequest(), ListModelsResponse, caller)
        owners = dict.fromkeys(requests.AUTO, "terret") | {model.name: model.provider for model in listed.models}
        return [{"id": name, "object": "model", "created": 0, "owned_by": owner} for name, owner in owners.items()]

    def _route(
        self, method: str, path: str, action: Action, handler: Callable[[Request, Caller], Awaitable[Response]]
    ) -> Route:
        async def respond(http: Request) -> Response:
            try:
                check_length(http, MAX_UPLOAD_BYTES)
                return await handler(http, await self.door.admit(path, action, http.headers, openai=True))
            except ClientDisconnect:
                return Response(status_code=400)
            except Exception as error:
                return _failure(error)

        return Route(path, respond, methods=[method])


class Answer(Response):
    """Its status waits for the first token. A client that leaves cancels the call, streaming or not."""

    def __init__(self, parts: AsyncGenerator[Generation], completion: Completion, heartbeat: float | None) -> None:
        self._parts, self._completion, self._heartbeat = parts, completion, heartbeat
        self._streaming = False
        self._quiet_until = 0.0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answering = asyncio.create_task(self._answer(scope, receive, send))
        try:
            while not answering.done() and (await receive())["type"] != "http.disconnect":
                pass
        finally:
            answering.cancel()
            with suppress(asyncio.CancelledError):
                await answering

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        beating = asyncio.create_task(self._beat(send, self._heartbeat)) if self._heartbeat else None
        try:
            ending = await self._relay(send)
        except Exception as error:
            ending = frame(error_body(as_terret_error(error))[1]) if self._streaming else _failure(error)
        finally:
            if beating:
                beating.cancel()
        if isinstance(ending, Response):
            await ending(scope, receive, send)
        else:
            await self._write(send, ending, more=False)

    async def _relay(self, send: Send) -> Response | bytes:
        """Gives the whole response, or the end of the stream."""
        ending: Response | bytes = b""
        async with aclosing(self._parts) as parts:
            async for part in parts:
                if part.HasField("reply"):
                    whole = None if self._heartbeat else json_response(self._completion.whole(part.reply))
                    ending = whole or self._completion.frames(part)
                elif data := self._completion.frames(part):
                    await self._write(send, data)
                elif part.HasField("retry") and not self._quiet_until:
                    self._quiet_until = asyncio.get_running_loop().time() + _FAILING_SECONDS
        if not ending:
            raise TerretError(Kind.UNAVAILABLE, "The router stopped in the middle of a reply.")
        return ending

    async def _beat(self, send: Send, seconds: float) -> None:
        while True:
            await asyncio.sleep(seconds)
            if self._streaming or asyncio.get_running_loop().time() > self._quiet_until:
                await self._write(send, b": alive\n\n")

    async def _write(self, send: Send, data: bytes, more: bool = True) -> None:
        if not self._streaming:
            self._streaming = True
            await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
        await send({"type": "http.response.body", "body": data, "more_body": more})


def _failure(cause: Exception) -> Response:
    error = as_terret_error(cause)
    status, body = error_body(error)
    # OpenAI's clients repeat every 5xx, and the router has made its own attempts already.
    again = error.kind.retryable or bool(error.retry_after)
    return json_response(body, status, {"x-should-retry": str(again).lower(), **retry_header(error)})
