"""`terret hooks`, `terret commands` and `terret import`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Json, Workspace, execute

hooks_app = typer.Typer(name="hooks", no_args_is_help=True)
commands_app = typer.Typer(name="commands", no_args_is_help=True)
import_app = typer.Typer(name="import", no_args_is_help=True)

Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")]


@hooks_app.command("list")
def list_hooks(workspace: Workspace = None, as_json: Json = False) -> None:
    """List your hooks and the workspace's."""
    from terret.cli import hooks

    execute(hooks.show_all(workspace, as_json))


@hooks_app.command("add")
def add_hook(
    event: Annotated[str, typer.Argument(help="PreToolUse, PostToolUse, PostToolUseFailure, Stop or SubagentStop.")],
    command: Annotated[str, typer.Argument(help="A bash command, in quotes. It gets the call as JSON on stdin.")],
    matcher: Annotated[str, typer.Option("--matcher", "-m", help="Tools, such as 'Edit|Write'. Default: all.")] = "",
    condition: Annotated[str, typer.Option("--if", metavar="RULE", help="Such as 'Bash(git push *)'.")] = "",
    timeout: Annotated[int, typer.Option(metavar="SECONDS", min=1, max=600)] = 60,
    as_json: Json = False,
) -> None:
    """Add a hook for all your work."""
    from terret.cli import hooks

    execute(hooks.add(event, matcher, command, timeout, condition, as_json))


@hooks_app.command("remove")
def remove_hook(name: Annotated[str, typer.Argument(metavar="HOOK", help="As the list gives it.")]) -> None:
    """Remove one of your hooks."""
    from terret.cli import hooks

    execute(hooks.remove(name))


@hooks_app.command()
def trust(
    revoke: Annotated[bool, typer.Option("--revoke", help="Take the trust back.")] = False,
    yes: Yes = False,
    workspace: Workspace = None,
) -> None:
    """Read a workspace's hooks, and let them run."""
    from terret.cli import hooks

    execute(hooks.revoke(workspace) if revoke else hooks.trust(workspace, yes))


@commands_app.command("list")
def list_commands(workspace: Workspace = None, as_json: Json = False) -> None:
    """List your slash commands and the workspace's."""
    from terret.cli import own_commands

    execute(own_commands.show_all(workspace, as_json))


@commands_app.command("add")
def add_command(
    file: Annotated[str, typer.Argument(help="A Markdown file.")],
    name: Annotated[str, typer.Option(help="Default: the file's.")] = "",
    replace: Annotated[bool, typer.Option("--replace", help="In place of a command of the same name.")] = False,
) -> None:
    """Add a slash command for all your work."""
    from terret.cli import own_commands

    execute(own_commands.add(file, name, replace))


@commands_app.command("remove")
def remove_command(name: str) -> None:
    """Remove one of your slash commands."""
    from terret.cli import own_commands

    execute(own_commands.remove(name))


@import_app.command()
def claude(
    folder: Annotated[
        str, typer.Option("--from", metavar="DIR", help="Default: $CLAUDE_CONFIG_DIR, or else ~/.claude.")
    ] = "",
    yes: Yes = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only show what would be imported.")] = False,
    workspace: Workspace = None,
    as_json: Json = False,
) -> None:
    """Preview and import skills, commands, agents, MCP servers, permissions and hooks."""
    from terret.cli.importing.claude import run

    execute(run(folder, workspace, yes=yes, dry_run=dry_run, as_json=as_json))
