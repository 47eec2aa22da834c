"""Scripted agents that work through overlapping tasks in one git repository, and a person who approves their calls.

Each task adds a line of its own to some files. An agent knows only what its tools tell it, and what it writes is made
from what it read, so a line that one overwrites or a merge drops stays lost.
"""

import asyncio
import os
import re
import signal
import subprocess
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

from tests.support.provider import call

END = "# end"
# It fails on conflict markers, on a line that is there twice, and on the slip that some agents make at first.
CHECK = "! grep -rnE '^(<<<<<<<|=======|>>>>>>>|SLIP)' src && test -z \"$(sort src/*.txt | grep ^line | uniq -d)\""
AT_REST = ("completed", "failed", "cancelled", "blocked", "stuck")
_MARKERS = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")


def swarm_config(agents=8):
    """For config.toml. Eight agents at one file can each be overtaken several times."""
    return f"\n[tasks]\nconcurrency = {agents}\nconflict_retries = 12\n"


@dataclass(frozen=True)
class Work:
    number: int
    modules: int

    @property
    def line(self):
        return f"line {self.number:03}"

    @property
    def module(self):
        return f"src/module{self.number % self.modules}.txt"

    @property
    def log(self):
        """Never declared, so tasks that run together meet there."""
        return f"src/log{self.number % 3}.txt" if self.number % 2 else ""

    @property
    def slips(self):
        return self.number % 7 == 3

    def request(self):
        """A third declare their module, a third name it in the prompt, and a third give no sign of it."""
        named = f" Add it to {self.module}." if self.number % 3 == 1 else ""
        task = {"name": f"t{self.number}", "prompt": f"Job {self.number}: add your line.{named}", "check": CHECK}
        task["files"] = [self.module] if self.number % 3 == 0 else []
        task["after"] = [f"t{self.number - 9}"] if self.number % 10 == 9 else []
        return task | {"priority": "high" if self.number % 8 == 5 else "normal"}


def _lines(result):
    """Of a file, from `cat` or from read_file, which numbers them."""
    lines = [re.sub(r"^\s*\d+[\t:|] ?", "", line) for line in result.splitlines()]
    return [line for line in lines if line.startswith(("line ", "SLIP", "# ", *_MARKERS))]


def _steps(work, told):
    """The agent's turn, as a generator that is sent each call's result. It looks before it acts, and again after."""
    if "conflict with yours" in told:
        for path in re.findall(r"^- (src/\S+):", told, re.MULTILINE):
            while "<<<<<<<" in (seen := (yield call("read_file", path=path))):
                kept = dict.fromkeys(line for line in _lines(seen) if not line.startswith((*_MARKERS, END)))
                yield call("write_file", path=path, content="\n".join([*kept, *[END] * ("module" in path), ""]))
    elif "<check-output>" in told:
        while "SLIP" in (yield call("shell", command="cat src/*.txt", read_only=True)):
            yield call("shell", command="sed -i /^SLIP/d src/*.txt")
    else:
        while work.line not in (yield call("read_file", path=work.module)):
            slip = f"SLIP {work.number}\n" * work.slips
            if work.number % 4:
                yield call("edit_file", path=work.module, old=END, new=f"{work.line} module\n{slip}{END}")
            else:
                new = f"{work.line} module\n{slip}".replace("\n", "\\n")
                yield call("shell", command=f"sed -i 's/^{END}$/{new}{END}/' {work.module}")
        while work.log and work.line not in (yield call("read_file", path=work.log)):
            yield call("shell", command=f"echo '{work.line} log' >> {work.log}")
    yield f"Job {work.number} is done."


async def approve_all(user):
    """The person: approves each request, one at a time, soon after it is made."""
    while True:
        for approval in (await user.get("/v1/approvals"))["approvals"]:
            async with user.http.post(f"/v1/approvals/{approval['approval_id']}/approve", json={}) as response:
                assert response.status in (200, 409), await response.text()
        await asyncio.sleep(0.1)


