"""`terret sessions`."""

from enum import StrEnum
from typing import Annotated

import typer

from terret.cli.commands import sharing
from terret.cli.commands.common import Cursor, Json, JsonLines, Limit, SessionId, Shared, execute
from terret.foundation.errors import Kind, TerretError

app = typer.Typer(name="sessions", no_args_is_help=True)


class Format(StrEnum):
    MARKDOWN = "markdown"
    JSONL = "jsonl"


@app.command("list")
def list_sessions(
    workspace: Annotated[
        str | None, typer.Option("--workspace", "-w", metavar="DIR", help="Only its sessions.")
    ] = None,
    shared: Shared = False,
    limit: Limit = 50,
    cursor: Cursor = "",
    as_json: Json = False,
) -> None:
    """List sessions, the most recently used first."""
    from terret.cli import sessions

    execute(sessions.list_sessions(workspace, shared, limit, cursor, as_json))


@app.command()
def show(session_id: SessionId, as_json: Json = False) -> None:
    """Show a session's figures, context and latest runs."""
    from terret.cli import sessions

    execute(sessions.show(session_id, as_json))


@app.command()
def rename(
    session_id: SessionId, title: Annotated[list[str], typer.Argument(metavar="TITLE")], as_json: Json = False
) -> None:
    """Give a session a title."""
    from terret.cli import sessions

    execute(sessions.rename(session_id, " ".join(title), as_json))


@app.command()
def fork(
    session_id: SessionId,
    run_id: Annotated[str, typer.Option("--at", metavar="RUN", help="The last run to copy.")] = "",
    title: Annotated[str, typer.Option(metavar="TEXT", help="For the copy.")] = "",
    as_json: Json = False,
) -> None:
    """Copy a session's history. The two share their files."""
    from terret.cli import sessions

    execute(sessions.fork(session_id, run_id, title, as_json))


@app.command()
def compact(
    session_id: SessionId,
    focus: Annotated[list[str] | None, typer.Argument(metavar="[FOCUS]", help="What the summary should keep.")] = None,
    as_json: JsonLines = False,
) -> None:
    """Replace a session's history with a summary."""
    from terret.cli import one_turn
    from terret.v1 import sessions_pb2

    execute(
        one_turn.start_and_follow(
            sessions_pb2.CompactSessionRequest(session_id=session_id, focus=" ".join(focus or [])), as_json
        )
    )


@app.command()
def reset(session_id: SessionId, as_json: JsonLines = False) -> None:
    """Empty a session's history, and stop its background commands."""
    from terret.cli import one_turn
    from terret.v1 import sessions_pb2

    execute(one_turn.start_and_follow(sessions_pb2.ResetSessionRequest(session_id=session_id), as_json))


@app.command()
def drop_skill(
    session_id: SessionId, name: Annotated[str, typer.Argument(metavar="NAME")], as_json: JsonLines = False
) -> None:
    """Drop one of a session's active skills."""
    from terret.cli import one_turn
    from terret.v1 import sessions_pb2

    execute(one_turn.start_and_follow(sessions_pb2.DropSkillRequest(session_id=session_id, name=name), as_json))


@app.command()
def export(
    session_id: SessionId,
    output: Annotated[str, typer.Option("--output", "-o", metavar="FILE", help="Default: standard output.")] = "",
    form: Annotated[
        Format | None,
        typer.Option("--format", metavar="markdown|jsonl", case_sensitive=False, help="Default: by the file's ending."),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="The same as --format jsonl.")] = False,
) -> None:
    """Write a whole session as Markdown or JSON Lines."""
    from terret.cli import export

    if as_json and form is Format.MARKDOWN:
        raise TerretError(Kind.INVALID, "Give --json or --format markdown, not both.")
    as_json = as_json or (form is Format.JSONL if form else export.names_json(output))
    execute(export.export(session_id, output, as_json))


@app.command()
def delete(
    session_id: SessionId, yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False
) -> None:
    """Delete a session and its runs, for good."""
    from terret.cli import sessions

    execute(sessions.delete(session_id, yes))


sharing.add_commands(app, "session")
