"""What a slash command has to work with."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from terret.cli.asking import Asking
from terret.cli.conversation import Conversation
from terret.cli.lines import Lines, paragraph
from terret.cli.text import one_line
from terret.cli.transcript import Transcript
from terret.v1.commands_pb2 import SlashCommand


@dataclass
class Desk:
    conversation: Conversation
    transcript: Transcript
    asking: Asking
    # Descriptions by name, as last listed.
    models: dict[str, str] = field(default_factory=dict)
    skills: dict[str, str] = field(default_factory=dict)
    # Those that Markdown files define, by what is typed.
    commands: dict[str, SlashCommand] = field(default_factory=dict)
    # Those above the team's highest mode, as last fetched.
    barred_modes: list[str] = field(default_factory=list)
    # A message that came with the last command.
    to_send: str = ""

    @property
    def width(self) -> int:
        return self.transcript.page.width

    def columns(self, rows: Mapping[str, str], indent: int = 0) -> Lines:
        indent = max(indent, *map(len, rows)) + 2
        return [
            line
            for name, text in rows.items()
            for line in paragraph(text, self.width, mark=f"  {one_line(name):{indent}}", mark_style="cyan")
        ]

    async def pick(self, title: str, labels: Mapping[str, str], current: str) -> str:
        return await self.asking.choose(f"{title} (↑ ↓ enter)", list(labels.items()), expected=True, start=current)

    async def pick_named(self, title: str, described: Mapping[str, str], current: str) -> str:
        indent = max(map(len, described))
        return await self.pick(title, {name: f"{name:{indent}}  {text}" for name, text in described.items()}, current)
