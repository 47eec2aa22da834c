"""Limits on how many there can be of things that need some setting up, or clearing away."""

import asyncio
import threading
from contextlib import AsyncExitStack
from functools import partial

from tests.limits.fields import names
from tests.limits.inside_runs import serving
from tests.limits.rig import RPCS, Case
from tests.support.provider import Reply, call


async def tasks(rig):
    """All wait for the first, which waits for a person."""
    rig.provider.script(call("write_file", path="a", content=""))
    first = await rig.user.post("/v1/tasks", prompt="Go", workspace_id=rig.workspace_id, wait_for_answers=True)
    batch = {"workspace_id": rig.workspace_id, "tasks": [{"prompt": "Go", "after": [first["task_id"]]}] * 500}
    return [await rig.over_http("SubmitTasks", batch) for _ in range(4)][-1]


async def team_keys(rig):
    for name in names(501):
        told = await rig.over_http("SetTeamContext", {"workspace_id": rig.workspace_id, "key": name, "value": "a"})
    return told


async def providers(rig):
    """At once, since each change waits until every replica would have it."""
    fields = {"url": rig.provider.url, "models": [{"id": "coder"}]}
    try:
        await asyncio.gather(*(rig.over_http("AddProvider", {"name": name, **fields}) for name in names(200)))
        return await rig.over_http("AddProvider", {"name": "last", **fields})
    finally:
        await asyncio.gather(*(rig.over_http("RemoveProvider", {"name": name}) for name in [*names(200), "last"]))


async def feeds(rig):
    async with serving(list, {}, 404) as host:
        rig.configure(f'[research]\ninternal_hosts = ["{host}"]')
        return [await rig.over_http("AddFeed", {"url": f"http://{host}/{name}"}) for name in names(501)][-1]


async def probes(rig):
    rig.provider.always(Reply([gate := threading.Event(), "Hi"]))
    options = {"model": "lab/coder", "samples": 1}
    async with AsyncExitStack() as started:
        started.callback(gate.set)
        for _ in range(20):
            probe = await rig.user.post(RPCS["StartProbe"].http[1], options=options)
            started.push_async_callback(rig.over_http, "CancelProbe", {"probe_id": probe["probe_id"]})
        return await rig.over_http("StartProbe", {"options": options})


async def files_in_run(name, count, rules, rig):
    for each in names(count):
        rig.file(name.format(each), "a")
    rig.file(".terret/rules.toml", rules)
    await rig.run(call("shell", command="true"))
    return " ".join(rig.provider.results())


async def attachments(rig):
    return await rig.run(prompt=" ".join(f"@{rig.file(name, 'a').name}" for name in names(21)))


CASES = [
    Case("Crowd: 2,001 unfinished tasks", "^429 Retry-After .*2,000", tasks),
    Case("Crowd: 501 keys in a team", "500 keys", team_keys),
    Case("Crowd: 501 feeds", "500 feeds", feeds),
    Case("Crowd: 21 attachments", "first 20 files", attachments),
    Case("Crowd: 1,001 closed files", "over 1,000", partial(files_in_run, "{}.csv", 1001, '[[deny]]\npath = "*.csv"')),
    Case("Crowd: 2,100 secret files", "over 2,000", partial(files_in_run, "{}.env", 2100, "")),
    Case("Crowd: 21 probes", "^429 Retry-After 20 probes", probes),
    Case("Crowd: 201 providers", "200 providers", providers),
]
