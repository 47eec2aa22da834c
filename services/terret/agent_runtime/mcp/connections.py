"""The servers that this worker has running. Each belongs to one session, and is started when it is first needed."""

import asyncio
import contextvars
import importlib
import math
import shlex
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from terret.agent_runtime.mcp import holding, store
from terret.agent_runtime.mcp.config import Server
from terret.agent_runtime.mcp.sources import Site
from terret.agent_runtime.tools.base import Outcome
from terret.agent_runtime.workspace.limits import confined, workspace_rules
from terret.foundation import live_settings
from terret.foundation.db import OUTAGES
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import doze
from terret.foundation.rpc import Caller
from terret.v1.approvals_pb2 import ACCESS_COMMAND, VERDICT_DENY, CheckCallRequest, Intent, McpCall
from terret.v1.common_pb2 import MODE_ACCEPT_ALL
from terret.v1.rules_pb2 import Explanation, JudgeCallRequest

if TYPE_CHECKING:
    from terret.agent_runtime.mcp.client import Link

# For one user, in one worker. Past this, the one that has been idle longest is stopped.
MAX_RUNNING = 32
_LOOK_SECONDS = 2
_STOP_SECONDS = 5

# The paths that rules keep a sandboxed server from reading, and from changing.
Closed = tuple[tuple[str, ...], tuple[str, ...]]


class StartFailed(TerretError):
    pass


