"""Does the indexing in the background, and lets a search wait for its own user's part of it."""

import asyncio
from contextlib import suppress
from typing import NamedTuple

from terret.foundation.db import OUTAGES
from terret.foundation.embeddings import Embedder
from terret.foundation.errors import TerretError
from terret.foundation.following import doze
from terret.foundation.telemetry import log
from terret.skill.retrieval.history import History
from terret.skill.retrieval.skill_points import SkillPoints

# How often to look for work that no search has asked for.
_SWEEP_SECONDS = 5
# Another replica may do the work that a search waits for.
_RECHECK_SECONDS = 0.5


class Backlog(NamedTuple):
    """Of one user."""

    # Skills that cannot be found yet.
    unread: int
    # Skills that are found only by keyword.
    skills: int
    uses: int


class Indexer:
    def __init__(self, embedder: Embedder, skills: SkillPoints, history: History) -> None:
        self._embedder, self._skills, self._history = embedder, skills, history
        self._wanted = asyncio.Event()
        self._progress = asyncio.Event()

    async def keep_up(self) -> None:
        try:
            # An index that was lost is rebuilt before a run waits for it.
            with suppress(*OUTAGES, OSError):
                await self._copy()
            while True:
                asked = self._wanted.is_set()
                self._wanted.clear()
                try:
                    while await self._take_turn(asked):
                        asked = asked or self._wanted.is_set()
                except (TerretError, *OUTAGES, OSError) as error:
                    log.warning("cannot index skills", error=str(error))
                    await asyncio.sleep(_RECHECK_SECONDS)
                await doze(self._wanted, _SWEEP_SECONDS)
        finally:
            await asyncio.gather(self._skills.index.aclose(), self._history.index.aclose())

    async def wait(self, owner: str, seconds: float, most: float = float("inf")) -> Backlog:
        """Gives what is left. It waits for keywords, and for embeddings where no more than `most` are to come."""
        deadline = asyncio.get_running_loop().time() + seconds
        while True:
            progress = self._progress
            backlog = await self._backlog(owner)
            if any(backlog):
                self._wanted.set()
            left = deadline - asyncio.get_running_loop().time()
            if left <= 0 or not (backlog.unread or 0 < backlog.skills + backlog.uses <= most):
                return backlog
            await doze(progress, min(left, _RECHECK_SECONDS))

    async def _backlog(self, owner: str) -> Backlog:
        # In this order, a skill that moves from one count to the next is not missed.
        unread = await self._skills.unread(owner)
        if not (embedder := await self._embedder.name()):
            return Backlog(unread, 0, 0)
        skills, uses = await self._skills.unembedded(owner, embedder), await self._history.unembedded(owner, embedder)
        return Backlog(unread, skills, uses)

    async def _take_turn(self, asked: bool) -> bool:
        worked = await self._skills.read_some()
        self._tell()
        # The model is loaded only when there is work for it, or a search has loaded it anyway.
        if asked or await self._skills.awaits_embedder() or await self._history.awaits_embedder():
            if embedder := await self._embedder.name():
                worked |= await self._skills.embed_some(embedder)
            worked |= await self._history.embed_some(embedder)
            self._tell()
        if worked:
            await self._copy()
        return worked

    async def _copy(self) -> None:
        # Postgres has it all, so indexing goes on while Qdrant is away.
        with suppress(TerretError):
            await asyncio.gather(self._skills.index.catch_up(), self._history.index.catch_up())

    def _tell(self) -> None:
        self._progress.set()
        self._progress = asyncio.Event()
