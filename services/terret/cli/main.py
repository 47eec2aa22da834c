"""The entry point. Commands import what they need when they run, so that `--help` stays quick."""

import atexit
import gc
import io
import os
import sys
from typing import Annotated

import typer

from terret.cli import rules, stack, undo
from terret.cli.commands import (
    accounts,
    actions,
    agents,
    approvals,
    atlas,
    attention,
    audit,
    background,
    backup,
    candidates,
    checks,
    claims,
    dashboard,
    habits,
    login,
    mcp,
    memory,
    messages,
    migrate,
    models,
    outcomes,
    promotion,
    research,
    routing,
    runs,
    sessions,
    sharing,
    skill_search,
    skill_uses,
    skills,
    tasks,
    trials,
    usage,
    webhook,
    work,
    workspaces,
)
from terret.cli.commands.overview import Overview
from terret.cli.text import explain, plain, well_formed

app = typer.Typer(
    cls=Overview,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(work.app)
app.add_typer(stack.app)
app.add_typer(backup.app)
app.add_typer(migrate.app)
app.add_typer(undo.app)
app.add_typer(checks.app)
app.add_typer(claims.app, name="claims")
app.add_typer(claims.conflicts_app, name="conflicts")
app.add_typer(claims.clones_app, name="clones")
app.add_typer(workspaces.app, name="workspaces")
app.add_typer(workspaces.credentials_app, name="credentials")
app.add_typer(sessions.app, name="sessions")
app.add_typer(runs.app, name="runs")
app.add_typer(tasks.app, name="tasks")
app.add_typer(background.app, name="background")
app.add_typer(approvals.app, name="approvals")
app.add_typer(attention.app)
app.add_typer(rules.app, name="rules")
app.add_typer(webhook.app, name="webhook")
app.add_typer(routing.app)
app.add_typer(usage.app)
app.add_typer(audit.app)
app.add_typer(outcomes.app)
app.add_typer(dashboard.app)
app.add_typer(actions.app)
app.add_typer(accounts.users_app, name="users")
app.add_typer(accounts.tokens_app, name="tokens")
app.add_typer(login.app)
models.app.add_typer(routing.models_app)
models.app.add_typer(outcomes.models_app)
app.add_typer(models.app, name="models")
for commands in skill_search, skill_uses, candidates, trials, promotion:
    skills.app.add_typer(commands.app)
skills.app.add_typer(sharing.skills_app)
app.add_typer(skills.app, name="skills")
app.add_typer(research.app, name="research")
app.add_typer(atlas.app, name="atlas")
app.add_typer(memory.app, name="memory")
app.add_typer(agents.app, name="agents")
app.add_typer(messages.app, name="messages")
app.add_typer(messages.bulletin_app, name="bulletin")
app.add_typer(messages.context_app, name="context")
app.add_typer(mcp.app, name="mcp")
app.add_typer(habits.hooks_app, name="hooks")
app.add_typer(habits.commands_app, name="commands")
app.add_typer(habits.import_app, name="import")
app.add_typer(sharing.app)
for kind, group in {"session": sessions, "run": runs, "skill": skills, "workspace": workspaces}.items():
    sharing.add_commands(group.app, kind)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"terret {version('terret')}")
        raise typer.Exit


@app.callback()
def terret(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """A model works on your task with tools, in a sandbox, and asks before anything risky. Begin with `terret chat`."""


def main() -> None:
    # Spares collections during imports and at the end, which are a fifth of a short command's time.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for name in "stdout", "stderr":
        stream = getattr(sys, name)
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="replace")
        elif stream is None:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        try:
            app([well_formed(argument) for argument in sys.argv[1:]], prog_name="terret")
        finally:
            sys.stdout.flush()
    except KeyboardInterrupt:
        sys.exit(130)
    except Exception as error:
        if os.environ.get("TERRET_DEBUG"):
            raise
        # Python would try again, as it exits, to write what could not be written.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1 if isinstance(error, BrokenPipeError) else f"terret: {plain(explain(error))}")
