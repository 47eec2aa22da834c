"""A release. It is a draft until it has every file, and its tag, which is the edition's, can be published only once."""

import hashlib
from collections.abc import Mapping
from itertools import count
from typing import Any
from urllib.parse import urlsplit

import orjson

from terret.foundation import wiring
from terret.scientia_atlas.publishing.channels.base import Channel, anew, over_limit
from terret.scientia_atlas.publishing.texts import as_markdown, shorten
from terret.scientia_atlas.publishing.wire import Journal, Later, Refused, Wire
from terret.scientia_atlas.publishing.work import Work
from terret.v1.publishing_pb2 import AtlasDelivery

_PAGE = 100


class GitHub(Channel):
    name, title, variable = "github", "GitHub", wiring.GITHUB_TOKEN
    needs = ("github_repository",)

    @property
    def destination(self) -> str:
        return f"{self.settings.github_url}/repos/{self.settings.github_repository.lower()}"

    def pack(self, work: Work, post: str, link: str) -> AtlasDelivery:
        # The repository may hold a program, whose users follow its latest release.
        fields = {"tag_name": tag_of(work.edition_id), "make_latest": "false"}
        return AtlasDelivery(
            title=shorten(work.title, 255),
            text=as_markdown(f"{work.abstract}\n\n{work.disclosure}\n\n{work.credit}\n\n{work.binding}"),
            fields=orjson.dumps(fields).decode(),
            files=work.files,
        )

    def is_its_address(self, url: str, parcel: AtlasDelivery) -> bool:
        api, _, repository = parcel.destination.rpartition("/repos/")
        site = api.replace("://api.", "://").removesuffix("/api/v3")
        return url.lower() == f"{site}/{repository}/releases/tag/{tag_of(parcel.edition_id)}"

    def excess(self, text: str) -> str:
        return over_limit(len(text), 125_000, "characters")

    async def deliver(self, parcel: AtlasDelivery, files: Mapping[str, bytes], journal: Journal) -> str:
        wire = Wire(self.title, journal)
        wire.authorize(self.secret)
        wire.headers |= {"Accept": "application/vnd.github+json", "X-GitHub-Api-Version": "2022-11-28"}
        releases = f"{self.destination}/releases"
        fields = orjson.loads(parcel.fields) | {"name": parcel.title, "body": parcel.text}
        tag = fields["tag_name"]
        release = (
            await wire.ask("GET", f"{releases}/tags/{tag}", none_on=(404,))
            or await _draft(wire, releases, tag)
            or await wire.ask("POST", releases, {"tag_name": tag, "name": parcel.title, "draft": True})
        )
        if release["draft"]:
            await self._fill(wire, release, files)
            url = f"{releases}/{int(release['id'])}"
            release = await wire.ask("PATCH", url, fields | {"draft": False}, publishes=True)
        elif parcel.digest not in (release["body"] or ""):
            raise Refused(f"GitHub has another revision of this edition. {anew(parcel.edition_id)}")
        return str(release["html_url"])

    async def _fill(self, wire: Wire, release: Any, files: Mapping[str, bytes]) -> None:
        uploads, api = urlsplit(release["upload_url"].partition("{")[0]), urlsplit(self.settings.github_url)
        if uploads.scheme != api.scheme or uploads.netloc not in (
            api.netloc,
            api.netloc.replace("api.", "uploads.", 1),
        ):
            raise Refused("GitHub names another server for the files, and the token is not sent there.")
        left = dict(files)
        for asset in release["assets"]:
            if asset["name"] in files and _holds(asset, files[asset["name"]]):
                del left[asset["name"]]
            else:
                # A failed upload leaves an empty asset, which keeps the name from being used again.
                await wire.ask("DELETE", f"{self.destination}/releases/assets/{int(asset['id'])}", none_on=(404,))
        for name, data in left.items():
            asset = await wire.ask("POST", uploads.geturl(), data, query={"name": name})
            if asset["size"] != len(data) or (asset.get("digest") and not _holds(asset, data)):
                raise Later(f"{name} was damaged on its way to GitHub.", name)


def tag_of(edition_id: str) -> str:
    return f"atlas-{edition_id.partition('_')[2]}"


def _holds(asset: Any, data: bytes) -> bool:
    return bool(asset["state"] == "uploaded" and asset.get("digest") == f"sha256:{hashlib.sha256(data).hexdigest()}")


async def _draft(wire: Wire, releases: str, tag: str) -> Any:
    """A draft cannot be asked for by its tag."""
    for page in count(1):
        found = await wire.ask("GET", releases, query={"per_page": _PAGE, "page": page})
        if (ours := next((each for each in found if each["tag_name"] == tag), None)) or len(found) < _PAGE:
            break
    return ours
