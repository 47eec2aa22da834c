"""Whether the privacy settings make a text local-only."""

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
