"""The life of a service's process: start, report health, stop on a signal."""

import asyncio
import gc
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, NoReturn, Protocol

import uvloop
from google.protobuf.message import Message
from grpc_health.v1.health_pb2 import HealthCheckResponse

from terret.foundation import live_settings, paths, wiring
from terret.foundation.api import RPCS
from terret.foundation.backups import refuse_half_restored
from terret.foundation.db import OUTAGES, Pool
from terret.foundation.errors import TerretError
from terret.foundation.otlp import exporting
from terret.foundation.patience import within
from terret.foundation.rpc import Handler, Handlers, grpc_server
from terret.foundation.settings import Settings
from terret.foundation.telemetry import log, start_logging

_HEALTH_SECONDS = 5
# At Python's own 700, the objects of requests in progress are looked through again and again.
_YOUNG_OBJECTS = 5000


def run_service(name: str, serve: Callable[[Settings], Awaitable[None]]) -> None:
    """Runs `serve` until a signal cancels it. It may then drain, which a second signal cuts short."""

    async def main() -> None:
        settings = live_settings.current()
        task = asyncio.ensure_future(serve(settings))
        for number in signal.SIGTERM, signal.SIGINT:
            asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        await asyncio.wait([task])
        if not task.cancelled():
            task.result()
        log.info("stopped")

    # What has been imported lives for good, so no collection need look at it again.
    gc.freeze()
    gc.set_threshold(_YOUNG_OBJECTS)
    start_logging(name)
    try:
        # A container's volume starts empty.
        paths.home().mkdir(0o700, parents=True, exist_ok=True)
        refuse_half_restored()
        with exporting(name, live_settings.current().telemetry):
            uvloop.run(main())
    except TerretError as error:
        log.error("cannot run", error=error.message)
        raise SystemExit(1) from None
    except Exception as error:
        log.error("cannot run", error=repr(error), exc_info=error)
        raise SystemExit(1) from None


@asynccontextmanager
async def internal_server(name: str, handlers: Handlers) -> AsyncIterator[Any]:
    """Serves every RPC that proto gives to this service."""
    address = wiring.require(wiring.address_variable(name))
    async with grpc_server(address, [rpc for rpc in RPCS if rpc.served_by == name], handlers) as health:
        log.info("serving", address=address)
        yield health


class Part(Protocol):
    def table(self) -> Handlers: ...


def handlers_of(*parts: Part) -> dict[type[Message], Handler]:
    return {request: handler for part in parts for request, handler in part.table().items()}


async def report_health(health: Any, pool: Pool) -> NoReturn:
    """A service is healthy while it can reach its database."""
    # For a liveness probe: a restart would not bring the database back.
    await health.set("alive", HealthCheckResponse.SERVING)
    while True:
        try:
            await within(_HEALTH_SECONDS, pool.fetchval("SELECT 1"))
        except (*OUTAGES, OSError, TerretError):
            await health.set("", HealthCheckResponse.NOT_SERVING)
        else:
            await health.set("", HealthCheckResponse.SERVING)
            if file := os.environ.get(wiring.HEALTH_FILE):
                Path(file).touch()
        await asyncio.sleep(_HEALTH_SECONDS)
