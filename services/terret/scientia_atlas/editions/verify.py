"""Computes an edition again from its own files. It needs no database, and trusts nothing that it reads."""

import math
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import orjson

from terret.foundation import codec
from terret.foundation.contracts import read_contract
from terret.foundation.errors import TerretError
from terret.foundation.wording import count
from terret.scientia_atlas.editions import manifest, rendering
from terret.scientia_atlas.editions.report import by_subject
from terret.scientia_atlas.findings.claims import sentence
from terret.scientia_atlas.traits.definitions import read_traits
from terret.scientia_atlas.traits.learning import replay
from terret.v1.atlas_parts_pb2 import SUPPORT_SUPPORTING
from terret.v1.editions_pb2 import EditionData, EditionVerification

_MOST_DETAILS = 20


def verify(files: manifest.Files) -> EditionVerification:
    """Blocks for as long as rendering does."""
    edition = _Edition(files)
    result = EditionVerification(digest=manifest.sha3(files[manifest.MANIFEST]) if manifest.MANIFEST in files else "")
    for name, check in {
        "manifest": edition.check_manifest,
        "files": edition.check_files,
        "definitions": edition.check_definitions,
        "figures": edition.check_figures,
        "claims": edition.check_claims,
        "rendering": edition.check_rendering,
    }.items():
        try:
            problems = [*check()]
        except TerretError as error:
            problems = [f"It cannot be checked: {error.message}"]
        except Exception as error:
            # Whatever a damaged file makes a parser or a renderer raise is a failed check.
            problems = [f"It cannot be checked: a file is missing or malformed ({error!r:.200})."]
        if len(problems) > _MOST_DETAILS:
            problems[_MOST_DETAILS:] = [f"And {len(problems) - _MOST_DETAILS:,} more."]
        result.checks.add(name=name, passed=not problems, details=problems or [edition.found])
    result.verified = all(each.passed for each in result.checks)
    return result


class _Edition:
    """Each check yields what is wrong, and leaves in `found` what it would say otherwise."""

    def __init__(self, files: manifest.Files) -> None:
        self.files, self.found = files, ""

    @cached_property
    def listed(self) -> Any:
        return orjson.loads(self.files[manifest.MANIFEST])

    @cached_property
    def data(self) -> EditionData:
        return manifest.read_data(self.files[manifest.DATA])

    def check_manifest(self) -> Iterator[str]:
        if manifest.MANIFEST not in self.files:
            yield f"There is no {manifest.MANIFEST}."
        elif self.listed["format"] != "terret-atlas":
            yield f"{manifest.MANIFEST} is not an Atlas's."
        else:
            yield from (f"It does not bind {name}." for name in manifest.BOUND if name not in self.listed["files"])
            strange = (name for name in self.listed["files"] if name not in manifest.BOUND)
            yield from (f"It binds {name!r:.80}, which no edition has." for name in strange)
        self.found = "It binds the body, the PDF, the data, the feed, the trait definitions and the probe suite."

    def check_files(self) -> Iterator[str]:
        for name in manifest.BOUND:
            if (data := self.files.get(name)) is None:
                yield f"{name} is missing."
            elif self.listed["files"].get(name) != {"size": len(data), "sha3_256": manifest.sha3(data)}:
                yield f"{name} is not the file that the manifest binds."
        self.found = f"All {len(manifest.BOUND)} have the manifest's SHA3-256."

    def check_definitions(self) -> Iterator[str]:
        named = {manifest.TRAITS: self.data.traits_digest, manifest.PROBES: self.data.suite_digest}
        for name, digest in named.items():
            if manifest.sha3(self.files[name]) != digest:
                yield f"{name} is not the one that {manifest.DATA} names."
        other = " and ".join(name for name in named if self.files[name] != read_contract(name))
        ours = f"This Terret has another {other}." if other else "This Terret has the same."
        self.found = f"The trait definitions and the probe suite are those that the data names. {ours}"

    def check_figures(self) -> Iterator[str]:
        traits = read_traits(self.files[manifest.TRAITS])
        for number, claim in enumerate(self.data.claims, 1):
            try:
                stated, found = codec.encode(claim.evidence.profile), codec.encode(replay(claim.evidence, traits))
            except TerretError as error:
                yield f"C{number}: {error.message}"
                continue
            if wrong := [name for name in stated | found if not _same(stated.get(name), found.get(name))]:
                name = wrong[0]
                yield f"C{number} states {name} {stated.get(name)!r:.80}, and its evidence gives {found.get(name)!r}."
        self.found = f"The figures of {count(len(self.data.claims), 'claim')} follow from their samples."

    def check_claims(self) -> Iterator[str]:
        traits, data = read_traits(self.files[manifest.TRAITS]), self.data
        for number, claim in enumerate(data.claims, 1):
            profile = claim.evidence.profile
            if claim.text != sentence(profile, traits[profile.trait]):
                yield f"C{number} does not say what its figures do."
            if profile.support < SUPPORT_SUPPORTING:
                yield f"C{number} has too little evidence for a claim."
        subjects, edition = by_subject(data), data.edition
        if sum(len(each.claims | each.gaps) for each in subjects) != len(data.claims) + len(data.gaps):
            yield "A trait of one model is there twice."
        counted = len(subjects), len(data.claims), len(data.gaps)
        if (edition.model_count, edition.claim_count, edition.thin_count) != counted:
            yield "It does not have the number of models or claims that it states."
        self.found = "Each says what its figures do, and has enough evidence."

    def check_rendering(self) -> Iterator[str]:
        theirs, ours = self.listed["rendered_with"], rendering.tools()
        install = " and ".join(f"{name} {theirs[name]!s:.40}" for name in ours if theirs[name] != ours[name])
        advice = f" It was rendered with {install}: verify it with the same." if install else ""
        if self.listed["layout"] != manifest.LAYOUT:
            yield f"This Terret does not have its layout.{advice}"
        elif len(by_subject(self.data)) > manifest.MAX_MODELS:
            yield f"It has more than {manifest.MAX_MODELS} models."
        else:
            made = rendering.render(self.data, manifest.sha3(self.files[manifest.DATA]), self.files[manifest.TRAITS])
            wrong = [name for name, data in made.items() if self.files.get(name) != data]
            yield from (f"{name} is not what the data gives.{advice}" for name in wrong)
        self.found = "The body, the PDF and the feed are, byte for byte, what the data gives."


def _same(stated: object, found: object) -> bool:
    """Another machine's logarithm may differ in its last digits."""
    if isinstance(stated, float) and isinstance(found, float):
        return math.isclose(stated, found, rel_tol=1e-9, abs_tol=1e-12)
    return stated == found
