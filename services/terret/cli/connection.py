"""Finds the gateway: a team's server, or the local stack."""

import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any, TypeVar

import aiohttp
from google.protobuf.message import Message

from terret.cli.listing import remark
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.launcher.state import owner_token, read_state
from terret.v1.events_pb2 import Event
from terret.v1.runs_pb2 import ReadLogRequest, ReadLogResponse

M = TypeVar("M", bound=Message)

_NOT_RUNNING = "Terret is not running. Start it with `terret up --detach`."


class Connection(Client):
    """A client that knows when Terret is away, and finds a local stack that comes back on another port."""

    away_since: float | None = None
    # For where no live view says that it is away.
    remarks = False

    @asynccontextmanager
    async def _http(self, method: str, path: str, fields: dict[str, Any]) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            # The port of a stack that has stopped may be anyone's by now, and must not be sent the token.
            self.url = self.url if team_url() else _local_url()
            async with super()._http(method, path, fields) as reply:
                if self.away_since and self.remarks:
                    remark("Terret is back.")
                self.away_since = None
                yield reply
        except TerretError as error:
            if error.kind.retryable and not self.away_since:
                self.away_since = time.monotonic()
                if self.remarks:
                    remark("Terret is away. Reconnecting…")
            raise


def team_url() -> str:
    return os.environ.get("TERRET_URL", "").strip()


def connect() -> Connection:
    if url := team_url():
        token = os.environ.get("TERRET_TOKEN", "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise TerretError(Kind.UNAUTHENTICATED, "TERRET_URL is set, so set TERRET_TOKEN to your token there.")
        return Connection(url, token)
    return Connection(_local_url(), owner_token())


def _local_url() -> str:
    if state := read_state():
        return state.url
    raise TerretError(Kind.UNAVAILABLE, _NOT_RUNNING)


async def start_and_connect() -> Connection:
    if not team_url():
        from terret.cli.stack import ensure_running

        await ensure_running()
    return connect()


async def pages(client: Client, request: Any, response: type[M]) -> AsyncIterator[M]:
    """Every page of a list."""
    request.limit = 500
    while True:
        page: Any = await client.call(request, response)
        yield page
        if not page.next_cursor:
            return
        request.cursor = page.next_cursor


async def stored_events(client: Client, run_id: str) -> AsyncIterator[Event]:
    request = ReadLogRequest(run_id=run_id)
    while True:
        page = await client.call(request, ReadLogResponse)
        for event in page.events:
            yield event
        if not page.more:
            return
        request.after_seq = page.events[-1].seq
