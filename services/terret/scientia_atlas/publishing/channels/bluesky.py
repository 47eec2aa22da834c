"""A post, whose record key follows from the edition's id. It is written only where that key is free."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from terret.foundation import wiring
from terret.scientia_atlas.publishing.channels.base import Network, anew, over_limit
from terret.scientia_atlas.publishing.texts import URL, graphemes, utf8
from terret.scientia_atlas.publishing.wire import Journal, Refused, Wire
from terret.v1.publishing_pb2 import AtlasDelivery

_POSTS = "app.bsky.feed.post"
_SORTABLE_BASE32 = "234567abcdefghijklmnopqrstuvwxyz"


class Bluesky(Network):
    name, title, variable = "bluesky", "Bluesky", wiring.BLUESKY_PASSWORD
    needs = ("bluesky_handle",)

    @property
    def destination(self) -> str:
        return f"{self.settings.bluesky_url}/@{self.settings.bluesky_handle.lower()}"

    def escaped(self, text: str) -> str:
        # Only a facet mentions anyone.
        return text

    def excess(self, text: str) -> str:
        return over_limit(graphemes(text), 300, "characters") or over_limit(utf8(text), 3000, "bytes")

    async def deliver(self, parcel: AtlasDelivery, files: Mapping[str, bytes], journal: Journal) -> str:
        wire, api = Wire(self.title, journal, self.secret), f"{self.settings.bluesky_url}/xrpc/com.atproto"
        login = {"identifier": self.settings.bluesky_handle, "password": self.secret}
        session = await wire.ask("POST", f"{api}.server.createSession", login)
        wire.authorize(session["accessJwt"])
        place = {"repo": session["did"], "collection": _POSTS, "rkey": _record_key(parcel.edition_id)}
        earlier = await wire.ask("GET", f"{api}.repo.getRecord", query=place, none_on=("RecordNotFound",))
        if earlier and earlier["value"]["text"] != parcel.text:
            raise Refused(f"Bluesky has a post of this edition in other words. {anew(parcel.edition_id)}")
        if not earlier:
            write = place | {"record": _record(parcel.text), "swapRecord": None}
            # InvalidSwap: an earlier try has just written it.
            await wire.ask("POST", f"{api}.repo.putRecord", write, publishes=True, none_on=("InvalidSwap",))
        return f"https://bsky.app/profile/{place['repo']}/post/{place['rkey']}"


def _record_key(edition_id: str) -> str:
    """A TID: microseconds, and ten more bits. An id begins with the same clock."""
    digits = edition_id.partition("_")[2]
    number = int(digits[:13], 16) << 10 | int(digits[13:], 16) & 1023
    return "".join(_SORTABLE_BASE32[number >> shift & 31] for shift in range(60, -1, -5))


def _record(text: str) -> dict[str, Any]:
    facets = [
        {
            "index": {"byteStart": utf8(text[: link.start()]), "byteEnd": utf8(text[: link.end()])},
            "features": [{"$type": "app.bsky.richtext.facet#link", "uri": link[0]}],
        }
        for link in URL.finditer(text)
    ]
    now = datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
    return {"$type": _POSTS, "text": text, "facets": facets, "createdAt": now}
