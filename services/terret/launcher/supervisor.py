"""Starts the stack's processes, restarts any that dies, and stops them all.

A member comes back on the same address, and waits longer each time that it dies before it is ready. One that fails
three times during a start, or is not ready in time, fails the start with its own error.
"""

import asyncio
import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import UTC, datetime

import psutil

from terret.foundation import paths, wiring
from terret.foundation.errors import Kind, TerretError
from terret.launcher import local, logs, processes, state
from terret.launcher.plan import Member, Plan
from terret.launcher.ports import host_and_port, is_listening

_START_ATTEMPTS = 3
_READY_SECONDS = 120
_DRAIN_SECONDS = 3
_STOP_SECONDS = 4
_FIRST_DELAY = 0.1
_LONGEST_DELAY = 15
_LONGEST_DELAY_ONCE_READY = 1
# A process that lived this long was not failing in a loop.
_STEADY_SECONDS = 10
_KEPT_OUTPUT_BYTES = 64 * 1024


def note(event: str, level: str = "info", **fields: object) -> None:
    entry = {"event": event, **fields, "level": level, "timestamp": datetime.now(UTC).isoformat()}
    logs.append("supervisor", json.dumps(entry | {"service": "supervisor"}).encode() + b"\n")


class Child:
    """One life of a member."""

    def __init__(self, member: Member) -> None:
        self.member = member
        self.exited = asyncio.Event()
        self.output = b""
        self.too_slow = False
        member.before_start()
        try:
            self.process = subprocess.Popen(
                member.command,
                env=member.environment,
                cwd=paths.home(),
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                # Ctrl-C must reach the supervisor alone, which stops the rest in order.
                start_new_session=True,
                preexec_fn=processes.die_with_parent(member.stop_signal),
            )
        except OSError as error:
            raise TerretError(Kind.UNAVAILABLE, f"{member.name} cannot be started: {error}") from None
        assert self.process.stdin and self.process.stdout
        with suppress(BrokenPipeError), self.process.stdin:
            self.process.stdin.write(member.input)
        self._pipe = self.process.stdout
        os.set_blocking(self._pipe.fileno(), False)
        asyncio.get_running_loop().add_reader(self._pipe, self._read)

    def _read(self) -> None:
        with suppress(BlockingIOError):
            if data := os.read(self._pipe.fileno(), _KEPT_OUTPUT_BYTES):
                logs.append(self.member.name, data)
                self.output = (self.output + data)[-_KEPT_OUTPUT_BYTES:]
            else:
                asyncio.get_running_loop().remove_reader(self._pipe)

    def on_exit(self, code: int) -> None:
        self.process.returncode = code
        self._read()
        asyncio.get_running_loop().remove_reader(self._pipe)
        self._pipe.close()
        self.exited.set()

    def send(self, number: signal.Signals) -> None:
        # Until it is reaped, its pid cannot be anyone else's.
        if not self.exited.is_set():
            os.kill(self.process.pid, number)

    async def becomes_ready(self) -> bool:
        """Returns False only once the process has gone."""
        deadline = time.monotonic() + _READY_SECONDS
        while not self.exited.is_set():
            if self.member.is_ready() and is_listening(self.member.port, self.member.host):
                return True
            if time.monotonic() > deadline:
                self.too_slow = True
                await self.stop()
            await asyncio.sleep(0.03)
        return False

    async def stop(self) -> None:
        # The first signal lets a service drain, and the second cuts that short.
        for seconds in _DRAIN_SECONDS, _STOP_SECONDS:
            self.send(self.member.stop_signal)
            self.send(signal.SIGCONT)
            with suppress(TimeoutError):
                await asyncio.wait_for(self.exited.wait(), seconds)
        self.send(signal.SIGKILL)
        await self.exited.wait()


