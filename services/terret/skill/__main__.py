"""Wires up the skill service."""

import terret.foundation.quick_start  # noqa: F401

# isort: split
import asyncio
from contextlib import aclosing
from functools import partial

from terret.foundation import wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.peers import Peers
from terret.foundation.presence import present
from terret.foundation.service import handlers_of, internal_server, report_health, run_service
from terret.foundation.settings import Settings
from terret.skill.disclosure import Discloser
from terret.skill.library.handlers import LibraryHandlers
from terret.skill.library.library import Library
from terret.skill.mining.miner import Miner
from terret.skill.promotion.handlers import PromotionHandlers
from terret.skill.promotion.promoter import Promoter
from terret.skill.reliability.reliability import Reliability
from terret.skill.retrieval.finder import Finder
from terret.skill.retrieval.handlers import SearchHandlers
from terret.skill.sharing import SkillSharing
from terret.skill.standing import take_standing
from terret.skill.trials.handlers import TrialHandlers
from terret.skill.trials.trials import Trials
from terret.v1.standing_pb2 import TakeSkillStandingRequest


async def serve(settings: Settings) -> None:
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "skill") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
        aclosing(Peers()) as peers,
    ):
        library = Library(pool)
        reliability = Reliability(pool, bus, peers)
        finder = Finder(pool, settings.servers, library, reliability)
        trials = Trials(pool, bus, peers)
        promoter = Promoter(pool, peers, library)
        miner = Miner(pool, bus, peers, library, finder, trials, promoter)
        sharing = SkillSharing(library, bus)
        handlers = handlers_of(
            reliability,
            miner,
            Discloser(library, finder, reliability),
            SearchHandlers(library, reliability, finder),
            sharing,
            PromotionHandlers(promoter),
            TrialHandlers(trials),
        )
        handlers |= sharing.around(LibraryHandlers(library, reliability).table())
        handlers[TakeSkillStandingRequest] = partial(take_standing, trials)
        async with (
            internal_server("skill", handlers) as health,
            present("skill", bus, pool, finder.skills.index.report),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(reliability.keep_up())
            tasks.create_task(miner.keep_up())
            tasks.create_task(promoter.keep_up())
            tasks.create_task(finder.indexer.keep_up())
            tasks.create_task(trials.keep_up())
            await report_health(health, pool)


if __name__ == "__main__":
    run_service("skill", serve)
