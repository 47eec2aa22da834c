"""The state of the services and servers, and news of it for open event streams."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from contextlib import suppress
from typing import NoReturn

from terret.foundation import advice, live_settings, wiring
from terret.foundation.bus import Bus
from terret.foundation.presence import INDEX, NATS, POSTGRES, REDIS, SANDBOX
from terret.foundation.rpc import Caller
from terret.gateway.roster import Roll, Roster
from terret.v1 import system_pb2 as pb
from terret.v1.feed_pb2 import Changed, Update

_LOOK_SECONDS = 4
# Replicas that start or stop together are one piece of news.
_SETTLE_SECONDS = 0.2
_CHECKED_BY = {POSTGRES: "each service", REDIS: "the router", INDEX: "the skill service", SANDBOX: "each worker"}


class System:
    def __init__(self, bus: Bus, roster: Roster) -> None:
        self._bus, self._roster = bus, roster
        self._streams: set[asyncio.Event] = set()
        self._health: object = None
        # The work in hand when a page last asked. Only then is a change in it news, or a busy server would never rest.
        self._work_shown: object = None

    async def describe(self, _request: pb.GetSystemRequest, caller: Caller) -> pb.SystemState:
        roll = await self._roster.call()
        self._compare(roll)
        self._work_shown = _work(roll)
        return pb.SystemState(
            services=[_service(name, roll, caller.owner) for name in wiring.SERVICES],
            dependencies=self._dependencies(roll),
            queue=next((each.queue for each in roll.replicas if each.HasField("queue")), None),
        )

    async def news(self) -> AsyncGenerator[Update]:
        """It does not pass through NATS or another service, since their going is what it tells of."""
        changed = asyncio.Event()
        if not self._streams:
            self._roster.stirred.set()
        self._streams.add(changed)
        try:
            while await changed.wait():
                changed.clear()
                yield Update(changed=Changed())
        finally:
            self._streams.remove(changed)

    async def keep_watch(self) -> NoReturn:
        while True:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._roster.stirred.wait(), _LOOK_SECONDS if self._streams else None)
                await asyncio.sleep(_SETTLE_SECONDS)
            self._roster.stirred.clear()
            if self._streams:
                self._compare(await self._roster.call())

    def _compare(self, roll: Roll) -> None:
        health = (
            [(each.replica, each.failing) for each in roll.replicas],
            roll.reachable,
            self._dependencies(roll),
            # An edit by hand is announced by nobody else.
            live_settings.current(),
            live_settings.problem(),
        )
        if self._health not in (None, health) or self._work_shown not in (None, _work(roll)):
            self._work_shown = None
            for stream in self._streams:
                stream.set()
        self._health = health

    def _dependencies(self, roll: Roll) -> list[pb.Dependency]:
        nats = pb.Dependency(name=NATS, condition=pb.CONDITION_UP, detail=self._bus.server_version)
        if not roll.replicas:
            problem = "It does not answer. Runs go on more slowly, and their replies do not stream."
            nats = pb.Dependency(name=NATS, condition=pb.CONDITION_DOWN, problem=problem)
        postgres, redis, *rest = (_dependency(name, roll.replicas) for name in _CHECKED_BY)
        return [postgres, redis, nats, *rest]


def _work(roll: Roll) -> object:
    return [(sorted(each.runs), each.queue) for each in roll.replicas]


def _service(name: str, roll: Roll, owner: str) -> pb.ServiceState:
    service = pb.ServiceState(name=name, condition=pb.CONDITION_UP)
    for each in roll.replicas:
        if each.service == name:
            own = sorted(run_id for run_id, whose in each.runs.items() if whose == owner)
            replica = service.replicas.add(run_ids=own, other_runs=len(each.runs) - len(own))
            replica.MergeFrom(each.replica)
    silent = sum(replica.silent for replica in service.replicas)
    if silent == len(service.replicas) and name in roll.reachable:
        service.condition = pb.CONDITION_IMPAIRED
        service.problem = "It answers calls, but not over NATS, so its replicas cannot be listed."
        del service.replicas[:]
    elif silent == len(service.replicas):
        service.condition, service.problem = pb.CONDITION_DOWN, f"No replica answers. See {advice.logs(name)}."
    elif silent:
        service.condition = pb.CONDITION_IMPAIRED
        service.problem = f"{silent} of its {len(service.replicas)} replicas stopped answering."
    return service


def _dependency(name: str, replicas: Sequence[pb.Presence]) -> pb.Dependency:
    found = [(each.service, one) for each in replicas for one in each.dependencies if one.name == name]
    if not found:
        problem = f"It is checked by {_CHECKED_BY[name]}, and no report has come."
        return pb.Dependency(name=name, condition=pb.CONDITION_UNKNOWN, problem=problem)
    working = [one for _, one in found if one.condition == pb.CONDITION_UP]
    failing = [(service, one) for service, one in found if one.condition != pb.CONDITION_UP]
    if not (working and failing):
        return found[0][1]
    problem = f"For a replica of {', '.join(sorted({service for service, _ in failing}))}: {failing[0][1].problem}"
    return pb.Dependency(name=name, condition=pb.CONDITION_IMPAIRED, detail=working[0].detail, problem=problem)
