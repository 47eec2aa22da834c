import terret.foundation.quick_start  # noqa: F401

# isort: split
import asyncio
from contextlib import aclosing
from functools import partial

from terret.approval import audit
from terret.approval.attention.handlers import AttentionHandlers
from terret.approval.attention.keeper import Keeper
from terret.approval.decisions import expire_on_time
from terret.approval.handlers import ApprovalHandlers
from terret.approval.proposals import Proposals
from terret.approval.retention import delete_approvals
from terret.approval.rule_handlers import RuleHandlers
from terret.approval.standing import take_standing
from terret.approval.waiting import waiting
from terret.approval.webhook import Webhook
from terret.foundation import metrics, wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.peers import Peers
from terret.foundation.presence import present
from terret.foundation.retention import keep_for
from terret.foundation.service import internal_server, report_health, run_service
from terret.foundation.settings import Settings
from terret.v1.audit_pb2 import FollowDecisionLogRequest
from terret.v1.standing_pb2 import TakeApprovalStandingRequest


async def serve(settings: Settings) -> None:
    expiry = settings.approvals.expiry_seconds
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "approval") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
        aclosing(Peers()) as peers,
        internal_server(
            "approval",
            {
                **ApprovalHandlers(pool, bus, peers, expiry).table(),
                **RuleHandlers(pool, peers).table(),
                **Proposals(pool, bus, expiry).table(),
                **AttentionHandlers(pool, bus, expiry).table(),
                **(webhook := Webhook(pool, bus)).table(),
                TakeApprovalStandingRequest: partial(take_standing, pool, bus),
                FollowDecisionLogRequest: partial(audit.follow, pool),
            },
        ) as health,
        present("approval", bus, pool),
        asyncio.TaskGroup() as tasks,
    ):
        tasks.create_task(expire_on_time(pool, bus, expiry))
        tasks.create_task(Keeper(pool, bus, peers, expiry).keep_time())
        tasks.create_task(webhook.keep_sending())
        tasks.create_task(
            keep_for(pool, "approvals", settings.retention.approvals_days, partial(delete_approvals, pool, peers))
        )
        with metrics.gauge(
            "terret.approvals.waiting", "{request}", "Of all users.", lambda: waiting(pool), "terret.kind"
        ):
            await report_health(health, pool)


if __name__ == "__main__":
    run_service("approval", serve)
