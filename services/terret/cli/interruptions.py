"""Follows a person's interruptions, and puts each to them once: `terret approvals watch`."""

import asyncio
import sys
import time
from collections.abc import Callable
from contextlib import aclosing
from typing import TYPE_CHECKING, NoReturn, TypeVar

from terret.cli.connection import Connection, connect
from terret.cli.listing import print_json
from terret.cli.terminal import find_terminal
from terret.cli.text import one_line, visible
from terret.cli.turn import first_of, persist
from terret.v1.attention_pb2 import Interruption, ListAttentionRequest, ListAttentionResponse

if TYPE_CHECKING:
    from terret.cli.screen import Screen

T = TypeVar("T")


class Interruptions:
    """Those that still wait, as the feed has them."""

    def __init__(self, client: Connection, wanted: Callable[[Interruption], bool] = lambda _: True) -> None:
        self._client = client
        self._wanted = wanted
        self._open: dict[str, Interruption] = {}
        self._given: set[str] = set()
        self._changed = asyncio.Event()

    async def follow(self) -> None:
        async def listen() -> None:
            async with aclosing(self._client.watch_all()) as updates:
                async for update in updates:
                    if update.HasField("snapshot"):
                        self._open = {each.interruption_id: each for each in update.snapshot.interruptions}
                    elif (changed := update.interruption_changed.interruption).waiting:
                        self._open[changed.interruption_id] = changed
                    else:
                        self._open.pop(changed.interruption_id, None)
                    self._changed.set()

        await persist(listen)

    async def next(self) -> list[Interruption]:
        """All that came since the last call, oldest first, so that those which piled up make one prompt."""
        while not (new := [key for key in sorted(self._open.keys() - self._given) if self._wanted(self._open[key])]):
            self._changed.clear()
            await self._changed.wait()
        self._given.update(new)
        return [self._open[key] for key in new]

    async def settled(self, need_ids: set[str]) -> None:
        """Returns once none of these waits, as when they were dealt with elsewhere."""
        while any(
            need.need_id in need_ids and not need.HasField("closed_at")
            for interruption in self._open.values()
            for need in interruption.needs
        ):
            self._changed.clear()
            await self._changed.wait()

    async def prompt(self, screen: "Screen") -> NoReturn:
        from terret.cli.batch_prompt import BatchPrompt

        while True:
            await BatchPrompt(self._client, screen, self.settled).put(await self.next())

    async def report(self, show: Callable[[Interruption], None]) -> NoReturn:
        while True:
            for interruption in await self.next():
                show(interruption)


def _lines(interruption: Interruption) -> str:
    lines = [f"{time.strftime('%H:%M:%S')}  {interruption.summary}. {interruption.reason}".rstrip()]
    for need in interruption.needs:
        if not need.HasField("closed_at"):
            who = f"{need.agent}: " * bool(need.agent)
            lines.append(f"  {need.approval_id or need.subject_id}  {one_line(visible(who + need.text))}")
    return "\n".join(lines)


async def watch(as_json: bool) -> None:
    terminal = find_terminal()
    async with connect() as client:
        # A wrong address is an error now, while a gateway that goes away later is waited for.
        await client.call(ListAttentionRequest(limit=1), ListAttentionResponse)
        news = Interruptions(client)
        if as_json or not (terminal and sys.stdout.isatty()):
            client.remarks = True
            show = print_json if as_json else lambda each: print(_lines(each), flush=True)
            await first_of(news.follow(), news.report(show))
            return

        from rich.text import Text

        from terret.cli.blocks import away_line
        from terret.cli.screen import Screen

        screen = Screen(terminal)
        idle = [Text(), Text("Waiting for requests and questions · ctrl-c leaves", "dim")]
        screen.view = lambda: ([] if screen.asking.active else idle) + away_line(client, screen.width)
        await screen.run(first_of(news.follow(), news.prompt(screen), screen.animate(1)))
