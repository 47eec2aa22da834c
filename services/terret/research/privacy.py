"""Whether the privacy settings make a text local-only, or keep a request on this machine."""

import asyncio

from terret.foundation import live_settings
from terret.foundation.patterns import matcher
from terret.research.library.model import Incoming


async def is_private(incoming: Incoming) -> bool:
    privacy, work = live_settings.current().privacy, incoming.work
    if privacy.local_only or not privacy.patterns:
        return privacy.local_only
    # A model is shown all of these.
    shown = incoming.source_id, work.title, *work.authors, work.venue, work.url, work.abstract, incoming.text
    return await asyncio.to_thread(matcher(tuple(privacy.patterns)), "\n".join(shown).replace("\f", "\n"))


def why_private(*texts: str) -> str:
    """Empty unless the privacy settings keep these words on this machine."""
    privacy = live_settings.current().privacy
    if privacy.local_only:
        return "privacy.local_only is set, so research uses the library alone."
    if any(map(matcher(tuple(privacy.patterns)), texts)):
        return "The request matches privacy.patterns, so it stays on this machine."
    return ""
