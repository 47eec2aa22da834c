"""A snapshot each week, a draft each month and a candidate each quarter. Nothing here publishes.

One replica checks each hour whether this week, month and quarter (in UTC) have their edition, and makes it if there is
any evidence. Periods that were missed are made up by one edition.
"""

from datetime import UTC, date, datetime
from typing import NoReturn

from terret.foundation import live_settings
from terret.foundation.bus import Bus
from terret.foundation.errors import Kind, TerretError
from terret.foundation.schedule import every
from terret.foundation.subjects import EVERYONE
from terret.scientia_atlas.editions import store
from terret.scientia_atlas.editions.press import Press
from terret.v1.editions_pb2 import EDITION_KIND_CANDIDATE, EDITION_KIND_DRAFT, EDITION_KIND_SNAPSHOT, AtlasEdition

_HOUR = 3600


async def make_due(press: Press, today: date) -> list[AtlasEdition]:
    """Only the periods that hold today are asked for, so however many were missed, one edition makes up for them."""
    made = []
    for kind, period in (
        (EDITION_KIND_SNAPSHOT, f"{today:%G-W%V}"),
        (EDITION_KIND_DRAFT, f"{today:%Y-%m}"),
        (EDITION_KIND_CANDIDATE, f"{today.year}-Q{(today.month + 2) // 3}"),
    ):
        if not await store.has_period(press.pool, kind, period):
            try:
                made.append(await press.make(kind, period=period))
            except TerretError as error:
                # There is no evidence, or some has just been withdrawn.
                if error.kind is not Kind.CONFLICT:
                    raise
    return made


async def keep_schedule(press: Press, bus: Bus) -> NoReturn:
    async def work() -> None:
        if live_settings.current().atlas.scheduled_editions and await make_due(press, datetime.now(UTC).date()):
            await bus.tell_of_change(EVERYONE)

    await every(press.pool, "editions", _HOUR, work, first_seconds=_HOUR / 4)
