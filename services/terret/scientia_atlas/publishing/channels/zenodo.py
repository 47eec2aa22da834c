"""A record with a DOI. Zenodo has no idempotency key, so each try first reads the draft, or looks for it."""

import hashlib
import html
import re
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from itertools import count
from typing import Any, Self
from urllib.parse import quote

import orjson

from terret.foundation import wiring
from terret.scientia_atlas.publishing.channels.base import Channel, anew
from terret.scientia_atlas.publishing.wire import Journal, Later, Refused, Wire
from terret.scientia_atlas.publishing.work import Work
from terret.v1.publishing_pb2 import AtlasDelivery

_PAGE = 100


@dataclass(frozen=True)
class Deposit:
    id: str
    notes: str
    doi: str
    published: bool
    # Only the id, so that a link in an answer cannot lead the token elsewhere. A list leaves it out.
    bucket: str
    # Each file's id and MD5, by name.
    files: dict[str, tuple[str, str]]

    @classmethod
    def of(cls, data: Any) -> Self:
        return cls(
            str(int(data["id"])),
            data["metadata"].get("notes") or "",
            data.get("doi") or data["metadata"]["prereserve_doi"]["doi"],
            data["submitted"],
            data["links"].get("bucket", "").rpartition("/")[2],
            {each["filename"]: (each["id"], each["checksum"].removeprefix("md5:")) for each in data.get("files", ())},
        )


class Deposits:
    def __init__(self, wire: Wire, base_url: str) -> None:
        self._ask, self._buckets, self._url = wire.ask, f"{base_url}/api/files", f"{base_url}/api/deposit/depositions"

    async def all(self) -> AsyncIterator[Deposit]:
        for page in count(1):
            found = await self._ask("GET", self._url, query={"sort": "mostrecent", "size": _PAGE, "page": page})
            for each in found:
                yield Deposit.of(each)
            if len(found) < _PAGE:
                return

    async def get(self, deposit_id: str) -> Deposit | None:
        data = await self._ask("GET", f"{self._url}/{deposit_id}", none_on=(404, 410))
        return Deposit.of(data) if data else None

    async def create(self, metadata: Mapping[str, Any]) -> Deposit:
        return Deposit.of(await self._ask("POST", self._url, {"metadata": metadata}))

    async def describe(self, deposit: Deposit, metadata: Mapping[str, Any]) -> Deposit:
        return Deposit.of(await self._ask("PUT", f"{self._url}/{deposit.id}", {"metadata": metadata}))

    async def upload(self, deposit: Deposit, name: str, data: bytes) -> str:
        """Gives the MD5 of what arrived."""
        stored = await self._ask("PUT", f"{self._buckets}/{quote(deposit.bucket)}/{quote(name)}", data)
        return str(stored["checksum"]).removeprefix("md5:")

    async def remove(self, deposit: Deposit, file_id: str) -> None:
        await self._ask("DELETE", f"{self._url}/{deposit.id}/files/{quote(file_id)}", none_on=(404,))

    async def publish(self, deposit: Deposit) -> Deposit:
        return Deposit.of(await self._ask("POST", f"{self._url}/{deposit.id}/actions/publish", publishes=True))


class Zenodo(Channel):
    name, title, variable = "zenodo", "Zenodo", wiring.ZENODO_TOKEN

    @property
    def destination(self) -> str:
        return self.settings.zenodo_url

    def pack(self, work: Work, post: str, link: str) -> AtlasDelivery:
        fields = {
            "upload_type": "publication",
            "publication_type": "report",
            "publication_date": work.date,
            "creators": [{key: value for key, value in vars(each).items() if value} for each in work.authors],
            "access_right": "open",
            "license": work.licence.lower(),
            "keywords": work.keywords,
            "references": work.references,
            # A later try finds the deposit by this id.
            "notes": f"Edition {work.edition_id}. {work.binding}",
        }
        text = "".join(f"<p>{html.escape(each)}</p>" for each in (*work.abstract.split("\n\n"), work.disclosure))
        return AtlasDelivery(title=work.title, text=text, fields=orjson.dumps(fields).decode(), files=work.files)

    def is_its_address(self, url: str, parcel: AtlasDelivery) -> bool:
        return re.fullmatch(r"https://doi\.org/10\.\d+/zenodo\.\d+", url) is not None

    def excess(self, text: str) -> str:
        return ""

    async def deliver(self, parcel: AtlasDelivery, files: Mapping[str, bytes], journal: Journal) -> str:
        wire = Wire(self.title, journal)
        wire.authorize(self.secret)
        deposits = Deposits(wire, self.settings.zenodo_url)
        metadata = orjson.loads(parcel.fields) | {"title": parcel.title, "description": parcel.text}
        deposit = await _earlier(deposits, parcel.edition_id, journal) or await deposits.create(metadata)
        await journal.keep_draft(deposit.id)
        if deposit.published and parcel.digest not in deposit.notes:
            raise Refused(f"Zenodo has another revision of this edition. {anew(parcel.edition_id)}")
        if not deposit.published:
            sums = {name: hashlib.md5(data, usedforsecurity=False).hexdigest() for name, data in files.items()}
            for name, (file_id, md5) in deposit.files.items():
                if sums.get(name) != md5:
                    await deposits.remove(deposit, file_id)
            for name, data in files.items():
                is_there = deposit.files.get(name, ("", ""))[1] == sums[name]
                if not is_there and await deposits.upload(deposit, name, data) != sums[name]:
                    raise Later(f"{name} was damaged on its way to Zenodo.", name)
            # The draft may be an earlier revision's, or someone may have changed it.
            await deposits.describe(deposit, metadata)
            deposit = await deposits.publish(deposit)
        return f"https://doi.org/{deposit.doi}"


async def _earlier(deposits: Deposits, edition_id: str, journal: Journal) -> Deposit | None:
    known = await deposits.get(journal.draft) if journal.draft else None
    if known and (known.published or not journal.risked_at):
        return known
    listed = [each async for each in deposits.all() if edition_id in each.notes]
    if published := next((each for each in listed if each.published), None):
        return published
    return known or (await deposits.get(listed[0].id) if listed else None)
