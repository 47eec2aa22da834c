import pytest

from terret.foundation.errors import TerretError
from terret.research.leaderboards.reading import read
from terret.v1.leaderboards_pb2 import ImportLeaderboardRequest

ABOUT = {"source": "Board", "license": "CC0-1.0", "date": "2026-03-01", "version": "2"}


def results(text, **about):
    found, left_out = read(ImportLeaderboardRequest(text=text, **ABOUT | about))
    return [(each.model, each.benchmark, each.score, each.unit) for each in found], left_out


@pytest.mark.parametrize(
    "text",
    [
        "model,benchmark,score\na,Sums,81.5%\nb,Sums,7%",
        '\ufeff\r\n Model Name , "Benchmark",SCORE,\r\n\r\na, Sums,"81.5 %",\r\n,,,\r\nb,Sums,7% ± 1.2%\r\n',
        "Model;Task;Score;Unit\ra;Sums;81,5;%\rb;Sums;7;%",
        "model\tSums\na\t81.5%\nb\t7%\n",
        "sep=;\r\nResults, March;\r\n;\r\n# Exported today\r\nModel;Sums\r\na;81,5%\r\nb;7%",
        '\ufeff{"Model": "a", "benchmark": "Sums", "score": 81.5, "unit": "%"}\r\n\r\n'
        '{"model": "b", "Benchmark": "Sums", "score": "7%"}',
    ],
)
def test_a_file_reads_the_same_however_it_was_saved(text):
    assert results(text) == ([("a", "Sums", 81.5, "%"), ("b", "Sums", 7, "%")], [])


@pytest.mark.parametrize(
    ("text", "scores"),
    [
        ("model;Sums;Context\na;81,5;128.000", [81.5, 128000]),
        ("model;Sums;Context\na;81.5;128,000", [81.5, 128000]),
        ("model\tSums\na\t0,5\nb\t81,523", [0.5, 81.523]),
    ],
)
def test_the_other_scores_say_which_mark_is_the_decimal_one(text, scores):
    assert [score for _, _, score, _ in results(text)[0]] == scores


def test_a_wide_table_says_what_it_left_out():
    found, left_out = results('Rank,Model,Maker,Sums,Context\n1,a,Us,0.5,"128,000"\n2,b,Them,N/A,4096')
    assert found == [("a", "Sums", 0.5, ""), ("a", "Context", 128000, ""), ("b", "Context", 4096, "")]
    assert left_out == ["Cells without a score: 1.", "Columns that are no score: Rank, Maker."]


@pytest.mark.parametrize(
    ("text", "about", "said"),
    [
        ("model,benchmark,score\na,Sums,1\nb,Sums,high", {}, "Line 3: The score 'high' is not a number"),
        ("model,benchmark,score\na,Sums,1e999", {}, "not a number"),
        ("model,benchmark,score\na,Sums,1\na,Sums,2", {}, "Line 3: a has another score"),
        ("model,benchmark,score\na,Sums,0,5", {}, "more cells"),
        ("model;Context\na;128.000", {}, "Line 2: 128.000 may be thousands"),
        ("model,score\na,1", {"license": ""}, "give --benchmark --license"),
        ("model,Sums\na,1", {"date": "03/01/2026"}, "YYYY-MM-DD"),
        ("who,Sums\na,1", {}, "no `model` column"),
        ('[{"model": "a"}]', {}, "one JSON array"),
        ('{"model": "a", "Sums": 1}\n{"model"', {}, "Line 2: It is not one JSON object"),
        ("", {}, "no rows"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(text, about, said):
    with pytest.raises(TerretError, match=said):
        results(text, **about)
