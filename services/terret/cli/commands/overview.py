"""The list of commands in `terret --help`, under headings."""

from typing import Any

from typer.core import TyperGroup

HEADINGS = {
    "Work": ["chat", "run", "tasks", "research", "open", "watch"],
    "Talk to agents at work": ["messages", "bulletin", "context"],
    "Decide what may run": ["approvals", "attention", "rules", "webhook"],
    "Review and take back changes": ["diff", "check", "undo", "redo", "restore", "steps"],
    "Share files between agents": ["claims", "conflicts", "clones"],
    "Look up and manage": ["sessions", "runs", "background", "skills", "agents", "memory", "mcp", "shared", "audit"],
    "Bring your habits": ["import", "commands", "hooks"],
    "Work on a git repository by its URL": ["workspaces", "credentials"],
    "Models and their cost": ["models", "route", "rate", "usage", "atlas"],
    "All that the API can do": ["actions", "call"],
    "Use a team's server": ["login", "logout", "whoami", "users", "tokens"],
    "The local stack": ["up", "down", "restart", "status", "logs", "doctor", "backup", "migrate", "key", "token"],
}


class Overview(TyperGroup):
    def format_commands(self, ctx: Any, formatter: Any) -> None:
        indent = max(map(len, self.commands))
        left = dict(self.commands)
        for heading, names in (HEADINGS | {"Other": list(left)}).items():
            rows = [(name.ljust(indent), left.pop(name).get_short_help_str(200)) for name in names if name in left]
            if rows:
                with formatter.section(heading):
                    formatter.write_dl(rows)
