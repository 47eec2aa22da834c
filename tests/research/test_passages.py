import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terret.research.library.passages import LONGEST, cut


def places(text):
    return [(each.page, each.heading, text[each.start : each.end]) for each in cut(text)]


def test_a_heading_begins_a_passage_and_names_those_above_it():
    text = "Intro.\n# Setup ##\n## Linux\n\nRun it.\n\n```sh\n# a comment\n\nmake\n```\n\nIn C#\n=====\nDone."

    assert places(text) == [
        (0, "", "Intro."),
        (0, "Setup > Linux", "# Setup ##\n## Linux\n\nRun it.\n\n```sh\n# a comment\n\nmake\n```"),
        (0, "In C#", "In C#\n=====\nDone."),
    ]


def test_a_passage_stays_on_its_page_and_an_empty_page_counts():
    assert places("# A\nOne.\f\fThree.\f") == [(1, "A", "# A\nOne."), (3, "A", "Three.")]


def test_a_long_paragraph_is_cut_between_sentences():
    pieces = [text for _, _, text in places("Lee et al. Found it, e.g. In 2.5 days, as J. Smith did too. " * 100)]

    assert len(pieces) > 3
    assert all(text.startswith("Lee") and text.endswith("too.") for text in pieces)


@settings(max_examples=25)
@given(
    st.lists(
        st.sampled_from(["# H\n", "\n", "\f", "```", "---\n", "A b. ", " ", "x" * 2100, "word " * 200, "水。"]),
        max_size=12,
    )
)
def test_nothing_is_lost_or_repeated(parts):
    text = "".join(parts)
    pieces = [text for _, _, text in places(text)]

    assert "".join("".join(pieces).split()) == "".join(text.split())
    assert all(0 < len(piece) <= LONGEST + 400 for piece in pieces)


@pytest.mark.parametrize(
    "text", ["# H\n" * 2000, "`" * 20_000, "#" + " " * 20_000], ids=["headings", "fence", "spaces"]
)
def test_odd_texts_give_short_passages(text):
    assert max(each.end - each.start for each in cut(text)) <= LONGEST + 400
