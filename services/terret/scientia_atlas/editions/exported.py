"""Verifies an exported folder or zip, and prints the result as JSON. `terret atlas verify PATH` runs this module."""

import sys
import zlib
from pathlib import Path, PurePosixPath
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile

import orjson

from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError
from terret.scientia_atlas.editions import manifest
from terret.scientia_atlas.editions.verify import verify

_NAMES = (*manifest.BOUND, manifest.MANIFEST)


def read_export(path: Path) -> dict[str, bytes]:
    try:
        return _read_folder(path) if path.is_dir() else _read_archive(path)
    except (BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise TerretError(Kind.INVALID, f"{path} is neither a folder nor a sound zip file: {error}.") from None
    except OSError as error:
        raise TerretError(Kind.INVALID, f"{error.filename or path} cannot be read: {error.strerror}.") from None


def _read_folder(folder: Path) -> dict[str, bytes]:
    found = [folder / name for name in _NAMES if (folder / name).is_file()]
    _check_size(sum(each.stat().st_size for each in found))
    return {each.name: each.read_bytes() for each in found}


def _read_archive(path: Path) -> dict[str, bytes]:
    with ZipFile(path) as archive:
        # In any folder, since a file manager zips the folder too.
        found = [(PurePosixPath(each.filename).name.lower(), each) for each in archive.infolist()]
        entries = {name: each for name, each in found if name in _NAMES}
        if sum(name in _NAMES for name, _ in found) > len(entries):
            raise TerretError(Kind.INVALID, f"{path} has two files of one name, and a reader could open either.")
        if any(each.compress_type not in (ZIP_STORED, ZIP_DEFLATED) for each in entries.values()):
            raise TerretError(Kind.INVALID, f"{path} is not compressed with Deflate. Unpack it, and verify the folder.")
        _check_size(sum(each.file_size for each in entries.values()))
        # With a size, so that no more is inflated than the entry declares.
        return {name: archive.open(each).read(each.file_size + 1) for name, each in entries.items()}


def _check_size(size: int) -> None:
    if size > manifest.MAX_BYTES:
        raise TerretError(Kind.TOO_LARGE, f"No edition has more than {manifest.MAX_BYTES >> 20} MiB.")


if __name__ == "__main__":
    try:
        sys.stdout.buffer.write(orjson.dumps(codec.encode(verify(read_export(Path(sys.argv[1]))))))
    except TerretError as refusal:
        sys.exit(refusal.message)
