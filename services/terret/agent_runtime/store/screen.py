"""Holds a session against the privacy settings. Each text is searched once, until the patterns change."""

import hashlib
from collections.abc import Iterable, Sequence

from terret.agent_runtime.privacy import Text, by_patterns, by_place, texts_in
from terret.agent_runtime.store.leases import Lease
from terret.agent_runtime.store.log import read_session
from terret.foundation import live_settings
from terret.foundation.db import Pool, through_outages
from terret.foundation.settings.models import Privacy


class Screen:
    """All that is appended to the log must pass `reason` first."""

    def __init__(self, pool: Pool, lease: Lease) -> None:
        self._pool = pool
        self._lease = lease
        self._screened = lease.screened
        # The settings that the workspace and the stored log have been held against.
        self._passed: Privacy | None = None

    @property
    def stale(self) -> bool:
        return live_settings.current().privacy is not self._passed

    async def reason(self, texts: Iterable[Text]) -> str:
        """Why the session must be local-only, if it must, once it has these texts."""
        privacy = live_settings.current().privacy
        if privacy is not self._passed:
            reason = by_place(privacy, self._lease.root) or await through_outages(
                lambda: self._search_log(privacy.patterns)
            )
            if reason:
                return reason
            self._passed = privacy
        return await by_patterns(privacy.patterns, texts)

    async def _search_log(self, patterns: Sequence[str]) -> str:
        lease = self._lease
        digest = hashlib.sha256(repr(patterns).encode()).hexdigest() if patterns else ""
        if digest == self._screened:
            return ""
        if patterns and (reason := await self._search_events(patterns) or await self._search_outputs(patterns)):
            return reason
        await self._pool.execute(
            "UPDATE sessions SET screened = $2 FROM runs WHERE sessions.id = $1 AND runs.id = $3 AND fence = $4",
            *(lease.session_id, digest, lease.run_id, lease.fence),
        )
        self._screened = digest
        return ""

    async def _search_events(self, patterns: Sequence[str]) -> str:
        async for event in read_session(self._pool, self._lease.session_id, "", 0):
            if reason := await by_patterns(patterns, ((f"{what} from earlier", t) for what, t in texts_in(event))):
                return reason
        return ""

    async def _search_outputs(self, patterns: Sequence[str]) -> str:
        call_id = ""
        query = "SELECT call_id, content FROM outputs WHERE session_id = $1 AND call_id > $2 ORDER BY call_id LIMIT 1"
        while row := await self._pool.fetchrow(query, self._lease.session_id, call_id):
            if reason := await by_patterns(patterns, [("A tool's result from earlier", row["content"].decode())]):
                return reason
            call_id = row["call_id"]
        return ""
