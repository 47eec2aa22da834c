"""Recorded answers of the real services, served again and read through the gateway.

Each expectation is a literal from the recording, or is taken from its text by a pattern, and never by Terret's readers.
"""

import base64
import html
import json
import re
from pathlib import Path

import pytest

from tests.scientia_atlas.test_recorded_deposits import DEPOSITS
from tests.support.indexes import SEARCHES

RECORDED = Path(__file__).parents[3] / "shared/data/research/api"
pytestmark = pytest.mark.skipif(not RECORDED.is_dir(), reason="the recordings are not here")

PAPER = "/semanticscholar/graph/v1/paper"
# For each look-up: what is asked for, where the service has it, and what must be read.
RECORDS = {
    "openalex/work_article.json": (
        "10.7554/eLife.01567",
        "/openalex/works/doi:10.7554/elife.01567",
        {"title": "Automated quantitative histology reveals", "authors": "Martial Sankar", "published": "2014-02-11"}
        | {"venue": "eLife", "abstract": "Among various advantages, their small size makes model organisms"},
    ),
    "openalex/work_preprint.json": (
        "10.1101/097196",
        "/openalex/works/doi:10.1101/097196",
        {"title": "A Data Citation Roadmap for", "authors": "Martin Fenner", "published": "2016-12-28"}
        | {"venue": "bioRxiv", "url": "https://doi.org/10.1101/097196"},
    ),
    "openalex/work_dataset.json": (
        "10.2210/pdb4hhb/pdb",
        "/openalex/works/doi:10.2210/pdb4hhb/pdb",
        {"title": "THE CRYSTAL STRUCTURE OF HUMAN", "authors": "G. Fermi", "venue": "Worldwide Protein Data Bank"},
    ),
    "crossref/work.json": (
        "10.1371/journal.pone.0033693",
        "/crossref/works/10.1371/journal.pone.0033693",
        {"title": "Methylphenidate Exposure Induces", "authors": "Shankar Sadasivan", "published": "2012-03-21"}
        | {"venue": "PLoS ONE", "notices": "correction 10.1371/annotation/c76da2c1-ccb8-4797-94c1-359d3ceceeda"},
    ),
    "semanticscholar/paper_full.json": (
        "10.1038/s42256-024-00832-8",
        f"{PAPER}/DOI:10.1038/s42256-024-00832-8",
        {"title": "Augmenting large language models with chemistry tools", "authors": "Andrés M Bran"}
        | {"arxiv_id": "2304.05376", "venue": "Nature Machine Intelligence", "published": "2023-04-11"},
    ),
    "semanticscholar/search_match_full.json": (
        "Attention is All you Need",
        f"{PAPER}/search/match",
        {"authors": "Ashish Vaswani", "url": "https://arxiv.org/abs/1706.03762", "venue": "Neural Information"},
    ),
    "openalex/works_title_search_1.json": (
        "PaperQA: Retrieval-Augmented Generative Agent for Scientific Research",
        SEARCHES["openalex"],
        {"doi": "10.48550/arxiv.2312.07559", "arxiv_id": "2312.07559"},
    ),
    "arxiv/one_id.xml": (
        "arXiv:1605.08386v1",
        SEARCHES["arxiv"],
        {"title": "Heat-bath random walks with Markov bases", "authors": "Caprice Stanley, Tobias Windisch"}
        | {"arxiv_id": "1605.08386", "published": "2016-05-26", "abstract": "Graphs on lattice points are studied"},
    ),
    "arxiv/old_style_id.xml": (
        "astro-ph/0601001",
        SEARCHES["arxiv"],
        {"url": "https://arxiv.org/abs/astro-ph/0601001", "venue": "ActaAstron.56:1-50,2006"}
        | {"abstract": "We derive the frequencies of hot Jupiters (HJs)"},
    ),
    "zenodo/record.json": (
        "10.5281/zenodo.8120771",
        "/zenodo/api/records/8120771",
        {"title": "A SYSTEMATIC REVIEW OF AUTOPSY", "authors": "Nicolas Hulscher", "published": "2023-07-06"}
        | {"abstract": "Background: The rapid development"},
    ),
}
# How many works each has, and whether more follow.
LISTS = {
    "openalex/works_list_5.json": (5, False),
    "openalex/works_title_search_2.json": (2, False),
    "crossref/works_query_2.json": (2, True),
    "crossref/works_query_20.json": (20, True),
    "crossref/works_cursor_page1.json": (5, True),
    "crossref/works_cursor_page2.json": (5, True),
    "semanticscholar/search_titles.json": (100, True),
    "semanticscholar/search_open_access.json": (100, True),
    "arxiv/search_page1.xml": (10, True),
    "arxiv/search_page2.xml": (10, True),
    "arxiv/search_100.xml": (100, True),
}
# What is asked for, where, and the service's complaint, if it is not that there is no such record.
FAILURES = {
    "openalex/404.html": ("10.1234/x", "/openalex/works/doi:10.1234/x", ""),
    "crossref/404.txt": ("10.1234/x", "/crossref/works/10.1234/x", ""),
    "crossref/400.json": ("10.1234/x", "/crossref/works/10.1234/x", "does not support field query parameters"),
    "semanticscholar/404.json": ("10.1234/x", f"{PAPER}/DOI:10.1234/x", ""),
    "semanticscholar/400.json": ("10.1234/x", f"{PAPER}/DOI:10.1234/x", "Unrecognized or unsupported fields"),
    "arxiv/empty.xml": ("2401.99999", SEARCHES["arxiv"], ""),
    "arxiv/400.xml": ("2401.99999", SEARCHES["arxiv"], "incorrect id format for abc"),
}
OTHERS = [f"semanticscholar/{name}.json" for name in ("references_page1", "references_page2", "batch_with_null")]


