"""Wires up the research service."""

import terret.foundation.quick_start  # noqa: F401

# isort: split
import asyncio

from google.protobuf.message import Message

from terret.foundation import wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.presence import present
from terret.foundation.rpc import Handler
from terret.foundation.service import internal_server, report_health, run_service
from terret.foundation.settings import Settings


async def serve(settings: Settings) -> None:
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "research") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
    ):
        handlers: dict[type[Message], Handler] = {}
        async with (
            internal_server("research", handlers) as health,
            present("research", bus, pool),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(report_health(health, pool))


if __name__ == "__main__":
    run_service("research", serve)
