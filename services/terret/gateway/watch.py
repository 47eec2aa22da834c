"""Follows a run: live events from NATS, with every gap filled from the stored log."""

import asyncio
import time
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import AsyncExitStack
from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.subjects import CHANGED, EVERYONE, RUN_EVENT, RUN_WATCHED
from terret.v1.events_pb2 import Delta, Event, WatchRunRequest
from terret.v1.runs_pb2 import ReadLogRequest, ReadLogResponse, RunRef

# A slow client's backlog is dropped past this size. It then reads the stored events from the log.
MAX_BACKLOG_BYTES = 2 * 1024 * 1024
# While those of all clients are over this, each keeps only a little.
MAX_ALL_BACKLOGS_BYTES = 64 * 1024 * 1024
_LITTLE_BYTES = 16 * 1024
# What a parsed event takes beyond its size on the wire.
_EVENT_BYTES = 800
# After this long without a stored event, look in the log for one whose message was lost.
_RECHECK_SECONDS = 5
_LIVE = ("text_delta", "reasoning_delta", "tool_output")


class Backlog:
    """The events that wait for one client. Adding never blocks."""

    _all_bytes = 0

    def __init__(self) -> None:
        # With the size of each.
        self._events: deque[tuple[Event, int]] = deque()
        self._bytes = 0
        self._news = asyncio.Event()
        self._alarm: asyncio.TimerHandle | None = None

    async def add(self, event: Event) -> None:
        self._events.append((event, size := event.ByteSize() + _EVENT_BYTES))
        self._count(size)
        most = MAX_BACKLOG_BYTES if Backlog._all_bytes < MAX_ALL_BACKLOGS_BYTES else _LITTLE_BYTES
        while self._bytes > most and len(self._events) > 1:
            self._pop()
        self._news.set()

    async def take(self, seconds: float) -> Event | None:
        loop = asyncio.get_running_loop()
        give_up = loop.time() + seconds
        while not self._events:
            if (left := give_up - loop.time()) <= 0:
                return None
            # One timer lasts for many events, since to set one costs a tenth of what an event does.
            self._alarm = self._alarm or loop.call_later(left, self._ring)
            self._news.clear()
            await self._news.wait()
        return self._pop()

    def close(self) -> None:
        if self._alarm:
            self._alarm.cancel()
        while self._events:
            self._pop()

    def _ring(self) -> None:
        self._alarm = None
        self._news.set()

    def _pop(self) -> Event:
        event, size = self._events.popleft()
        self._count(-size)
        return event

    def _count(self, size: int) -> None:
        self._bytes += size
        Backlog._all_bytes += size


class Watch:
    """One client's place in one run."""

    def __init__(self, peers: Peers, bus: Bus, caller: Caller, request: WatchRunRequest) -> None:
        self._peers = peers
        self._bus = bus
        self._caller = caller
        self._run_id = request.run_id
        self._seq = request.after_seq
        self._ended = False
        self._local_only = False
        # How much of the current message's text and reasoning the client has.
        self._drafted: dict[tuple[str, str], int] = {}
        self._asked_at = 0.0
        self._shared_by = ""
        self._read_at = 0.0

    async def events(self) -> AsyncGenerator[Event | None]:
        """Yields None first, once the caller is known to have this run."""
        backlog = Backlog()
        # Listening starts before the first read, so that nothing falls between the two.
        async with AsyncExitStack() as listening:
            listening.callback(backlog.close)
            await listening.enter_async_context(self._bus.listen(RUN_EVENT, backlog.add, run_id=self._run_id))
            page = await self._read_log()
            # Any change may be that the share was taken back. An empty event has the log read, which checks that.
            for user in (self._caller.owner, EVERYONE) if self._shared_by else ():
                await listening.enter_async_context(
                    self._bus.listen(CHANGED, lambda _: backlog.add(Event()), owner=user)
                )
            yield None
            async for event in self._stored(page):
                yield event
            if not self._ended:
                await self._ask_for_draft()
            while not self._ended:
                async for event in self._follow(await backlog.take(_RECHECK_SECONDS)):
                    yield event

    async def _follow(self, heard: Event | None) -> AsyncIterator[Event]:
        # On the bus, live output carries the number of the stored event before it,
        # and an event too large for NATS carries its number alone.
        kind = heard.WhichOneof("body") if heard else None
        stored = kind is not None and kind not in _LIVE
        # The bus has events as their owner may see them, and live output that is about to make a session local-only.
        # So readers and agents get stored events only from the log, where each read is checked.
        checked = bool(self._shared_by) or self._caller.agent
        overdue = checked and (kind is None or time.monotonic() - self._read_at > _RECHECK_SECONDS)
        if heard is None or overdue or heard.seq - (stored and not checked) > self._seq:
            try:
                async for event in self._stored(await self._read_log()):
                    yield event
            except TerretError as error:
                # The runtime is restarting. The next event or recheck tries again.
                if not error.kind.retryable:
                    raise
                if checked:
                    return
        if heard is None or kind is None or heard.seq - stored != self._seq:
            return
        if self._caller.agent or (checked and stored):
            return
        if stored:
            yield self._advance(heard)
        elif kind == "tool_output" or await self._trim(kind, getattr(heard, kind)):
            heard.ClearField("seq")
            yield heard

    async def _stored(self, page: ReadLogResponse) -> AsyncIterator[Event]:
        while True:
            for event in page.events:
                yield self._advance(event)
            if not page.more:
                self._ended = page.ended
                return
            page = await self._read_log()

    def _advance(self, event: Event) -> Event:
        self._seq = event.seq
        self._ended = event.HasField("run_finished")
        self._local_only |= event.HasField("made_local_only")
        if event.HasField("message") or event.HasField("message_reset"):
            self._drafted.clear()
        return event

    async def _trim(self, kind: str, delta: Delta) -> bool:
        """Cuts a delta to what the client lacks, so that its deltas always join up from offset 0."""
        have = self._drafted.get((kind, delta.message_id), 0)
        if delta.offset > have:
            await self._ask_for_draft()
            return False
        delta.text = delta.text[have - delta.offset :]
        delta.offset = have
        self._drafted[kind, delta.message_id] = have + len(delta.text)
        return bool(delta.text)

    async def _ask_for_draft(self) -> None:
        if time.monotonic() - self._asked_at > 1:
            self._asked_at = time.monotonic()
            await self._bus.publish(
                RUN_WATCHED,
                RunRef(run_id=self._run_id),
                owner=self._shared_by or self._caller.owner,
                run_id=self._run_id,
                local_only=self._local_only,
            )

    async def _read_log(self) -> ReadLogResponse:
        request = ReadLogRequest(run_id=self._run_id, after_seq=self._seq)
        page = await self._peers.call(request, ReadLogResponse, self._caller)
        self._local_only, self._shared_by, self._read_at = page.local_only, page.shared_by, time.monotonic()
        return page


@dataclass(frozen=True)
class Watches:
    peers: Peers
    bus: Bus

    def watch_run(self, request: WatchRunRequest, caller: Caller) -> AsyncGenerator[Event | None]:
        # The id becomes part of a NATS subject, where some characters are wildcards.
        if not is_id(request.run_id):
            raise TerretError(Kind.NOT_FOUND, f"There is no run {request.run_id[:60]}. See `terret runs list`.")
        return Watch(self.peers, self.bus, caller, request).events()
