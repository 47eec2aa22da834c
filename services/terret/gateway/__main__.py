import terret.foundation.quick_start  # noqa: F401

# isort: split
import asyncio
from contextlib import aclosing
from functools import partial

from google.protobuf.message import Message

from terret.foundation import wiring
from terret.foundation.api import PUBLIC_RPCS, RPC_FOR
from terret.foundation.bus import open_bus
from terret.foundation.certificate import Certificate
from terret.foundation.db import open_database
from terret.foundation.peers import Peers
from terret.foundation.retention import keep_for
from terret.foundation.rpc import Caller, Handler
from terret.foundation.service import report_health, run_service
from terret.foundation.settings import Settings
from terret.foundation.subjects import ACCESS_CHANGED, EVERYONE
from terret.foundation.telemetry import log
from terret.gateway import accounts, users
from terret.gateway.allowances import Allowances
from terret.gateway.audit.handlers import AuditHandlers
from terret.gateway.audit.requests import recording
from terret.gateway.audit.sources import Sources
from terret.gateway.door import Door
from terret.gateway.edition_links import EditionViews, link_file
from terret.gateway.feed import Feed
from terret.gateway.following import with_runs
from terret.gateway.http import build_app
from terret.gateway.listening import http_server, public_grpc_server
from terret.gateway.logins import Logins
from terret.gateway.oidc.routes import OidcRoutes
from terret.gateway.open_streams import OpenStreams
from terret.gateway.retention import delete_tokens
from terret.gateway.roster import Roster
from terret.gateway.settings_handlers import SettingsHandlers
from terret.gateway.sharing import SharingHandlers
from terret.gateway.sign_in import SignIn
from terret.gateway.skill_archive import archive_skill
from terret.gateway.standings import Standings
from terret.gateway.system import System
from terret.gateway.throttle import Throttle
from terret.gateway.token_handlers import TokenHandlers
from terret.gateway.tokens import take_owner_token
from terret.gateway.user_handlers import UserHandlers
from terret.gateway.users import Changes
from terret.gateway.waiting import Waiting
from terret.gateway.watch import Watches
from terret.v1.editions_pb2 import LinkEditionFileRequest
from terret.v1.events_pb2 import WatchRunRequest
from terret.v1.feed_pb2 import WatchAllRequest
from terret.v1.identity_pb2 import GetIdentityRequest
from terret.v1.options_pb2 import EFFECT_READS, ROLE_ADMIN
from terret.v1.sessions_pb2 import RegisterWorkspaceRequest
from terret.v1.skill_archive_pb2 import ArchiveSkillRequest
from terret.v1.system_pb2 import GetSystemRequest


async def serve(settings: Settings) -> None:
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "gateway") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
        aclosing(Peers()) as peers,
    ):
        standings, streams, logins = Standings(pool, peers), OpenStreams(pool), Logins(pool, bus)
        changes = Changes(pool, bus, standings)
        await take_owner_token(changes, wiring.require(wiring.OWNER_TOKEN))

        async def forward(request: Message, caller: Caller) -> Message:
            rpc = RPC_FOR[type(request)]
            response = await peers.call(request, rpc.response, caller)
            if rpc.action and rpc.action.effect != EFFECT_READS:
                await bus.tell_of_change(EVERYONE if rpc.action.role == ROLE_ADMIN else caller.owner)
            return response

        async def register_workspace(request: RegisterWorkspaceRequest, caller: Caller) -> Message:
            if request.user:
                await users.require(pool, [request.user])
            return await forward(request, caller)

        handlers: dict[type[Message], Handler] = {
            rpc.request: forward for rpc in PUBLIC_RPCS if rpc.served_by != "gateway"
        }
        watches, roster = Watches(peers, bus), Roster(bus, peers)
        system = System(bus, roster)
        handlers[RegisterWorkspaceRequest] = register_workspace
        handlers[GetSystemRequest] = system.describe
        handlers |= SettingsHandlers(pool, bus, peers, settings).table()
        handlers |= SharingHandlers(pool, peers).table()
        handlers[WatchRunRequest] = watches.watch_run
        handlers[WatchAllRequest] = lambda request, caller: with_runs(
            Feed(peers, bus, caller).updates(), system.news(), request.follow, watches, caller
        )
        handlers[GetIdentityRequest] = partial(accounts.describe, pool)
        handlers |= {**UserHandlers(changes).table(), **TokenHandlers(changes).table(), **logins.table()}
        handlers[ArchiveSkillRequest] = partial(archive_skill, peers)
        handlers[LinkEditionFileRequest] = partial(link_file, peers)
        sources = Sources(pool, peers, bus)
        handlers = recording(pool, {**handlers, **AuditHandlers(pool, sources).table()})
        allowances = Allowances(wiring.require(wiring.REDIS_URL))
        throttle = Throttle(allowances)
        door = Door(pool, throttle, streams)
        handlers |= Waiting(peers, bus, watches, door).table()
        handlers = throttle.bounded(door.guarded(handlers))
        certificate = Certificate(settings.gateway) if settings.gateway.tls_cert_file else None
        sign_in = [*SignIn(pool, bus).table(), *OidcRoutes(changes).table(), *logins.routes()]
        app = build_app(pool, door, peers, handlers, [*sign_in, EditionViews(door, peers).route()], settings.gateway)
        http_address = wiring.require(wiring.HTTP_ADDRESS)
        grpc_address = wiring.require(wiring.address_variable("gateway"))
        async with (
            roster.keeping(pool),
            bus.listen(ACCESS_CHANGED, streams.hear),
            http_server(http_address, app, settings.gateway, certificate),
            public_grpc_server(grpc_address, handlers, door.admit_rpc, settings.gateway, certificate) as health,
            asyncio.TaskGroup() as tasks,
        ):
            log.info("serving", http=http_address, address=grpc_address)
            tasks.create_task(system.keep_watch())
            tasks.create_task(standings.keep_up())
            tasks.create_task(sources.keep_up())
            tasks.create_task(allowances.share())
            tasks.create_task(keep_for(pool, "tokens", settings.retention.tokens_days, partial(delete_tokens, pool)))
            await report_health(health, pool)


if __name__ == "__main__":
    run_service("gateway", serve)
