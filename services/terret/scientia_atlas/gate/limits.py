"""How much a person may add to an edition, or give as a reason."""

from terret.foundation.db import as_text
from terret.foundation.errors import Kind, TerretError
from terret.v1.atlas_gate_parts_pb2 import ManuscriptFront

_LONG = {"summary": 20_000, "disclosure": 4000, "quote": 2000, "caption": 2000, "source": 2000, "title": 500}
_SHORT = 300
_MOST_OF_EACH = 100
_MAX_REASON = 4000


def check_front(front: ManuscriptFront) -> None:
    for name in ("authors", "citations", "figures", "comparisons", "venues"):
        if len(getattr(front, name)) > _MOST_OF_EACH:
            raise TerretError(Kind.TOO_LARGE, f"An edition can have at most {_MOST_OF_EACH} {name}.")
    texts = [("venue", venue) for venue in front.venues]
    for part in (front, *front.authors, *front.citations, *front.figures, *front.comparisons):
        texts += [(field.name, value) for field, value in part.ListFields() if isinstance(value, str)]
    for name, text in texts:
        if len(text) > (longest := _LONG.get(name, _SHORT)):
            raise TerretError(Kind.TOO_LARGE, f"The {name} can have at most {longest:,} characters.")


def checked_reason(text: str, name: str) -> str:
    if not text.strip():
        raise TerretError(Kind.INVALID, f"Give a {name}. It is kept with your name.")
    if len(text) > _MAX_REASON:
        raise TerretError(Kind.TOO_LARGE, f"A {name} can have at most {_MAX_REASON:,} characters.")
    return as_text(text.strip())
