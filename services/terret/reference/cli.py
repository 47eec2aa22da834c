"""The page of commands, which says what `--help` does."""

from collections.abc import Iterator
from typing import Any

import typer

from terret.cli.commands.overview import HEADINGS
from terret.cli.main import app
from terret.reference.markdown import document, prose, table

_JSON = ("--json", "Print JSON.")


def page() -> str:
    root: Any = typer.main.get_command(app)
    context = root.context_class(root, info_name="terret")
    contents = (
        (heading, ", ".join(f"[{entry.name}](#terret-{entry.name})" for entry in entries))
        for heading, entries in HEADINGS.items()
    )
    blocks = [
        prose(root.help) + " Every command takes `--help`, and `terret --version` prints the version.",
        table(("To", "Commands"), contents),
        *(block for name, command in root.commands.items() for block in _command(command, name, context)),
    ]
    return document("Commands", "the commands' own help", blocks)


def _command(command: Any, name: str, parent: Any) -> Iterator[str]:
    if command.hidden:
        return
    context = command.context_class(command, info_name=name, parent=parent)
    children = getattr(command, "commands", {})
    arguments = [piece for piece in command.collect_usage_pieces(context) if piece != "[OPTIONS]"]
    # The usage line says enough of an argument that has no help, and of the option that most commands share.
    records = [each.get_help_record(context) for each in command.params if each.help or each.opts[0].startswith("-")]
    if _JSON in records:
        records.remove(_JSON)
        arguments.append("[--json]")
    yield f"{'###' if parent.parent else '##'} {context.command_path}"
    if arguments and (not children or command.invoke_without_command):
        yield f"`{context.command_path} {' '.join(arguments)}`"
    yield from map(_paragraph, f"{command.help or ''}\n\n{command.epilog or ''}".split("\n\n"))
    yield table(("Takes", "Meaning"), ((f"`{flags}`", prose(text)) for flags, text in filter(None, records)))
    for child_name, child in children.items():
        yield from _command(child, child_name, context)


def _paragraph(text: str) -> str:
    """Click keeps the lines of a paragraph that begins with a backspace."""
    return f"```{text[1:]}\n```" if text.startswith("\b") else prose(text)
