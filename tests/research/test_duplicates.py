import random

import pytest

from terret.research.library import identifiers
from terret.research.library.duplicates import Likeness
from tests.support.library import file, paper

DOI = "10.1000/pump"


def prose(seed, count=200):
    return " ".join("".join(random.Random(f"{seed} {at}").choices("abcdefghij", k=6)) for at in range(count))


BODY, OTHER = prose(1), prose(2)


def one_document(first, second):
    first, second = Likeness(first.cleaned()), Likeness(second.cleaned())
    assert first.is_same(second) == second.is_same(first)
    return first.is_same(second) and bool({*first.marks("ann")} & {*second.marks("ann")})


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        ("It moves 12 litres.", "IT  moves\r\n**12** litres", True),
        ("It recieves water.", "It receives water.", True),
        ("It moves 12 litres.", "It moves 12 litres. Saved on 3 May.", True),
        ("It moves 12 litres.", "It moves 40 litres.", False),
        ("It moves 1.2 litres.", "It moves 12 litres.", False),
        ("It is at -5 degrees.", "It is at 5 degrees.", False),
        ("In 12 and out 40.", "In 40 and out 12.", False),
        ("It is signed by Ann.", "It is signed by Bo.", False),
        ("It is safe.", "It is not safe.", False),
        (prose(3, 60), prose(4, 60), False),
    ],
)
def test_files_that_share_most_of_their_text(first, second, same):
    assert one_document(file("a", f"{BODY} {first}"), file("b", f"{BODY} {second}")) == same


@pytest.mark.parametrize(
    ("first", "second", "same"),
    [
        (paper("a", BODY, doi=DOI), paper("b", OTHER, url="https://doi.org/10.1000/PUMP"), True),
        (paper("a", BODY, arxiv_id="2104.08663v1"), paper("b", OTHER, doi="10.48550/arXiv.2104.08663"), True),
        (paper("a", BODY, doi=DOI), file("b", f"{BODY} {OTHER}", doi=DOI), True),
        (paper("a", BODY, doi=DOI, title="On pumps"), file("b", OTHER, doi=DOI, title="On Pumps."), True),
        (
            paper("a", BODY, url="http://www.a.test/x/?utm_source=y", title="X"),
            paper("b", OTHER, url="https://a.test/x", title="X"),
            True,
        ),
        (
            paper("a", BODY, url="https://a.test", title="May"),
            paper("b", OTHER, url="https://a.test", title="June"),
            False,
        ),
        (paper("a", BODY, doi=DOI, title="On pumps"), file("b", OTHER, doi=DOI, title="My notes"), False),
        (file("a", BODY, doi=DOI, title="Notes"), file("b", OTHER, doi=DOI, title="Notes"), False),
        (file("a", f"{BODY} is 12", doi=DOI), file("b", f"{BODY} is 40", doi=DOI), False),
        (paper("a", "No abstract.", doi=DOI), paper("b", "No abstract.", doi="10.1000/fan"), False),
    ],
)
def test_an_identifier_merges_only_what_it_stands_for(first, second, same):
    assert one_document(first, second) == same


@pytest.mark.parametrize(
    ("read", "given", "normal"),
    [
        (identifiers.doi, " DOI: 10.1000/A%2Fb ", "10.1000/a%2fb"),
        (identifiers.doi, "https://dx.doi.org/10.1000%2FA", "10.1000/a"),
        (identifiers.doi, "see 10.1000/a", ""),
        (identifiers.arxiv_id, "https://arxiv.org/pdf/2104.08663v3.pdf", "2104.08663"),
        (identifiers.arxiv_id, "arXiv:math.GT/0309136v2", "math/0309136"),
        (identifiers.arxiv_id, "https://a.test/2104.08663", ""),
        (identifiers.url, "HTTPS://WWW.A.test:443/%7Ex/?b=2&fbclid=z&a=1#top", "a.test/~x?a=1&b=2"),
        (identifiers.url, "https://a.test:8443/#/guide", "a.test:8443#/guide"),
        (identifiers.url, "https://[broken", ""),
    ],
)
def test_identifiers_have_one_spelling(read, given, normal):
    assert read(given) == normal
