"""Who reads, and what comes in."""

import hashlib
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Self

from terret.foundation.db import as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.research.library import identifiers
from terret.v1.research_parts_pb2 import DocumentKind, Work

MAX_TEXT_CHARACTERS = 5_000_000
_MAX_NAME_CHARACTERS = 8192


@dataclass(frozen=True)
class Reader:
    owner: str
    # It may see what is local-only, and what it stores is so.
    local_only: bool = False
    session_id: str = ""

    @classmethod
    def of(cls, caller: Caller) -> Self:
        """A person sees all that is theirs. A service that calls with no role may be working for any session."""
        return cls(caller.owner, bool(caller.role) and not caller.agent)


@dataclass(frozen=True)
class Incoming:
    kind: DocumentKind
    source_id: str
    # Markdown or plain. Where it has pages, each ends with a form feed.
    text: str
    work: Work = field(default_factory=Work)
    # The folder or feed in which `source_id` names it.
    origin: str = ""

    def cleaned(self) -> "Incoming":
        if not 0 < len(self.source_id) <= _MAX_NAME_CHARACTERS:
            raise TerretError(Kind.INVALID, f"A source's name must have 1 to {_MAX_NAME_CHARACTERS:,} characters.")
        if len(self.text) > MAX_TEXT_CHARACTERS:
            raise TerretError(Kind.TOO_LARGE, f"{self.source_id} has over {MAX_TEXT_CHARACTERS:,} characters of text.")
        text = as_text(self.text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"))
        if not text.strip():
            raise TerretError(Kind.INVALID, f"{self.source_id} has no text.")
        work = Work()
        work.CopyFrom(self.work)
        work.title = as_text(" ".join(work.title.split()))
        work.doi = identifiers.doi(work.doi) or identifiers.doi(work.url)
        work.arxiv_id = next(filter(None, map(identifiers.arxiv_id, (work.arxiv_id, work.doi, work.url))), "")
        return Incoming(self.kind, as_text(self.source_id), text, work, as_text(self.origin))


class Added(NamedTuple):
    document_id: str
    text_id: str
    outcome: Literal["added", "replaced", "unchanged", "merged"]


def digest(*parts: str) -> bytes:
    return hashlib.sha256("\0".join(parts).encode()).digest()
