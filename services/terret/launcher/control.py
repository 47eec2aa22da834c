"""Brings this home's stack up and down."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import IO

import psutil

from terret.foundation import paths
from terret.foundation.backups import refuse_half_restored
from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings import Settings, load_settings, settings_path
from terret.launcher import local, logs, postgres, processes, programs, state
from terret.launcher.embedder import ensure_embedder
from terret.launcher.nats_server import ensure_nats_server
from terret.launcher.progress import say
from terret.launcher.servers import server_problem

_STOP_SECONDS = 20


async def start(*, detach: bool, offer_key: Callable[[], Awaitable[bool]]) -> state.State:
    """Returns the running stack. Without `detach`, this process becomes the supervisor unless there is one already."""
    waited = 0
    while not (lock := state.take_lock()):
        if running := state.read_state():
            return running
        if (waited := waited + 1) == 20:
            say("Waiting for another command, which is starting or stopping Terret.")
        await asyncio.sleep(0.1)
    with lock:
        refuse_half_restored()
        processes.kill_recorded()
        settings = load_settings()
        await check_own_servers(settings)
        orders: dict[str, object] = {
            "local_model": await local.prepare(settings, offer_key),
            "postgres_prefix": await _prepare_servers(settings),
        }
        await programs.ensure_tools()
        await ensure_embedder()
        # The supervisor and its children do not run in this folder.
        os.environ["TERRET_WORKSPACE_ROOT"] = str(paths.workspace_root())
        os.environ.update(TERRET_HOME=str(paths.home()), TERRET_CACHE=str(paths.cache()))
        if "TERRET_CONFIG" in os.environ:
            os.environ["TERRET_CONFIG"] = str(settings_path())
        if not detach:
            os.set_inheritable(lock.fileno(), True)
            os.execv(sys.executable, _supervisor_command(orders, None))
        return await _start_detached(orders, lock)


async def check_own_servers(settings: Settings) -> None:
    """And the certificate: what the settings name, and Terret does not make."""
    if settings.gateway.tls_cert_file:
        from terret.foundation.certificate import Certificate

        Certificate(settings.gateway)
    urls = settings.servers.model_dump(exclude_none=True)
    api_key_env = urls.pop("qdrant_api_key_env", None)
    problems = await asyncio.gather(*(server_problem(key, url, api_key_env) for key, url in urls.items()))
    if lines := "".join(
        f"\n  servers.{key}: {problem}." for key, problem in zip(urls, problems, strict=True) if problem
    ):
        raise TerretError(
            Kind.UNAVAILABLE, f"Correct these in {settings_path()}, or remove them to use Terret's own servers:{lines}"
        )


async def _prepare_servers(settings: Settings) -> list[str]:
    if not settings.servers.redis_url:
        await programs.ensure(programs.VALKEY)
    if not settings.servers.nats_url:
        await ensure_nats_server()
    if settings.servers.postgres_url:
        return []
    await programs.ensure(programs.POSTGRES)
    return await postgres.prepare()


def _supervisor_command(orders: dict[str, object], report_fd: int | None) -> list[str]:
    return [sys.executable, "-P", "-m", "terret.launcher", json.dumps(orders | {"report_fd": report_fd})]


async def _start_detached(orders: dict[str, object], lock: IO[bytes]) -> state.State:
    """The supervisor writes what went wrong to a pipe, or just closes it once the stack is ready."""
    reading, writing = os.pipe()
    with open(writing, "wb"), open(logs.open_log("supervisor"), "ab") as log:  # noqa: ASYNC230
        # Not an asyncio subprocess, which would be killed when the loop closes.
        supervisor = subprocess.Popen(  # noqa: ASYNC220
            _supervisor_command(orders, writing),
            cwd=paths.home(),
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=(lock.fileno(), writing),
            start_new_session=True,
        )
    lock.close()
    try:
        problem = await _read_to_end(reading)
        if not problem and (running := state.read_state()):
            return running
        raise TerretError(Kind.UNAVAILABLE, problem or "Terret stopped while starting. See `terret logs supervisor`.")
    except BaseException:
        supervisor.terminate()
        await asyncio.to_thread(supervisor.wait)
        raise


async def _read_to_end(fd: int) -> str:
    reader = asyncio.StreamReader()
    await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(fd, "rb")
    )
    return (await reader.read()).decode()


async def stop() -> bool:
    """Returns once every process has gone, with whether a stack was running or starting."""
    told: dict[int, psutil.Process] = {}
    deadline = time.monotonic() + _STOP_SECONDS
    while state.lock_is_held():
        # While a stack starts, the lock passes from the command to the supervisor.
        if (pid := state.lock_holder()) and pid not in told:
            with suppress(psutil.NoSuchProcess):
                told[pid] = psutil.Process(pid)
                told[pid].terminate()
                told[pid].resume()
        if time.monotonic() > deadline + _STOP_SECONDS:
            raise TerretError(Kind.CONFLICT, f"Terret did not stop: a process still holds {state.run_path('lock')}.")
        if time.monotonic() > deadline:
            processes.kill([member for process in told.values() for member in processes.family(process)])
        await asyncio.sleep(0.03)
    if state.run_path("processes.json").exists() and (lock := state.take_lock()):
        with lock:
            processes.kill_recorded()
            state.withdraw()
    return bool(told)


async def serve_pulled_model(preferred_model: str) -> None:
    """Returns once a running stack offers the managed Ollama's models, and prefers this one if it is given."""

    def serves(running: state.State) -> bool:
        has_ollama = any(server.name == "ollama" for server in running.servers)
        return has_ollama and preferred_model in ("", running.local_model)

    # A stack that is starting may have made its plan before the model came.
    while state.lock_is_held() and not state.read_state():  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    if not (before := state.read_state()) or serves(before):
        return
    os.kill(before.pid, signal.SIGUSR1)
    router = next(service for service in before.services if service.name == "router")
    deadline = time.monotonic() + 60
    while running := state.read_state():
        if serves(running) and router not in running.services and all(each.ready for each in running.services):
            return
        if time.monotonic() > deadline:
            raise TerretError(
                Kind.UNAVAILABLE, "The model is stored, but Terret does not serve it. Run `terret doctor`."
            )
        await asyncio.sleep(0.05)
