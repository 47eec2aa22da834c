"""Calls public RPCs. A request's type says which route it takes, and what comes back."""

import asyncio
import copy
import os
import random
import time
from collections.abc import AsyncGenerator, Sequence
from contextlib import aclosing
from typing import Any, Literal, Protocol, TypeVar, overload
from urllib.parse import quote

import orjson
from google.protobuf.message import Message

from terret.client.wire import Wire
from terret.foundation import codec
from terret.foundation.declarations import Rpc, give_key, rpc_for
from terret.foundation.errors import Kind, TerretError
from terret.v1.common_pb2 import Mode
from terret.v1.events_pb2 import Event, WatchRunRequest
from terret.v1.feed_pb2 import Update, WatchAllRequest
from terret.v1.runs_pb2 import StartRunRequest
from terret.v1.sessions_pb2 import ListWorkspacesRequest, RegisterWorkspaceRequest, Workspace

M = TypeVar("M", bound=Message)
M_co = TypeVar("M_co", bound=Message, covariant=True)

# How long a stream keeps trying while the gateway is away.
RECONNECT_SECONDS = 60
RESEND_SECONDS = 6
# How long one request waits out rate limits. An allowance refills within a minute.
THROTTLED_SECONDS = 90
_LONGEST_PAGE = 500


class Asks(Protocol[M_co]):
    """The request of an RPC with one reply. proto/generate.py adds the property to its stub, for type checkers."""

    @property
    def _reply(self) -> M_co: ...


class Follows(Protocol[M_co]):
    """The request of a streaming RPC."""

    @property
    def _replies(self) -> M_co: ...


