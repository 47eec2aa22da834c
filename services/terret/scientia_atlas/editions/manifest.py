"""The files of an edition, and the manifest whose digest stands for all of them."""

import hashlib
import io
import stat
from collections.abc import Mapping
from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import orjson

from terret.foundation import codec
from terret.v1.editions_pb2 import EditionData, EditionFile

Files = Mapping[str, bytes]

BODY, PDF, DATA, FEED = "atlas.html", "atlas.pdf", "atlas.json", "feed.xml"
TRAITS, PROBES, MANIFEST, ARCHIVE = "traits.json", "probes.json", "manifest.json", "atlas.zip"
BOUND = (BODY, PDF, DATA, FEED, TRAITS, PROBES)
# Goes up when the same data would be rendered as other bytes, so that an older edition is not called a forgery.
LAYOUT = 1
# Of all files together. The archive must fit in one message between services.
MAX_BYTES = 60 << 20
MAX_MODELS = 200

_MEDIA_TYPES = {
    "html": "text/html; charset=utf-8",
    "pdf": "application/pdf",
    "json": "application/json",
    "xml": "application/atom+xml",
    "zip": "application/zip",
}


def sha3(data: bytes) -> str:
    return hashlib.sha3_256(data).hexdigest()


def write_manifest(files: Files, tools: Mapping[str, str]) -> bytes:
    """`tools` has the version of each program that decides the files' bytes."""
    listed = {name: {"size": len(files[name]), "sha3_256": sha3(files[name])} for name in BOUND}
    manifest = {"format": "terret-atlas", "layout": LAYOUT, "rendered_with": dict(tools), "files": listed}
    return orjson.dumps(manifest, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def write_data(data: EditionData) -> bytes:
    plain = codec.encode(data)
    del plain["edition"]["digest"], plain["edition"]["files"]
    return orjson.dumps(plain, option=orjson.OPT_APPEND_NEWLINE)


def read_data(data: bytes) -> EditionData:
    return codec.decode(EditionData, orjson.loads(data))


def describe(name: str, data: bytes) -> EditionFile:
    return EditionFile(name=name, media_type=_MEDIA_TYPES[name.rpartition(".")[2]], size=len(data), digest=sha3(data))


def zipped(files: Files) -> bytes:
    """It holds no time, so the same files give the same archive."""
    buffer = io.BytesIO()
    with ZipFile(buffer, "w") as archive:
        for name in sorted(files):
            entry = ZipInfo(name)
            entry.external_attr = (stat.S_IFREG | 0o644) << 16
            archive.writestr(entry, files[name], ZIP_DEFLATED)
    return buffer.getvalue()
