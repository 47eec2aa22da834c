"""Finds the skills that suit a request."""

from dataclasses import dataclass

from terret.foundation.db import Pool
from terret.foundation.rpc import Handlers
from terret.skill.library.library import Library, Offered, Viewer
from terret.skill.reliability.reliability import Reliability


@dataclass(frozen=True)
class Match:
    skill: Offered
    # It is about the request by itself, and not merely the nearest there is.
    close: bool


@dataclass(frozen=True)
class Found:
    # Best first.
    matches: list[Match]
    # For the user, where the search was poorer than it should be.
    problem: str = ""


@dataclass(frozen=True)
class Finder:
    pool: Pool
    library: Library
    reliability: Reliability

    def table(self) -> Handlers:
        return {}

    async def keep_up(self) -> None:
        """Runs for the life of the service."""

    async def search(self, viewer: Viewer, query: str, limit: int, model: str = "") -> Found:
        return Found([])