class Connection:
    """A task of its own holds it open, so it outlasts the run that asked for it."""

    def __init__(self, site: Site, server: Server, closed: Closed) -> None:
        self.site, self.server = site, server
        self.terms = _terms(site, server, closed)
        self.users = 0
        self.began = self.used_at = time.monotonic()
        self._link: Link | None = None
        self._problem = ""
        self._settled, self._stop = asyncio.Event(), asyncio.Event()
        self._limit: asyncio.Timeout | None = None
        self.task = detached(self._hold(closed))

    @property
    def alive(self) -> bool:
        return not (self.task.done() or self._stop.is_set() or self._problem or (self._link and self._link.ending))

    def stop(self) -> None:
        if not self._stop.is_set() and self._limit and not self._limit.expired():
            self._limit.reschedule(asyncio.get_running_loop().time() + _STOP_SECONDS * self._settled.is_set())
        self._stop.set()

    async def _hold(self, closed: Closed) -> None:
        site, server, seconds = self.site, self.server, live_settings.current().mcp.start_seconds
        try:
            # Importing it takes a second, in which leases must still be renewed.
            client = await asyncio.to_thread(importlib.import_module, f"{__package__}.client")
            self._link = link = client.Link(server, for_run=bool(site.workspace.session_id))
            try:
                with confined(*closed), holding.held(site.workspace.session_id):
                    async with asyncio.timeout(seconds) as self._limit, link.opened(link.transport(site)):
                        await store.note(site.pool, site.owner, server, await link.tools())
                        self._settled.set()
                        if not self._stop.is_set():
                            self._limit.reschedule(None)
                        await self._until_unwanted(link)
                        self.stop()
            except TimeoutError:
                said = link.ending.partition("\n")[2]
                self._problem = f"It did not start and list its tools in {seconds:g} s (mcp.start_seconds). {said}"
            except Exception as error:
                self._problem = link.explained(error)
                if server.contained and not self._settled.is_set():
                    self._problem += "\nIt runs in a sandbox, with no network."
            self._limit, self._problem = None, server.blanked(self._problem).strip()
            if not (self._settled.is_set() or self._stop.is_set()):
                await store.note(site.pool, site.owner, server, None, self._problem)
        finally:
            self._limit = None
            self._stop.set()
            self._settled.set()

    async def _until_unwanted(self, link: "Link") -> None:
        while not (self._stop.is_set() or link.ending):
            most = live_settings.current().mcp.idle_seconds
            await doze(self._stop, min(_LOOK_SECONDS, most))
            if self.users or self._stop.is_set():
                continue
            if time.monotonic() - self.used_at >= most:
                return
            with suppress(*OUTAGES):
                if not await store.is_current(self.site.pool, self.site.owner, self.server) and not self.users:
                    return

    async def ready(self) -> None:
        await self._settled.wait()
        if not self.alive:
            raise StartFailed(Kind.CONFLICT, self._problem or (self._link and self._link.ending) or "It was stopped.")

    async def relist(self) -> None:
        assert self._link
        try:
            async with asyncio.timeout(live_settings.current().mcp.start_seconds):
                await store.note(self.site.pool, self.site.owner, self.server, await self._link.tools())
        except Exception:
            # The next use starts it afresh, and reports what is wrong then.
            self.stop()

    async def call(self, tool: str, arguments: dict[str, Any], seconds: float) -> Outcome | None:
        """None where the server had forgotten this connection, and so did nothing."""
        from terret.agent_runtime.mcp.client import SessionLost

        link, server = self._link, self.server
        assert link
        calling = asyncio.create_task(link.call(tool, arguments))
        try:
            await asyncio.wait([calling, self.task], timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
        finally:
            if unanswered := calling.cancel():
                # It tells the server. A program is stopped too, or it could go on changing files unwatched.
                await asyncio.wait([calling], timeout=_STOP_SECONDS)
                if server.argv:
                    self.stop()
                    await asyncio.wait([self.task])
        if unanswered:
            cause = self._problem or f"It gave no answer in {round(seconds, 1):g} s."
        elif error := calling.exception():
            self.stop()
            await asyncio.wait([self.task])
            if isinstance(error, SessionLost):
                return None
            cause = self._problem or link.explained(error)
        else:
            if link.tools_changed:
                await self.relist()
            outcome = calling.result()
            return replace(outcome, text=server.blanked(outcome.text), summary=server.blanked(outcome.summary))
        text = (
            f"The MCP server {server.name} did not finish this call, so its outcome is unknown. "
            f"Check what it did before you repeat it.\n{server.blanked(cause)}"
        )
        return Outcome(text, "no answer: it may have had its effect", failed=True, unknown=True)


_running: dict[tuple[str, str, str, str], Connection] = {}
_tasks: set[asyncio.Task[None]] = set()


def detached(work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
    """It has nothing of the run that began it, such as its keeper."""
    task = asyncio.create_task(work, context=contextvars.Context())
    _tasks.add(task)
    task.add_done_callback(_tasks.discard)
    return task


def _terms(site: Site, server: Server, closed: Closed) -> object:
    """When these change, it is started again."""
    return server, closed, server.sandboxed and site.planning


async def judged(site: Site, intent: Intent, *, explaining: bool = False) -> Explanation:
    """Raises where rules refuse it. One that only asks is answered by the person having set the server up."""
    call = CheckCallRequest(
        workspace_id=site.workspace_id,
        session_id=site.rule_session_id,
        mode=MODE_ACCEPT_ALL,
        intent=intent,
        workspace_rules=await workspace_rules(site.workspace),
    )
    answer = await site.peers.call(JudgeCallRequest(call=call, explaining=explaining), Explanation, Caller(site.owner))
    if answer.verdict == VERDICT_DENY:
        raise TerretError(Kind.FORBIDDEN, answer.reason.partition(" Do not try")[0])
    return answer


async def admit(site: Site, server: Server) -> Closed:
    """A server that rules deny is not started. Nor is a command that they deny, by being called a server."""
    if site.workspace.local_only and not server.local:
        raise TerretError(Kind.FORBIDDEN, f"This work is local-only, and {server.name} is not declared local.")
    await judged(site, Intent(tool="mcp", access=ACCESS_COMMAND, mcp=McpCall(server=server.name)), explaining=True)
    if not server.sandboxed:
        return (), ()
    command = Intent(tool="shell", access=ACCESS_COMMAND, command=shlex.join(server.argv), network=server.network)
    answer = await judged(site, command)
    return tuple(answer.unreadable), tuple(answer.unchangeable)


@asynccontextmanager
async def connected(site: Site, server: Server) -> AsyncIterator[Connection]:
    closed = await admit(site, server)
    key = site.owner, site.workspace.session_id, server.workspace_id, server.name
    connection = _running.get(key)
    if not (connection and connection.alive and connection.terms == _terms(site, server, closed)):
        if connection:
            connection.stop()
        _make_room(site.owner)
        new = connection = _running[key] = Connection(site, server, closed)
        new.task.add_done_callback(lambda _: _running.get(key) is new and _running.pop(key))
    connection.users += 1
    try:
        await connection.ready()
        yield connection
    finally:
        connection.users -= 1
        connection.used_at = time.monotonic()


def _make_room(owner: str) -> None:
    owned = [each for each in _running.values() if each.site.owner == owner and each.alive]
    if len(owned) >= MAX_RUNNING:
        if not (idle := [each for each in owned if not each.users]):
            raise TerretError(Kind.CONFLICT, f"You have {MAX_RUNNING} MCP servers at work, the most. Try again.")
        min(idle, key=lambda each: each.used_at).stop()


async def refresh(site: Site, server: Server) -> None:
    """Stores its tools, or why it has none. Raises where it may not be started here."""
    began = time.monotonic()
    for _ in range(2):
        try:
            async with connected(site, server) as connection:
                if connection.began < began:
                    await connection.relist()
                if connection.alive:
                    return
        except StartFailed:
            return


async def call(site: Site, server: Server, tool: str, arguments: dict[str, Any], until: float = math.inf) -> Outcome:
    """`until` is a time, by `time.monotonic`, that may come before the call's own limit."""
    limit = server.timeout or live_settings.current().mcp.call_seconds
    for _ in range(2):
        try:
            async with connected(site, server) as connection:
                if outcome := await connection.call(tool, arguments, min(limit, until - time.monotonic())):
                    return outcome
        except StartFailed as error:
            raise TerretError(error.kind, f"The MCP server {server.name} is down, so nothing ran. {error}") from None
    raise TerretError(Kind.CONFLICT, f"The MCP server {server.name} keeps forgetting its session, so nothing ran.")


async def stop_where(chosen: Callable[[Connection], bool]) -> None:
    if stopping := [each for each in _running.values() if chosen(each)]:
        for connection in stopping:
            connection.stop()
        await asyncio.wait([each.task for each in stopping])
