"""Follows a person's interruptions, and puts each to them once: `terret approvals watch`, and waiting for tasks."""

import asyncio
import sys
import time
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from terret.cli.connection import Connection, connect
from terret.cli.listing import print_json, remark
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
        self.prompting = False

    async def follow(self) -> NoReturn:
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

        while True:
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

    async def prompt(self, screen: "Screen", after_each: Callable[[], None] = lambda: None) -> NoReturn:
        from terret.cli.batch_prompt import BatchPrompt

        while True:
            interruptions, self.prompting = await self.next(), True
            await BatchPrompt(self._client, screen, self.settled).put(interruptions)
            self.prompting = False
            after_each()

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


async def attending(
    client: Connection,
    work: Callable[[Callable[[str], None]], Coroutine[Any, Any, T]],
    task_ids: set[str],
    *,
    prompts: bool,
) -> T:
    """Does `work`, which is given a way to say things, and meanwhile puts each interruption that has these tasks."""
    news = Interruptions(client, lambda each: any(need.task_id in task_ids for need in each.needs))
    if not (prompts and sys.stderr.isatty() and (terminal := find_terminal())):
        told = news.report(lambda each: remark(f"{_lines(each)}\n`terret approvals watch` puts them to you."))
        return await first_of(work(remark), news.follow(), told)

    from terret.cli.lines import paragraph
    from terret.cli.screen import Screen

    screen, unsaid = Screen(terminal), list[str]()

    def say(*texts: str) -> None:
        # What is being decided must not scroll away.
        unsaid.extend(texts)
        if not news.prompting:
            screen.print([line for text in unsaid for line in paragraph(text, screen.width)])
            unsaid.clear()

    try:
        done = await screen.run(first_of(work(say), news.follow(), news.prompt(screen, say), screen.animate(1)))
    finally:
        for text in unsaid:
            remark(text)
    if done is None:
        raise KeyboardInterrupt
    return done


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
