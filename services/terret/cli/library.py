"""`terret research search`, `list`, `show`, `keep` and `remove`."""

import re
import shutil
import textwrap

from terret.cli.confirming import confirmed
from terret.cli.connection import start_and_connect
from terret.cli.listing import local_time, print_fields, print_json, print_list, remark
from terret.cli.text import count, one_line, plain, shorten, well_formed
from terret.client import Client
from terret.foundation.codec import enum_name, enum_number
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.launcher.progress import progress
from terret.v1 import library_pb2 as pb
from terret.v1.research_parts_pb2 import DocumentKind, Passage

_EMPTY = "Your library is empty. Add a file or a folder with `terret research add PATH`."
_EXCERPT_CHARACTERS = 400


async def until_searchable(client: Client) -> None:
    """Returns once all that the user has added is found by meaning too."""
    state = await client.call(pb.GetLibraryRequest(wait=True), pb.LibraryState)
    if total := state.waiting_passages:
        with progress("Indexing (it goes on if you press Ctrl-C)", "{:,} of {:,} passages".format) as advance:
            while state.waiting_passages:
                total = max(total, state.waiting_passages)
                advance(total - state.waiting_passages, total)
                state = await client.call(pb.GetLibraryRequest(wait=True), pb.LibraryState)
    if state.problem:
        remark(state.problem)


async def search(query: str, limit: int, full: bool, as_json: bool) -> None:
    async with await start_and_connect() as client:
        request = pb.SearchLibraryRequest(query=well_formed(query), limit=limit)
        found = await client.call(request, pb.SearchLibraryResponse)
        if as_json:
            print_json(found.hits)
        elif found.hits:
            print("\n\n".join(_hit(number, hit, query, full) for number, hit in enumerate(found.hits, 1)))
        else:
            state = await client.call(pb.GetLibraryRequest(), pb.LibraryState)
            remark("Nothing was found." if state.documents else _EMPTY)
    if found.problem:
        remark(found.problem)


def _hit(number: int, hit: Passage, query: str, full: bool) -> str:
    title = hit.work.title if hit.work.title not in (hit.source_id, *hit.heading.split(" > ")) else ""
    place = [hit.source_id, title, hit.heading, f"page {hit.page}" if hit.page else ""]
    marks = [*dict.fromkeys(notice.kind for notice in hit.work.notices), *["local-only"] * hit.local_only]
    head = f"{number}. {' · '.join(filter(None, place))}{''.join(f' [{mark}]' for mark in marks)}"
    if full:
        return f"{one_line(head)}\n{textwrap.indent(plain(hit.text), '   ')}"
    width = min(max(shutil.get_terminal_size().columns, 40), 120) - 4
    lines = textwrap.wrap(_excerpt(one_line(re.sub(r"\A(#+ .*\n+)+", "", hit.text)), query), width)
    return "\n   ".join([one_line(head), *lines])


def _excerpt(text: str, query: str) -> str:
    """From the sentence after which the most of the query stands."""
    if len(text) <= _EXCERPT_CHARACTERS:
        return text
    stems = {word[:5] for word in re.findall(r"\w{3,}", query.casefold())}
    starts = [0, *(found.end() for found in re.finditer(r"[.!?] ", text))]
    start = max(starts, key=lambda at: sum(stem in text[at : at + _EXCERPT_CHARACTERS].casefold() for stem in stems))
    return "…" * bool(start) + shorten(text[start:], _EXCERPT_CHARACTERS)


async def list_documents(words: str, kind: str, limit: int, cursor: str, as_json: bool) -> None:
    request = pb.ListDocumentsRequest(search=well_formed(words), limit=limit, cursor=cursor)
    if kind:
        request.kind = enum_number(DocumentKind, kind)
    async with await start_and_connect() as client:
        listed = await client.call(request, pb.ListDocumentsResponse)
    rows = [
        [
            document.document_id,
            enum_name(DocumentKind, document.kind),
            shorten(document.source_id, 50) + f" +{len(document.origins) - 1}" * (len(document.origins) > 1),
            "[local-only] " * document.local_only + shorten(document.work.title, 70),
        ]
        for document in listed.documents
    ]
    none = "No document matches." if words or kind else _EMPTY
    print_list(listed.documents, ["DOCUMENT", "KIND", "SOURCE", "TITLE"], rows, none, listed.next_cursor, as_json)


