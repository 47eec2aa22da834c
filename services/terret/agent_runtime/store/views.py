"""Keeps recent sessions' views, so that each turn reads only the events that are new."""

from collections import OrderedDict
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from terret.agent_runtime.store.log import read_session
from terret.agent_runtime.view import SessionView
from terret.foundation.db import Pool, through_outages

_KEPT_SESSIONS = 64


class Views:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._kept: OrderedDict[str, SessionView] = OrderedDict()

    @asynccontextmanager
    async def borrow(self, session_id: str) -> AsyncIterator[SessionView]:
        """Lends an up-to-date view to one user at a time. After an error it is rebuilt rather than trusted."""
        view = self._kept.pop(session_id, None) or SessionView()

        async def catch_up() -> None:
            async for event in read_session(self._pool, session_id, view.run_id, view.seq):
                view.apply(event)

        await through_outages(catch_up)
        yield view
        self._kept[session_id] = view
        if len(self._kept) > _KEPT_SESSIONS:
            self._kept.popitem(last=False)
