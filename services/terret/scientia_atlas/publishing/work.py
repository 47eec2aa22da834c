"""An edition, in the terms that venues ask for. It is read from the edition's own files, and so tells no more."""

from collections.abc import Sequence
from dataclasses import dataclass

from terret.foundation.db import Pool
from terret.foundation.peers import Peers
from terret.foundation.wording import count
from terret.scientia_atlas.editions import store as editions
from terret.scientia_atlas.gate.gate import weigh
from terret.v1.atlas_gate_parts_pb2 import WORTHINESS_ASK, WORTHINESS_PUBLISH
from terret.v1.editions_pb2 import EDITION_KIND_CANDIDATE, AtlasEdition


@dataclass(frozen=True)
class Author:
    name: str
    affiliation: str
    orcid: str


@dataclass(frozen=True)
class Work:
    edition_id: str
    digest: str
    date: str
    title: str
    summary: str
    authors: list[Author]
    licence: str
    disclosure: str
    claims: list[str]
    models: list[str]
    comparisons: list[str]
    replies: list[str]
    references: list[str]
    files: list[str]

    @property
    def extent(self) -> str:
        return f"{count(len(self.claims), 'claim')} about {count(len(self.models), 'language model')}"

    @property
    def pitch(self) -> str:
        return f"{self.extent}, measured by software, with intervals and evidence."

    @property
    def abstract(self) -> str:
        method = f"This report makes {self.extent}. Each has a 95% interval, and evidence to compute it again from."
        return f"{self.summary}\n\n{method}".strip()

    @property
    def credit(self) -> str:
        return f"By {', '.join(author.name for author in self.authors)}. Licence: {self.licence}."

    @property
    def binding(self) -> str:
        return f"The SHA3-256 of its manifest is {self.digest}."

    @property
    def keywords(self) -> list[str]:
        return ["language models", "evaluation", "reliability", "reproducibility"]


async def load_work(pool: Pool, edition: AtlasEdition) -> Work:
    data = await editions.load_data(pool, edition.digest)
    front = data.edition.front
    return Work(
        edition_id=edition.edition_id,
        digest=edition.digest,
        date=f"{edition.revised_at.ToDatetime():%Y-%m-%d}",
        title=front.title,
        summary=front.summary,
        # The gate takes an iD as an address too, and Zenodo does not.
        authors=[Author(each.name, each.affiliation, each.orcid.strip().rpartition("/")[2]) for each in front.authors],
        licence=front.license,
        disclosure=front.disclosure,
        claims=[claim.text for claim in data.claims],
        models=sorted({claim.evidence.profile.subject.model for claim in data.claims}),
        comparisons=[each.text for each in data.comparisons],
        replies=[f"{each.author}, for {each.provider}: {each.text}" for each in data.edition.replies],
        references=[f"{each.title}. {each.source}".strip() for each in front.citations],
        files=sorted(each.name for each in edition.files),
    )


@dataclass(frozen=True)
class Bar:
    """Why an edition may not go to a venue."""

    reason: str
    # More evidence, or an adviser's return, may lift it.
    for_now: bool = False


async def bars_to(pool: Pool, peers: Peers, edition: AtlasEdition, venues: Sequence[str]) -> dict[str, Bar | None]:
    """Weighing is slow, and venues differ only in whether they take a generated figure."""
    if any(figure.generated for figure in edition.front.figures):
        return {venue: await bar_to(pool, peers, edition, venue) for venue in venues}
    return dict.fromkeys(venues, await bar_to(pool, peers, edition, ""))


async def bar_to(pool: Pool, peers: Peers, edition: AtlasEdition, venue: str) -> Bar | None:
    """Asks the gate afresh, since evidence can be deleted or contradicted after an edition is made."""
    if edition.kind != EDITION_KIND_CANDIDATE:
        return Bar("Only a candidate can be published.")
    result = await weigh(pool, peers, await editions.load_manuscript(pool, edition.digest), venue)
    if result.decision == WORTHINESS_PUBLISH:
        return None
    return Bar(f"The gate does not pass it. {result.reason}", result.decision == WORTHINESS_ASK)
