"""From an edition's data to its files. It blocks, for seconds where there are many models."""

from importlib.metadata import version

from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.editions import manifest
from terret.scientia_atlas.editions.report import compose
from terret.scientia_atlas.traits.definitions import read_traits
from terret.v1.editions_pb2 import AtlasEdition, EditionData

# Laying out text takes most of the time, and the limits on each part add up to millions of characters.
MAX_WRITTEN = 150_000


def tools() -> dict[str, str]:
    return {name: version(name) for name in ("terret", "reportlab")}


def render(data: EditionData, data_digest: str, traits: bytes) -> dict[str, bytes]:
    # Their libraries are slow to import, and most processes never render.
    from terret.scientia_atlas.editions.feed import write_feed
    from terret.scientia_atlas.editions.page import write_page
    from terret.scientia_atlas.editions.pdf import write_pdf

    document = compose(data, read_traits(traits), data_digest)
    return {
        manifest.BODY: write_page(document),
        manifest.PDF: write_pdf(document, data.edition.revised_at.seconds),
        manifest.FEED: write_feed(data),
    }


def written(edition: AtlasEdition) -> int:
    """The characters of its front matter and replies."""
    front = edition.front
    parts = front, *front.authors, *front.citations, *front.figures, *edition.replies
    return sum(len(value) for part in parts for _, value in part.ListFields() if isinstance(value, str))


def bind(data: EditionData, traits: bytes, probes: bytes) -> dict[str, bytes]:
    """All of an edition's files, with their manifest."""
    if (length := written(data.edition)) > MAX_WRITTEN:
        limit = f"An edition's front matter and replies have at most {MAX_WRITTEN:,} characters in all"
        raise TerretError(Kind.TOO_LARGE, f"{limit}, and these would have {length:,}.")
    data.traits_digest, data.suite_digest = manifest.sha3(traits), manifest.sha3(probes)
    files = {manifest.DATA: manifest.write_data(data), manifest.TRAITS: traits, manifest.PROBES: probes}
    files |= render(data, manifest.sha3(files[manifest.DATA]), traits)
    files[manifest.MANIFEST] = manifest.write_manifest(files, tools())
    if sum(map(len, files.values())) > manifest.MAX_BYTES:
        raise TerretError(Kind.TOO_LARGE, f"An edition has at most {manifest.MAX_BYTES >> 20} MiB. Name fewer models.")
    return files
