"""The checks that need no model."""

import pytest

from terret.agent_runtime.view import SessionView
from terret.cli.labelled_claims import read_claims
from terret.foundation.codec import enum_name
from terret.foundation.errors import TerretError
from terret.research.grounding.claims import split
from terret.research.grounding.evidence import Material, examine
from terret.v1 import grounding_parts_pb2 as pb
from terret.v1.events_pb2 import AssistantMessage, Event, RunStarted
from terret.v1.research_parts_pb2 import Passage


def examined(answer, source):
    (statement,) = split(answer).statements
    return examine(statement, {1: Material([Passage(text=source)])}, None).claim


def faults(answer, source):
    return {enum_name(pb.FaultKind, fault.kind) for fault in examined(answer, source).faults}


def test_markdown_is_split_into_claims_with_their_citations():
    answer = """\
# Pumps

Dr. Lee et al. found 3.5 litres, e.g. in the U.S. Army [1: "It is. Very loud."]. It leaks. [2][3] Is it safe?
E. coli grows in it.[4: “a [bracket] and a "word" here”] `rows[9]` is **empty**.

The parts are:

1. A valve [1, 3]
   - A seal [2-4].

| Model | Flow |
|---|---|
| P1 | 12 l [1: "one two"; 2: "three four"] |

```
x = 40 [7]
```

I could not find its price.

## Sources
[1] The manual, 2020.
[8] Another.
""".replace("\n", "\r\n")
    result = split(answer)
    assert [(one.text, [cited.number for cited in one.cited]) for one in result.statements] == [
        ("Dr. Lee et al. found 3.5 litres, e.g. in the U.S. Army.", [1]),
        ("It leaks.", [2, 3]),
        ("E. coli grows in it.", [4]),
        ("rows[9] is empty.", []),
        ("A valve", [1, 3]),
        ("A seal.", [2, 3, 4]),
        ("P1 | 12 l", [1, 2]),
        ("The manual, 2020.", [1]),
        ("Another.", [8]),
    ]
    leaks, coli, row = (result.statements[at] for at in (1, 2, 6))
    assert answer[leaks.start : leaks.end] == "It leaks. [2][3]"
    assert coli.cited[0].quote == 'a [bracket] and a "word" here'
    assert "Dr. Lee" in leaks.context and "Model | Flow" in row.context
    assert result.admits


@pytest.mark.parametrize(
    "answer",
    [
        "# It moves 40 litres",
        "It moves 40 litres, as follows:",
        "I found no manual, but it is silent.",
        "I could not find its price, and it moves 40 litres a minute.",
        "Let me know if you need more: it is silent.",
        "    It is silent.",
    ],
)
def test_a_claim_cannot_hide(answer):
    assert len(split(answer).statements) == 1


SOURCE = (
    "The ﬁrst inter-\nnational  trial didn’t end early. The drug did not reduce mortality in adults. "
    "A non-significant fall of −3.3% was seen in 1,200 of the patients, who were all adults.\nport = 8143\n"
)


@pytest.mark.parametrize(
    ("quote", "fault"),
    [
        ("the first international trial didn't end", None),
        ("The first inter- national trial", None),
        ("A non-significant fall … of the patients", None),
        ("trial didn't end early. [...] who were all adults", None),
        ("The first national trial didn't end", "altered_quote"),
        ("The first international trial did", "altered_quote"),
        ("The drug did reduce mortality", "altered_quote"),
        ("The drug did ... reduce mortality in adults", "altered_quote"),
        ("significant fall of -3.3% was seen", "altered_quote"),
        ("fall of 3.3% was seen", "altered_quote"),
        ("200 of the patients, who", "altered_quote"),
        ("who were all adults ... The drug did", "altered_quote"),
        ("reduce mortality", "short_quote"),
        ("", "short_quote"),
        ("port = 8143", None),
    ],
)
def test_quotes(quote, fault):
    assert faults(f'So it went [1: "{quote}"].', SOURCE) == ({fault} if fault else set())


@pytest.mark.parametrize(("written", "quoted"), [("10⁻³", "10³"), ("↓ growth", "↑ growth")])
def test_a_quote_keeps_its_signs(written, quoted):
    assert faults(f'So it went [1: "The dose gave {quoted} in mice"].', f"The dose gave {written} in mice.") == {
        "altered_quote"
    }


def test_a_quote_is_placed_in_its_source():
    citation = examined('It failed [1: "did NOT reduce  mortality"].', SOURCE).citations[0]
    assert SOURCE[citation.quote_start : citation.quote_end] == "did not reduce mortality"
    assert SOURCE[citation.passage.start : citation.passage.end] == "The drug did not reduce mortality in adults."


