"""The router's copy of the learned profiles: in each replica's memory, and in its schema for when it starts.

scientia-atlas announces new profiles on NATS, and each replica then fetches them. The stored copy keeps them in force
until they expire, through a restart and with scientia-atlas down.
"""

import asyncio
from collections.abc import Callable, Iterable, Sequence

from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.errors import TerretError
from terret.foundation.following import follow
from terret.foundation.peers import Peers
from terret.foundation.rpc import NO_ONE, Caller
from terret.foundation.subjects import PROFILE_LEARNED
from terret.router.overlay.rules import is_suspect
from terret.router.overlay.streaks import Streaks
from terret.v1.atlas_parts_pb2 import Profile
from terret.v1.atlas_traits_pb2 import ListLearnedProfilesRequest, ListLearnedProfilesResponse
from terret.v1.call_facts_pb2 import AtlasObservation
from terret.v1.overlay_pb2 import AwaitProfilesRequest, ProfilesInUse

# How often to look for profiles whose wake-up was lost.
_SWEEP_SECONDS = 30


class Mirror:
    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._position = 0
        self._fetching = asyncio.Lock()
        self._by_model: dict[str, dict[str, Profile]] = {}
        self._model_of: dict[str, str] = {}
        # The models with a profile that could have an effect, each with the version at which its profiles changed.
        self.suspects: dict[str, int] = {}
        self.version = 0
        self.streaks = Streaks()

    def of(self, model: str) -> Iterable[Profile]:
        return self._by_model.get(model, {}).values()

    def saw(self, seen: AtlasObservation) -> None:
        if seen.subject.model in self.suspects:
            self.streaks.count(seen, self.of(seen.subject.model))

    async def load(self) -> None:
        """Takes the stored copy, if it is ahead."""
        async with self._pool.acquire() as connection, connection.transaction(isolation="repeatable_read"):
            position = await connection.fetchval("SELECT position FROM profile_cursor")
            if position > self._position:
                rows = await connection.fetch("SELECT profile FROM learned_profiles")
                self.take([Profile.FromString(row["profile"]) for row in rows], list(self._model_of))
                self._position = position

    def take(self, profiles: Sequence[Profile], removed_ids: Iterable[str] = ()) -> None:
        changed = set()
        for profile_id in removed_ids:
            if model := self._model_of.pop(profile_id, ""):
                self.streaks.follow(self._by_model[model].pop(profile_id), None)
                changed.add(model)
        for profile in profiles:
            model = self._model_of[profile.profile_id] = profile.subject.model
            known = self._by_model.setdefault(model, {})
            if before := known.get(profile.profile_id):
                self.streaks.follow(before, profile)
            known[profile.profile_id] = profile
            changed.add(model)
        for model in changed:
            if any(map(is_suspect, self.of(model))):
                self.suspects[model] = self.version = self.version + 1
            elif self.suspects.pop(model, 0):
                self.version += 1

    async def keep_up(self, bus: Bus, peers: Peers) -> None:
        """Runs for the life of the router."""

        async def listen(wake: Callable[[object], None]) -> None:
            async def heard(message: object) -> None:
                wake(message)

            async with bus.listen(PROFILE_LEARNED, heard):
                # For what was learned before the subscription began.
                wake(None)
                await asyncio.Event().wait()

        await follow("learned profiles", listen, lambda: self._catch_up(peers), _SWEEP_SECONDS)

    async def await_profiles(self, peers: Peers, _request: AwaitProfilesRequest, _caller: Caller) -> ProfilesInUse:
        await self._catch_up(peers)
        return ProfilesInUse()

    async def _catch_up(self, peers: Peers) -> None:
        async with self._fetching:
            await self._fetch(peers)

    async def _fetch(self, peers: Peers) -> None:
        while True:
            request = ListLearnedProfilesRequest(after_position=self._position)
            try:
                page = await peers.call(request, ListLearnedProfilesResponse, NO_ONE)
            except TerretError:
                # Another replica may have heard more before scientia-atlas went away.
                await self.load()
                raise
            if page.position <= self._position:
                return
            await self._store(page)
            self.take(page.profiles, page.removed_ids)
            self._position = page.position

    async def _store(self, page: ListLearnedProfilesResponse) -> None:
        async with self._pool.acquire() as connection, connection.transaction():
            claim = "UPDATE profile_cursor SET position = $1 WHERE position < $1 RETURNING true"
            if not await connection.fetchval(claim, page.position):
                return
            await connection.execute("DELETE FROM learned_profiles WHERE id = ANY($1)", list(page.removed_ids))
            await connection.executemany(
                "INSERT INTO learned_profiles VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET profile = $2",
                [(profile.profile_id, profile.SerializeToString()) for profile in page.profiles],
            )
