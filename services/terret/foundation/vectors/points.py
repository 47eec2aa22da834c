"""What an index holds and is asked, and what it needs of either kind of Qdrant."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple, Protocol
from uuid import NAMESPACE_OID, UUID, uuid5

# Of unit length, so that a score is a cosine.
Dense = list[float]

# The names of a point's vectors in Qdrant.
DENSE, SPARSE = "dense", "sparse"
# A point without vectors or labels, which says how far the copy has got. It is lost with the rest, as it should be.
BOOKMARK = UUID(int=0)


@dataclass(frozen=True)
class Sparse:
    """Weights of words, from `keywords.py`. Qdrant multiplies them by each word's rarity."""

    indices: list[int]
    values: list[float]


@dataclass(frozen=True)
class Point:
    key: str
    owner: str
    local_only: bool
    labels: Mapping[str, str] = field(default_factory=dict)
    dense: Dense | None = None
    sparse: Sparse | None = None

    def payload(self) -> dict[str, str]:
        return {**self.labels, "key": self.key, "owner": self.owner, "local_only": "yes" if self.local_only else "no"}


@dataclass(frozen=True)
class Query:
    vector: Dense | Sparse
    limit: int
    # The values that each label may have, "owner" and "local_only" ("yes" or "no") among them. A word's rarity is
    # counted over these points alone, so that nobody's ranking depends on what others have stored. A filter
    # on two labels takes twice as long as on one, so join those that are always asked for together.
    labels: Mapping[str, Sequence[str]]
    # Keys.
    among: Collection[str] | None = None
    without: Collection[str] = ()
    # The values that a label may not have. They do not change a word's rarity.
    but: Mapping[str, Sequence[str]] = field(default_factory=dict)


class Hit(NamedTuple):
    score: float
    labels: Mapping[str, Any]


# By key, best first.
Hits = dict[str, Hit]


@lru_cache(4096)
def id_of(key: str) -> UUID:
    """Qdrant takes no other text as an id."""
    return uuid5(NAMESPACE_OID, key)


class Store(Protocol):
    """One collection in Qdrant. After any failure it is closed, and opened anew."""

    async def open(self) -> None: ...

    async def clear(self) -> None: ...

    async def position(self) -> int:
        """As last written, or 0."""

    async def write(self, points: Sequence[Point], removed: Sequence[str], position: int) -> None: ...

    async def search(self, queries: Sequence[Query]) -> list[Hits]: ...

    async def close(self, *, keep: bool) -> None:
        """Without `keep`, what is this replica's own is thrown away."""
