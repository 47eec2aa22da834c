"""A message through a webhook, which has no safe retry and cannot list what it sent."""

import re
from collections.abc import Mapping

from terret.foundation import wiring
from terret.scientia_atlas.publishing.channels.base import Network, over_limit
from terret.scientia_atlas.publishing.texts import as_markdown, utf16
from terret.scientia_atlas.publishing.wire import Journal, Unknown, Wire
from terret.v1.publishing_pb2 import AtlasDelivery


class Discord(Network):
    name, title, variable = "discord", "Discord", wiring.DISCORD_WEBHOOK

    @property
    def _webhook(self) -> tuple[str, str]:
        """Its id, which is no secret, and its token."""
        found = re.fullmatch(r".*/webhooks/(\d+)/([\w-]+)/?", self.secret, re.ASCII)
        return (found[1], found[2]) if found else ("", "")

    def lacks(self) -> list[str]:
        wrong = [f"{self.variable} must hold a webhook's URL, which ends in /webhooks/ID/TOKEN."]
        return super().lacks() or wrong * (not self._webhook[0])

    @property
    def destination(self) -> str:
        return f"{self.settings.discord_url}/api/v10/webhooks/{self._webhook[0]}"

    def escaped(self, text: str) -> str:
        return as_markdown(text)

    def excess(self, text: str) -> str:
        return over_limit(utf16(text), 2000, "characters")

    async def deliver(self, parcel: AtlasDelivery, files: Mapping[str, bytes], journal: Journal) -> str:
        if journal.risked_at:
            raise Unknown("The message may have been sent, and a webhook cannot ask Discord whether it was.")
        token = self._webhook[1]
        wire, url = Wire(self.title, journal, token), f"{self.destination}/{token}"
        # A server that is down fails this, which is safe to repeat, and not the message.
        guild = (await wire.ask("GET", url))["guild_id"]
        message = {"content": parcel.text, "allowed_mentions": {"parse": []}}
        sent = await wire.ask("POST", url, message, query={"wait": "true"}, publishes=True)
        return f"https://discord.com/channels/{int(guild)}/{int(sent['channel_id'])}/{int(sent['id'])}"
