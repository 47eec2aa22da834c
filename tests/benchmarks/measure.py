"""What the benchmarks share."""

import asyncio
import statistics

import psutil

IDLE_SECONDS = 30


def report(name, values, unit, target=None):
    spread = f" (from {min(values):.2f} to {max(values):.2f}, {len(values)} tries)" if len(values) > 1 else ""
    print(f"{name}: {statistics.median(values):.2f} {unit}{spread}{f'; target {target}' if target else ''}", flush=True)


def root(stack):
    """The process that all the others descend from."""
    return psutil.Process(stack.status()["pid"])


def families(stack):
    """Each member of the stack, with the processes that it started."""
    status = stack.status()
    supervisor = psutil.Process(status["pid"])
    # It is two processes, and the services and servers are the second's children.
    found = [("supervisor", [supervisor, *supervisor.children()])]
    for entry in status["services"] + status["servers"]:
        process = psutil.Process(entry["pid"])
        found.append((entry["name"], [process, *process.children(recursive=True)]))
    return found


def cpu_seconds(process):
    """What a process and all its descendants have used, those that have ended too."""
    return sum(sum(each.cpu_times()[:4]) for each in [process, *process.children(recursive=True)])


async def idle_cpu(stack):
    """The percentage of a core that each member uses when left alone."""

    def used():
        return {p: sum(p.cpu_times()[:2]) for _, family in members for p in family if p.is_running()}

    await asyncio.sleep(5)
    members = families(stack)
    before = used()
    await asyncio.sleep(IDLE_SECONDS)
    spent = {process: seconds - before[process] for process, seconds in used().items()}
    return [(name, sum(spent.get(p, 0) for p in family) / IDLE_SECONDS * 100) for name, family in members]
