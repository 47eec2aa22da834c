"""Drafts put before a user as mining would, without the runs and the trial."""

import asyncio
from dataclasses import replace

from terret.foundation.db import open_database
from terret.foundation.ids import new_id
from terret.foundation.wiring import POSTGRES_URL
from terret.skill.promotion import offers
from tests.support.skills import skill_text

DRAFT = skill_text("fire-kiln", "Fires the kiln on a schedule.", "Candle overnight, then climb slowly.")
NOTES = [("Evidence", "5 runs in 4 sessions"), ("Trial", "It helps.")]


class Drafts:
    def __init__(self, stack, user):
        self.stack, self.user = stack, user
        self.offers = {}

    async def offer(self, candidate=None, **fields):
        """Makes a candidate's offer, or changes it. Gives its Promotion, once its request is up to date."""
        if candidate:
            offer = self.offers[candidate["candidate_id"]]
        else:
            offer = offers.Offer(new_id("cnd"), self.user.name, False, "fire-kiln", DRAFT, NOTES, True)
        offer = self.offers[offer.candidate_id] = replace(offer, **fields)
        await self._change(offers.put, offer)
        return await self.user.get(f"/v1/candidates/{offer.candidate_id}/promotion")

    async def withdraw(self, candidate):
        await self._change(offers.withdraw, candidate["candidate_id"])
        return await self.user.get(f"/v1/candidates/{candidate['candidate_id']}/promotion")

    async def _change(self, change, subject):
        async with (
            open_database(self.stack.wiring()[POSTGRES_URL], "skill") as pool,
            pool.acquire() as connection,
            connection.transaction(),
        ):
            await change(connection, subject)


async def eventually(look):
    """What `look` gives, once that is anything. For the effects of facts, which nothing announces."""
    async with asyncio.timeout(60):
        while not (seen := await look()):  # noqa: ASYNC110
            await asyncio.sleep(0.05)
        return seen
