"""What operators have to say about a model, each with a name and with evidence."""

from datetime import UTC, datetime
from urllib.parse import urlsplit

from terret.foundation.db import DEFAULT_PAGE, Connection, Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.scientia_atlas.traits.definitions import find_trait
from terret.v1.atlas_observations_pb2 import AddAtlasNoteRequest
from terret.v1.atlas_traits_pb2 import AtlasNote

_MAX_CHARACTERS = 4000
_MAX_EVIDENCE = 20
_MAX_ADDRESS = 2000


async def add_note(connection: Connection, request: AddAtlasNoteRequest, author: str) -> AtlasNote:
    text, evidence = request.text.strip(), list(dict.fromkeys(filter(None, map(str.strip, request.evidence))))
    if not text:
        raise TerretError(Kind.INVALID, "A note needs a text.")
    if not evidence:
        raise TerretError(Kind.INVALID, "A note needs evidence: an observation's id, a profile's id or a web address.")
    if len(text) > _MAX_CHARACTERS or len(evidence) > _MAX_EVIDENCE:
        limits = f"{_MAX_CHARACTERS:,} characters and {_MAX_EVIDENCE} pieces of evidence"
        raise TerretError(Kind.TOO_LARGE, f"A note may have {limits}.")
    if request.trait:
        find_trait(request.trait)
    if not await connection.fetchval("SELECT true FROM profiles WHERE model = $1 LIMIT 1", request.model):
        raise TerretError(Kind.NOT_FOUND, f"Nothing has been measured of a model {request.model[:200]!r}.")
    cited = [await _cited(connection, each, request.model, author) for each in evidence]
    note = AtlasNote(
        note_id=new_id("note"),
        author=author,
        time=datetime.now(UTC),
        model=request.model,
        trait=request.trait,
        text=text,
        evidence=evidence,
        contradicts=request.contradicts,
        local_only=any(local_only for _, local_only in cited),
    )
    await connection.execute(
        "INSERT INTO notes VALUES ($1, $2, $3, $4, $5, $6)",
        *(note.note_id, note.model, note.trait, note.local_only),
        *([session for session, _ in cited if session], note.SerializeToString()),
    )
    return note


async def _cited(connection: Connection, evidence: str, model: str, author: str) -> tuple[str, bool]:
    """The session that a piece of evidence comes from, if any, and whether it is local-only."""
    if _is_address(evidence):
        return "", False
    row = await connection.fetchrow(
        """SELECT session_id, local_only FROM observations WHERE id = $1 AND model = $2 AND owner = $3
           UNION ALL
           SELECT '', whole IS DISTINCT FROM open FROM profiles WHERE id = $1 AND model = $2 AND whole IS NOT NULL""",
        *(evidence, model, author),
    )
    if not row:
        kinds = f"a profile of {model}, an observation of your own calls to it, or an http(s) address without a login"
        raise TerretError(Kind.INVALID, f"The evidence {evidence[:80]!r} is not {kinds}.")
    return row[0], row[1]


def _is_address(text: str) -> bool:
    if len(text) > _MAX_ADDRESS or not text.isprintable() or " " in text:
        return False
    try:
        parts = urlsplit(text)
    except ValueError:
        return False
    return parts.scheme in ("http", "https") and bool(parts.hostname) and "@" not in parts.netloc


async def notes_on(
    pool: Pool, model: str, *, trait: str = "", local_only: bool = False, before: str = "", limit: int = DEFAULT_PAGE
) -> list[AtlasNote]:
    """Newest first. An empty `model` or `trait` is any."""
    rows = await pool.fetch(
        """SELECT body, local_only FROM notes
           WHERE $1 IN ('', model) AND ($2 = '' OR trait IN ('', $2)) AND ($3 OR NOT local_only) AND id < $4
           ORDER BY id DESC LIMIT $5""",
        *(model, trait, local_only, before or "~", limit),
    )
    notes = [AtlasNote.FromString(row["body"]) for row in rows]
    for note, row in zip(notes, rows, strict=True):
        note.local_only = row["local_only"]
    return notes
