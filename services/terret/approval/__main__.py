from terret.approval.handlers import ApprovalHandlers
from terret.foundation import wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.service import internal_server, report_health, run_service
from terret.foundation.settings import Settings


async def serve(_settings: Settings) -> None:
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "approval") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
        internal_server("approval", ApprovalHandlers(pool, bus).table()) as health,
    ):
        await report_health(health, pool)


if __name__ == "__main__":
    run_service("approval", serve)
