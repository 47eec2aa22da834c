"""The profiles, kept up with their evidence."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from datetime import UTC

from terret.foundation.bus import Bus
from terret.foundation.db import Connection, Pool, take_lock
from terret.foundation.subjects import EVERYONE, PROFILE_LEARNED
from terret.scientia_atlas.traits.definitions import TRAITS, VERSION, find_trait
from terret.scientia_atlas.traits.learning import check_window, learn, profile_id
from terret.scientia_atlas.traits.windows import evidence_of, window_of
from terret.v1.atlas_parts_pb2 import AtlasSubject, EvidenceBundle, EvidenceWindow, Profile
from terret.v1.feed_pb2 import Changed


def column(local_only: bool) -> str:
    return "whole" if local_only else "open"


@dataclass
class Edit:
    """A transaction that changes evidence. The profiles in `touched` are learned again before it commits."""

    connection: Connection
    touched: set[str] = field(default_factory=set)

    async def enrol(self, subject: AtlasSubject, category: str, key: str) -> str:
        """Gives the profile's id."""
        named = profile_id(subject, category, key)
        await self.connection.execute(
            "INSERT INTO profiles VALUES ($1, $2, $3, $4, $5, $6) ON CONFLICT DO NOTHING",
            *(named, subject.provider, subject.endpoint, subject.model, category, key),
        )
        return named


class Evidence:
    """`local_only` says whether what rests on local-only work is wanted. If not, the rest is learned from."""

    def __init__(self, pool: Pool, bus: Bus | None = None) -> None:
        self.pool = pool
        self._bus = bus

    @asynccontextmanager
    async def editing(self) -> AsyncIterator[Edit]:
        async with self.pool.acquire() as connection, connection.transaction():
            # One writer at a time, so that positions commit in order and no reader's cursor passes one.
            await take_lock(connection, "atlas evidence")
            edit = Edit(connection)
            yield edit
            changed = [await _learn_again(connection, each) for each in sorted(edit.touched)]
        if self._bus and any(changed):
            await self._bus.publish(PROFILE_LEARNED, Changed(), owner=EVERYONE, run_id="-", local_only=False)
            await self._bus.tell_of_change(EVERYONE)

    async def record(
        self, subject: AtlasSubject, windows: Mapping[str, EvidenceWindow], category: str = ""
    ) -> list[Profile]:
        """Adds a probe's window to each of these traits. A window that is there already changes nothing."""
        for key, window in windows.items():
            check_window(find_trait(key), window)
        async with self.editing() as edit:
            for key, window in windows.items():
                named = await edit.enrol(subject, category, key)
                await edit.connection.execute(
                    "INSERT INTO windows VALUES ($1, $2, $3, NULL, $4, $5, NULL, '{}', $6) ON CONFLICT DO NOTHING",
                    *(named, window.window_id, window.ended.ToDatetime(UTC), window.one_user),
                    *(window.SerializeToString(), not window.local_only),
                )
                edit.touched.add(named)
        return await self.profiles(local_only=True, ids=edit.touched)

    async def profiles(
        self, local_only: bool = False, model: str = "", ids: Collection[str] | None = None
    ) -> list[Profile]:
        """By model, trait and category."""
        rows = await self.pool.fetch(
            f"""SELECT {column(local_only)} FROM profiles
                WHERE {column(local_only)} IS NOT NULL AND $1 IN ('', model) AND ($2::text[] IS NULL OR id = ANY($2))
                ORDER BY model, trait, category, id""",
            *(model, None if ids is None else list(ids)),
        )
        return [Profile.FromString(row[0]) for row in rows]

    async def bundles(
        self, local_only: bool = False, ids: Collection[str] | None = None, model: str = ""
    ) -> list[EvidenceBundle]:
        """Each profile is learned from the windows as they were read, so a bundle always replays."""
        bundles = []
        for known in await self.profiles(local_only, model, ids):
            trait = TRAITS.get(known.trait)
            if trait and (windows := await evidence_of(self.pool, trait, known.profile_id, local_only)):
                profile = learn(trait, known.subject, known.category, windows)
                bundles.append(EvidenceBundle(profile=profile, windows=windows))
        return bundles

    async def bundle(self, profile_id: str, local_only: bool = False) -> EvidenceBundle | None:
        return next(iter(await self.bundles(local_only, [profile_id])), None)

    async def windows(
        self, profile_id: str, window_ids: Sequence[str], local_only: bool = False
    ) -> list[EvidenceWindow]:
        """Those that are left, oldest first. They may have lost the samples of a session since."""
        rows = await self.pool.fetch(
            "SELECT * FROM windows WHERE profile_id = $1 AND id = ANY($2) AND (any_open OR $3) ORDER BY ended, id",
            *(profile_id, list(window_ids), local_only),
        )
        return [window_of(row, local_only) for row in rows]

    async def follow_contract(self) -> None:
        """Learns again what was learned under an older list of traits."""
        while rows := await self.pool.fetch("SELECT id FROM profiles WHERE traits_version < $1 LIMIT 100", VERSION):
            async with self.editing() as edit:
                edit.touched.update(row["id"] for row in rows)


async def _learn_again(connection: Connection, named: str) -> bool:
    """Whether the profile changed."""
    row = await connection.fetchrow("SELECT * FROM profiles WHERE id = $1", named)
    assert row
    subject = AtlasSubject(provider=row["provider"], endpoint=row["endpoint"], model=row["model"])
    whole = opened = None
    if (trait := TRAITS.get(row["trait"])) and (windows := await evidence_of(connection, trait, named, True)):
        whole = learn(trait, subject, row["category"], windows).SerializeToString()
        # Where one user's windows count, local-only ones that are not among them may have decided that.
        if not any(each.local_only or each.one_user for each in windows):
            opened = whole
        elif public := await evidence_of(connection, trait, named, False):
            opened = learn(trait, subject, row["category"], public).SerializeToString()
    if (whole, opened, VERSION) == (row["whole"], row["open"], row["traits_version"]):
        return False
    await connection.execute(
        """UPDATE profiles SET whole = $2, open = $3, traits_version = $4, position = nextval('profile_positions')
           WHERE id = $1""",
        *(named, whole, opened, VERSION),
    )
    return True
