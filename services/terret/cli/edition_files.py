"""Saves and verifies the files of an edition of the Atlas."""

import asyncio
import re
import sys
from pathlib import Path

import orjson

from terret.cli.connection import connect
from terret.cli.listing import print_fields, print_json, remark
from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import is_id
from terret.v1 import editions_pb2 as pb

_SINGLE = {".zip": "atlas.zip", ".html": "atlas.html", ".pdf": "atlas.pdf", ".json": "atlas.json", ".xml": "feed.xml"}


async def export(edition_id: str, destination: str, force: bool) -> None:
    path = Path(destination).expanduser()
    async with connect() as client:
        edition = await client.call(pb.GetEditionRequest(edition_id=edition_id), pb.AtlasEdition)
        single = not path.is_dir() and _SINGLE.get(path.suffix.lower())
        wanted = {path: single} if single else {path / Path(each.name).name: each.name for each in edition.files}
        if not force and (taken := next(filter(Path.exists, wanted), None)):
            raise TerretError(Kind.CONFLICT, f"{taken} is there already. Add --force to replace it.")
        # By digest, so that an edit meanwhile cannot give files of two revisions.
        files = {
            target: await client.call(pb.GetEditionFileRequest(edition_id=edition.digest, name=name), pb.EditionFile)
            for target, name in wanted.items()
        }
    for target, file in files.items():
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            target.write_bytes(file.data)
        except OSError as error:
            raise TerretError(Kind.INVALID, f"{target} cannot be written: {error.strerror}.") from None
    remark(f"Saved {path}. The edition's digest is {edition.digest}.")


async def verify(target: str, digest: str, as_json: bool) -> int:
    digest = digest.strip().lower()
    if digest and not _is_digest(digest):
        raise TerretError(Kind.INVALID, "--digest takes all 64 hexadecimal digits of an edition's digest.")
    path = Path(target).expanduser()
    if not path.exists() and (target == "latest" or is_id(target) or _is_digest(target)):
        async with connect() as client:
            result = await client.call(pb.VerifyEditionRequest(edition_id=target), pb.EditionVerification)
    else:
        result = await _verify_export(path)
    if digest:
        same = result.digest == digest
        result.checks.add(name="digest", passed=same, details=[f"It is {'not ' * (not same)}the one that you gave."])
        result.verified &= same
    if as_json:
        print_json(result)
    else:
        print_fields({f"{'ok' if each.passed else 'FAILED':6}  {each.name}": each.details for each in result.checks})
        print(f"\n{'Verified' if result.verified else 'Not verified'}: {result.digest or 'it has no digest'}")
        if result.verified and not digest and path.exists():
            remark("That shows that it is consistent. To know whose it is, give --digest from where it was published.")
    return int(not result.verified)


def _is_digest(text: str) -> bool:
    return re.fullmatch(r"[0-9a-f]{64}", text) is not None


async def _verify_export(path: Path) -> pb.EditionVerification:
    """The verifier is the service's own code. With -P, no module is imported from the folder that is being checked."""
    command = sys.executable, "-P", "-m", "terret.scientia_atlas.editions.exported", path
    process = await asyncio.create_subprocess_exec(
        *command, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.PIPE
    )
    output, problem = await process.communicate()
    if process.returncode:
        raise TerretError(Kind.INVALID, problem.decode(errors="replace").strip() or "The verifier was stopped.")
    return codec.decode(pb.EditionVerification, orjson.loads(output))
