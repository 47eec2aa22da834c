"""Makes editions, and revises them."""

import asyncio
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from functools import partial
from importlib.metadata import version
from typing import TypeVar

from terret.foundation.contracts import read_contract
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import new_id
from terret.foundation.peers import Peers
from terret.scientia_atlas.editions import manifest, store
from terret.scientia_atlas.editions.gathering import gather, public_front
from terret.scientia_atlas.editions.rendering import bind
from terret.scientia_atlas.editions.withholding import record_sessions
from terret.scientia_atlas.gate import contradictions
from terret.scientia_atlas.gate.gate import DEFAULT_DISCLOSURE, weigh
from terret.scientia_atlas.gate.limits import check_front
from terret.scientia_atlas.traits.store import Evidence
from terret.v1.atlas_gate_parts_pb2 import Manuscript, ManuscriptFront
from terret.v1.editions_pb2 import AtlasEdition, EditionData, EditionKind

T = TypeVar("T")
_ATTEMPTS = 3


class Press:
    def __init__(self, evidence: Evidence, peers: Peers) -> None:
        self.evidence, self.pool, self.peers = evidence, evidence.pool, peers
        # One thread, so that however many ask, the loop keeps its share of the interpreter.
        self._thread = ThreadPoolExecutor(1, "editions")

    async def aside(self, work: Callable[[], T]) -> T:
        return await asyncio.get_running_loop().run_in_executor(self._thread, work)

    async def make(
        self,
        kind: EditionKind,
        owner: str = "",
        *,
        models: Collection[str] = (),
        title: str = "",
        like: str = "",
        period: str = "",
    ) -> AtlasEdition:
        now = datetime.now(UTC)
        before = await (store.get_edition(self.pool, like) if like else store.last_revised(self.pool))
        manuscript = Manuscript(front=ManuscriptFront(disclosure=DEFAULT_DISCLOSURE), owner=owner)
        if before:
            earlier = await store.load_manuscript(self.pool, before.digest)
            manuscript.front.CopyFrom(earlier.front if like else _standing_terms(earlier.front))
            manuscript.owner = earlier.owner if manuscript.front.citations else owner or earlier.owner
        front = manuscript.front
        front.title = title.strip() or front.title or f"Provider Atlas, {now.day} {now:%B %Y}"
        check_front(front)

        data, findings = await gather(self.evidence, self.peers, kind, models)
        data.series, edition = await store.series(self.pool), data.edition
        edition.edition_id = manuscript.target_id = new_id("edn")
        edition.kind, edition.period = kind, period
        edition.created_at.FromDatetime(now)
        manuscript.findings.extend(findings)
        if before:
            edition.replies.extend(each for each in before.replies if each.provider in providers_in(data))
        edition, files = await self._print(data, manuscript, *map(read_contract, (manifest.TRAITS, manifest.PROBES)))
        async with self.evidence.editing() as edit:
            await store.add(edit.connection, edition, manuscript, files)
            await record_sessions(edit, data)
        return edition

    async def revise(
        self, edition_id: str, owner: str, change: Callable[[EditionData, Manuscript], None]
    ) -> AtlasEdition:
        """A change that changes nothing keeps the digest, and so the approvals."""
        for _ in range(_ATTEMPTS):
            before = await store.get_edition(self.pool, edition_id)
            edition_id = before.edition_id
            try:
                files = await store.load_files(self.pool, before.digest)
                manuscript = await store.load_manuscript(self.pool, before.digest)
            except TerretError:
                continue  # It has just been revised.
            data = await self.aside(partial(manifest.read_data, files[manifest.DATA]))
            unchanged = manuscript.SerializeToString()
            change(data, manuscript)
            if manuscript.SerializeToString() == unchanged and [*data.edition.replies] == [*before.replies]:
                return before
            check_front(manuscript.front)
            edition, revised = await self._print(data, manuscript, files[manifest.TRAITS], files[manifest.PROBES])
            async with self.pool.acquire() as connection, connection.transaction():
                if not await store.revise(connection, before.digest, edition, manuscript, revised):
                    continue
                for reply in edition.replies:
                    if reply.disputes and reply not in before.replies:
                        await contradictions.record(
                            connection,
                            source_id=reply.reply_id,
                            kind="reply",
                            provider=reply.provider,
                            model="",
                            trait="",
                            text=reply.text,
                            by=owner,
                        )
            return edition
        raise TerretError(Kind.CONFLICT, "Others are changing this edition. Try again.")

    async def _print(
        self, data: EditionData, manuscript: Manuscript, traits: bytes, probes: bytes
    ) -> tuple[AtlasEdition, manifest.Files]:
        edition = data.edition
        edition.front.CopyFrom(public_front(manuscript.front))
        edition.revision, edition.version = edition.revision + 1, version("terret")
        edition.revised_at.GetCurrentTime()
        del data.comparisons[:]
        if manuscript.front.comparisons:
            data.comparisons.extend((await weigh(self.pool, self.peers, manuscript)).comparisons)

        def work() -> manifest.Files:
            files = bind(data, traits, probes)
            edition.files.extend(manifest.describe(name, each) for name, each in files.items())
            edition.digest = manifest.sha3(files[manifest.MANIFEST])
            return files

        return edition, await self.aside(work)


def providers_in(data: EditionData) -> set[str]:
    subjects = [*(each.evidence.profile.subject for each in data.claims), *(each.subject for each in data.gaps)]
    return {each.provider for each in subjects}


def _standing_terms(front: ManuscriptFront) -> ManuscriptFront:
    """What does not speak of one edition's results."""
    disclosure = front.disclosure or DEFAULT_DISCLOSURE
    return ManuscriptFront(authors=front.authors, license=front.license, disclosure=disclosure, venues=front.venues)
