import json
import subprocess
from datetime import date

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terret.foundation.contracts import read_contract
from terret.research.novelty.overlap import read_terms as read_novelty
from terret.scientia_atlas.gate import front
from terret.scientia_atlas.gate.calibration import propose
from terret.scientia_atlas.gate.gate import DEFAULT_DISCLOSURE, decide
from terret.scientia_atlas.gate.terms import SCORES, TERMS, read_terms
from terret.v1 import atlas_gate_parts_pb2 as pb
from terret.v1.atlas_findings_pb2 import GateJudgement

CONTRACTS = [read_contract(name).decode() for name in ("worthiness.json", "novelty.json")]


@pytest.mark.parametrize(
    ("score", "coverage", "replayability", "answered", "decision"),
    [
        (0.85, 0.9, 0.85, True, pb.WORTHINESS_PUBLISH),
        (0.8499, 1, 1, True, pb.WORTHINESS_ASK),
        (1, 0.8999, 1, True, pb.WORTHINESS_ASK),
        (1, 1, 0.8499, True, pb.WORTHINESS_ASK),
        (1, 1, 1, False, pb.WORTHINESS_ASK),
        (0.6501, 1, 1, True, pb.WORTHINESS_ASK),
        (0.65, 1, 1, True, pb.WORTHINESS_ABSTAIN),
    ],
)
def test_the_thresholds(score, coverage, replayability, answered, decision):
    result = pb.GateResult(score=score, claim_coverage=coverage, replayability=replayability)
    assert decide(result, answered)[0] == decision


def test_a_model_is_no_author_though_a_person_may_share_its_name():
    models = ["ChatGPT", "GPT-4o", "Claude", "Claude Opus 4.1 (Anthropic)", "AI assistant", "Qwen2.5", "my-coder"]
    people = ["Claude Example", "Ai Example", "Gemma Example", "李明"]
    written = pb.ManuscriptFront(authors=[{"name": name} for name in people + models])
    assert [*front.ai_authors(written, ["lab/my-coder"])] == [f"{name!r} is an AI's name." for name in models]


@pytest.mark.parametrize(
    ("disclosure", "undisclosed"),
    [
        (DEFAULT_DISCLOSURE, 2),
        ("A language model drafted the summary.", 1),
        ("A model wrote the summary, but no figure is generated.", 1),
        ("The summary and the cover image were generated with AI.", 0),
    ],
)
def test_a_disclosure_must_admit_each_thing_that_a_model_made(disclosure, undisclosed):
    written = pb.ManuscriptFront(disclosure=disclosure, summary_generated=True, figures=[{"generated": True}])
    assert len([*front.undisclosed(written)]) == undisclosed


def test_an_orcid_is_checked_by_its_last_digit():
    authors = [{"name": "A", "orcid": f"0000-0002-1825-009{last}"} for last in "78"]
    assert [*front.unattributed(pb.ManuscriptFront(license="MIT", authors=authors))] == [
        "Author 2's ORCID iD is mistyped."
    ]


def judgement(values, publish=False, lexical=0.6, semantic=0.2, **more):
    return GateJudgement(
        decision=pb.WORTHINESS_PUBLISH if publish else pb.WORTHINESS_ABSTAIN,
        scores=[{"name": name, "value": value} for name, value in zip(SCORES, values, strict=True)],
        lexical=lexical,
        semantic=semantic,
        **more,
    )


def test_the_patch_applies_and_no_other_follows_within_its_window(tmp_path):
    regrets = [judgement([0.6, 0.9, 1, 0.9, 0.9])] * 5
    (tmp_path / "contracts").mkdir()
    files = [tmp_path / "contracts" / name for name in ("worthiness.json", "novelty.json")]
    for file, text in zip(files, CONTRACTS, strict=True):
        file.write_text(text)
    patch = propose(regrets, *CONTRACTS, date(2099, 1, 1)).text
    subprocess.run(["git", "apply"], input=patch, text=True, cwd=tmp_path, check=True)

    weights, blend = read_terms(files[0].read_bytes()).weights, read_novelty(files[1].read_bytes())
    assert weights["epistemic"] > TERMS.weights["epistemic"]
    assert weights["novelty"] < TERMS.weights["novelty"]
    assert blend.lexical_weight > json.loads(CONTRACTS[1])["weights"]["lexical"]
    applied = [file.read_text() for file in files]
    assert not propose(regrets, *applied, date(2099, 1, 30)).text
    assert propose(regrets, *applied, date(2099, 1, 31)).text


def test_a_red_line_teaches_the_weights_nothing():
    stopped = judgement([0.6, 0.9, 1, 0.9, 0.9], gate_decision=pb.WORTHINESS_STOPPED)
    assert not propose([stopped], *CONTRACTS, date(2099, 1, 1)).text


SHARE = st.floats(0, 1)


@settings(max_examples=30)
@given(st.lists(st.builds(judgement, st.tuples(*[SHARE] * 5), st.booleans(), SHARE, SHARE), max_size=8))
def test_no_weight_moves_by_over_a_hundredth_of_itself_and_the_sums_hold(judgements):
    changes = propose(judgements, *CONTRACTS, date(2099, 1, 1)).changes
    assert all(abs(each.after - each.before) <= each.before / 100 + 1e-12 for each in changes)
    for names in (SCORES, ("lexical", "semantic")):
        assert sum(each.after - each.before for each in changes if each.name in names) == pytest.approx(0, abs=1e-9)
