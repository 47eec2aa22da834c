"""Tries a draft on the tasks that it came from."""

from collections.abc import Sequence
from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool
from terret.foundation.rpc import Handlers, Peers
from terret.v1.facts_pb2 import RunFact
from terret.v1.skill_parts_pb2 import SkillContent
from terret.v1.trials_pb2 import Trial


@dataclass(frozen=True)
class Order:
    owner: str
    local_only: bool
    draft: SkillContent
    # The runs whose tasks are done again, best first.
    run_ids: Sequence[str]
    budget_usd: float
    candidate_id: str = ""


@dataclass(frozen=True)
class Trials:
    pool: Pool
    bus: Bus
    peers: Peers

    def table(self) -> Handlers:
        return {}

    async def keep_up(self) -> None:
        """Runs for the life of the service."""

    async def start(self, connection: Connection, order: Order) -> str:
        """In the caller's transaction. Gives the trial's id."""
        raise NotImplementedError

    async def finished(self, owner: str, trial_id: str) -> Trial:
        """Waits for the verdict."""
        raise NotImplementedError

    async def get(self, database: Pool | Connection, owner: str, trial_id: str) -> Trial:
        raise NotImplementedError

    async def note_fact(self, connection: Connection, fact: RunFact) -> None:
        """Follows a source run's deletion and its label."""
