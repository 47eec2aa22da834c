"""Limits on how many there can be of things that need some setting up, or clearing away."""

import asyncio
import json
import threading
from contextlib import AsyncExitStack
from dataclasses import replace
from functools import partial

from terret.foundation.db import open_database
from terret.foundation.wiring import POSTGRES_URL
from tests.limits.fields import names
from tests.limits.inside_runs import serving
from tests.limits.rig import RPCS, Case
from tests.support.offers import eventually
from tests.support.provider import Reply, call
from tests.support.team import Cast, delegate
from tests.support.trials import BUMP, draft, source_run, start_trial
from tests.support.user import User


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


async def trials(rig):
    source = await source_run(rig.user, rig.provider, rig.folder)
    rig.provider.always(Reply([gate := threading.Event(), "Hi"]))
    async with AsyncExitStack() as started:
        started.callback(gate.set)
        for _ in range(20):
            trial = await start_trial(rig.user, draft(BUMP), source)
            started.push_async_callback(rig.over_http, "CancelTrial", {"trial_id": trial["trial_id"]})
        return await rig.over_http("StartTrial", {"text": draft(BUMP), "run_ids": [source["run_id"]]})


async def agent_token(rig):
    return User(rig.stack.url, (await rig.user.post("/v1/tokens", name="agent", agent=True))["token"])


async def posts_of_agent(rig):
    """Only a member of a team can post, so it first has a child."""
    posts = [call("share", text=name) for name in names(21)]
    cast = Cast(rig.provider, lead=[delegate("child"), posts, "Done."], child=["Done."])
    await rig.user.run(rig.folder, "lead", approve=True)
    return " ".join(cast.results("lead")[-2:])


async def posts_of_token(rig):
    async with await agent_token(rig) as token:
        post, outside = {"workspace_id": rig.workspace_id, "text": "a"}, replace(rig, user=token)
        return [await outside.over_http("PostToBulletin", post) for _ in range(21)][-1]


async def unread(from_agent, rig):
    """The task reads nothing while it waits for a person. Its 100 messages can be made those of other agents."""
    rig.provider.script(call("write_file", path="a", content=""))
    task = await rig.user.post("/v1/tasks", prompt="Go", workspace_id=rig.workspace_id, wait_for_answers=True)

    async def asked():
        return rig.provider.requests

    await eventually(asked)
    message = {"to": task["task_id"], "text": "a"}
    for _ in range(100):
        await rig.user.post("/v1/team-messages", **message)
    if not from_agent:
        return await rig.over_http("SendTeamMessage", message)
    async with open_database(rig.stack.wiring()[POSTGRES_URL], "agent_runtime") as pool:
        await pool.execute("UPDATE team_messages SET sender = id, sender_id = id WHERE owner = $1", rig.user.name)
    async with await agent_token(rig) as token:
        return await replace(rig, user=token).over_http("SendTeamMessage", message)


async def mcp_servers(rig):
    """A server is at work while it starts, and these never answer. A run starts all of them on one worker."""
    held = []
    async with await asyncio.start_server(lambda _, writer: held.append(writer), "127.0.0.1", 0) as silent:
        host = f"127.0.0.1:{silent.sockets[0].getsockname()[1]}"
        rig.configure(f'[mcp]\ninternal_hosts = ["{host}"]\nstart_seconds = 3')
        servers = {name: {"type": "http", "url": f"http://{host}/mcp"} for name in names(33)}
        await rig.user.post("/v1/mcp/servers", text=json.dumps({"mcpServers": servers}))
        told = await rig.run()
        silent.close()
        for writer in held:
            writer.close()
    return told


CASES = [
    Case("Crowd: 21 trials", "^429 Retry-After You have 20 unfinished trials", trials),
    Case("Crowd: 21 posts of an agent", "^Posted as .*may post 20 times in all", posts_of_agent),
    Case("Crowd: 21 posts of an agent token", "^429 .*may post 20 times a minute", posts_of_token),
    Case("Crowd: 101 unread messages from you", "^429 .*100 unread messages", partial(unread, False)),
    Case("Crowd: 101 unread messages from agents", "^429 .*100 unread messages", partial(unread, True)),
    Case("Crowd: 33 MCP servers at work", "32 MCP servers at work", mcp_servers),
    Case("Crowd: 2,001 unfinished tasks", "^429 Retry-After .*2,000", tasks),
    Case("Crowd: 501 keys in a team", "500 keys", team_keys),
    Case("Crowd: 501 feeds", "500 feeds", feeds),
    Case("Crowd: 21 attachments", "first 20 files", attachments),
    Case("Crowd: 1,001 closed files", "over 1,000", partial(files_in_run, "{}.csv", 1001, '[[deny]]\npath = "*.csv"')),
    Case("Crowd: 2,100 secret files", "over 2,000", partial(files_in_run, "{}.env", 2100, "")),
    Case("Crowd: 21 probes", "^429 Retry-After 20 probes", probes),
    Case("Crowd: 201 providers", "200 providers", providers),
]
