"""Wires up the research service."""

import terret.foundation.quick_start  # noqa: F401

# isort: split
import asyncio
from collections.abc import Callable, Coroutine
from contextlib import aclosing
from functools import partial
from typing import Protocol

from terret.foundation import wiring
from terret.foundation.bus import open_bus
from terret.foundation.db import open_database
from terret.foundation.presence import present
from terret.foundation.rpc import Handlers, Peers
from terret.foundation.service import internal_server, report_health, run_service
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


class _Part(Protocol):
    def table(self) -> Handlers: ...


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
        parts: list[_Part] = [LibraryHandlers(library)]
        loops: list[Callable[[], Coroutine[None, None, None]]] = [library.keep_up]
        fact_hooks: list[FactHook] = [library.note_fact]
        parts.append(GroundingHandlers(library.texts, peers))
        parts.append(ReportHandlers(pool, bus))
        fact_hooks.append(follow_session)

        uploads, poller = Uploads(library, bus, reader), Poller(library, bus, reader, sources.polite_get)
        parts += [uploads, Feeds(poller)]
        loops += [uploads.keep_up, poller.keep_up]
        assessor = Assessor(sources, library)
        parts += [SourceHandlers(sources, library, reader, peers), NoveltyHandlers(pool, assessor)]
        parts += [LeaderboardHandlers(pool, assessor), ManuscriptHandlers(library)]

        shelves = Shelves(pool, bus, peers, library.embedder)
        keeper = Keeper(shelves)
        proposals = Proposals(shelves, keeper)
        parts += [MemoryHandlers(shelves, keeper), Recall(shelves, keeper), proposals]
        loops.append(proposals.keep_up)
        fact_hooks.append(partial(memory_facts.note_fact, proposals.wake))

        handlers = {request: handler for part in parts for request, handler in part.table().items()}
        handlers[TakeResearchStandingRequest] = partial(take_standing, pool)
        async with (
            internal_server("research", handlers) as health,
            present("research", bus, pool, library.index.report),
            asyncio.TaskGroup() as tasks,
        ):
            for loop in loops:
                tasks.create_task(loop())
            tasks.create_task(follow_facts(pool, bus, peers, fact_hooks))
            await report_health(health, pool)


if __name__ == "__main__":
    run_service("research", serve)
