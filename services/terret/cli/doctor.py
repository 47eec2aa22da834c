"""Looks for what is missing or misconfigured. It installs and starts nothing."""

import asyncio
import os
import shutil
import sys
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal

import grpc
from grpc_health.v1.health_pb2 import HealthCheckRequest, HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import HealthStub

from terret.cli.models import model_problems
from terret.client import Client
from terret.foundation import paths, wiring
from terret.foundation.certificate import Certificate
from terret.foundation.errors import TerretError
from terret.foundation.keys import find_key, find_providers
from terret.foundation.logins import LOCAL, team_url
from terret.foundation.sandbox_probe import sandbox_problem
from terret.foundation.settings import Settings, load_settings, settings_path
from terret.launcher import local, programs
from terret.launcher.ports import Ports
from terret.launcher.servers import server_problem
from terret.launcher.state import (
    Process,
    State,
    has_added_providers,
    read_secrets,
    read_state,
    settings_digest,
)
from terret.v1.catalog_pb2 import ListModelsRequest, ListModelsResponse
from terret.v1.identity_pb2 import GetIdentityRequest

_RENEW_WITHIN = timedelta(days=14)
_LOW_DISK_BYTES = 500_000_000
_SERVERS = {
    "postgres_url": (programs.POSTGRES, wiring.POSTGRES_URL),
    "redis_url": (programs.VALKEY, wiring.REDIS_URL),
    "nats_url": (programs.NATS, wiring.NATS_URL),
}


@dataclass(frozen=True)
class Finding:
    verdict: Literal["ok", "note", "PROBLEM"]
    subject: str
    text: str


def _judge(subject: str, problem: str, otherwise: str) -> Finding:
    return Finding("PROBLEM", subject, problem) if problem else Finding("ok", subject, otherwise)


async def examine() -> list[Finding]:
    """Someone who uses only a team's server needs nothing on this machine."""
    if not (url := team_url()):
        return await _this_machine()
    try:
        async with Client() as client:
            server = Finding("ok", "server", f"{url} knows you as {(await client.call(GetIdentityRequest())).user}")
    except TerretError as error:
        server = Finding("PROBLEM", "server", f"{url}: {error.message}")
    if read_state():
        return [server, *await _this_machine()]
    return [server, Finding("note", "this machine", f"not examined. `TERRET_URL={LOCAL} terret doctor` does that.")]


async def _this_machine() -> list[Finding]:
    findings = [*_folders(), *_programs(programs.RIPGREP, programs.GIT), await _sandbox()]
    try:
        settings = load_settings()
    except TerretError as error:
        still = "\nThe running stack keeps its earlier settings until this is put right." if read_state() else ""
        return [*findings, Finding("PROBLEM", "settings", error.message + still)]
    findings.append(Finding("ok", "settings", str(settings_path()) if settings_path().exists() else "the defaults"))
    findings += _certificate(settings)
    running = read_state()
    findings += [finding async for finding in _servers(settings, running)]
    return findings + [finding async for finding in (_running(running) if running else _stopped(settings))]


def _folders() -> Iterator[Finding]:
    for variable, folder in ("TERRET_HOME", paths.home()), ("TERRET_CACHE", paths.cache()):
        nearest = next(each for each in (folder, *folder.parents) if os.path.exists(each))
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            yield Finding("PROBLEM", variable, f"{folder} cannot be written. Set {variable} to a folder of your own.")
        elif (free := shutil.disk_usage(nearest).free) < _LOW_DISK_BYTES:
            yield Finding("PROBLEM", variable, f"{folder} has only {free / 1e6:.0f} MB free. Make room on its disk.")
        else:
            yield Finding("ok", variable, str(folder))


def _certificate(settings: Settings) -> Iterator[Finding]:
    if settings.gateway.tls_cert_file:
        try:
            expires = Certificate(settings.gateway).current().expires
        except TerretError as error:
            yield Finding("PROBLEM", "TLS", error.message)
        else:
            soon = expires - datetime.now(UTC) < _RENEW_WITHIN
            yield Finding("note" if soon else "ok", "TLS", f"the certificate lasts until {expires:%Y-%m-%d}")


def _programs(*needed: programs.Program) -> Iterator[Finding]:
    for program in needed:
        if path := programs.find(program):
            yield Finding("ok", program.command, str(path))
        else:
            yield Finding("note", program.command, "not installed yet. `terret up` installs it.")


async def _sandbox() -> Finding:
    # Like agent-runtime, this prefers the copy that Terret installed.
    bwrap = shutil.which("bwrap", path=programs.tools_folder()) or shutil.which("bwrap")
    if not bwrap and sys.platform == "linux" and not programs.bubblewrap_failed():
        return Finding("note", "sandbox", "bubblewrap is not installed yet. `terret up` installs it.")
    problem = await sandbox_problem(bwrap)
    return _judge("sandbox", problem and f"there is none, so every shell command asks first. {problem}", str(bwrap))


