"""Every command, as `terret --help` lists it. A command's module is imported only when the command is used."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import typer
from typer.core import TyperGroup

from terret.cli.text import plain


class Entry(NamedTuple):
    name: str
    # A module beside this one, with the name of its Typer where that is not `app`. A group's Typer has its name.
    source: str
    # It also heads the help of a group that has none of its own.
    summary: str


HEADINGS = {
    "Work": [
        Entry("chat", "work", "Work with the agent in the terminal."),
        Entry("run", "work", "Do one task."),
        Entry("tasks", "tasks", "Queue tasks for agents that work side by side, and follow them."),
        Entry("research", "research", "Keep a library, search it, and get answers whose citations are checked."),
        Entry("open", "dashboard", "Open the dashboard in a browser, signed in."),
        Entry("watch", "work", "Follow all runs, approvals and today's cost."),
    ],
    "Talk to agents at work": [
        Entry("messages", "messages", "Read what agents tell each other, and write to them."),
        Entry("bulletin", "messages.bulletin_app", "Read and post what every agent of a team is told."),
        Entry("context", "messages.context_app", "Read and set the values that agents share by key."),
    ],
    "Decide what may run": [
        Entry("approvals", "approvals", "List and decide requests for approval."),
        Entry("attention", "attention", "Show how each request and question reached you, and why."),
        Entry("rules", "rules", "Allow, ask about or deny calls by tool, path, command and host."),
        Entry("webhook", "webhook", "Check the webhook that tells your team's chat of waiting requests."),
    ],
    "Review and take back changes": [
        Entry("diff", "undo", "Show what the latest run changed."),
        Entry("check", "checks", "Run the workspace's own check command, such as its tests."),
        Entry("undo", "undo", "Take back the latest run's changes."),
        Entry("redo", "undo", "Take back the latest undo or restore."),
        Entry(
            "restore",
            "undo",
            "Put a session's files as they were at one of its steps, or bring a backup into an empty home.",
        ),
        Entry("steps", "undo", "List the steps that changed files, and each undo, redo and restore."),
    ],
    "Share files between agents": [
        Entry("claims", "claims", "List, release and transfer the files that agents have claimed."),
        Entry("conflicts", "claims.conflicts_app", "List and resolve the conflicts in agents' merges."),
        Entry("clones", "claims.clones_app", "Show, merge and discard the work in agents' clones."),
    ],
    "Look up and manage": [
        Entry("sessions", "sessions", "List, fork, compact, export and delete sessions."),
        Entry("runs", "runs", "Find, show, follow, cancel and repeat runs, and save what they made."),
        Entry("background", "background", "List, read and stop a session's background commands."),
        Entry("skills", "skills", "Add, find and manage skills."),
        Entry("agents", "agents", "Keep named agents, to which runs and tasks can give work."),
        Entry("memory", "memory", "See, correct and delete what is remembered between sessions."),
        Entry("mcp", "mcp", "Give runs the tools of MCP servers."),
        Entry("shared", "sharing", "List what others have shared with you."),
        Entry("audit", "audit", "List or export who did what: sign-ins, decisions, rules, settings and more."),
    ],
    "Bring your habits": [
        Entry("import", "habits.import_app", "Bring your setup over from Claude Code."),
        Entry("commands", "habits.commands_app", "Define slash commands in Markdown."),
        Entry("hooks", "habits.hooks_app", "Run your own commands around tools, and at a turn's end."),
    ],
    "Work on a git repository by its URL": [
        Entry("workspaces", "workspaces", "Clone repositories on the server, and get the work back."),
        Entry("credentials", "workspaces.credentials_app", "Your tokens for private git repositories."),
    ],
    "Models and their cost": [
        Entry("models", "models", "List and add models, or get one to run on this machine."),
        Entry("route", "routing", "Show which model a prompt would go to, and why."),
        Entry("rate", "outcomes", "Say how a run went, which the router learns from."),
        Entry("usage", "usage", "Show or export what model calls have cost, and what is left of each budget."),
        Entry("atlas", "atlas", "Measure the models, see what that changes, and publish it."),
    ],
    "All that the API can do": [
        Entry("actions", "actions", "List all that the API can do, or describe one action."),
        Entry("call", "actions", "Call any action of the API, and print its answer as JSON."),
    ],
    "Use a team's server": [
        Entry("login", "login", "Use a team's server from now on."),
        Entry("logout", "login", "Forget the team's server, and go back to the local stack."),
        Entry("whoami", "login", "Show which server commands go to, and who you are there."),
        Entry("users", "accounts.users_app", "List teammates."),
        Entry("tokens", "accounts.tokens_app", "Create, list and revoke API tokens."),
    ],
    "The local stack": [
        Entry("up", "stack", "Start the local stack, installing what is missing."),
        Entry("down", "stack", "Stop the local stack and all its processes."),
        Entry("restart", "stack", "Start the local stack afresh, with the present settings and environment."),
        Entry("status", "stack", "Show the local stack's addresses and processes."),
        Entry("logs", "stack", "Print the end of the local stack's logs."),
        Entry("doctor", "stack", "Say what is missing or misconfigured, and the fix."),
        Entry("backup", "backup", "Save all of this Terret's data in one file, while runs go on."),
        Entry(
            "migrate",
            "migrate",
            "Check the settings, and bring the database at TERRET_POSTGRES_URL up to this version.",
        ),
        Entry("key", "stack", "Test and store a provider's API key."),
        Entry("token", "stack", "Print the owner's token, or yours for the server that you are logged in to."),
    ],
}
_ENTRIES = {entry.name: entry for entries in HEADINGS.values() for entry in entries}


@cache
def commands_in(source: str) -> Mapping[str, Any]:
    module, _, name = source.partition(".")
    holder = typer.Typer(rich_markup_mode=None)
    holder.add_typer(getattr(import_module(f"{__package__}.{module}"), name or "app"))
    return typer.main.get_group(holder).commands


class _Commands(Mapping[str, Any]):
    def __getitem__(self, name: str) -> Any:
        entry = _ENTRIES[name]
        command = commands_in(entry.source)[name]
        command.help = command.help or entry.summary
        return command

    def __iter__(self) -> Iterator[str]:
        return iter(_ENTRIES)

    def __len__(self) -> int:
        return len(_ENTRIES)


@contextmanager
def _plain_usage_errors() -> Iterator[None]:
    """They quote arguments, among which a shell's * may have put any file's name. Typer keeps their class private."""
    try:
        yield
    except Exception as error:
        if isinstance(message := vars(error).get("message"), str):
            vars(error)["message"] = plain(message)
        raise


class Overview(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        settings["commands"] = _Commands()
        super().__init__(**settings)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        with _plain_usage_errors():
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _plain_usage_errors():
            return super().invoke(ctx)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        indent = max(map(len, _ENTRIES))
        for heading, entries in HEADINGS.items():
            with formatter.section(heading):
                formatter.write_dl([(entry.name.ljust(indent), entry.summary) for entry in entries])
