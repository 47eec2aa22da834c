"""Turns what the getter got into a text for the library."""

from yarl import URL

from terret.foundation.documents import Format, format_of_media_type, format_of_name
from terret.foundation.errors import Kind, TerretError
from terret.research.intake.reader import Reader
from terret.research.library.model import Incoming
from terret.research.sources.getter import Got
from terret.v1.research_parts_pb2 import DOCUMENT_KIND_PAGE

ACCEPT = "text/html, application/xhtml+xml, application/pdf, text/markdown, text/plain, */*;q=0.1"
# With the time to fetch it, this stays within what a tool waits.
_READ_SECONDS = 25


async def read_page(reader: Reader, got: Got) -> Incoming:
    url = URL(got.url)
    if got.status not in (200, 203):
        kind = Kind.NOT_FOUND if got.status in (404, 410) else Kind.PROVIDER
        raise TerretError(kind, f"{url.raw_host} answered with HTTP {got.status}, and no page.")
    # Many servers send a file with no type of its own.
    untyped = got.media_type.endswith("/octet-stream")
    if not (kind_of_text := format_of_name(url.name) if untyped else format_of_media_type(got.media_type)):
        raise TerretError(Kind.INVALID, f"It is {got.media_type[:80]}. Terret reads HTML, text and PDF.")
    if got.body.startswith(b"%PDF-"):
        kind_of_text = Format.PDF
    reading = await reader.read(got.body, kind_of_text, got.charset, got.url, _READ_SECONDS)
    # A page may say that it is at any address.
    reading.work.url = got.url
    return Incoming(DOCUMENT_KIND_PAGE, got.url, reading.text, reading.work)
