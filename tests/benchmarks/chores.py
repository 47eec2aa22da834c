"""A mix of what users do, and the model's part in it. Each chore checks how it ended."""

import inspect
import itertools
import json
import re
from contextlib import aclosing

from tests.benchmarks.disclosure import made_up
from tests.support.model_server import refusal
from tests.support.provider import Raw, Reply, call, chunk, sse
from tests.support.skills import add_skills

# 2 KB that compress no better than source code does.
_TEXT = inspect.getsource(json.decoder)[:2048]
PIECES = 40
_SLOW = [piece for _ in range(PIECES) for piece in ("word ", 0.02)]


def answer(body):
    """For `Provider.always`. The last prompt says `chore=NAME:NUMBER`, and the replies since say how far it is."""
    done, found = 0, None
    for message in reversed(body["messages"]):
        done += message["role"] == "assistant"
        if message["role"] == "user" and (found := re.findall(r"chore=(\w+):(\d+)", str(message["content"]))):
            break
    name, number = (found[-1][0], int(found[-1][1])) if found else ("talk", 0)
    match name:
        case "edit":
            steps = [
                call("read_file", path="0.txt"),
                call("read_file", path="notes.txt"),
                call("write_file", path="notes.txt", content=f"note {number}\n"),
                call("grep", pattern="note"),
                call("shell", command=f"echo {number} > count.txt && cat count.txt"),
            ]
        case "read":
            return call("read_file", path=f"{done % 20}.txt") if done < number else "Done."
        case "ask":
            steps = [call("shell", command=f"echo {number} > count.txt")]
        case "hang":
            steps = [call("shell", command="sleep 60")]
        case "skill":
            steps = [call("load_skill", name=f"chore-{number % 20:05}")]
        case "delegate":
            steps = [call("delegate", tasks=[{"prompt": "Look. chore=read:1"}, {"prompt": "Look. chore=read:2"}])]
        case "slow":
            steps = [Reply(_SLOW)]
        case "refused":
            steps = [refusal(400, "This request is not welcome.")]
        case "broken":
            steps = [Raw([sse(chunk({"content": "Half a"}))])]
        case _:
            steps = []
    return steps[done] if done < len(steps) else "Done."


async def furnish(user):
    await add_skills(user, *map(made_up, range(20)))
    for number in range(20):
        await user.post("/v1/memories", text=f"Kiln {number} is fired on day {number} of the month.")


class Chores:
    """One person at one folder, who does one thing at a time."""

    _numbers = itertools.count(1)

    def __init__(self, user, folder):
        self.user, self.folder = user, folder
        folder.mkdir()
        for name in *range(20), "notes":
            (folder / f"{name}.txt").write_text(_TEXT)

    def _prompt(self, name, number=None):
        serial = next(self._numbers)
        return f"Please see to the invoices of order {serial}. chore={name}:{serial if number is None else number}"

    async def _run(self, name, number=None, ends="completed", **options):
        events = await self.user.run(self.folder, self._prompt(name, number), **options)
        assert events.status == ends, events[-1]
        return events

    async def talk(self, **options):
        return await self._run("talk", **options)

    async def stream(self):
        await self._run("slow")

    async def read(self, steps=5, **options):
        events = await self._run("read", steps, **options)
        assert events.results == ["ok"] * steps, events.results
        return events

    async def edit(self):
        events = await self._run("edit", mode="accept-all")
        assert events.results == ["ok"] * 5, events.of("tool_finished")
        return events

    async def approve(self):
        events = await self._run("ask", approve=True)
        assert events.of("approval_requested") and events.results == ["ok"], events
        return events

    async def deny(self):
        assert (await self._run("ask")).results == ["denied"]

    async def use_skill(self):
        events = await self._run("skill")
        assert events.results == ["ok"], events.of("tool_finished")
        await self.user.post(f"/v1/runs/{events[0]['run_id']}/rating", rating="good")
        return events

    async def delegate(self):
        events = await self._run("delegate")
        assert events.results == ["ok"], events.of("tool_finished")
        return events

    async def converse(self):
        """And then deletes the session."""
        session_id = (await self.talk())[0]["session_id"]
        await self.read(2, session_id=session_id)
        await self.user.request("DELETE", f"/v1/sessions/{session_id}")

    async def _cancel(self, name, after):
        run = await self.user.start(self.folder, self._prompt(name), mode="accept-all")
        await self.user.until(run, after)
        await self.user.post(f"/v1/runs/{run['run_id']}/cancel")
        assert (await self.user.finish(run)).status in ("cancelled", "completed")

    async def cancel_command(self):
        await self._cancel("hang", "tool_started")

    async def cancel_reply(self):
        await self._cancel("slow", "run_started")

    async def leave_run(self):
        """Two watchers leave midway: one of the run, and one of everything."""
        async with self.user.http.get("/v1/events") as feed:
            assert feed.status == 200
            run = await self.user.start(self.folder, self._prompt("slow"))
            async with aclosing(self.user.watch(run)) as events:
                async for event in events:
                    if event["type"] == "text_delta":
                        break
        assert (await self.user.finish(run)).status == "completed"

    async def be_refused(self):
        await self._run("refused", ends="failed")

    def _completion(self, name, **more):
        messages = [{"role": "user", "content": self._prompt(name)}]
        return self.user.http.post("/v1/chat/completions", json={"model": "lab/coder", "messages": messages} | more)

    async def complete(self, model="lab/coder"):
        async with self._completion("talk", model=model) as response:
            assert (await response.json())["choices"][0]["message"]["content"] == "Done."

    async def leave_completion(self):
        async with self._completion("slow", stream=True) as response:
            assert (await response.content.readline()).startswith(b"data:")

    async def lose_completion(self):
        """The provider's stream breaks off. It is another provider, so that the usual one is not given a rest."""
        async with self._completion("broken", stream=True, model="far/big") as response:
            assert b'"error"' in await response.read()

    async def search(self):
        query = f"merge the invoices of kiln {next(self._numbers)}"
        for path in "/v1/skills/search", "/v1/memory/search", "/v1/research/search":
            await self.user.post(path, query=query)
        await self.user.get("/v1/runs", search="invoices")
        await self.user.get("/v1/sessions")

    def mix(self):
        """Each as often as it is to be done."""
        rare = [self.approve, self.deny, self.use_skill, self.delegate, self.converse, self.cancel_command]
        rare += [self.cancel_reply, self.leave_run, self.be_refused, self.leave_completion, self.lose_completion]
        return [*rare, *[self.edit, self.read, self.search] * 2, *[self.complete] * 3]
