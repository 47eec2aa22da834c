import pytest

from terret.foundation import toml_text


@pytest.mark.parametrize(
    "text",
    [
        "a" + ".a" * 100 + " = 1",
        "[a" + ' . "a.\\""' * 100 + "]",
        "b = {a" + ".'a'" * 100 + " = 1}",
        "a = " + "[" * 5000,
    ],
    ids=["key", "table", "inline", "lists"],
)
def test_what_is_nested_too_deeply_is_refused(text):
    with pytest.raises(toml_text.TooDeep):
        toml_text.loads(text)


def test_many_dots_on_one_line_are_no_key():
    assert len(toml_text.loads("hosts = [" + '"a.example.org", 1.5, ' * 1000 + "]")["hosts"]) == 2000
