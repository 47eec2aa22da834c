"""Sends any public RPC over HTTP or gRPC, and gives the answer in one form."""

import asyncio
import json
from contextlib import aclosing, asynccontextmanager
from typing import NamedTuple
from urllib.parse import quote

import aiohttp
import grpc

from terret.foundation import codec
from terret.foundation.errors import Kind

STATUS_OF = {"OK": 200} | {kind.grpc_code: kind.http_status for kind in Kind}


class Answer(NamedTuple):
    status: int
    # JSON, or an error's words. Of a stream, its first message about what was asked for.
    text: str


class Wire:
    def __init__(self, session, channel):
        self.session, self.channel = session, channel
        self.both = self.http, self.grpc

    async def http(self, rpc, fields, token):
        method, path = rpc.http
        path = path.format(**{name: quote(str(fields.get(name, "x")), safe="") for name in rpc.path_fields})
        rest = {name: value for name, value in fields.items() if name not in rpc.path_fields}
        given = {"params": {name: str(value) for name, value in rest.items()}} if method == "GET" else {"json": rest}
        return await self.route(method, path, token, **given)

    async def route(self, method, path, token, **given):
        async with self.session.request(method, path, headers=_headers(token), **given) as response:
            if response.content_type != "text/event-stream":
                return Answer(response.status, await response.text())
            messages = (json.loads(line[5:]) async for line in response.content if line.startswith(b"data:"))
            return await _first(messages, given.get("params", {}))

    async def grpc(self, rpc, fields, token):
        bind = self.channel.unary_stream if rpc.streams else self.channel.unary_unary
        method = bind(rpc.grpc_path, rpc.request.SerializeToString, rpc.response.FromString)
        sent = method(codec.decode(rpc.request, fields), metadata=tuple(_headers(token).items()), timeout=30)
        try:
            if rpc.streams:
                return await _first((codec.encode(each) async for each in sent), fields)
            return Answer(200, json.dumps(codec.encode(await sent)))
        except grpc.aio.AioRpcError as error:
            return Answer(STATUS_OF.get(error.code().name, 0), error.details())
        finally:
            sent.cancel()


async def _first(messages, fields):
    async with asyncio.timeout(30), aclosing(messages):
        async for message in messages:
            if "follow" not in fields or message["type"] in ("followed", "run_deleted"):
                return Answer(200, json.dumps(message))
    return Answer(200, "")


def _headers(token):
    return {"authorization": f"Bearer {token}"} if token else {}


@asynccontextmanager
async def open_wire(stack):
    async with (
        aiohttp.ClientSession(stack.url, read_bufsize=16 << 20) as session,
        grpc.aio.insecure_channel(stack.status()["grpc"]) as channel,
    ):
        yield Wire(session, channel)
