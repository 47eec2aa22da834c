"""Finds the gateway: a team's server, or the local stack."""

import os
from collections.abc import AsyncIterator

from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.launcher.state import owner_token, read_state
from terret.v1.events_pb2 import Event
from terret.v1.runs_pb2 import ReadLogRequest, ReadLogResponse


def team_url() -> str:
    return os.environ.get("TERRET_URL", "").strip()


def connect() -> Client:
    if url := team_url():
        token = os.environ.get("TERRET_TOKEN", "").strip()
        if not (token and token.isascii() and token.isprintable()):
            raise TerretError(Kind.UNAUTHENTICATED, "TERRET_URL is set, so set TERRET_TOKEN to your token there.")
        return Client(url, token)
    return Client(_local_url(), owner_token())


def relocate(client: Client) -> None:
    """The local stack may have restarted on another port."""
    if not team_url():
        client.url = _local_url()


def _local_url() -> str:
    if state := read_state():
        return state.url
    raise TerretError(Kind.UNAVAILABLE, "Terret is not running. Start it with `terret up --detach`.")


async def start_and_connect() -> Client:
    if not team_url():
        from terret.cli.stack import ensure_running

        await ensure_running()
    return connect()


async def stored_events(client: Client, run_id: str) -> AsyncIterator[Event]:
    request = ReadLogRequest(run_id=run_id)
    while True:
        page = await client.call(request, ReadLogResponse)
        for event in page.events:
            yield event
        if not page.more:
            return
        request.after_seq = page.events[-1].seq
