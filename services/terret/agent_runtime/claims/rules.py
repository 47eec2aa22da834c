"""Who may write a file, and who may wait for one."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

PERSON = "person"


@dataclass(frozen=True)
class Claim:
    holder: str
    label: str
    path: str
    clone_id: str = ""


@dataclass(frozen=True)
class Wish:
    # The holder that wants the path, and then those that it works for, which wait for it to end.
    lineage: Sequence[str]
    path: str
    clone_id: str = ""


def overlap(one: str, other: str) -> bool:
    """Letter case is passed over, as some file systems do."""
    one, other = f"{one.lower()}/", f"{other.lower()}/"
    return "/" in (one, other) or one.startswith(other) or other.startswith(one)


def blockers(claims: Iterable[Claim], wish: Wish) -> list[Claim]:
    """An agent may write what those that it works for have claimed."""
    return [
        claim
        for claim in claims
        if claim.clone_id == wish.clone_id and claim.holder not in wish.lineage and overlap(claim.path, wish.path)
    ]


def may_wait(claims: Sequence[Claim], waiting: Sequence[Wish], wish: Wish) -> bool:
    """Not where a holder in the way is itself waiting, through any others, for the one that asks."""
    awaited: dict[str, set[str]] = {}
    for each in (*waiting, wish):
        awaited.setdefault(each.lineage[0], set()).update(claim.holder for claim in blockers(claims, each))
        for child, parent in zip(each.lineage, each.lineage[1:], strict=False):
            awaited.setdefault(parent, set()).add(child)
    reached, pending = set[str](), [claim.holder for claim in blockers(claims, wish)]
    while pending:
        if (holder := pending.pop()) not in reached:
            reached.add(holder)
            pending += awaited.get(holder, ())
    return wish.lineage[0] not in reached