def statuses():
    return {
        each["file"]: each["status"] for each in map(json.loads, (RECORDED / "index.jsonl").read_text().splitlines())
    }


@pytest.fixture
def ask(user, outside):
    async def ask(file, path, route, **request):
        outside.configure(indexes=[file.split("/")[0]])
        outside.answer(path, (RECORDED / file).read_bytes(), statuses()[file])
        result = await user.post(f"/v1/research/papers/{route}", **request)
        (result["status"],) = (each for each in result["statuses"] if each["state"] != "skipped")
        result["works"] = [each["work"] for each in result["found"]]
        return result

    return ask


def letters(text):
    """Some recordings hold control characters, which Terret drops."""
    return re.sub(r"[\s\x80-\x9f]", "", text)


def test_no_recording_is_left_out():
    ours = {file for file in statuses() if not file.startswith("feeds/")}

    assert ours == {*RECORDS, *LISTS, *FAILURES, *OTHERS, *DEPOSITS}


async def test_records(ask):
    for file, (paper, path, expected) in RECORDS.items():
        (work,) = (await ask(file, path, "lookup", papers=[paper]))["works"]

        work["authors"] = ", ".join(work["authors"])
        work["notices"] = "".join(f"{each['kind']} {each['doi']}" for each in work["notices"])
        assert {name: work[name][: len(start)] for name, start in expected.items()} == expected, file
        assert bool(work["notices"]) == ("notices" in expected), file


async def test_lists(ask):
    for file, (count, more) in LISTS.items():
        index, text = file.split("/")[0], (RECORDED / file).read_text()

        result = await ask(file, SEARCHES[index], "search", query="anything", limit=count)

        assert (result["status"]["found"], bool(result["next_cursor"])) == (count, more), file
        CHECKS[index](text, result)


def check_openalex(text, result):
    for work, raw in zip(result["works"], json.loads(text)["results"], strict=True):
        assert (work["title"], work["published"]) == (raw["display_name"], raw["publication_date"])
        assert work["doi"] == (raw["doi"] or "").removeprefix("https://doi.org/")
        assert len(work["authors"]) == len(raw["authorships"])
        places = raw["abstract_inverted_index"] or {}
        word_at = {at: word for word in places for at in places[word]}
        assert work["abstract"].split() == " ".join(word_at[at] for at in range(len(word_at))).split()


