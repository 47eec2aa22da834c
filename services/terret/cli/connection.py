"""The command's client, for a team's server or the local stack."""

import os
import sys
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp

from terret.cli.listing import remark
from terret.client import Client
from terret.foundation.errors import Kind, TerretError
from terret.foundation.logins import team_url as team_url
from terret.v1.events_pb2 import Event
from terret.v1.exports_pb2 import ExportPiece
from terret.v1.runs_pb2 import ReadLogRequest, ReadLogResponse


class Connection(Client):
    """A client that knows when Terret is away."""

    away_since: float | None = None
    # For where no live view says that it is away or busy.
    remarks = False
    _refusal = ""
    _refused_until = 0.0

    @property
    def put_off(self) -> str:
        """Why the server has refused a request that is about to be sent again."""
        return self._refusal if time.monotonic() < self._refused_until else ""

    @asynccontextmanager
    async def _http(self, method: str, path: str, fields: dict[str, Any]) -> AsyncIterator[aiohttp.ClientResponse]:
        try:
            async with super()._http(method, path, fields) as reply:
                if self.away_since and self.remarks:
                    remark("Terret is back.")
                self.away_since, self._refusal = None, ""
                yield reply
        except TerretError as error:
            if error.kind is Kind.UNAUTHENTICATED and not self.local:
                fix = "Check TERRET_TOKEN." if os.environ.get("TERRET_TOKEN") else f"Run `terret login {self.url}`."
                raise TerretError(error.kind, f"{self.url} refused you. {error.message} {fix}") from None
            if error.retry_after:
                if self.remarks and not self.put_off:
                    remark(error.message)
                self._refusal, self._refused_until = error.message, time.monotonic() + error.retry_after + 1
            elif error.kind.retryable and not self.away_since:
                self.away_since = time.monotonic()
                if self.remarks:
                    remark("Terret is away. Reconnecting…")
            raise


def connect() -> Connection:
    return Connection()


async def start_and_connect() -> Connection:
    """For the commands that start work or add things, where it matters which server that is on."""
    if not (url := team_url()):
        from terret.cli.local_stack import ensure_running

        await ensure_running()
    elif sys.stderr.isatty() and not os.environ.get("TERRET_URL"):
        remark(f"On {url}")
    return connect()


async def print_export(request: Any) -> None:
    """Prints each piece as it comes, so that a file of any size takes the same memory."""
    async with connect() as client:
        while True:
            piece = await client.call(request, ExportPiece)
            sys.stdout.buffer.write(piece.text.encode())
            if not piece.next_cursor:
                return
            request.cursor = piece.next_cursor


async def stored_events(client: Client, run_id: str) -> AsyncIterator[Event]:
    request = ReadLogRequest(run_id=run_id)
    while True:
        page = await client.call(request, ReadLogResponse)
        for event in page.events:
            yield event
        if not page.more:
            return
        request.after_seq = page.events[-1].seq
