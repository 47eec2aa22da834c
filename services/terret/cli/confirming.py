"""Asks before what cannot be taken back."""

import sys

from terret.cli.terminal import find_terminal
from terret.foundation.errors import Kind, TerretError
from terret.foundation.logins import team_url


def can_ask() -> bool:
    return bool(sys.stdin and sys.stdin.isatty() and find_terminal())


async def confirmed(question: str, deed: str) -> bool:
    if not (sys.stdin and sys.stdin.isatty() and (terminal := find_terminal())):
        raise TerretError(Kind.INVALID, f"{deed} cannot be taken back, and there is no terminal to ask at. Add --yes.")
    from terret.cli.screen import Screen

    screen = Screen(terminal)
    question = f"On {url}: {question}" if (url := team_url()) else question
    return (
        await screen.run(screen.asking.choose(question, [("y", "Yes"), ("n", "No")], expected=True, start="n")) == "y"
    )
