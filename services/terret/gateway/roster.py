"""Which replicas are there, from their answers to a roll call. Nobody is called unless somebody is looking.

The call goes over NATS, so it needs no launcher and finds replicas on any host. A replica also speaks as it starts and
stops.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from terret.foundation import wiring
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.following import doze
from terret.foundation.peers import Peers
from terret.foundation.presence import REPORT_SECONDS, present
from terret.foundation.subjects import EVERYONE, PRESENCE, ROLL_CALL
from terret.v1.system_pb2 import Presence, RollCall

_PATIENCE_SECONDS = REPORT_SECONDS + 1
# Where it is not known who should answer.
_STRANGERS_SECONDS = 0.3
# A silent replica that nothing has replaced is listed for this long.
_MISSED_SECONDS = 600


@dataclass(frozen=True)
class Roll:
    # The latest word of each replica, oldest replica first. It is empty while NATS is down.
    replicas: list[Presence]
    # The services that answer over gRPC, of those that did not answer the call.
    reachable: frozenset[str]


class Roster:
    def __init__(self, bus: Bus, peers: Peers) -> None:
        self._bus, self._peers = bus, peers
        # Set when a replica comes or goes.
        self.stirred = asyncio.Event()
        self._own_id = ""
        self._known: dict[str, tuple[Presence, float]] = {}
        # Each new replica takes the place of one that fell silent, and of no more.
        self._successors: set[str] = set()
        self._awaited: set[str] = set()
        self._all_heard = asyncio.Event()
        self._calling = asyncio.Lock()
        self._called_at = 0.0
        self._roll = Roll([], frozenset())

    @asynccontextmanager
    async def keeping(self, pool: Pool) -> AsyncIterator[None]:
        async with self._bus.listen(PRESENCE, self._hear), present("gateway", self._bus, pool) as self._own_id:
            yield

    async def call(self) -> Roll:
        """Those who ask together share one call, which begins after they asked."""
        asked_at = time.monotonic()
        async with self._calling:
            if self._called_at < asked_at:
                began = time.monotonic()
                replicas = await self._call() if self._bus.server_version else []
                heard = {each.service for each in replicas if not each.replica.silent}
                missing = [name for name in wiring.SERVICES if name not in heard and name != "gateway"]
                answers = await asyncio.gather(*map(self._peers.answers, missing))
                reachable = [name for name, answered in zip(missing, answers, strict=True) if answered]
                self._roll, self._called_at = Roll(replicas, frozenset(["gateway", *reachable])), began
            return self._roll

    async def _call(self) -> list[Presence]:
        self._awaited = {self._own_id, *(key for key, (each, _) in self._known.items() if not each.replica.silent)}
        self._all_heard.clear()
        await self._bus.publish(ROLL_CALL, RollCall(), owner=EVERYONE, run_id="-", local_only=False)
        if not self._roll.replicas:
            await asyncio.sleep(_STRANGERS_SECONDS)
        await doze(self._all_heard, _PATIENCE_SECONDS)
        if self._own_id in self._awaited:
            # Not even this gateway's own answer came through, so the others' silence says nothing of them.
            return []
        for key in self._awaited:
            last, heard_at = self._known[key]
            silent = Presence(service=last.service, replica=last.replica)
            silent.replica.silent = True
            self._known[key] = silent, heard_at
        self._forget_the_replaced()
        return [self._known[key][0] for key in sorted(self._known)]

    async def _hear(self, presence: Presence) -> None:
        key = presence.replica.replica_id
        if presence.stopping or key not in self._known or self._known[key][0].replica.silent:
            self.stirred.set()
        if presence.stopping:
            self._known.pop(key, None)
        else:
            self._known[key] = presence, time.time()
        self._awaited.discard(key)
        if not self._awaited:
            self._all_heard.set()

    def _forget_the_replaced(self) -> None:
        self._successors &= self._known.keys()
        for key, (gone, heard_at) in list(self._known.items()):
            if not gone.replica.silent:
                continue
            newer = {
                other
                for other, (each, _) in self._known.items()
                if each.service == gone.service and each.replica.started_at.ToMilliseconds() > heard_at * 1000
            }
            if free := newer - self._successors - {key}:
                self._successors.add(min(free))
            if free or time.time() - heard_at > _MISSED_SECONDS:
                del self._known[key]
