"""Commands for the local stack."""

import json
import os
import subprocess
import sys
from collections.abc import Coroutine
from dataclasses import asdict
from typing import Annotated, Any, TypeVar

import typer

from terret.cli.local_stack import explaining_file_errors, say_if_elsewhere, start, warn_of_changed_settings
from terret.foundation import paths
from terret.foundation.errors import Kind, TerretError
from terret.foundation.logins import LOCAL, stored_login
from terret.launcher.progress import printable, say
from terret.launcher.state import owner_token, read_state

T = TypeVar("T")

app = typer.Typer()


def _run(work: Coroutine[Any, Any, T]) -> T:
    import asyncio

    with explaining_file_errors():
        return asyncio.run(work)


def _sync_skills_when_ready() -> subprocess.Popen[bytes] | None:
    """In a process of its own, because this one may become the supervisor."""

    if not paths.skill_folders():
        return None
    local = os.environ | {"TERRET_URL": LOCAL}
    return subprocess.Popen([sys.executable, "-P", "-m", "terret.cli.skill_sync"], stdin=subprocess.DEVNULL, env=local)


@app.command()
def up(
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Return once it is ready, and leave it running.")
    ] = False,
) -> None:
    """Start the local stack, installing what is missing."""
    say_if_elsewhere()
    syncing = _sync_skills_when_ready()
    try:
        running = _run(start(detach=detach))
        if syncing:
            syncing.wait()
    finally:
        if syncing:
            syncing.kill()
    print(f"Terret is {'ready' if detach else 'already running'} at {running.url}")
    warn_of_changed_settings(running)


@app.command()
def down() -> None:
    """Stop the local stack and all its processes."""
    from terret.launcher import control

    say_if_elsewhere()
    print("Terret has stopped." if _run(control.stop()) else "Terret is not running.")


@app.command()
def restart() -> None:
    """Start the local stack afresh, with the present settings and environment."""
    from terret.foundation.settings import load_settings
    from terret.launcher import control

    # A mistake in the settings should not cost a working stack.
    _run(control.check_own_servers(load_settings()))
    _run(control.stop())
    up(detach=True)


@app.command()
def status(as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False) -> None:
    """Show the local stack's addresses and processes. Exits with 1 if it is not running."""

    say_if_elsewhere()
    with explaining_file_errors():
        running = read_state()
    if not running:
        raise TerretError(Kind.UNAVAILABLE, "Terret is not running. `terret up --detach` starts it.")
    warn_of_changed_settings(running)
    if as_json:
        print(json.dumps(asdict(running)))
        return
    print(f"Terret is running at {running.url} (gRPC {running.grpc}, supervisor {running.pid})")
    for each in *running.services, *running.servers:
        condition = f"pid {each.pid}" if each.ready else f"restarting; see `terret logs {each.name}`"
        print(
            f"  {each.name:14} {each.address:16} {condition}{f', restarts: {each.restarts}' if each.restarts else ''}"
        )


@app.command()
def token() -> None:
    """Print the owner's token, or yours for the server that you are logged in to."""

    with explaining_file_errors():
        login = None if os.environ.get("TERRET_URL") else stored_login()
        print(login.token if login else owner_token())


@app.command()
def key(provider: Annotated[str | None, typer.Argument(help="Such as anthropic or openai.")] = None) -> None:
    """Test and store a provider's API key. It is asked for, or read from standard input."""
    from terret.cli import first_run
    from terret.foundation.keys import KNOWN_PROVIDERS
    from terret.foundation.settings import load_settings, settings_path

    say_if_elsewhere()
    settings = load_settings()
    if provider is None and sys.stdin.isatty():
        if not (chosen := first_run.choose_provider("cancel", settings.providers)):
            raise typer.Exit(1)
    elif not (chosen := first_run.provider_to_key(provider or "", settings.providers)):
        names = ", ".join(each.name for each in KNOWN_PROVIDERS)
        raise TerretError(
            Kind.INVALID, f"Name a provider: {names}, or one in {settings_path()} that has a key variable."
        )
    if not sys.stdin.isatty():
        _run(first_run.check_and_store(chosen, sys.stdin.buffer.read(8192).decode("utf-8-sig", errors="replace")))
    elif not _run(first_run.ask_for_key(chosen)):
        raise typer.Exit(1)
    if os.environ.get(chosen.api_key_env or ""):
        say(f"{chosen.api_key_env} is also set in your environment, and comes first.")
    if (settings.providers or settings.local.model) and chosen not in settings.providers:
        say(
            f"Only what {settings_path()} names is used. To use this key, add:\n\n"
            f'[[providers]]\nname = "{chosen.name}"\npreset = "{chosen.preset}"'
        )


@app.command()
def doctor() -> None:
    """Say what is missing or misconfigured, and the fix. Exits with 1 if anything is wrong."""
    from terret.cli.doctor import examine

    findings = _run(examine())
    for finding in findings:
        print(printable(f"{finding.verdict:8}{finding.subject}: {finding.text}").replace("\n", "\n" + " " * 8))
    if any(finding.verdict == "PROBLEM" for finding in findings):
        raise typer.Exit(1)


@app.command()
def logs(
    service: Annotated[str | None, typer.Argument(help="A service or server, or supervisor. Default: each.")] = None,
    lines: Annotated[int, typer.Option("--lines", "-n", min=1, help="How many of each log's last lines.")] = 40,
) -> None:
    """Print the end of the local stack's logs."""
    from terret.launcher.logs import log_path, read_lines

    say_if_elsewhere()
    folder = log_path("supervisor").parent
    names = sorted({path.name.partition(".")[0] for path in folder.glob("*.log*")})
    if not names:
        raise TerretError(Kind.NOT_FOUND, f"{folder} has no logs yet. `terret up` writes them.")
    if service and service not in names:
        raise TerretError(Kind.NOT_FOUND, f"There is no log named {service!r}. There are: {', '.join(names)}.")
    for name in [service] if service else names:
        entries = read_lines(name)
        if not service:
            print(f"==> {name} <==", flush=True)
        if len(entries) > lines:
            say(f"({len(entries) - lines} earlier lines are left out; --lines shows more.)")
        print(printable("\n".join(entries[-lines:])), flush=True)


def pull(
    name: Annotated[str, typer.Argument(help="An Ollama name, a Hugging Face name, a folder or a GGUF file.")],
) -> None:
    """Get a model to run on this machine."""
    from terret.foundation.settings import load_settings
    from terret.launcher import control, local

    say_if_elsewhere()
    choice = _run(local.pull(load_settings(), name))
    _run(control.serve_pulled_model(choice.preferred_model))
    if choice.preferred_model:
        print(f"local/{choice.model} is ready, and is now the default model.")
    else:
        print(f"local/{choice.model} is ready. Choose it with --model or /model; the default is unchanged.")
