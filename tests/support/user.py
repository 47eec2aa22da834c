"""Someone who uses the gateway over plain HTTP, and so sees the JSON that any client would."""

import json
import os
import secrets
from contextlib import aclosing

import aiohttp


class Events(list):
    def of(self, kind):
        return [event for event in self if event["type"] == kind]

    def one(self, kind):
        (event,) = self.of(kind)
        return event

    @property
    def status(self):
        return self.one("run_finished")["status"]

    @property
    def answer(self):
        return self.of("message")[-1]["text"]

    @property
    def results(self):
        """The status of each tool call, in the order in which they finished."""
        return [event["status"] for event in self.of("tool_finished")]


class User:
    def __init__(self, url, token, name="owner"):
        self.token, self.name = token, name
        self.http = aiohttp.ClientSession(url, headers={"Authorization": f"Bearer {token}"}, read_bufsize=16 << 20)

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.http.close()

    async def request(self, method, path, expect=200, **options):
        async with self.http.request(method, path, **options) as response:
            body = await response.json()
            assert response.status == expect, body
            return body

    async def get(self, path, /, expect=200, **query):
        return await self.request("GET", path, expect, params=query)

    async def post(self, path, /, expect=200, **body):
        return await self.request("POST", path, expect, json=body)

    async def start(self, folder, prompt="Do the task.", **fields):
        """Starts a run in `folder`, or in `session_id` where that is given. Other fields are StartRun's."""
        if "session_id" not in fields:
            fields["workspace_id"] = (await self.post("/v1/workspaces", path=str(folder)))["workspace_id"]
        fields.setdefault("environment", {name: os.environ[name] for name in ("PATH", "HOME")})
        return await self.post("/v1/runs", prompt=prompt, **fields)

    async def watch(self, run, after=0):
        headers = {"Last-Event-ID": str(after)} if after else {}
        async with self.http.get(f"/v1/runs/{run['run_id']}/events", headers=headers) as response:
            assert response.status == 200, await response.text()
            async for line in response.content:
                if line.startswith(b"data:"):
                    yield json.loads(line[5:])

    async def until(self, run, kind, after=0):
        """The run's first event of this kind."""
        async with aclosing(self.watch(run, after)) as events:
            async for event in events:
                if event["type"] == kind:
                    return event
        raise AssertionError(f"the run ended without {kind}: {event}")

    async def finish(self, run, approve=False, after=0):
        """Follows a run to its end. `approve` is a bool, or a function of the `approval_requested` event."""
        events = Events()
        async for event in self.watch(run, after):
            events.append(event)
            if event["type"] == "approval_requested" and approve is not None:
                yes = approve(event) if callable(approve) else approve
                await self.post(f"/v1/approvals/{event['approval_id']}/{'approve' if yes else 'deny'}")
        return events

    async def run(self, folder, prompt="Do the task.", approve=False, **fields):
        """One whole run. Approvals are denied unless `approve` says otherwise; None leaves them alone."""
        return await self.finish(await self.start(folder, prompt, **fields), approve)


async def new_user(stack, role):
    """Added by the stack's owner."""
    name = f"{role}-{secrets.token_hex(4)}"
    async with User(stack.url, stack.token) as owner:
        return User(stack.url, (await owner.post("/v1/users", user=name, role=role))["token"], name)
