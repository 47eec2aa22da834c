"""`terret watch`: all runs, approvals and today's cost, as they change."""

import sys
import time
from collections.abc import Callable
from contextlib import aclosing

from rich.text import Text

from terret.cli import approvals, runs
from terret.cli.blocks import away_line
from terret.cli.connection import Connection, connect
from terret.cli.lines import Lines, clip
from terret.cli.listing import print_json
from terret.cli.terminal import find_terminal
from terret.cli.text import cost, duration, one_line
from terret.cli.turn import first_of, persist
from terret.cli.wording import care
from terret.foundation.codec import enum_name
from terret.v1 import events_pb2
from terret.v1.approvals_pb2 import APPROVAL_STATUS_PENDING, TIER_REVIEW, Approval
from terret.v1.attention_pb2 import NEED_KIND_PROPOSAL
from terret.v1.feed_pb2 import Update
from terret.v1.runs_pb2 import GetSpendRequest, Run, Spend

_RUN_STYLES = {
    events_pb2.RUN_STATUS_RUNNING: "cyan",
    events_pb2.RUN_STATUS_WAITING: "yellow",
    events_pb2.RUN_STATUS_COMPLETED: "green",
    events_pb2.RUN_STATUS_FAILED: "red",
}


class Board:
    """What is unfinished now."""

    def __init__(self) -> None:
        self.runs: dict[str, Run] = {}
        self.approvals: dict[str, Approval] = {}
        self.spend: Spend | None = None
        self._interruptions: set[str] = set()

    def apply(self, update: Update) -> list[Run | Approval | Spend]:
        """Gives what is news. A snapshot after a reconnection mostly repeats what was known."""
        match update.WhichOneof("body"):
            case "snapshot":
                now = update.snapshot
                known = self.runs.keys() & {run.run_id for run in now.runs}
                pending = self.approvals.keys() & {each.approval_id for each in now.approvals}
                self.runs = {key: run for key, run in self.runs.items() if key in known}
                self.approvals = {key: each for key, each in self.approvals.items() if key in pending}
                going = [run for run in now.runs if run.run_id in known or not run.HasField("finished_at")]
                return [
                    *filter(self._run, reversed(going)),
                    *filter(self._approval, reversed(now.approvals)),
                    *filter(self._spend, [now.spend]),
                ]
            case "run_changed" if self._run(update.run_changed.run):
                return [update.run_changed.run]
            case "approval_changed" if self._approval(update.approval_changed.approval):
                return [update.approval_changed.approval]
            case "spend_changed" if self._spend(update.spend_changed.spend):
                return [update.spend_changed.spend]
            case "run_deleted":
                run_id = update.run_deleted.run_id
                self.runs.pop(run_id, None)
                self.approvals = {key: each for key, each in self.approvals.items() if each.run_id != run_id}
        return []

    def interrupts(self, update: Update) -> bool:
        """Whether it brings a new interruption, of those that no single request rings for."""
        brought = *update.snapshot.interruptions, update.interruption_changed.interruption
        new = [each for each in brought if each.interruption_id not in self._interruptions]
        self._interruptions.update(each.interruption_id for each in new)
        return any(not each.at_chat and need.kind != NEED_KIND_PROPOSAL for each in new for need in each.needs)

    def _run(self, run: Run) -> bool:
        before = self.runs.pop(run.run_id, Run())
        if not run.HasField("finished_at"):
            self.runs[run.run_id] = run
        return run.status != before.status

    def _approval(self, approval: Approval) -> bool:
        before = self.approvals.pop(approval.approval_id, Approval())
        if approval.status == APPROVAL_STATUS_PENDING:
            self.approvals[approval.approval_id] = approval
        return (approval.status, approval.approved_by) != (before.status, before.approved_by)

    def _spend(self, spend: Spend) -> bool:
        before, self.spend = self.spend, spend
        return before is None or spend.cost_usd != before.cost_usd

    def lines(self, width: int, height: int) -> Lines:
        if self.spend is None:
            return []
        room = max(height - 11, 2)
        asked = [self.approvals[key] for key in sorted(self.approvals)]
        going = [self.runs[key] for key in sorted(self.runs)]
        for_asked = min(len(asked), max(room // 2, room - len(going)))
        lines = [Text()]
        if asked:
            lines += [Text(f"Waiting for approval: {len(asked)}", "bold yellow"), *map(_line, asked[:for_asked])]
            lines += [*_more(len(asked) - for_asked, "approvals list"), Text()]
        lines.append(Text(f"Runs: {len(going)}", "bold") if going else Text("Nothing is running.", "dim"))
        lines += [*map(_line, going[: room - for_asked]), *_more(len(going) - room + for_asked, "runs list")]
        lines += [Text(), Text(f"{runs.spending(self.spend)} · ctrl-c leaves", "dim")]
        return [clip(line, width) for line in lines]


def _more(number: int, command: str) -> Lines:
    return [Text(f"… {number} more (terret {command})", "dim")] if number > 0 else []


def _line(item: Run | Approval | Spend) -> Text:
    if isinstance(item, Spend):
        return Text(runs.spending(item))
    if isinstance(item, Approval):
        pending = item.status == APPROVAL_STATUS_PENDING
        return Text.assemble(
            (f"{one_line(item.approval_id)}  ", "dim"),
            (f"{approvals.status(item):9}  ", "yellow" if pending else "dim"),
            (
                f"{care(item.assessment)}  " if pending else "",
                "bold red" if item.assessment.tier == TIER_REVIEW else "",
            ),
            (f"{one_line(item.requester)} · {approvals.waits_for(item)}  " * bool(approvals.waits_for(item)), "dim"),
            approvals.subject(item),
        )
    age = duration(max((item.finished_at.seconds or time.time()) - item.created_at.seconds, 0))
    return Text.assemble(
        (f"{one_line(item.run_id)}  ", "dim"),
        (f"{enum_name(events_pb2.RunStatus, item.status):9}  ", _RUN_STYLES.get(item.status, "dim")),
        (f"{one_line(item.workspace.rpartition('/')[2])} · {age} · {cost(item)}  ", "dim"),
        runs.subject(item),
    )


def _asks(news: list[Run | Approval | Spend]) -> bool:
    """A proposal holds up no run, so it is not worth a bell."""
    calls = (item for item in news if isinstance(item, Approval) and not item.HasField("proposal"))
    return any(
        call.status == APPROVAL_STATUS_PENDING and not (call.waits_for_others or call.gathered) for call in calls
    )


async def watch(as_json: bool) -> None:
    board, terminal = Board(), find_terminal()

    def print_lines(update: Update) -> None:
        news = board.apply(update)
        for item in news:
            print(time.strftime("%H:%M:%S"), _line(item).plain, sep="  ", flush=True)
        if terminal and (board.interrupts(update) or _asks(news)):
            print("\a", end="", file=terminal.display, flush=True)

    async with connect() as client:
        # A wrong address is an error now, while a gateway that goes away later is waited for.
        await client.call(GetSpendRequest(), Spend)
        if as_json or not (terminal and sys.stdout.isatty()):
            client.remarks = True
            await _follow(client, print_json if as_json else print_lines)
            return

        from terret.cli.screen import Screen

        screen = Screen(terminal)
        screen.view = lambda: board.lines(screen.width, screen.height) + away_line(client, screen.width)

        def draw(update: Update) -> None:
            news = board.apply(update)
            ended = [item for item in news if isinstance(item, Run) and item.HasField("finished_at")]
            screen.print([clip(_line(run), screen.width) for run in ended])
            if board.interrupts(update) or _asks(news):
                screen.app.output.bell()

        await screen.run(first_of(_follow(client, draw), screen.animate(1)))


async def _follow(client: Connection, show: Callable[[Update], None]) -> None:
    async def listen() -> None:
        async with aclosing(client.watch_all()) as updates:
            async for update in updates:
                show(update)

    await persist(listen)
