"""NATS: live events and wake-ups. Postgres holds the truth, so a lost message only ever delays work."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from typing import NoReturn, TypeVar

import nats
from google.protobuf.message import Message
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import ConsumerConfig

from terret.foundation.subjects import CHANGED, Subject
from terret.foundation.telemetry import log
from terret.v1.feed_pb2 import Changed

M = TypeVar("M", bound=Message)

_KEEP_SECONDS = 3600


class Bus:
    def __init__(self, client: Client) -> None:
        self._client = client

    @property
    def max_payload(self) -> int:
        return self._client.max_payload

    @property
    def server_version(self) -> str:
        """Empty while there is no connection."""
        found = self._client.connected_server_version
        return f"{found.major}.{found.minor}.{found.patch}" if self._client.is_connected else ""

    async def publish(self, subject: Subject[M], payload: M, *, owner: str, run_id: str, local_only: bool) -> None:
        """Never waits for JetStream's receipt: consumers also catch up from Postgres on a timer."""
        try:
            await self._client.publish(subject.of(owner, run_id, local_only), payload.SerializeToString())
        except nats.errors.Error as error:
            log.warning("not published", subject=subject.name, error=repr(error))

    async def tell_of_change(self, owner: str) -> None:
        """Makes the owner's open dashboards fetch what they show again. The gateway does so for every public RPC."""
        await self.publish(CHANGED, Changed(), owner=owner, run_id="-", local_only=False)

    @asynccontextmanager
    async def listen(
        self, subject: Subject[M], receive: Callable[[M], Awaitable[None]], *, owner: str = "*", run_id: str = "*"
    ) -> AsyncIterator[None]:
        """Passes each message to `receive`, in order, while the block runs."""

        async def deliver(message: Msg) -> None:
            await receive(subject.payload.FromString(message.data))

        subscription = await self._client.subscribe(subject.of(owner, run_id), cb=deliver)
        try:
            if self._client.is_connected:
                # From here on, the server is sure to know of the subscription.
                with suppress(nats.errors.Error, TimeoutError):
                    await self._client.flush(timeout=1)
            yield
        finally:
            with suppress(nats.errors.Error):
                await subscription.unsubscribe()

    async def consume(self, subject: Subject[M], consumer: str, wake: Callable[[M], None]) -> NoReturn:
        """Calls `wake` in one replica of `consumer` for each message."""
        jetstream = self._client.jetstream()
        stream = subject.name.replace(".", "_")
        while True:
            try:
                # Declared on every attempt, since NATS may have come back empty.
                await jetstream.add_stream(name=stream, subjects=[subject.of()], max_age=_KEEP_SECONDS)
                pull = await jetstream.pull_subscribe(subject.of(), consumer, stream, ConsumerConfig(ack_wait=5))
                try:
                    while True:
                        try:
                            messages = await pull.fetch(timeout=5)
                        except TimeoutError:
                            # Silence is also how a wiped consumer looks.
                            await pull.consumer_info()
                            continue
                        for message in messages:
                            wake(subject.payload.FromString(message.data))
                            await message.ack()
                finally:
                    await pull.unsubscribe()
            except (nats.errors.Error, TimeoutError) as error:
                log.warning("consumer interrupted", subject=subject.name, error=repr(error))
                await asyncio.sleep(1)


@asynccontextmanager
async def open_bus(url: str) -> AsyncIterator[Bus]:
    async def report(error: Exception) -> None:
        log.warning("nats error", error=repr(error))

    client = await nats.connect(
        url,
        max_reconnect_attempts=-1,
        reconnect_time_wait=0.5,
        error_cb=report,
        # A server that hangs is left, so that messages for it neither pile up nor hold their senders.
        ping_interval=5,
        flush_timeout=0.01,
    )
    try:
        yield Bus(client)
    finally:
        with suppress(nats.errors.Error, OSError):
            await client.close()
