"""A public status. Its idempotency key makes a second try safe for an hour, and after that only finding it does."""

import html
import re
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from terret.foundation import wiring
from terret.foundation.ids import time_of
from terret.scientia_atlas.publishing.channels.base import Network, over_limit
from terret.scientia_atlas.publishing.texts import on_mastodon, unmentioned
from terret.scientia_atlas.publishing.wire import Journal, Refused, Unknown, Wire
from terret.v1.publishing_pb2 import AtlasDelivery

# With room for a slow request, and for clocks that differ.
_KEY_LASTS = timedelta(minutes=50)
_PAGES = 10


class Mastodon(Network):
    name, title, variable = "mastodon", "Mastodon", wiring.MASTODON_TOKEN
    needs = ("mastodon_url", "mastodon_account")

    @property
    def destination(self) -> str:
        return f"{self.settings.mastodon_url or ''}/@{self.settings.mastodon_account.lower()}"

    def escaped(self, text: str) -> str:
        return unmentioned(text)

    def excess(self, text: str) -> str:
        return over_limit(on_mastodon(text), 500, "characters")

    async def deliver(self, parcel: AtlasDelivery, files: Mapping[str, bytes], journal: Journal) -> str:
        wire, api = Wire(self.title, journal), f"{self.settings.mastodon_url}/api"
        wire.authorize(self.secret)
        account = await wire.ask("GET", f"{api}/v1/accounts/verify_credentials")
        if account["username"].lower() != self.settings.mastodon_account.lower():
            raise Refused(f"The token in {self.variable} is for another account than the one that was approved.")
        if journal.risked_at:
            if url := await _find(wire, f"{api}/v1/accounts/{account['id']}/statuses", parcel):
                return url
            if datetime.now(UTC) - journal.risked_at > _KEY_LASTS:
                raise Unknown("The post is not among the account's latest, and Mastodon has forgotten its key.")
        limits = (await wire.ask("GET", f"{api}/v2/instance"))["configuration"]["statuses"]
        length = on_mastodon(parcel.text, limits["characters_reserved_per_url"])
        if excess := over_limit(length, limits["max_characters"], "characters"):
            raise Refused(excess)
        status = {"status": parcel.text, "visibility": "public"}
        key = {"Idempotency-Key": parcel.delivery_id}
        return str((await wire.ask("POST", f"{api}/v1/statuses", status, headers=key, publishes=True))["url"])


async def _find(wire: Wire, url: str, parcel: AtlasDelivery) -> str:
    query: dict[str, str | int] = {"limit": 40, "exclude_reblogs": "true"}
    for _ in range(_PAGES):
        if not (statuses := await wire.ask("GET", url, query=query)):
            break
        for status in statuses:
            # An earlier edition may have had the same words.
            if datetime.fromisoformat(status["created_at"]) < time_of(parcel.edition_id):
                return ""
            if "".join(html.unescape(re.sub("<[^>]*>", "", status["content"])).split()) == "".join(parcel.text.split()):
                return str(status["url"])
        query["max_id"] = statuses[-1]["id"]
    return ""
