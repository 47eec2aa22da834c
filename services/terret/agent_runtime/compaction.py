"""Decides what to drop when a history nears the model's window.

In order, and no more than is needed: older results and images go, older exchanges become a summary (never parting a
call from its result), and the latest step's results are shortened. The request with its steering and images, active
skills, the to-do list, plan mode, and the newest denials and subfolder instructions stay word for word.
"""

from itertools import takewhile

from terret.agent_runtime.history import compacted, exchange_starts, tokens_of
from terret.agent_runtime.images import MAX_IMAGES, image_tokens
from terret.agent_runtime.prompt import PLAN_BEGINS
from terret.agent_runtime.tools.conversation import todo_lines
from terret.agent_runtime.view import SessionView
from terret.foundation.tokens import BYTES_PER_TOKEN, estimate_tokens
from terret.v1.events_pb2 import Compacted
from terret.v1.models_pb2 import SPEAKER_ASSISTANT, SPEAKER_TOOL

# A fifth of the window is left for the reply and for a wrong count, up to this much.
_MAX_RESERVE_TOKENS = 32_000
_MAX_SUMMARY_TOKENS = 4000
# These are shares of the room that the system prompt and tools leave.
_RECENT = 0.3
_ENOUGH = 0.55
_SUMMARY = 0.15
_RULES = 0.1
_FULL = 0.85
# A compaction that frees less than this share has not helped.
_WORTHWHILE = 0.125
# A shortened result's last line, and the least that is worth keeping before it.
_MARKER_TOKENS = 45
_LEAST_RESULT_TOKENS = 30


def threshold(window: int) -> int:
    """The size of request at which to compact."""
    return window - min(window // 5, _MAX_RESERVE_TOKENS)


def _room(view: SessionView, window: int) -> int:
    """For messages, in estimated tokens."""
    return max(0, int(threshold(window) / view.meter.caution) - view.prefix_tokens)


def summary_tokens(view: SessionView, window: int) -> int:
    return min(max(int(_room(view, window) * _SUMMARY), 100), _MAX_SUMMARY_TOKENS)


def plan(view: SessionView, window: int) -> Compacted:
    """Drops old tool output where that is enough, and otherwise marks whole exchanges for a summary."""
    messages, room = view.history.messages, _room(view, window)
    recent = _recent_start(view, room * _RECENT)
    change = Compacted(window=window, cleared=recent, kept_images=view.run.images)
    old = tokens_of(compacted(messages[:recent], change))
    tail = tokens_of(compacted(messages[recent:], Compacted()))
    if old + min(tail, room * _RECENT) > room * _ENOUGH and recent:
        change = summarise_up_to(view, window, recent)
        old = _summarised_tokens(view, change)
    if old + tail <= room * _FULL:
        return change
    # The latest exchange is too large by itself.
    results = [message for message in messages[recent:] if message.speaker == SPEAKER_TOOL]
    spare = room * _FULL - old - tail + sum(estimate_tokens(result.text) for result in results)
    if results and (share := spare / len(results) - _MARKER_TOKENS) >= _LEAST_RESULT_TOKENS:
        change.result_bytes = int(share * BYTES_PER_TOKEN)
        return change
    whole = summarise_up_to(view, window, len(messages))
    return whole if _summarised_tokens(view, whole) < old + tail else change


def _summarised_tokens(view: SessionView, change: Compacted) -> int:
    """Of the message that replaces the older exchanges."""
    images = (image.stored for message in view.history.messages[: change.summarised] for image in message.images)
    kept = {image.image_id: image_tokens(image) for image in images if image.image_id in change.kept_images}
    return estimate_tokens(change.kept) + summary_tokens(view, change.window) + sum(kept.values())


def fewer_images(view: SessionView) -> Compacted:
    """Halves what a request may have, since each such change costs the provider's cache. The user's go last."""
    unseen = takewhile(lambda message: message.speaker != SPEAKER_ASSISTANT, reversed(view.history.messages))
    new = min(sum(len(message.images) for message in unseen), MAX_IMAGES)
    kept = view.run.images[::-1][: MAX_IMAGES - new]
    staying = max(MAX_IMAGES // 2, new + len(kept))
    return Compacted(window=view.window, dropped_images=view.history.images - staying, kept_images=kept)


def _recent_start(view: SessionView, budget: float) -> int:
    """Where the exchanges that stay as they are begin. The last is always among them."""
    messages = view.history.messages
    start, size = len(messages), 0
    for index in reversed(exchange_starts(messages)):
        size += tokens_of(messages[index:start])
        if size > budget and start < len(messages):
            break
        start = index
    return start


def summarise_up_to(view: SessionView, window: int, cut: int) -> Compacted:
    kept = _kept(view, cut, int(_room(view, window) * _RULES))
    return Compacted(window=window, summarised=cut, kept=kept, kept_images=view.run.images)


def _kept(view: SessionView, cut: int, budget: int) -> str:
    """What no summary is trusted with."""
    parts = []
    texts, left_out = _newest(list(view.appended_instructions.values()), budget * 2)
    parts += texts
    if left_out:
        paths = ", ".join(list(view.appended_instructions)[:left_out][-20:])
        parts.append(f"<note>{left_out} more instruction files apply. Read them before you work there: {paths}</note>")
    later = view.history.messages[cut:]
    parts += [skill.text for skill in view.skills.active.values() if not any(skill.text in m.text for m in later)]
    parts += view.memory.to_keep(later, budget)
    if view.denials:
        texts, left_out = _newest(view.denials, max(budget, 300))
        older = [f"({left_out} earlier denials are not listed.)"] if left_out else []
        parts.append("\n".join(["<denied calls>", *older, *texts, "</denied calls>"]))
    if view.todos:
        parts.append(f"<to-do list>\n{todo_lines(view.todos)}\n</to-do list>")
    if view.planning:
        parts.append(f"<note>{PLAN_BEGINS}</note>")
    if view.run.requests and view.run.request_at < cut:
        parts.append("\n\n".join(["The user's current request, which you are working on:", *view.run.requests]))
    return "\n\n".join(parts)


def _newest(texts: list[str], budget: int) -> tuple[list[str], int]:
    """The last of the texts that fit, and how many do not."""
    first = len(texts)
    while first and (budget := budget - estimate_tokens(texts[first - 1])) >= 0:
        first -= 1
    return texts[first:], first


def weigh(view: SessionView, change: Compacted) -> None:
    """Fills in what the change frees, once it has its summary."""
    after = tokens_of(compacted(view.history.messages, change))
    change.tokens_before = view.tokens
    change.tokens_after = view.meter.without(view.history.tokens - after).count(view.prefix_tokens + after)
    freed = change.tokens_before - change.tokens_after
    least = _room(view, change.window) * view.meter.caution * _WORTHWHILE
    change.futile = freed < least or change.tokens_after > threshold(change.window)