def check_crossref(text, result):
    for work, raw in zip(result["works"], json.loads(text)["message"]["items"], strict=True):
        title, abstract = (
            html.unescape(re.sub("<[^>]*>", "", each)) for each in (raw.get("title", [""])[0], raw.get("abstract", ""))
        )
        assert (work["doi"], letters(work["title"])) == (raw["DOI"], letters(title))
        assert letters(work["abstract"]) == re.sub("^(Abstract|Summary)", "", letters(abstract), flags=re.I)
        assert work["published"][:4] == str(raw["issued"]["date-parts"][0][0] or "")
        assert len(work["authors"]) == len(raw.get("author", []))


def check_semanticscholar(text, result):
    assert [work["url"][-40:] for work in result["works"]] == re.findall(r'"paperId": ?"(\w+)"', text)
    for each, raw in zip(result["found"], json.loads(text)["data"], strict=True):
        assert letters(each["work"]["title"]) == letters(raw.get("title", ""))
        assert each["open_access_url"] == (raw.get("openAccessPdf") or {}).get("url", "")
    assert json.loads(base64.urlsafe_b64decode(result["next_cursor"])) == {"semanticscholar": "100"}


def check_arxiv(text, result):
    for work, entry in zip(result["works"], text.split("<entry>")[1:], strict=True):
        said = {name: html.unescape(value) for name, value in re.findall(r"<([\w:]+)>([^<]*)</", entry)}
        assert re.fullmatch(rf"http://arxiv.org/abs/{work['arxiv_id']}v\d+", said["id"])
        assert [letters(work[name]) for name in ("title", "abstract")] == [
            letters(said["title"]),
            letters(said["summary"]),
        ]
        assert (work["doi"], work["published"]) == (said.get("arxiv:doi", "").lower(), said["published"][:10])
        assert len(work["authors"]) == entry.count("<author>")
    end = int(re.search(r"startIndex>(\d+)", text)[1]) + len(result["works"])
    assert json.loads(base64.urlsafe_b64decode(result["next_cursor"])) == {"arxiv": str(end)}


CHECKS = {
    "openalex": check_openalex,
    "crossref": check_crossref,
    "semanticscholar": check_semanticscholar,
    "arxiv": check_arxiv,
}


async def test_failures(ask):
    for file, (paper, path, complaint) in FAILURES.items():
        result = await ask(file, path, "lookup", papers=[paper])

        assert result["status"]["state"] == ("unavailable" if complaint else "answered"), file
        assert complaint in result["status"]["problem"] and not result["works"], file


async def test_references_and_a_batch(ask, outside):
    cursors, paper = [""], "10.2139/ssrn.2250500"
    for file in OTHERS[:2]:
        result = await ask(
            file, f"{PAPER}/DOI:{paper}/references", "references", paper=paper, limit=50, cursor=cursors[-1]
        )

        cursors.append(result["next_cursor"])
        titles = [each["citedPaper"]["title"] for each in json.loads((RECORDED / file).read_text())["data"]]
        assert [letters(work["title"]) for work in result["works"]] == [*map(letters, titles)]
    assert cursors == ["", "50", ""] and [each.query["offset"] for each in outside.requests] == ["0", "50"]

    batch = await ask(OTHERS[2], f"{PAPER}/batch", "lookup", papers=["10.1234/none", paper, "1706.03762"])

    known = [each for each in json.loads((RECORDED / OTHERS[2]).read_text()) if each]
    assert known and [work["title"] for work in batch["works"]] == [each["title"] for each in known]
    assert json.loads(outside.requests[-1].body) == {"ids": ["DOI:10.1234/none", f"DOI:{paper}", "ARXIV:1706.03762"]}
