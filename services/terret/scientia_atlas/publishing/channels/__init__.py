"""The places to which Terret delivers by itself."""

from terret.foundation import live_settings
from terret.scientia_atlas.publishing.channels.base import Channel
from terret.scientia_atlas.publishing.channels.bluesky import Bluesky
from terret.scientia_atlas.publishing.channels.discord import Discord
from terret.scientia_atlas.publishing.channels.github import GitHub
from terret.scientia_atlas.publishing.channels.mastodon import Mastodon
from terret.scientia_atlas.publishing.channels.zenodo import Zenodo


def channels() -> dict[str, Channel]:
    """As the settings have them now. Those that others link to come first."""
    settings = live_settings.current().atlas
    every = Zenodo(settings), GitHub(settings), Mastodon(settings), Bluesky(settings), Discord(settings)
    return {channel.name: channel for channel in every}
