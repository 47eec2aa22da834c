"""Tells the user, on standard error, what a slow step is doing."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

# Takes how much is done and how much there is in all, or 0 where that is unknown.
Advance = Callable[[int, int], None]
# Puts those two into words.
Wording = Callable[[int, int], str]

_LINE_SECONDS = 5


def say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)


def printable(text: str) -> str:
    """Text from a server or a log must not drive the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in text)


def _megabytes(done: int, total: int) -> str:
    return f"{min(done, total) / 1e6:,.0f} of {total / 1e6:,.0f} MB" if total else f"{done / 1e6:,.0f} MB"


@contextmanager
def progress(title: str, amount: Wording = _megabytes) -> Iterator[Advance]:
    """A bar on a terminal. Elsewhere, a line every few seconds."""
    with (_bar if sys.stderr.isatty() else _lines)(title, amount) as advance:
        yield advance


@contextmanager
def _lines(title: str, amount: Wording) -> Iterator[Advance]:
    last = time.monotonic()

    def advance(done: int, total: int) -> None:
        nonlocal last
        if time.monotonic() - last >= _LINE_SECONDS:
            last = time.monotonic()
            say(f"  {amount(done, total)}")

    say(f"{title}...")
    yield advance


@contextmanager
def _bar(title: str, amount: Wording) -> Iterator[Advance]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(20), TextColumn("{task.fields[amount]}")
    with Progress(SpinnerColumn(), *columns, TimeElapsedColumn(), console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(printable(title), total=None, amount="")
        yield lambda done, total: bar.update(task, completed=done, total=total or None, amount=amount(done, total))
    say(f"{title}: done.")