async def show(name: str, text: bool, as_json: bool) -> None:
    async with await start_and_connect() as client:
        if is_id(name) and name.startswith("txt_"):
            return await _print_text(client, name, as_json)
        document = await _named(client, name)
        if text:
            return await _print_text(client, document.text_id, as_json)
    if as_json:
        return print_json(document)
    work = document.work
    return print_fields(
        {
            "Document": document.document_id,
            "Title": work.title,
            "Authors": ", ".join(work.authors),
            "Published": ", ".join(filter(None, [work.published, work.venue])),
            "DOI": work.doi,
            "arXiv": work.arxiv_id,
            "URL": work.url,
            "Notices": [" ".join(filter(None, [notice.kind, notice.doi])) for notice in work.notices],
            "Text": count(document.characters, "character") + ", local-only" * document.local_only,
            "Added": local_time(document.added_at),
            "From": [f"{origin.origin_id}  {_place(origin)}" for origin in document.origins],
        }
    )


async def _print_text(client: Client, text_id: str, as_json: bool) -> None:
    stored = await client.call(pb.ReadTextRequest(text_id=text_id), pb.StoredText)
    whole = stored.passage
    while whole.end < stored.characters:
        more = (await client.call(pb.ReadTextRequest(text_id=text_id, start=whole.end), pb.StoredText)).passage
        whole.text, whole.end = whole.text + more.text, more.end
    if as_json:
        print_json(whole)
    else:
        print(plain(whole.text.replace("\f", "\n")).rstrip("\n"))


async def keep(text_id: str) -> None:
    async with await start_and_connect() as client:
        document = await client.call(pb.KeepTextRequest(text_id=text_id), pb.Document)
        await until_searchable(client)
    print(f"Kept {one_line(document.work.title or document.source_id)} as {document.document_id}.")


async def remove(names: list[str], origin_id: str, yes: bool) -> int:
    async with await start_and_connect() as client:
        # All are looked up first, so that a mistake in one name removes nothing.
        chosen = [(name, await _named(client, name)) for name in dict.fromkeys(names)]
        doomed = {
            origin.origin_id: (document.document_id, origin)
            for name, document in chosen
            for origin in _meant(document, name, origin_id)
        }
        places = [one_line(_place(origin)) for _, origin in doomed.values()]
        what = places[0] if len(places) == 1 else count(len(places), "source")
        if not (yes or await confirmed(f"Remove {what}? Citations will no longer open. Files stay.", "Removing")):
            remark("Nothing was removed.")
            return 1
        left = {}
        for document_id, origin in doomed.values():
            request = pb.RemoveOriginRequest(document_id=document_id, origin_id=origin.origin_id)
            left[document_id] = (await client.call(request, pb.RemoveDocumentResponse)).origins_left
            print(f"Removed {one_line(_place(origin))}.")
    for document_id in filter(left.get, left):
        remark(f"{document_id} stays, since it also came from {count(left[document_id], 'other source')}.")
    return 0


def _meant(document: pb.Document, name: str, origin_id: str) -> list[pb.DocumentOrigin]:
    """A path means that source alone, and not the duplicates that were merged with it."""
    if origin_id:
        if not (named := [origin for origin in document.origins if origin.origin_id == origin_id]):
            raise TerretError(Kind.NOT_FOUND, f"{document.document_id} has no origin {origin_id}.")
        return named
    named = [origin for origin in document.origins if origin.source_id == name]
    if len(named) > 1:
        choices = "".join(f"\n  {origin.origin_id}  {one_line(_place(origin))}" for origin in named)
        advice = f"Choose one with --origin, or give {document.document_id} for all"
        raise TerretError(Kind.INVALID, f"{name} came from several places. {advice}:{choices}")
    return named or [*document.origins]


async def _named(client: Client, name: str) -> pb.Document:
    if is_id(name):
        return await client.call(pb.GetDocumentRequest(document_id=name), pb.Document)
    if not name:
        raise TerretError(Kind.INVALID, "The document's name is empty.")
    found = (
        await client.call(pb.ListDocumentsRequest(source_id=well_formed(name)), pb.ListDocumentsResponse)
    ).documents
    if not found:
        raise TerretError(Kind.NOT_FOUND, f"Your library has no {name}. `terret research list` shows what it has.")
    if len(found) > 1:
        choices = "".join(f"\n  {each.document_id}  {one_line(_place(each.origins[0]))}" for each in found)
        raise TerretError(Kind.INVALID, f"{name} names several documents. Give the id of one:{choices}")
    return found[0]


def _place(origin: pb.DocumentOrigin) -> str:
    return f"{origin.source_id} ({origin.origin})" if origin.origin else origin.source_id