@pytest.mark.parametrize(
    ("given", "same", "other"),
    [
        ("1,200 people", "1200 people", "1,300 people"),
        ("twelve litres", "12 l", "twenty litres"),
        ("two hundred and fifty-one cases", "251 cases", "250 cases"),
        ("12 litres a minute", "12 L/min", "12 litres an hour"),
        ("12 litres", "12,000 ml", "12 gallons"),
        ("12 patients", "twelve people", "12%"),
        ("5 to 6 million litres", "5–6 million litres", "5–7 million litres"),
        ("10-20%", "between 10 and 20 per cent", "15-20%"),
        ("−3.3%", "a fall of 3.3%", "a rise of 3.3%"),
        ("5 °C", "5 degrees Celsius", "-5 °C"),
        ("11·9 million", "11,900,000", "11.9 billion"),
        ("21.3%", "21%", "22%"),
        ("48.7%", "about 50%", "50%"),
        ("512 hours", "over 500 hours", "under 500 hours"),
        ("67%", "two thirds of them", "half of them"),
        ("a hazard ratio of 0.70", "a risk 30% lower", "a risk 40% lower"),
        ("$1.5M", "1.5 million dollars", "€1.5M"),
        ("139 195 cases", "139,195 cases", "139,196 cases"),
        ("version 3.11.2", "v3.11.2", "3.11.3"),
        ("IL-6", "IL6", "IL-8"),
        ("IL-6 in types 3 and 4", "type 4", "type 6"),
        ("type 1 on chromosome 3", "type 1", "type 3"),
        ("NIH3T3 cells after 5 h", "NIH 3T3 cells", "NIH 5T3 cells"),
        ("ages 16-24", "ages 16 to 24", "ages 24 to 24"),
        ("23, 15 and 216 kD", "15, 23 and 216 kD", "23, 23 and 216 kD"),
        ("a change from 5 to 5", "a change from 5 to 5", "a change from 5 to 6"),
    ],
)
def test_figures(given, same, other):
    source = f"The study in question gave {given}."
    assert faults(f'We saw {same} [1: "The study in question"].', source) == set()
    assert faults(f'We saw {other} [1: "The study in question"].', source) == {"absent_figure"}


def test_a_figure_from_elsewhere_in_the_source_is_no_support():
    quote = '[1: "The pump moves 12 litres a minute"]'
    source = "The pump moves 12 litres a minute. The old pump moves 40 litres a minute. The manual has 70 pages. "
    source += "The pump was tested for 90 hours. " + "It is blue. " * 40 + "The pump was tested for 55 days."
    assert faults(f"The pump, tested for 90 hours, moves 12 litres a minute {quote}.", source) == set()
    for claim in "moves 40 litres a minute", "has 70 valves", "was tested for 55 days":
        assert faults(f"The pump {claim} {quote}.", source) == {"absent_figure"}


def test_figures_that_changed_places_in_a_copied_sentence_are_caught():
    source = "The pump moves 12 litres and the fan 40 litres."
    assert faults(f'The pump moves 40 litres and the fan 12 litres [1: "{source}"].', source) == {"absent_figure"}


def test_labelled_claims_are_read_in_both_layouts(tmp_path):
    file = tmp_path / "claims.jsonl"
    (tmp_path / "corpus.jsonl").write_text('{"doc_id": 7, "title": "Pumps.", "abstract": ["One.", "Two."]}\n')
    rows = [
        '{"claim": "A", "evidence": {"7": [{"sentences": [1], "label": "CONTRADICT"}]}, "cited_doc_ids": [7]}',
        '{"claim": "B", "evidence": {}, "cited_doc_ids": [7]}',
        "",
        '{"claim": "C", "evidence": ["x", "y"], "label": "Supported"}',
    ]
    file.write_bytes("\r\n".join(rows).encode("utf-8-sig"))
    assert read_claims(str(file)) == [
        ("A", "Pumps. One. Two.", pb.CLAIM_VERDICT_CONTRADICTED),
        ("B", "Pumps. One. Two.", pb.CLAIM_VERDICT_NO_EVIDENCE),
        ("C", "x y", pb.CLAIM_VERDICT_SUPPORTED),
    ]
    file.write_text('\n{"claim": "C", "evidence": "x", "label": "maybe"}')
    with pytest.raises(TerretError, match="line 2: Its label"):
        read_claims(str(file))


def test_the_count_of_send_backs_follows_from_the_log():
    view = SessionView()
    view.apply(Event(run_started=RunStarted(prompt="How much?")))
    for number, action in enumerate([pb.GATE_ACTION_SENT_BACK, pb.GATE_ACTION_ASKED, *[pb.GATE_ACTION_SENT_BACK] * 2]):
        view.apply(Event(message=AssistantMessage(message_id=str(number), text="40.")))
        assert view.run.gate.settled is None
        view.apply(Event(answer_checked=pb.AnswerChecked(message_id=str(number), action=action)))
    assert view.run.gate.sent_back == 2


def test_check_lists_the_faults_and_fails(stack, tmp_path):
    (tmp_path / "manual.txt").write_text("The pump moves 12 litres a minute.")
    text = "It moves 40 litres [1], and is silent [3]."
    done = stack.terret("research", "check", "-", tmp_path / "manual.txt", input=text, check=False)
    assert done.returncode == 1 and "no source [3]" in done.stdout and "figure 40" in done.stdout
