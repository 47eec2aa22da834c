"""What a run is told of the library."""

from dataclasses import dataclass

from terret.foundation.rpc import Handlers
from terret.skill.library.library import Library
from terret.skill.retrieval.finder import Finder


@dataclass(frozen=True)
class Discloser:
    library: Library
    finder: Finder

    def table(self) -> Handlers:
        return {}

    async def keep_up(self) -> None:
        """Runs for the life of the service."""
