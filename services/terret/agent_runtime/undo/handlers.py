"""The RPCs about changes to a workspace."""

from dataclasses import dataclass

from terret.foundation.db import Pool
from terret.foundation.rpc import Handlers


@dataclass(frozen=True)
class UndoHandlers:
    pool: Pool

    def table(self) -> Handlers:
        return {}
