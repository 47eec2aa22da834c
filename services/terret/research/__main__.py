"""Wires up the research service."""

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
from terret.research.facts import FactHook, follow_facts
from terret.research.grounding.handlers import GroundingHandlers
from terret.research.grounding.manuscript import ManuscriptHandlers
from terret.research.intake.feeds import Feeds
from terret.research.intake.polling import Poller
from terret.research.intake.reader import Reader
from terret.research.intake.uploads import Uploads
from terret.research.leaderboards.handlers import LeaderboardHandlers
from terret.research.library.handlers import LibraryHandlers
from terret.research.library.library import Library
from terret.research.memory import facts as memory_facts
from terret.research.memory.handlers import MemoryHandlers
from terret.research.memory.keeper import Keeper
from terret.research.memory.proposals import Proposals
from terret.research.memory.recall import Recall
from terret.research.memory.shelves import Shelves
from terret.research.novelty.assessor import Assessor
from terret.research.novelty.handlers import NoveltyHandlers
from terret.research.reports.handlers import ReportHandlers, follow_session
from terret.research.sources.handlers import SourceHandlers
from terret.research.sources.pace import Pace
from terret.research.sources.sources import Sources
from terret.research.standing import take_standing
from terret.v1.standing_pb2 import TakeResearchStandingRequest


async def serve(settings: Settings) -> None:
    async with (
        open_database(wiring.require(wiring.POSTGRES_URL), "research") as pool,
        open_bus(wiring.require(wiring.NATS_URL)) as bus,
        aclosing(Peers()) as peers,
        aclosing(Pace(wiring.require(wiring.REDIS_URL), pool)) as pace,
        aclosing(Reader()) as reader,
    ):
        library = Library(pool, bus, settings.servers)
        sources = Sources(pace)
        uploads = Uploads(library, bus, reader)
        poller = Poller(library, bus, reader, sources.polite_get)
        assessor = Assessor(sources, library)
        shelves = Shelves(pool, bus, peers, library.embedder)
        keeper = Keeper(shelves)
        proposals = Proposals(shelves, keeper)
        fact_hooks: list[FactHook] = [
            library.note_fact,
            follow_session,
            partial(memory_facts.note_fact, proposals.wake),
        ]
        handlers = handlers_of(
            LibraryHandlers(library),
            GroundingHandlers(library.texts, peers),
            ReportHandlers(pool, bus),
            uploads,
            Feeds(poller),
            SourceHandlers(sources, library, reader, peers),
            NoveltyHandlers(pool, assessor),
            LeaderboardHandlers(pool, assessor),
            ManuscriptHandlers(library),
            MemoryHandlers(shelves, keeper),
            Recall(shelves, keeper),
            proposals,
        )
        handlers[TakeResearchStandingRequest] = partial(take_standing, pool)
        async with (
            internal_server("research", handlers) as health,
            present("research", bus, pool, library.index.report),
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(library.keep_up())
            tasks.create_task(uploads.keep_up())
            tasks.create_task(poller.keep_up())
            tasks.create_task(proposals.keep_up())
            tasks.create_task(follow_facts(pool, bus, peers, fact_hooks))
            await report_health(health, pool)


if __name__ == "__main__":
    run_service("research", serve)