class Supervisor:
    def __init__(self, plan: Plan, pid: int, local_model: str | None) -> None:
        self._plan = plan
        self._pid = pid
        self._local_model = local_model or ""
        self._digest = state.settings_digest()
        self._services = plan.services()
        # By port, since replicas share a name.
        self._children: dict[int, Child] = {}
        self._status: dict[int, state.Process] = {}
        self._changed = asyncio.Event()
        self._model_pulled = asyncio.Event()
        self._serving = False
        if local_model is not None:
            plan.use_ollama(local_model)

    async def run(self, on_ready: Callable[[], None]) -> None:
        """Runs until it is cancelled. Raises if a member cannot be started in the first place."""
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGCHLD, self._reap)
        loop.add_signal_handler(signal.SIGUSR1, self._model_pulled.set)
        try:
            async with asyncio.TaskGroup() as self._tasks:
                await self._start(self._plan.servers)
                await self._start(self._services)
                state.write_secrets(self._plan.wiring)
                self._serving = True
                self._publish()
                note("ready", url=self._plan.url)
                on_ready()
                while await self._model_pulled.wait():
                    self._model_pulled.clear()
                    try:
                        await self._serve_pulled_model()
                    except TerretError as error:
                        note("cannot serve the pulled model", "error", error=error.message)
        except* TerretError as failures:
            raise failures.exceptions[0] from None
        finally:
            self._serving = False
            state.withdraw()
            # Services go first, while they can still write their last records.
            await self._stop(service.port for service in self._services)
            await asyncio.gather(self._stop(self._children), self._stop_watchdogs())
            note("stopped")

    async def _start(self, members: list[Member]) -> None:
        for member in members:
            self._tasks.create_task(self._keep(member))
        await self._until(lambda: all(member.port in self._status for member in members))

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            self._changed.clear()
            await self._changed.wait()

    async def _stop(self, ports: Iterable[int]) -> None:
        await asyncio.gather(*(self._children[port].stop() for port in ports if port in self._children))

    async def _stop_watchdogs(self) -> None:
        """Each ends its command, and checks the workspace after it. What is left then is killed."""
        deadline = time.monotonic() + _STOP_SECONDS
        while time.monotonic() < deadline and (
            left := list(filter(processes.is_watchdog, psutil.Process().children()))
        ):
            for process in left:
                with suppress(psutil.Error):
                    process.terminate()
            await asyncio.sleep(0.03)

    async def _keep(self, member: Member) -> None:
        name, port, address = member.name, member.port, host_and_port(member.host, member.port)
        restarts, delay = 0, _FIRST_DELAY
        while True:
            began, too_slow, longest = time.monotonic(), False, _LONGEST_DELAY
            try:
                fresh = self._plan.service(name, port) if name in wiring.SERVICES else member
                child = self._children[port] = Child(fresh)
            except TerretError as error:
                cause = error.message
            else:
                with suppress(OSError):
                    processes.record(self._living())
                if await child.becomes_ready():
                    longest = _LONGEST_DELAY_ONCE_READY
                    self._report(port, state.Process(name, child.process.pid, address, True, restarts))
                    await child.exited.wait()
                    self._report(port, state.Process(name, child.process.pid, address, False, restarts))
                cause = logs.last_words(child.output) or f"It exited with status {child.process.returncode}."
                if too_slow := child.too_slow:
                    cause = f"it was not ready after {_READY_SECONDS} s.\n{cause}"
                note("exited", "warning", name=name, status=child.process.returncode)
            restarts += 1
            # `terret down` finds a stack through its home, so nothing could stop this one any more.
            if not state.lock_is_held():
                raise TerretError(Kind.NOT_FOUND, f"{paths.home()} has been removed.")
            if not self._serving and (too_slow or restarts >= _START_ATTEMPTS):
                raise TerretError(Kind.UNAVAILABLE, f"{name} could not start: {cause}\nSee `terret logs {name}`.")
            delay = _FIRST_DELAY if time.monotonic() - began > _STEADY_SECONDS else min(delay * 2, longest)
            await asyncio.sleep(delay)

    async def _serve_pulled_model(self) -> None:
        """Starts Ollama if need be, and a router that knows of it. The rest of the stack carries on."""
        preferred = local.read_choice().preferred_model
        self._plan.use_ollama(preferred)
        await self._start([server for server in self._plan.servers if server.port not in self._children])
        router = self._children[port := self._port_of("router")]
        await router.stop()
        await self._until(lambda: self._status[port].ready and self._status[port].pid != router.process.pid)
        self._local_model = preferred or self._local_model
        self._publish()

    def _port_of(self, service: str) -> int:
        return next(member.port for member in self._services if member.name == service)

    def _living(self) -> list[int]:
        return [child.process.pid for child in self._children.values() if not child.exited.is_set()]

    def _reap(self) -> None:
        """Collects every dead child, adopted ones included."""
        with suppress(ChildProcessError):
            while (dead := os.waitpid(-1, os.WNOHANG))[0]:
                for child in self._children.values():
                    if child.process.pid == dead[0] and not child.exited.is_set():
                        child.on_exit(os.waitstatus_to_exitcode(dead[1]))
        self._kill_orphans()

    def _kill_orphans(self) -> None:
        """A dead member may leave Postgres backends, a model runner or a tool's command behind."""
        for process in psutil.Process().children():
            if process.pid not in self._living() and not processes.is_watchdog(process):
                processes.kill(processes.family(process))

    def _report(self, port: int, process: state.Process) -> None:
        self._status[port] = process
        self._changed.set()
        if self._serving:
            # A full disk is no reason to stop supervising.
            with suppress(OSError):
                self._publish()

    def _publish(self) -> None:
        state.write_state(
            state.State(
                url=self._plan.url,
                direct_url=self._plan.direct_url,
                grpc=self._status[self._port_of("gateway")].address,
                pid=self._pid,
                services=[self._status[each.port] for each in self._services],
                servers=[self._status[each.port] for each in self._plan.servers if each.port in self._status],
                local_model=self._local_model,
                settings_digest=self._digest,
            )
        )