async def _servers(settings: Settings, running: State | None) -> AsyncIterator[Finding]:
    for key, (program, variable) in _SERVERS.items():
        name = key.removesuffix("_url")
        if url := getattr(settings.servers, key):
            problem = await server_problem(key, url)
            yield _judge(f"servers.{key}", problem and f"{problem}. Correct the URL, or remove it.", "answers")
        elif running:
            problem = await server_problem(key, read_secrets()[variable])
            yield _judge(name, problem and f"{problem}. See `terret logs {name}`.", "answers")
        else:
            for finding in _programs(program):
                yield finding
    if url := settings.servers.qdrant_url:
        problem = await server_problem("qdrant_url", url, settings.servers.qdrant_api_key_env)
        yield _judge("servers.qdrant_url", problem and f"{problem}. Correct the setting, or remove it.", "answers")


async def _stopped(settings: Settings) -> AsyncIterator[Finding]:
    yield Finding("note", "stack", "not running. `terret up --detach` starts it.")
    with Ports() as ports:
        for key in settings.gateway.model_fields_set & {"port", "grpc_port"}:
            try:
                ports.reserve(getattr(settings.gateway, key), f"gateway.{key}", settings.gateway.listen)
            except TerretError as error:
                yield Finding("PROBLEM", "settings", error.message)
    configured = settings.providers or settings.local.model
    providers = settings.providers if configured else await find_providers(settings.privacy.local_only)
    for provider in providers:
        missing = provider.api_key_env and provider.needs_key and not find_key(provider.api_key_env)
        problem = f"{provider.api_key_env} is not set. Export it before `terret up`." if missing else ""
        yield _judge(f"provider {provider.name}", problem, "known; it is tried once the stack is up")
    if has_added_providers():
        yield Finding("ok", "added providers", "known; they are tried once the stack is up")
    if model := settings.local.model or (not providers and local.read_choice().model):
        yield Finding("ok", "local model", model)
    elif not providers and not has_added_providers():
        yield Finding("note", "models", "none yet. `terret key` stores an API key; `terret up` gets a local model.")


async def _running(running: State) -> AsyncIterator[Finding]:
    yield Finding("ok", "stack", f"running at {running.url}")
    if running.settings_digest != settings_digest():
        yield Finding("PROBLEM", "settings", "changed since the stack started. `terret restart` applies them.")
    for server in running.servers:
        if not server.ready:
            yield Finding("PROBLEM", server.name, f"is restarting. See `terret logs {server.name}`.")
    sick = False
    for service in running.services:
        problem = await _health_problem(service)
        sick = sick or bool(problem)
        restarts = f" (restarts: {service.restarts})" if service.restarts else ""
        yield _judge(service.name, problem and f"{problem}. See `terret logs {service.name}`.", f"healthy{restarts}")
    if not sick:
        for finding in await _models():
            yield finding


async def _health_problem(service: Process) -> str:
    if service.name == "gateway":
        # Its gRPC port may have TLS, for a name other than its address.
        try:
            async with asyncio.timeout(5), Client(LOCAL) as client:
                await client.send("GET", "/healthz")
        except (TerretError, TimeoutError) as error:
            return "cannot reach its database" if "database" in str(error) else "does not answer"
        return ""
    async with grpc.aio.insecure_channel(service.address, options=[("grpc.enable_http_proxy", 0)]) as channel:
        try:
            reply = await HealthStub(channel).Check(HealthCheckRequest(), timeout=3)
        except grpc.aio.AioRpcError:
            return "does not answer"
    return "" if reply.status == HealthCheckResponse.SERVING else "cannot reach its database"


async def _models() -> list[Finding]:
    try:
        async with Client(LOCAL) as client:
            catalog = await client.call(ListModelsRequest(), ListModelsResponse)
    except TerretError as error:
        return [Finding("PROBLEM", "models", error.message)]
    findings = [Finding("PROBLEM", f"provider {each.provider}", each.problem) for each in catalog.problems]
    findings += [Finding("PROBLEM", "settings", warning) for warning in catalog.warnings]
    findings += [Finding("PROBLEM", subject, problem) for subject, problem in model_problems(catalog)]
    scope = " under privacy.local_only" if catalog.local_only else ""
    if not (usable := sum(not model.problem for model in catalog.models)):
        fix = "See `terret models add`, `terret key` and `terret models pull`."
        fix = "Allow one in policy.allowed_models." if catalog.barred else fix
        return [*findings, Finding("PROBLEM", "models", f"none can be used{scope}. {fix}")]
    findings.append(Finding("ok", "models", f"{usable:,} can be used{scope}"))
    if all(model.warning for model in catalog.models):
        findings.append(Finding("note", catalog.models[0].name, catalog.models[0].warning))
    return findings
