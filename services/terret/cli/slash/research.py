"""/research."""

from terret.cli.slash.desk import Desk
from terret.foundation.errors import Kind, TerretError


async def research(desk: Desk, question: str) -> None:
    if not question:
        raise TerretError(Kind.INVALID, "Give a question, as in /research Why do bridges hum?")
    desk.conversation.research, desk.to_send = True, question
