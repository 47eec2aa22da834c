"""Each venue's way of counting, and packages of an edition that is far too long and full of markup."""

import json
import re

import pytest

from terret.foundation.settings.publishing import Publishing
from terret.scientia_atlas.publishing import latex, packages, texts
from terret.scientia_atlas.publishing.channels.bluesky import Bluesky
from terret.scientia_atlas.publishing.work import Author, Work

LINK = "https://doi.org/10.5281/zenodo.1234567"
MARKUP = r"\input{secret} 50% & $x_1^2$ #3 <b> ~ @someone /u/other [a](b) Zoë"
WORK = Work(
    edition_id="edn_65a1c0de00000a1b2c3d4",
    digest="ab" * 32,
    date="2026-10-01",
    title=f"{MARKUP} " * 5,
    summary=f"{MARKUP} " * 100,
    authors=[Author("Authör, Test", "R&D", "")],
    licence="CC-BY-4.0",
    disclosure="No model wrote any of it.",
    claims=[f"[m{number}] passes 0.{number} ± 0.1 of json_mode." for number in range(1500)],
    models=["lab/m"],
    comparisons=[],
    replies=[MARKUP],
    references=[MARKUP],
    files=["atlas.json", "atlas.pdf"],
)


def written(venue, work=WORK):
    return {each.name: each.text for each in packages.write(venue, work, LINK).files}


@pytest.mark.parametrize(
    ("measure", "text", "count"),
    [
        (texts.on_x, "cafe\u0301", 4),
        (texts.on_x, "日本 👨‍👩‍👧‍👦", 7),
        (texts.on_x, f"See {LINK}, or a.io", 55),
        (texts.on_mastodon, f"👨‍👩‍👧‍👦 {LINK}.", 26),
        (texts.graphemes, "🇳🇿e\u0301", 2),
        (texts.utf16, "🧭", 2),
    ],
)
def test_counting(measure, text, count):
    assert measure(text) == count


def test_bluesky_counts_bytes_too_and_a_long_title_gives_way_to_the_link():
    bluesky = Bluesky(Publishing())

    assert bluesky.excess("👨‍👩‍👧‍👦" * 121) == "The text has 3,025 bytes, and the limit is 3,000."
    assert 280 < len(texts.with_link(bluesky.pack(WORK, "", LINK).text, LINK)) <= 300
    assert texts.shorten("It passes 0.125 of them", 16) == "It passes..."


def test_a_secret_goes_only_over_tls():
    for url in "http://zenodo.example", "https://user:word@zenodo.example":
        with pytest.raises(ValueError, match="must"):
            Publishing(zenodo_url=url)


def test_each_package_is_within_its_limits():
    arxiv, review = json.loads(written("arxiv")["metadata.json"]), json.loads(written("openreview")["note.json"])
    video, reddit = json.loads(written("youtube")["video.json"])["snippet"], written("reddit")
    posts, linkedin = list(written("x").values()), written("linkedin")["post.txt"]
    lengths = {
        1920: len(arxiv["abstract"]),
        250: len(review["content"]["title"]["value"]),
        280: texts.on_x(posts[0]),
        3000: len(linkedin),
        300: len(reddit["title.txt"]),
        40_000: len(reddit["body.md"]),
        80: len(written("hackernews")["title.txt"]),
        100: len(video["title"]),
        5000: len(video["description"].encode()),
    }

    assert not {limit: length for limit, length in lengths.items() if not 0.8 * limit < length <= limit}
    for text in posts[0], linkedin, reddit["body.md"], video["description"]:
        assert text.endswith(LINK) and "@someone" not in text
    assert re.search(r"1,4\d\d more in the report.\n\nNo model wrote", linkedin) and "u/other" not in reddit["body.md"]
    assert not re.search("[<>]", video["title"] + video["description"]) and posts[1:] == WORK.claims[:5]
    assert arxiv["abstract"].isascii() and arxiv["authors"] == r"Test Auth\"{o}r"
    assert json.loads(written("researchgate")["metadata.json"])["doi"] == "10.5281/zenodo.1234567"
    assert "The title was shortened to fit 80." in packages.write("hackernews", WORK, LINK).notes


def test_latex_takes_text_as_text():
    source = written("arxiv")["main.tex"]

    assert source.isascii() and r"\input" not in source and not re.search(r"(?<!\\)[%&#_]", source)
    assert latex.escape(r"\a{b} 5% ë ≤ [") == r"{\textbackslash}a\{b\} 5\% \"{e} $\leq$ {[}"
    unset = packages.write("arxiv", Work(**vars(WORK) | {"title": "地"}), LINK)
    assert unset.missing == ["LaTeX cannot set 1 of its characters, such as (U+5730). Spell them out."]
