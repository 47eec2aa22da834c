"""The settings under [atlas] that say whether and where editions are published."""

from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, Field

from terret.foundation.presets import is_loopback
from terret.foundation.settings.values import HttpUrl, Section

ChannelName = Literal["zenodo", "github", "mastodon", "bluesky", "discord"]


def _takes_secrets(value: str) -> str:
    parts = urlsplit(value)
    if not parts.hostname or "@" in parts.netloc or parts.query or parts.fragment:
        raise ValueError("must be a server's address, with no user, password or query")
    if parts.scheme != "https" and not is_loopback(parts.hostname):
        raise ValueError("must start with https://, since a secret is sent there")
    return f"{parts.scheme}://{parts.netloc.lower()}{parts.path.rstrip('/')}"


ChannelUrl = Annotated[HttpUrl, AfterValidator(_takes_secrets)]


class Publishing(Section):
    armed: bool = Field(
        False,
        title="Armed",
        description="Nothing is published without it, and turning it off stops deliveries that are under way.",
    )
    channels: list[ChannelName] = Field([], title="Channels", description="Where editions may be delivered.")
    zenodo_url: ChannelUrl = Field(
        "https://zenodo.org",
        title="Zenodo",
        description="Where editions are deposited. `https://sandbox.zenodo.org` is for trials. Each channel's "
        "address needs `https`, except on loopback.",
    )
    github_url: ChannelUrl = Field("https://api.github.com", title="GitHub", description="The address of GitHub's API.")
    github_repository: str = Field(
        "",
        pattern=r"^([A-Za-z0-9-]+/[A-Za-z0-9_.-]+)?$",
        title="GitHub repository",
        description="The repository that gets releases, as `owner/name`.",
    )
    mastodon_url: ChannelUrl | None = Field(None, title="Mastodon", description="The account's server.")
    mastodon_account: str = Field(
        "",
        pattern=r"^[A-Za-z0-9_]*$",
        title="Mastodon account",
        description="The account's name on its server, without an @.",
    )
    bluesky_url: ChannelUrl = Field("https://bsky.social", title="Bluesky", description="Where the account signs in.")
    bluesky_handle: str = Field(
        "", pattern=r"^[A-Za-z0-9.-]*$", title="Bluesky handle", description="Such as `atlas.example.com`."
    )
    discord_url: ChannelUrl = Field("https://discord.com", title="Discord", description="The webhook's server.")
    delivery_retry_seconds: float = Field(
        5,
        gt=0,
        le=900,
        title="First wait",
        description="The first wait before a delivery's step is tried again. It triples each time, up to an hour, "
        "for 12 tries.",
    )
