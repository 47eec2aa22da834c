"""Does the tasks of one probe that have no result yet, and stores each result."""

import asyncio
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Sequence

from terret.foundation.db import Pool, through_outages
from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.probes import store
from terret.scientia_atlas.probes.lab import Lab
from terret.scientia_atlas.probes.plan import Planned
from terret.scientia_atlas.probes.suite import PRIVATE
from terret.scientia_atlas.probes.task import Task, Unscored
from terret.v1.probes_pb2 import ProbeTaskResult

# After this many of a probe's tasks in a row have met an error, its other tasks are not tried. Once that many probes
# have, with no answer in between, the endpoint is taken to be down.
_ERRORS_IN_A_ROW = 6
_TELL_SECONDS = 1
# These may be published, so they do not have the error's own words, which can name an address.
_WHY = {
    Kind.OVER_BUDGET: "A budget had no room for it.",
    Kind.PROVIDER: "The provider failed.",
    Kind.CONTEXT_FULL: "It does not fit the model's context.",
    Kind.UNAVAILABLE: "A part of Terret was down.",
}


class Job:
    def __init__(self, pool: Pool, lab: Lab, holder: str, tell: Callable[[], Awaitable[None]]) -> None:
        self._pool, self._lab, self._holder, self._tell = pool, lab, holder, tell
        self._run = lab.run
        # The latest errors in a row: by probe, and the probes that they were in since any task had an answer.
        self._errors: Counter[str] = Counter()
        self._failing: set[str] = set()
        self._given_up: dict[str, str] = {}
        self._down = ""
        self._noted: set[tuple[str, str]] = set()

    async def do(self, tasks: Sequence[Planned], done: Collection[int]) -> bool:
        """False where the probe was stopped or taken over."""
        waiting = [place for place in reversed(_interleaved(tasks)) if place not in done]
        running: dict[asyncio.Task[ProbeTaskResult], int] = {}
        told_at = time.monotonic()
        try:
            while waiting or running:
                while waiting and len(running) < self._lab.width:
                    place = waiting.pop()
                    running[asyncio.create_task(self._attempt(tasks[place]))] = place
                ended, _ = await asyncio.wait(running, return_when=asyncio.FIRST_COMPLETED)
                if not await self._keep({running.pop(task): task.result() for task in ended}):
                    return False
                if time.monotonic() > told_at + _TELL_SECONDS:
                    told_at = time.monotonic()
                    await self._tell()
            return True
        finally:
            for task in running:
                task.cancel()
            await asyncio.gather(*running, return_exceptions=True)

    async def _keep(self, done: dict[int, ProbeTaskResult]) -> bool:
        run = self._run
        spent = run.cost_usd + self._lab.spent_usd
        return await through_outages(
            lambda: store.keep(self._pool, run.probe_id, self._holder, done, list(run.notes), spent)
        )

    async def _attempt(self, planned: Planned) -> ProbeTaskResult:
        name = planned.name
        task = Task(self._lab, name, planned.probe, planned.number)
        if why := self._down or self._given_up.get(name):
            task.result.detail = f"Not tried. {why}"
            return task.result
        try:
            await planned.do(task)
        except Unscored as reason:
            why = str(reason)
            self._note(name, why, f"{name}: {why}")
        except TerretError as error:
            why = self._met(name, error)
        else:
            self._errors[name] = 0
            self._failing.clear()
            return task.result
        task.result.ClearField("score")
        task.result.detail = why
        return task.result

    def _met(self, name: str, error: TerretError) -> str:
        why = _WHY.get(error.kind, "Terret could not run it.")
        if error.kind is Kind.OVER_BUDGET and "this run's budget" in error.message:
            self._note("", why, "It reached its cap, or budget.run_usd, so some tasks were left out.")
        elif name == PRIVATE and error.kind in (Kind.PROVIDER, Kind.CONTEXT_FULL):
            # A provider's error may quote the prompt.
            self._note(name, why, f"{name}: {why}")
        else:
            self._note(name if error.kind is Kind.CONTEXT_FULL else "", why, error.message)
        self._errors[name] += 1
        if self._errors[name] >= _ERRORS_IN_A_ROW or error.kind in (Kind.CONFLICT, Kind.FORBIDDEN, Kind.NOT_FOUND):
            self._given_up[name] = why
        if error.kind in (Kind.PROVIDER, Kind.UNAVAILABLE):
            self._failing.add(name)
            if len(self._failing) >= _ERRORS_IN_A_ROW:
                self._down = why
        return why

    def _note(self, name: str, why: str, text: str) -> None:
        """One for each cause."""
        if (name, why) not in self._noted and text not in self._run.notes:
            self._run.notes.append(text)
        self._noted.add((name, why))


def _interleaved(tasks: Sequence[Planned]) -> list[int]:
    """The places, so that all probes advance together and one that is cut short has some samples of each."""
    counts = Counter(task.name for task in tasks)
    seen: Counter[str] = Counter()
    shares = []
    for task in tasks:
        shares.append(seen[task.name] / counts[task.name])
        seen[task.name] += 1
    return sorted(range(len(tasks)), key=shares.__getitem__)