@dataclass
class Swarm:
    """`await Swarm(...).run()`, on a stack with `swarm_config()`. `kill` needs a stack of the test's own."""

    stack: object
    user: object
    provider: object
    folder: object
    count: int = 40
    modules: int = 11
    kill: bool = False
    mode: str = "ask"
    # An async function of the user, which runs until the tasks are done.
    person: object = approve_all
    # How long a model takes over a reply.
    think_seconds: float = 0.05
    seconds: float = 600
    # The model holds its first replies, for a minute at most, until it has requests from this many agents.
    together: int = 0
    # What happened: each task as GetTask gives it, the most that had a request open at the model at one time, and the
    # most that the queue had under way.
    tasks: list = field(default_factory=list)
    most_running: int = 0
    most_under_way: int = 0
    killed: int = 0
    _asking: list = field(default_factory=list)

    @property
    def works(self):
        return [Work(number, self.modules) for number in range(self.count)]

    @property
    def steps(self):
        return Counter(step["kind"] for task in self.tasks for step in task["history"])

    async def run(self):
        self._make_repository()
        self.provider.always(self._reply)
        workspace_id = (await self.user.post("/v1/workspaces", path=str(self.folder)))["workspace_id"]
        options = {"mode": self.mode, "environment": {name: os.environ[name] for name in ("PATH", "HOME")}}
        requests = [work.request() | options for work in self.works]
        submitted = (await self.user.post("/v1/task-batches", workspace_id=workspace_id, tasks=requests))["tasks"]
        person = asyncio.create_task(self.person(self.user))
        try:
            async with asyncio.timeout(self.seconds):
                while not await self._look(workspace_id):
                    if person.done():
                        person.result()
                    await asyncio.sleep(0.15)
        finally:
            person.cancel()
            with suppress(asyncio.CancelledError):
                await person
            for task in submitted:
                self.tasks.append(await self.user.post(f"/v1/tasks/{task['task_id']}/cancel"))
        return self

    def assert_nothing_lost(self):
        assert [(t["name"], t["status"], t["reason"]) for t in self.tasks if t["status"] != "completed"] == []
        wanted = {path: [] for path in self._files()}
        for work in self.works:
            wanted[work.module].append(f"{work.line} module")
            if work.log:
                wanted[work.log].append(f"{work.line} log")
        found = {f"src/{file.name}": file.read_text().splitlines() for file in (self.folder / "src").iterdir()}
        assert {path: sorted(line for line in found[path] if not line.startswith("# ")) for path in found} == wanted

    def _files(self):
        modules = {f"src/module{number}.txt": f"# module {number}\n{END}\n" for number in range(self.modules)}
        return modules | {f"src/log{number}.txt": f"# log {number}\n" for number in range(3)}

    def _make_repository(self):
        (self.folder / "src").mkdir(parents=True)
        for path, text in self._files().items():
            (self.folder / path).write_text(text)
        commit = "git init -q && git add . && git -c user.name=test -c user.email=test@example.com commit -qm start"
        subprocess.run(commit, shell=True, cwd=self.folder, check=True)

    async def _look(self, workspace_id):
        tasks = (await self.user.get("/v1/tasks", workspace_id=workspace_id, limit=500))["tasks"]
        statuses = Counter(task["status"] for task in tasks)
        self.most_under_way = max(self.most_under_way, statuses["running"] + statuses["checking"])
        if self.kill and not self.killed and statuses["completed"] >= self.count // 2:
            runs = (await self.user.get("/v1/runs", status="running"))["runs"]
            held = [
                task for task in tasks if task["status"] == "running" and task["run_id"] and not task["needs_person"]
            ]
            for run in runs or held:
                if (await self.user.get(f"/v1/runs/{run['run_id']}"))["status"] == "running":
                    self.killed = self.stack.holder(run)
                    os.kill(self.killed, signal.SIGKILL)
                    break
        return all(status in AT_REST for status in statuses.elements())

    async def _think(self, number):
        self._asking.append(number)
        self.most_running = max(self.most_running, len(set(self._asking)))
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(60):
                    while self.most_running < self.together:  # noqa: ASYNC110
                        await asyncio.sleep(0.05)
            self.together = 0
            await asyncio.sleep(self.think_seconds)
        finally:
            self._asking.remove(number)

    async def _reply(self, body):
        messages = body["messages"]
        said = [(place, m["content"]) for place, m in enumerate(messages) if m["role"] == "user"]
        begins, told = [each for each in said if re.search(r"Job \d+: add", each[1])][-1]
        await self._think(number := int(re.search(r"Job (\d+): add", told)[1]))
        steps = _steps(Work(number, self.modules), told)
        step = next(steps)
        for message in messages[begins:]:
            if message["role"] == "tool":
                step = steps.send(message["content"])
        return step