class Client(Wire):
    async def run(
        self,
        prompt: str,
        *,
        workspace: str | os.PathLike[str] = "",
        session_id: str = "",
        mode: Literal["", "ask", "accept-edits", "accept-all", "plan"] = "",
        model: str = "",
        skills: Sequence[str] = (),
        local_only: bool = False,
        unattended: bool = False,
    ) -> AsyncGenerator[Event]:
        """Starts a run, in a new session in `workspace` or in `session_id`, and yields its events to the end."""
        request = StartRunRequest(
            prompt=prompt,
            workspace_id=(await self.workspace(workspace)).workspace_id if workspace else "",
            session_id=session_id,
            mode=codec.enum_number(Mode, mode),
            model=model,
            skills=skills,
            local_only=local_only,
            unattended=unattended,
        )
        async with aclosing(self.watch((await self.call(request)).run_id)) as events:
            async for event in events:
                yield event

    async def workspace(self, which: str | os.PathLike[str]) -> Workspace:
        """By its id or name. A Path is a folder on the server's machine, and is registered if it is new."""
        if not isinstance(which, str):
            return await self.call(RegisterWorkspaceRequest(path=os.path.abspath(which)))
        known = [each async for page in self.pages(ListWorkspacesRequest()) for each in page.workspaces]
        found = [each for each in known if which in (each.workspace_id, each.name)]
        if len(found) > 1:
            ids = ", ".join(each.workspace_id for each in found)
            raise TerretError(Kind.INVALID, f"Several workspaces are named {which}. Give one of: {ids}.")
        if not found:
            raise TerretError(Kind.NOT_FOUND, f"{self.url} has no workspace named {which}. For a folder, give a Path.")
        return found[0]

    @overload
    async def call(self, request: Asks[M]) -> M: ...

    @overload
    async def call(self, request: Message, response: type[M]) -> M: ...

    async def call(self, request: Any, response: type[Message] | None = None) -> Message:
        """`response` is for a request whose type is known only at run time.

        It waits out a rate limit. Where that is safe, it also sends the request again through a gateway's restart.
        """
        rpc = _public(request, streams=False)
        assert response in (None, rpc.response)
        if getattr(request, "idempotency_key", None) == "":
            # The caller may change the request and send it again.
            give_key(request := copy.copy(request))
        began = time.monotonic()
        while True:
            try:
                return codec.decode(rpc.response, await self.send(*_route(rpc, request)), strict=False)
            except TerretError as error:
                await _pause(error, began, RESEND_SECONDS if rpc.repeatable else 0)

    async def pages(self, request: Asks[M]) -> AsyncGenerator[M]:
        """Every page of a list. Without a `limit`, each is as long as can be."""
        asked: Any = copy.copy(request)
        asked.limit = asked.limit or _LONGEST_PAGE
        while True:
            page = await self.call(asked)
            yield page
            if not page.next_cursor:
                return
            asked.cursor = page.next_cursor

    async def watch(self, run_id: str, after_seq: int = 0) -> AsyncGenerator[Event]:
        """Yields each stored event once, in order, and live output between them, across reconnections.

        After a reconnection, the deltas of an unfinished message may start again from offset 0.
        """
        request = WatchRunRequest(run_id=run_id, after_seq=after_seq)
        async with aclosing(self.stream(request)) as events:
            async for event in events:
                request.after_seq = event.seq or request.after_seq
                yield event
                if event.HasField("run_finished"):
                    return

    def watch_all(self) -> AsyncGenerator[Update]:
        """Yields a snapshot of the user's runs, approvals and costs, then each change. A reconnection starts anew."""
        return self.stream(WatchAllRequest())

    @overload
    def stream(self, request: Follows[M]) -> AsyncGenerator[M]: ...

    @overload
    def stream(self, request: Message, response: type[M]) -> AsyncGenerator[M]: ...

    async def stream(self, request: Any, response: type[Message] | None = None) -> AsyncGenerator[Any]:
        """Follows a streaming RPC to its end, and sends the request again after a lost connection."""
        rpc = _public(request, streams=True)
        assert response in (None, rpc.response)
        last_heard = time.monotonic()
        while True:
            try:
                async with self._http(*_route(rpc, request)) as reply:
                    async for line in reply.content:
                        last_heard = time.monotonic()
                        if line == b": end\n":
                            return
                        if line.startswith(b"data:") and line.endswith(b"\n"):
                            yield codec.decode(rpc.response, orjson.loads(line[5:]), strict=False)
                raise TerretError(Kind.UNAVAILABLE, f"{self.url} ended a stream early.")
            except TerretError as error:
                await _pause(error, last_heard, RECONNECT_SECONDS)

    async def sign_in_link(self, path: str = "/") -> str:
        """An address that signs one browser in to the dashboard as this user, within five minutes."""
        code = (await self.send("POST", "/v1/auth/code"))["code"]
        return f"{self.url}{path}#code={code}"


def _public(request: Message, *, streams: bool) -> Rpc:
    kind: type = type(request)
    if not ((rpc := rpc_for(kind)) and rpc.action):
        raise TypeError(f"{kind.__name__} is not the request of a public RPC")
    if rpc.streams != streams:
        raise TypeError(f"{rpc.name} is for Client.{'stream' if rpc.streams else 'call'}")
    return rpc


def _route(rpc: Rpc, request: Message) -> tuple[str, str, dict[str, Any]]:
    method, path = rpc.http
    fields = codec.encode(request)
    for name in rpc.path_fields:
        if not fields[name]:
            raise TerretError(Kind.INVALID, f"{name} is empty.")
        path = path.replace(f"{{{name}}}", quote(str(fields.pop(name)), safe=""))
    if method == "GET":
        # An optional field that is set to 0 is among these.
        given = {field.name for field, _ in request.ListFields()}
        fields = {name: value for name, value in fields.items() if name in given}
    return method, path, fields


async def _pause(error: TerretError, since: float, outage_seconds: float) -> None:
    """Waits until it is time to try again, or raises the error. A request that was throttled has had no effect."""
    waited = time.monotonic() - since
    if error.kind is Kind.RATE_LIMITED and 0 < error.retry_after <= THROTTLED_SECONDS - waited:
        # Those who were refused together should not all come back together.
        await asyncio.sleep(error.retry_after + random.random() / 4)
    elif error.kind.retryable and waited < outage_seconds:
        await asyncio.sleep(error.retry_after or 0.3)
    else:
        raise error
