import pytest

from terret.research.grounding.manuscript import check_written
from terret.v1.leaderboards_pb2 import CheckManuscriptRequest, ManuscriptFact
from terret.v1.research_parts_pb2 import Passage, Work

FACTS = [
    ManuscriptFact(figures=["2 models", "in 2026"]),
    ManuscriptFact(
        model="a/llama-3.1-8b", names=["JSON mode"], figures=["80.2%", "60 samples"], bounds=["70.1%", "88.0%"]
    ),
    ManuscriptFact(model="a/llama-3.1-8b", names=["Recall"], figures=["50.0%", "30 samples"]),
    ManuscriptFact(model="b/coder", names=["JSON mode"], figures=["99.0%", "60 samples"]),
    ManuscriptFact(model="b/coder", names=["Effective context"], figures=["4,012 tokens", "5 samples"]),
]
PAPER = Passage(work=Work(title="Flat schemas"), text="Small models broke JSON in 35% of all calls. More follows.")


def check(summary):
    request = CheckManuscriptRequest(
        facts=FACTS, front={"summary": summary, "citations": [{"source": "p", "title": "Flat Schemas."}]}
    )
    return check_written(request, {"p": PAPER})


@pytest.mark.parametrize(
    "summary",
    [
        "llama-3.1-8b kept to JSON mode 80% of the time, over 60 samples.",
        "a/llama-3.1-8b has 80.2% in JSON mode (95% interval 70.1% to 88.0%).",
        "In JSON mode, llama-3.1-8b has 80% and coder has 99%.",
        "JSON mode holds at 80% for llama-3.1-8b and 99% for coder.",
        "coder forgets past about 4,000 tokens.",
        "We measured 2 models in 2026.",
        'Others saw 35% [1: "broke JSON in 35% of all calls"].',
    ],
)
def test_what_the_evidence_gives_passes(summary):
    checked = check(summary)
    assert (checked.claims, [*checked.mismatches, *checked.unsupported, *checked.false_citations]) == (1, [])


@pytest.mark.parametrize(
    "summary",
    [
        "llama-3.1-8b kept to JSON mode 99% of the time.",
        "llama-3.1-8b has a recall of 80%.",
        "llama-3.1-8b keeps to JSON mode 88% of the time.",
        "llama-3.1-8b keeps to JSON mode 95% of the time.",
        "In JSON mode, llama-3.1-8b has 99% and coder has 80%.",
        "coder was measured over 600 samples.",
        "## coder\n\nIt has 80% in JSON mode.",
        'Others saw 53% [1: "broke JSON in 35% of all calls"].',
    ],
)
def test_a_figure_of_another_model_or_trait_or_of_none_is_a_mismatch(summary):
    assert len(check(summary).mismatches) == 1


def test_praise_without_a_figure_lacks_evidence_and_framing_claims_nothing():
    checked = check("This is our first edition. coder is the best there is.")
    assert (checked.claims, checked.unsupported, checked.mismatches) == (1, ["Coder is the best there is."], [])
