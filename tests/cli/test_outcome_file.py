import pytest

from terret.cli.outcome_file import read_outcomes
from terret.foundation.errors import TerretError

GOOD = b'{"prompt": "Sort a list", "model": "lab/coder", "score": 1}\n'


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (GOOD[:-3], "not JSON"),
        (b"[" + GOOD[:-1] + b"]", "one object"),
        (b'{"prompt": "x"}', 'no "model" or "score"'),
        (GOOD.replace(b"1}", b"85}"), "from 0 to 1, not 85"),
        (GOOD.replace(b"1}", b'"nan"}'), "from 0 to 1"),
        (GOOD.replace(b"1}", b'1, "Score": 0}'), "twice"),
        (GOOD.replace(b'"Sort a list"', b'" "'), '"prompt" must be text'),
        (GOOD.replace(b"Sort", b"x" * 400_000), "the limit is 400,000"),
        (GOOD.decode().encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_fault_is_named_with_its_line(tmp_path, line, words):
    (tmp_path / "file").write_bytes(GOOD + b"\n" + line)
    with pytest.raises(TerretError, match=f"Line 3: .*{words}"):
        read_outcomes(str(tmp_path / "file"))


def test_scores_are_gathered_by_prompt_however_they_are_written(tmp_path):
    scores = b"true", b'"0.5"', b"0"
    (tmp_path / "file").write_bytes(b"".join(GOOD.replace(b"1}", score + b"}") for score in scores))
    file = read_outcomes(str(tmp_path / "file"))
    assert file.prompts == {"Sort a list": [("lab/coder", 1), ("lab/coder", 0.5), ("lab/coder", 0)]}
