"""The supervisor's entry point. `terret up` runs it once everything is installed.

A process that is killed outright cannot tidy up, so there are two: a parent that only waits, and a child that does the
work. Whichever outlives the other ends everything below it. Both hold the stack's lock until then.
"""

import asyncio
import json
import os
import signal
import sys
from contextlib import suppress
from typing import Any

from terret.foundation.errors import TerretError
from terret.launcher import processes, state

# Under nohup, a hang-up is meant to be ignored.
_STOP_SIGNALS = {signal.SIGTERM, signal.SIGINT} | (
    set() if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN else {signal.SIGHUP}
)
_SIGNALS = {*_STOP_SIGNALS, signal.SIGUSR1}


def main(orders: dict[str, Any]) -> int:
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    state.announce_holder()
    # The child sees this pipe close when the parent dies.
    parent_alive, held_open = os.pipe()
    parent = os.getpid()
    child = os.fork()
    processes.adopt_orphans()
    try:
        if child:
            if orders["report_fd"] is not None:
                os.close(orders["report_fd"])
            return _wait_for(child)
        os.close(held_open)
        return asyncio.run(_supervise(orders, parent, parent_alive))
    finally:
        state.withdraw()
        processes.kill_descendants()
        processes.kill_recorded()


def _wait_for(child: int) -> int:
    for number in _SIGNALS:
        signal.signal(number, lambda received, _frame: os.kill(child, received))
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    _, status = os.waitpid(child, 0)
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    return 1 if status else 0


async def _supervise(orders: dict[str, Any], parent: int, parent_alive: int) -> int:
    # Imported after the fork, which keeps the parent small.
    from terret.foundation.settings import load_settings
    from terret.launcher.plan import Plan
    from terret.launcher.ports import Ports
    from terret.launcher.progress import say
    from terret.launcher.supervisor import Supervisor, note

    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    assert task

    def stop() -> None:
        loop.remove_reader(parent_alive)
        if not stopping.is_set():
            stopping.set()
            task.cancel()

    def report(problem: str = "") -> None:
        """Tells the `terret up --detach` that waits, or else the terminal."""
        if pipe is None:
            say(f"terret: {problem}" if problem else f"Terret is ready at {plan.url}. Ctrl-C stops it.")
        elif not pipe.closed:
            with suppress(BrokenPipeError), pipe:
                pipe.write(problem.encode(errors="replace"))

    pipe = None if orders["report_fd"] is None else os.fdopen(orders["report_fd"], "wb")
    stopping = asyncio.Event()
    loop.add_reader(parent_alive, stop)
    for number in _STOP_SIGNALS:
        loop.add_signal_handler(number, stop)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
    try:
        with Ports() as ports:
            plan = Plan(load_settings(), ports, orders["postgres_prefix"])
            await Supervisor(plan, parent, orders["local_model"]).run(report)
    except TerretError as error:
        note("cannot run", "error", error=error.message)
        report(error.message)
        return 1
    except asyncio.CancelledError:
        pass
    finally:
        signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    return 0


if __name__ == "__main__":
    sys.exit(main(json.loads(sys.argv[1])))
