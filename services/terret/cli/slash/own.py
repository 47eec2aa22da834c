"""The slash commands that Markdown files define. The server expands them, so the chat only has to know their names."""

from terret.cli.own_commands import all_commands
from terret.cli.slash.desk import Desk
from terret.cli.text import one_line, shorten


async def load(desk: Desk) -> None:
    conversation = desk.conversation
    listed = await all_commands(conversation.client, conversation.workspace.workspace_id)
    # The first of a name is the one that is used.
    desk.commands = dict(reversed({f"/{each.name}": each for each in reversed(listed)}.items()))


def is_one(desk: Desk, typed: str) -> bool:
    return any(name == typed or name.endswith(f":{typed[1:]}") for name in desk.commands)


def meanings(desk: Desk) -> dict[str, str]:
    return {
        name: shorten(one_line(f"{each.argument_hint} {each.description}".strip()), 80)
        for name, each in desk.commands.items()
        if not each.problem
    }


def help_rows(desk: Desk) -> dict[str, str]:
    return {
        shorten(f"{name} {each.argument_hint}".strip(), 40): one_line(
            f"Skipped {each.source}. {each.problem}" if each.problem else each.description
        )
        for name, each in desk.commands.items()
    }
