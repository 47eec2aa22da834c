"""Evidence for editions of the Atlas, and editions that are made without a stack."""

import random
import uuid
from datetime import UTC, datetime, timedelta

from terret.foundation.contracts import read_contract
from terret.foundation.ids import new_id
from terret.scientia_atlas.editions import manifest
from terret.scientia_atlas.editions.gathering import assemble
from terret.scientia_atlas.editions.rendering import bind
from terret.scientia_atlas.traits.definitions import TRAITS
from terret.scientia_atlas.traits.learning import learn
from terret.v1 import atlas_parts_pb2 as parts
from terret.v1.atlas_gate_parts_pb2 import ManuscriptFront
from terret.v1.editions_pb2 import EDITION_KIND_CANDIDATE

CONTRACTS = read_contract("traits.json"), read_contract("probes.json")


def subject(model):
    return parts.AtlasSubject(provider=model.partition("/")[0], endpoint="3fa2c4d1", model=model)


def window(key, samples, days_ago=0, **more):
    ended = datetime.now(UTC) - timedelta(days=days_ago)
    fields = {"source": parts.EVIDENCE_SOURCE_TRAFFIC, "window_id": new_id("win"), "versions": ["0.1.0"]}
    if TRAITS[key].source == "probe":
        source = parts.EVIDENCE_SOURCE_PRIVATE_PROBE if key == "private_pass_rate" else parts.EVIDENCE_SOURCE_PROBE
        fields |= {"source": source, "seed": "7", "probe_id": new_id("prb")}
        fields["suite_digest"] = manifest.sha3(CONTRACTS[1])
    return parts.EvidenceWindow(samples=samples, began=ended - timedelta(minutes=5), ended=ended, **fields | more)


def bundle(model, key, *windows):
    return parts.EvidenceBundle(profile=learn(TRAITS[key], subject(model), "", windows), windows=windows)


def made_up(models, keys=tuple(TRAITS), windows=2):
    """Bundles by chance. Some traits are left out, some have too little evidence, and some are only lower bounds."""
    chance, bundles = random.Random(1), []
    for model in models:
        for key in keys:
            trait, luck, level = TRAITS[key], chance.random(), chance.random() ** 2
            typical = {"tokens": 4000, "seconds": 0.3, "ratio": 1}.get(trait.unit, 2) * (1 + 5 * level)
            share = level / 3 if trait.direction == "lower" else 1 - level * 0.8

            def sample(trait=trait, typical=typical, share=share):
                if trait.type == "rate":
                    return float(chance.random() < share)
                value = typical * chance.lognormvariate(0, 0.2)
                return round(value) if trait.type == "count" else value

            size = trait.min_samples * chance.choice([1, 1, 3])
            if luck < 0.08 and size > 3:
                bundles.append(bundle(model, key, window(key, [sample()])))
            elif luck < 0.25 and trait.type == "count":
                bundles.append(bundle(model, key, window(key, [12] * 6, censored=range(6))))
            elif luck < 0.92:
                taken = [window(key, [sample() for _ in range(size)], (windows - n) / 9) for n in range(windows)]
                bundles.append(bundle(model, key, *taken))
    return bundles


def data_of(bundles, replies=(), **front):
    data = assemble([("", each) for each in bundles], [each.profile for each in bundles])
    data.series, edition = str(uuid.uuid4()), data.edition
    edition.edition_id, edition.kind, edition.revision, edition.version = (
        new_id("edn"),
        EDITION_KIND_CANDIDATE,
        1,
        "0.1.0",
    )
    edition.created_at.GetCurrentTime()
    edition.revised_at.GetCurrentTime()
    edition.front.CopyFrom(ManuscriptFront(**{"title": "Provider Atlas"} | front))
    for reply in replies:
        edition.replies.add(recorded_at=edition.created_at, **reply)
    return data


def files_of(data):
    return bind(data, *CONTRACTS)


def pdf_text(pdf):
    import pypdfium2

    return " ".join(" ".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(pdf)).split())
