"""`terret memory`."""

from pathlib import Path
from typing import Annotated

import typer

from terret.cli.commands import sharing
from terret.cli.commands.common import Cursor, Json, Limit, SessionId, Workspace, execute

app = typer.Typer(name="memory", no_args_is_help=True)

MemoryId = Annotated[str, typer.Argument(metavar="MEMORY")]
Within = Annotated[
    str | None, typer.Option("--workspace", "-w", metavar="DIR", help="Only those that hold in this workspace.")
]
Only = Annotated[bool | None, typer.Option("--preferences/--facts", help="Only that kind.", show_default=False)]
Preference = Annotated[
    bool | None,
    typer.Option(
        "--preference/--fact",
        help="A preference is given to every session, and a fact where it is relevant.",
        show_default=False,
    ),
]
Everywhere = Annotated[bool, typer.Option("--everywhere", "-e", help="For every workspace, not only this one.")]
LocalOnly = Annotated[bool, typer.Option("--local-only", help="For local-only sessions alone.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not show it and ask.")]


@app.command("list")
def list_memories(
    workspace: Within = None, preferences: Only = None, limit: Limit = 50, cursor: Cursor = "", as_json: Json = False
) -> None:
    """List the memories in use, newest first."""
    from terret.cli import memory

    execute(memory.list_memories(workspace, preferences, limit, cursor, as_json))


@app.command()
def search(
    words: Annotated[list[str], typer.Argument(metavar="WORDS")],
    workspace: Within = None,
    preferences: Only = None,
    limit: Limit = 20,
    as_json: Json = False,
) -> None:
    """Find memories by their words and meaning."""
    from terret.cli import memory

    execute(memory.search(" ".join(words), workspace, preferences, limit, as_json))


@app.command()
def show(memory_id: MemoryId, as_json: Json = False) -> None:
    """Show a memory, where it came from, and its history."""
    from terret.cli import memory

    execute(memory.show(memory_id, as_json))


@app.command()
def add(
    words: Annotated[list[str], typer.Argument(metavar="TEXT")],
    preference: Preference = None,
    subject: Annotated[
        str, typer.Option("--subject", metavar="WORDS", help="It supersedes the memory with this subject.")
    ] = "",
    workspace: Workspace = None,
    everywhere: Everywhere = False,
    local_only: LocalOnly = False,
    as_json: Json = False,
) -> None:
    """Store a fact or a preference."""
    from terret.cli import memory

    execute(memory.add(" ".join(words), preference, subject, memory.Place(workspace, everywhere), local_only, as_json))


@app.command()
def correct(
    memory_id: MemoryId,
    words: Annotated[list[str] | None, typer.Argument(metavar="[TEXT]", show_default=False)] = None,
    preference: Preference = None,
    as_json: Json = False,
) -> None:
    """Give a memory a new text or kind. With neither, edit it in $EDITOR."""
    from terret.cli import memory

    execute(memory.correct(memory_id, " ".join(words or []), preference, as_json))


@app.command()
def restore(
    memory_id: MemoryId,
    keep_both: Annotated[bool, typer.Option("--keep-both", help="The newer one stays in use too.")] = False,
    as_json: Json = False,
) -> None:
    """Put a superseded version back in use."""
    from terret.cli import memory

    execute(memory.restore(memory_id, keep_both, as_json))


@app.command()
def delete(
    memory_ids: Annotated[list[str], typer.Argument(metavar="MEMORY...")],
    only_version: Annotated[bool, typer.Option("--only-version", help="Keep its other versions.")] = False,
    yes: Yes = False,
) -> None:
    """Erase memories, with their history."""
    from terret.cli import memory

    execute(memory.delete(memory_ids, only_version, yes))


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(metavar="[FILE]", help="A MEMORY.md, or its folder.")] = Path("MEMORY.md"),
    workspace: Workspace = None,
    everywhere: Everywhere = False,
    local_only: LocalOnly = False,
    preview: Annotated[bool, typer.Option("--dry-run", help="Show what would be added.")] = False,
    as_json: Json = False,
) -> None:
    """Import a MEMORY.md, with the topic files that it links to."""
    from terret.cli import memory, memory_import

    execute(memory_import.import_file(file, memory.Place(workspace, everywhere), local_only, preview, as_json))


@app.command()
def take(
    memory_id: MemoryId,
    workspace: Workspace = None,
    everywhere: Everywhere = False,
    yes: Yes = False,
    as_json: Json = False,
) -> None:
    """Copy a memory that is shared with you into your own."""
    from terret.cli import memory

    execute(memory.take(memory_id, memory.Place(workspace, everywhere), yes, as_json))


@app.command()
def scratchpad(session_id: SessionId, as_json: Json = False) -> None:
    """Print the notes that the model keeps in a session."""
    from terret.cli import memory

    execute(memory.scratchpad(session_id, as_json))


sharing.add_commands(app, "memory")
