"""Runs many tasks while services and servers are killed, frozen and wiped, then checks what must always hold."""

import asyncio
import itertools
import random
import shutil
import signal
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field

import psutil

from terret.client import Client
from terret.foundation.errors import TerretError
from terret.foundation.wiring import SERVICES
from terret.v1 import events_pb2 as pb
from terret.v1.approvals_pb2 import Approval, ApproveRequest
from terret.v1.common_pb2 import MODE_ACCEPT_ALL, MODE_ASK
from terret.v1.runs_pb2 import ReadLogRequest, ReadLogResponse, Run, StartRunRequest
from terret.v1.sessions_pb2 import RegisterWorkspaceRequest, Workspace
from tests.support.provider import Reply, call
from tests.support.strict import unpaired

# Workers hold the most state, so they are hit the most.
TARGETS = ["agent-runtime"] * 3 + [name for name in SERVICES if name != "agent-runtime"] + ["postgres", "nats", "redis"]
STEPS = 4


def model(body):
    """Keeps no state, so a call that is made again gets a reply with a new mark."""
    messages = body["messages"]
    assert not unpaired(messages)
    step = sum(message["role"] == "assistant" for message in messages)
    if step >= STEPS:
        return Reply(["All ", 0.1, "done."])
    tool = call("read_file", path="effects") if step == 1 else call("shell")
    if step != 1:
        tool = call("shell", command=f"echo {tool['id']} >> effects; sleep 0.4") | {"id": tool["id"]}
    return Reply(["Working ", 0.15, "on it."], calls=[tool])


@dataclass
class Tally:
    faults: Counter = field(default_factory=Counter)
    outcomes: Counter = field(default_factory=Counter)
    recoveries: int = 0
    unknown_calls: int = 0
    effects: int = 0


class Storm:
    def __init__(self, stack, provider, folder, seed):
        self.stack, self.folder, self.seed = stack, folder, seed
        self.tally = Tally()
        provider.always(model)

    async def blow(self, runs, faults, at_once=8):
        """Spreads the runs over the faults, so that each fault meets work in progress."""
        self._struck = 0
        async with Client(self.stack.url, self.stack.token) as client, asyncio.TaskGroup() as tasks:
            room = asyncio.Semaphore(at_once)
            tasks.create_task(self._strike(faults, tasks))
            for number in range(runs):
                while self._struck < number * faults // runs:  # noqa: ASYNC110
                    await asyncio.sleep(0.05)
                await room.acquire()
                tasks.create_task(self._task(client, number)).add_done_callback(lambda _: room.release())
        return self.tally

    async def _strike(self, faults, tasks):
        dice = random.Random(self.seed)
        # A shuffled deck, so that even a short storm hits everything.
        deck = (target for _ in itertools.count() for target in dice.sample(TARGETS, len(TARGETS)))
        for name in itertools.islice(deck, faults):
            await asyncio.sleep(dice.uniform(0.4, 1.5))
            pid, freeze, seconds = dice.choice(self.stack.pids(name)), dice.random() < 0.4, dice.uniform(1, 10)
            self.tally.faults[f"{'freeze' if freeze else 'kill'} {name}"] += 1
            with suppress(psutil.NoSuchProcess):
                process = psutil.Process(pid)
                if freeze:
                    frozen = [process, *(process.children() if name == "postgres" else [])]
                    tasks.create_task(_freeze(frozen, seconds))
                else:
                    process.kill()
                    if name == "nats":
                        shutil.rmtree(self.stack.home / "nats", ignore_errors=True)
            await asyncio.sleep(dice.uniform(1.5, 3))
            self._struck += 1

    async def _task(self, client, number):
        dice = random.Random(f"{self.seed} {number}")
        folder = self.folder / str(number)
        folder.mkdir()
        (folder / "effects").touch()

        async def send(request, response):
            while True:
                try:
                    return await client.call(request, response)
                except TerretError as error:
                    if not error.kind.retryable:
                        raise

        workspace = await send(RegisterWorkspaceRequest(path=str(folder)), Workspace)
        mode = dice.choice([MODE_ASK, MODE_ACCEPT_ALL])
        run = await send(StartRunRequest(prompt=f"Task {number}", workspace_id=workspace.workspace_id, mode=mode), Run)
        seen, steered = [], None
        async for event in client.watch(run.run_id):
            seen += [event] * bool(event.seq)
            if event.HasField("approval_requested"):
                with suppress(TerretError):
                    await send(ApproveRequest(approval_id=event.approval_requested.approval_id), Approval)
            elif event.HasField("tool_called") and not steered and number % 3 == 0:
                steered = await send(StartRunRequest(prompt="Be careful.", session_id=run.session_id), Run)
        stored = list((await send(ReadLogRequest(run_id=run.run_id), ReadLogResponse)).events)
        self._check(seen, stored, (folder / "effects").read_text().split(), steered)
        if steered and not steered.steered:
            # The run had just ended, so the message began another.
            later = [event async for event in client.watch(steered.run_id)]
            assert later[0].run_started.prompt == "Be careful."

    def _check(self, seen, stored, effects, steered):
        def of(kind):
            return [getattr(event, kind) for event in stored if event.HasField(kind)]

        assert seen == stored, "the watcher's events differ from the log"
        assert [event.seq for event in stored] == list(range(1, len(stored) + 1))
        assert len(of("run_started")) == len(of("run_finished")) == 1
        assert len(of("steered")) == bool(steered and steered.steered), "an acknowledged message is lost or doubled"
        results = {result.call_id: result.status for result in of("tool_finished")}
        assert [c.call_id for c in of("tool_called")] == [result.call_id for result in of("tool_finished")]
        assert len(effects) == len(set(effects)), "a side effect was repeated"
        finished = stored[-1].run_finished
        for called in of("tool_called"):
            status = results[called.call_id]
            if called.name == "shell" and status != pb.TOOL_STATUS_UNKNOWN:
                assert (called.call_id in effects) == (status == pb.TOOL_STATUS_OK)
                assert status == pb.TOOL_STATUS_OK or finished.error, of("tool_finished")
        assert set(effects) <= set(results)
        assert finished.status == pb.RUN_STATUS_COMPLETED or "recovery cap" in finished.error, finished.error
        self.tally.outcomes["completed" if not finished.error else "stopped by the recovery cap"] += 1
        self.tally.recoveries += sum("worker stopped" in notice.text for notice in of("notice"))
        self.tally.unknown_calls += list(results.values()).count(pb.TOOL_STATUS_UNKNOWN)
        self.tally.effects += len(effects)


async def _freeze(processes, seconds):
    def tell(number):
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.send_signal(number)

    tell(signal.SIGSTOP)
    try:
        await asyncio.sleep(seconds)
    finally:
        tell(signal.SIGCONT)
