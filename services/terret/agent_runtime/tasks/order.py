"""Decides which tasks start now, and says of each other one what it waits for.

The user with the fewest tasks under way goes next, and of equals the one who has waited longest. Tasks that wait for a
person do not count towards the server's limit. A user's go by priority and age, after any that has had an agent. A free
agent whose last task shared files comes first, unless it mostly fails, and then the most reliable.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from terret.agent_runtime.tasks.files import Taken
from terret.foundation.settings.runs import Tasks


@dataclass(frozen=True)
class Entry:
    """An unfinished task."""

    id: str
    owner: str
    workspace_id: str
    status: str = "queued"
    priority: int = 0
    # In seconds since 1970.
    created: float = 0
    files: Sequence[str] = ()
    # It has had an agent, so there is work that ages while it waits.
    begun: bool = False
    needs_person: bool = False
    # The status of each task that it depends on and that has not completed, or "deleted".
    unmet: Mapping[str, str] = field(default_factory=dict)
    # Why it cannot start although its turn has come.
    kept: str = ""


@dataclass
class Order:
    start: list[Entry] = field(default_factory=list)
    # The status and reason of each task that does not start.
    waits: dict[str, tuple[str, str]] = field(default_factory=dict)


_DEAD = {"failed": "failed", "cancelled": "was cancelled", "deleted": "was deleted before it completed"}


def order(entries: Sequence[Entry], served: Mapping[str, float], limits: Tasks) -> Order:
    """`served` says when each user last had a task started."""
    found = Order()
    under_way = [entry for entry in entries if entry.status in ("running", "checking")]
    waiting = [entry for entry in entries if entry.status in ("queued", "blocked")]
    taken: dict[str, Taken] = defaultdict(Taken)
    for entry in under_way:
        taken[entry.workspace_id].add(entry.id, entry.files)
    for task_id, reason in _blocked(waiting):
        found.waits[task_id] = "blocked", reason

    ready: dict[str, deque[Entry]] = defaultdict(deque)
    for entry in sorted(waiting, key=lambda e: (not e.begun, e.created - e.priority * limits.aging_seconds, e.id)):
        if entry.id in found.waits:
            continue
        if entry.unmet:
            more = f" and {len(entry.unmet) - 1} more" if len(entry.unmet) > 1 else ""
            found.waits[entry.id] = "queued", f"It waits for {min(entry.unmet)}{more} to complete."
            continue
        if clash := taken[entry.workspace_id].clash(entry.files):
            found.waits[entry.id] = "queued", f"It waits its turn for {clash[0]}, after {clash[1]}."
        elif entry.kept:
            found.waits[entry.id] = "queued", entry.kept
        else:
            ready[entry.owner].append(entry)
        # Even while it waits, or a stream of later tasks could keep one of its files busy for ever.
        taken[entry.workspace_id].add(entry.id, entry.files)

    busy = Counter(entry.owner for entry in under_way)
    for _ in range(limits.server_concurrency - sum(not entry.needs_person for entry in under_way)):
        if not (users := [user for user, line in ready.items() if line and busy[user] < limits.concurrency]):
            break
        user = min(users, key=lambda user: (busy[user], served.get(user, 0)))
        found.start.append(ready[user].popleft())
        busy[user] += 1
    for user, line in ready.items():
        limit = "tasks.concurrency" if busy[user] >= limits.concurrency else "tasks.server_concurrency"
        found.waits.update({entry.id: ("queued", f"It waits for a free agent ({limit}).") for entry in line})
    return found


def _blocked(waiting: Iterable[Entry]) -> Iterator[tuple[str, str]]:
    """Each task that cannot start until another is retried, with the one at the root of that."""
    dependants, causes = defaultdict(list), {}
    for entry in waiting:
        for other, status in sorted(entry.unmet.items()):
            dependants[other].append(entry.id)
            if status in _DEAD:
                causes[other] = f"It depends on {other}, which {_DEAD[status]}."
    line = deque(causes)
    while line:
        for task_id in dependants[other := line.popleft()]:
            if task_id not in causes:
                causes[task_id] = causes[other]
                line.append(task_id)
                yield task_id, causes[task_id]


@dataclass(frozen=True)
class Slot:
    agent: str
    succeeded: int = 0
    failed: int = 0
    # Its latest task shared files with this one.
    familiar: bool = False

    @property
    def reliability(self) -> float:
        return (self.succeeded + 1) / (self.succeeded + self.failed + 2)


def choose(free: Sequence[Slot], left_by: str) -> Slot:
    """Never the agent that has just given the task up, if there is another. Of equals, the first."""
    return max(free, key=lambda s: (s.agent != left_by, s.familiar and s.reliability >= 0.5, s.reliability))
