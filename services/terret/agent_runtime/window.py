"""Keeps each request inside the model's window.

After a provider refuses a request as too long, the session keeps to the smaller window for that model.
"""

from terret.agent_runtime import compaction
from terret.agent_runtime.images import MAX_IMAGES
from terret.agent_runtime.meter import LEAST_RATIO
from terret.agent_runtime.summary import write_summary
from terret.agent_runtime.turn import Turn, notice
from terret.agent_runtime.view import SessionView
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import Compacted, Event

MAX_FUTILE_COMPACTIONS = 2


async def make_room(turn: Turn) -> None:
    """Compacts before the window fills, and raises where that cannot help."""
    view = turn.view
    crowded = view.history.images > MAX_IMAGES
    if crowded:
        change = compaction.fewer_images(view)
        compaction.weigh(view, change)
        change.reason, change.futile = f"a request has at most {MAX_IMAGES} images", False
        await turn.writer.append(Event(compacted=change))
    if view.tokens > compaction.threshold(view.window) and (crowded or not view.run.just_compacted):
        await _compact(turn, view.window, "the context was nearly full")
    # The count leans high, so only the provider can refuse a request that may yet fit.
    if view.estimate * LEAST_RATIO > view.route.context:
        raise _full(view, "")


async def after_overflow(turn: Turn, error: TerretError) -> None:
    """The provider refused a request, so its real window is smaller than that request."""
    view = turn.view
    if not await _compact(
        turn, min(view.window, view.tokens * 9 // 10), "the provider refused the request as too long"
    ):
        raise _full(view, f" {error.message}")


async def compact_now(turn: Turn) -> None:
    """At the user's wish, everything goes into the summary."""
    view = turn.view
    if view.run.just_compacted:
        return
    if not view.history.messages:
        await turn.writer.append(notice("There is nothing to compact."))
        return
    change = compaction.summarise_up_to(view, view.window, len(view.history.messages))
    await _store(turn, change, "the user asked for it")


async def _compact(turn: Turn, window: int, reason: str) -> bool:
    """Says whether there was anything to drop."""
    view = turn.view
    change = compaction.plan(view, window)
    compaction.weigh(view, change)
    if change.tokens_after >= change.tokens_before:
        return False
    await _store(turn, change, reason)
    if view.run.futile_compactions >= MAX_FUTILE_COMPACTIONS:
        raise _full(view, f" {MAX_FUTILE_COMPACTIONS} compactions in a row freed too little.")
    return True


async def _store(turn: Turn, change: Compacted, reason: str) -> None:
    change.reason = reason
    if change.summarised:
        await write_summary(turn, change)
    compaction.weigh(turn.view, change)
    await turn.writer.append(Event(compacted=change))


def _full(view: SessionView, detail: str) -> TerretError:
    return TerretError(
        Kind.CONTEXT_FULL,
        f"The context is full: the request, instructions and tools, which compaction must keep, bring it to about "
        f"{view.tokens:,} tokens, and {view.route.model} has room for {view.window:,}.{detail} "
        "Shorten the request or the instructions, or choose a model with a larger window.",
    )
