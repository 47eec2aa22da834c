"""`terret messages`, `terret bulletin` and `terret context`."""

from typing import Annotated

import typer

from terret.cli.commands.common import Cursor, Json, Limit, Workspace, execute

app = typer.Typer(name="messages", no_args_is_help=True)
bulletin_app = typer.Typer(name="bulletin", no_args_is_help=True)
context_app = typer.Typer(name="context", no_args_is_help=True)

Run = Annotated[str, typer.Option("--run", metavar="RUN", help="That run's team, not this workspace's.")]
Words = Annotated[list[str], typer.Argument(metavar="TEXT", help="Or - to read it from standard input.")]
Key = Annotated[str, typer.Argument(metavar="KEY")]
LocalOnly = Annotated[bool, typer.Option("--local-only", help="For local-only agents alone.")]


@app.command("list")
def list_messages(
    agent: Annotated[str, typer.Option("--agent", metavar="AGENT", help="Only those from or to it.")] = "",
    workspace: Workspace = None,
    run: Run = "",
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """Print the latest messages, oldest first, with how far each has come."""
    from terret.cli import messages

    execute(messages.list_messages(messages.Team(workspace, run), agent, limit, cursor, as_json))


@app.command()
def agents(
    workspace: Workspace = None, run: Run = "", limit: Limit = 50, cursor: Cursor = "", as_json: Json = False
) -> None:
    """List the agents that a message can be sent to."""
    from terret.cli import messages

    execute(messages.list_agents(messages.Team(workspace, run), limit, cursor, as_json))


@app.command()
def send(
    to: Annotated[str, typer.Argument(metavar="TO", help='An agent, a task, a run, "all", or a message to answer.')],
    words: Words,
    workspace: Workspace = None,
    run: Run = "",
    as_json: Json = False,
) -> None:
    """Send a message, which its agent gets at its next step. It approves nothing."""
    from terret.cli import messages

    execute(messages.send(messages.Team(workspace, run), to, messages.text_of(words), as_json))


@bulletin_app.command("list")
def list_posts(
    workspace: Workspace = None, run: Run = "", limit: Limit = 50, cursor: Cursor = "", as_json: Json = False
) -> None:
    """Print the latest posts, oldest first."""
    from terret.cli import messages

    execute(messages.list_posts(messages.Team(workspace, run), limit, cursor, as_json))


@bulletin_app.command()
def post(
    words: Words, workspace: Workspace = None, run: Run = "", local_only: LocalOnly = False, as_json: Json = False
) -> None:
    """Post for the agents that start from now on. `terret messages send all` reaches those at work."""
    from terret.cli import messages

    execute(messages.post(messages.Team(workspace, run), messages.text_of(words), local_only, as_json))


@bulletin_app.command("remove")
def remove_post(post_id: Annotated[str, typer.Argument(metavar="POST")]) -> None:
    """Take a post down."""
    from terret.cli import messages

    execute(messages.remove_post(post_id))


@context_app.command("list")
def list_context(
    workspace: Workspace = None, run: Run = "", limit: Limit = 50, cursor: Cursor = "", as_json: Json = False
) -> None:
    """List the keys, with the start of each value."""
    from terret.cli import messages

    execute(messages.list_context(messages.Team(workspace, run), limit, cursor, as_json))


@context_app.command()
def get(key: Key, workspace: Workspace = None, run: Run = "", as_json: Json = False) -> None:
    """Print a key's value."""
    from terret.cli import messages

    execute(messages.get(messages.Team(workspace, run), key, as_json))


@context_app.command("set")
def set_value(
    key: Key,
    words: Words,
    version: Annotated[
        int,
        typer.Option(
            "--version", min=0, max=2**31 - 1, metavar="N", help="The version that it replaces.", show_default=False
        ),
    ] = 0,
    workspace: Workspace = None,
    run: Run = "",
    local_only: LocalOnly = False,
    as_json: Json = False,
) -> None:
    """Set a key, unless another has written it since you read it."""
    from terret.cli import messages

    execute(
        messages.set_value(messages.Team(workspace, run), key, messages.text_of(words), version, local_only, as_json)
    )


@context_app.command("remove")
def remove_key(key: Key, workspace: Workspace = None, run: Run = "") -> None:
    """Remove a key."""
    from terret.cli import messages

    execute(messages.remove_key(messages.Team(workspace, run), key))
