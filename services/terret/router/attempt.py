"""One request to a model, from its first byte to its reply."""

import asyncio
import itertools
import time
from collections.abc import AsyncGenerator, Callable, Iterable, Sequence
from dataclasses import dataclass

from terret.router import pacing
from terret.router.dialects.base import MISSHAPEN, Reader
from terret.router.draft import Draft
from terret.router.entries import Entry
from terret.router.failures import Cause, Failure
from terret.router.filters import Blanker, Stopper
from terret.router.framing import Framer
from terret.v1.common_pb2 import STOP_REASON_LENGTH, Usage
from terret.v1.models_pb2 import Generation

MAX_REPLY_CHARACTERS = 8_000_000
# Framing makes a stream far larger than its text.
_MAX_STREAM_BYTES = 256 * 1024 * 1024
_BYTES_PER_TOKEN = 4
_MOST_CHARACTERS_A_TOKEN = 6
_MAX_AMENDMENTS = 6
# After a larger read, more is likely to be there already.
_TRICKLE_BYTES = 16 * 1024


@dataclass(frozen=True)
class Sending:
    body: bytes
    # The output limit in it. 0 is none.
    cap: int
    # About what the provider will count, for when it does not say.
    input_tokens: int
    # Keys that the reply must not show.
    secrets: Sequence[str]


class Attempt:
    def __init__(
        self, entry: Entry, sending: Sending, amend: Callable[[Failure, Sending], Sending | None], stops: Sequence[str]
    ) -> None:
        """A request that is refused before anything is generated is sent again as `amend` changes it."""
        self.draft = Draft()
        self.first_token_seconds: float | None = None
        self._entry, self._sending, self._amend, self._stops = entry, sending, amend, stops
        self._started = time.monotonic()
        self._accepted = self._cut = self._shown = False
        # In a crowd, it is the reading that waits.
        self._unread = False
        self._progress = asyncio.Event()

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def body(self) -> bytes:
        """What was last sent."""
        return self._sending.body

    async def stream(self, visible: Callable[[str], str]) -> AsyncGenerator[Generation]:
        """Gives the pieces, through `visible`, and ends only when the draft is whole. Otherwise raises Failure."""
        # Reading is a task of its own, so that a piece held back never waits for the provider's next one.
        receiving = asyncio.create_task(self._receive())
        receiving.add_done_callback(lambda _: self._progress.set())
        stopper, in_text, in_reasoning = (
            Stopper(self._stops),
            Blanker(self._sending.secrets),
            Blanker(self._sending.secrets),
        )
        try:
            while True:
                await self._progress.wait()
                self._progress.clear()
                done = receiving.done()
                reasoning = in_reasoning.feed(self.draft.reasoning.take(), done)
                text = in_text.feed(stopper.feed(visible(self.draft.text.take()), done), done)
                if reasoning:
                    yield Generation(reasoning=reasoning)
                if text:
                    yield Generation(text=text)
                if done:
                    receiving.result()
                    return
                if reasoning or text:
                    self._shown = True
                    if not (receiving.done() or self._unread):
                        await pacing.hold(receiving)
        finally:
            if not receiving.cancel() and not receiving.cancelled():
                # A failure that no one is left to hear of must not be logged as a lost exception.
                receiving.exception()

    def usage(self, *, cancelled: bool = False) -> Usage | None:
        """None where the provider never began to answer, and so charges nothing."""
        draft, entry = self.draft, self._entry
        if not (draft.complete or draft.size or draft.usage.input_tokens or (cancelled and self._accepted)):
            return None
        reported = draft.usage
        output_tokens = reported.output_tokens
        if not (output_tokens and draft.complete) or self._cut:
            seen = max(draft.pieces, -(-draft.size // _BYTES_PER_TOKEN))
            output_tokens = max(output_tokens, min(seen, self._sending.cap or seen))
        usage = Usage(
            input_tokens=reported.input_tokens or self._sending.input_tokens,
            output_tokens=output_tokens,
            cached_tokens=reported.cached_tokens,
            cache_write_tokens=reported.cache_write_tokens,
            estimated=not reported.input_tokens or output_tokens != reported.output_tokens,
        )
        if entry.trusts_reported_cost and draft.reported_cost is not None:
            usage.cost_usd = draft.reported_cost
        elif entry.prices:
            usage.cost_usd = entry.prices.cost(usage)
        else:
            usage.unpriced = True
        return usage

    async def _receive(self) -> None:
        for amended in itertools.count():
            try:
                await self._request()
                return
            except Failure as failure:
                began = self.draft.size or self.draft.usage.input_tokens
                if began or amended == _MAX_AMENDMENTS or not (sending := self._amend(failure, self._sending)):
                    raise
                self._sending, self.draft, self._accepted = sending, Draft(), False

    async def _request(self) -> None:
        entry, draft = self._entry, self.draft
        patience = entry.endpoint.provider.timeout_seconds
        framer, reader = Framer(), entry.dialect.reader(draft)
        received = 0
        try:
            async with (
                asyncio.timeout(patience) as stall,
                entry.endpoint.request(entry.dialect.path(entry.id), self._sending.body) as response,
            ):
                self._accepted = True
                while not draft.closed:
                    piece = await response.content.readany()
                    # Comments keep a connection open but are no progress.
                    if self._read(reader, framer.feed(piece) if piece else framer.close()):
                        stall.reschedule(asyncio.get_running_loop().time() + patience)
                        if self.first_token_seconds is None and draft.size:
                            self.first_token_seconds = self.seconds
                        self._progress.set()
                    received += len(piece)
                    if received > _MAX_STREAM_BYTES or draft.size > MAX_REPLY_CHARACTERS:
                        raise Failure(Cause.TOO_LARGE, f"a reply may have {MAX_REPLY_CHARACTERS:,} characters")
                    if not piece:
                        break
                    if self._past_cap():
                        self._cut = draft.complete = True
                        draft.stop_reason = STOP_REASON_LENGTH
                        response.close()
                        break
                    self._unread = self._shown and len(piece) < _TRICKLE_BYTES and pacing.is_crowded()
                    if self._unread and not draft.complete:
                        await pacing.hold_unread(response)
        except TimeoutError:
            raise Failure(Cause.SILENT, f"nothing came for {patience:g} s, its timeout_seconds") from None
        if not draft.complete:
            raise Failure(Cause.BROKEN, "the stream ended before the reply did")

    def _past_cap(self) -> bool:
        """Whether the provider is plainly ignoring the output limit, on which budgets rest."""
        draft, cap = self.draft, self._sending.cap
        if not cap or draft.complete:
            return False
        # A piece is at least a token, unless a proxy has cut the text finer.
        return draft.size > cap * _MOST_CHARACTERS_A_TOKEN + 64 or (draft.size > cap * 2 and draft.pieces > cap + 16)

    def _read(self, reader: Reader, events: Iterable[tuple[bytes, bytes]]) -> bool:
        """Whether there was an event."""
        any_read = False
        for name, data in events:
            any_read = True
            try:
                reader.read(name, data)
            except MISSHAPEN:
                raise Failure(Cause.BROKEN, "part of the stream is cut short or not in its dialect") from None
            if self.draft.closed:
                break
        return any_read
