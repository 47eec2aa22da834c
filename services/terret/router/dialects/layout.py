"""The order of a reply's parts, for providers that sign them and want them back as they came.

A layout is a list of `{"block": PART}` for a part that is kept whole, `{"text": LENGTH}` for the next stretch of the
message's text, and `{"call": NUMBER}`. The last two may have `"with"`, the fields that came with them.
"""

from collections.abc import Iterator
from typing import Any

from terret.router.draft import Draft
from terret.router.history import PastCall, Turn

Part = dict[str, Any]


def add_text(draft: Draft, place: Part, text: str | None) -> None:
    draft.text.add(text)
    place["text"] += len(text or "")


def laid_out(turn: Turn) -> Iterator[tuple[str | PastCall | None, Part]]:
    """Gives (text, its fields), (call, its fields) or (None, a whole part).

    All of the turn's text and calls are given, even where they have changed since the layout was made.
    """
    layout: list[Part] = turn.kept.get("layout") or []
    texts = [place for place in layout if "text" in place]
    text, calls = turn.text, dict(enumerate(turn.calls))
    for place in layout:
        if "block" in place:
            yield None, place["block"]
        elif "text" in place:
            length = len(text) if place is texts[-1] else place["text"]
            piece, text = text[:length], text[length:]
            if piece:
                yield piece, place.get("with", {})
        elif call := calls.pop(place["call"], None):
            if text and not texts:
                yield text, {}
                text = ""
            yield call, place.get("with", {})
    if text:
        yield text, {}
    for call in calls.values():
        yield call, {}
