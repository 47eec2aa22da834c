import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from terret.cli import markdown
from terret.cli.markdown import MarkdownStream
from terret.cli.text import CONTROL

DOCUMENT = '''# Title

Some **bold** text, `code`, and [a link](https://example.com/a), long enough to wrap.

Underlined
----------

7. seven
   - nested
7. eight

7. nine
   ```sh
   make
   ```

- a
- b
```python
def f():
    """One

    two"""

    return 1
```
| a | b |
|---|---|
| 1 | 2 |

> quoted
lazily

    indented

The end.'''


def render(text, size=None, width=40):
    stream = MarkdownStream()
    pieces = [text[start : start + size] for start in range(0, len(text), size)] if size else [text]
    lines = [line for piece in pieces for line in stream.feed(piece, width)]
    return lines + stream.finish(width)


def words(text, **options):
    return [line.plain.rstrip() for line in render(text, **options)]


def test_a_document_reads_as_it_should():
    assert "\n".join(words(DOCUMENT, size=3)).startswith(
        "Title\n\nSome bold text, code, and a link\n(https://example.com/a), long enough to\nwrap.\n\nUnderlined\n\n"
        "7. seven\n   • nested\n8. eight\n9. nine\n   ── sh ──"
    )


@pytest.mark.parametrize("size", [1, 2, 5, 17, 64])
def test_the_size_of_the_pieces_changes_nothing(size):
    assert [line.markup for line in render(DOCUMENT, size)] == [line.markup for line in render(DOCUMENT)]


LINES = ["", "word", "- a", "* b", "  - c", "1. d", "0. e", "  f", "```", "~~~", "  ```", "> g", "# h", "---", "| i |"]


@settings(max_examples=300)
@given(st.lists(st.sampled_from([*LINES, "|---|", "    j", "-", "\x1b[2J"]), max_size=10))
def test_streaming_gives_what_one_parse_would(lines):
    text = "\n".join(lines)
    whole = MarkdownStream()._render(markdown._parse(text), 40)
    assert words(text, size=1) == [line.plain.rstrip() for line in whole]


@pytest.mark.parametrize(
    "unit, opening",
    [("A sentence.\n\n", ""), ("- item\n", ""), ("x = 1\n", "```python\n"), ("word\n", ""), ("> a\n", "")],
)
def test_the_text_parsed_grows_no_faster_than_the_answer(unit, opening, monkeypatch):
    parsed = []
    monkeypatch.setattr(markdown, "_SHORT", 100)
    monkeypatch.setattr(markdown, "_parse", lambda text, parse=markdown._parse: parsed.append(len(text)) or parse(text))
    text = opening + unit * 1000
    render(text, size=len(unit))
    assert sum(parsed) < 12 * len(text)


@pytest.mark.parametrize("text", ["- item\n" * 100, "```c\n" + "int x;\n" * 100])
def test_a_long_block_reaches_scrollback_before_it_ends(text):
    assert len(MarkdownStream().feed(text, 40)) >= 98


@pytest.mark.parametrize(
    "text, kept",
    [
        ("Use List<String> and <b>this</b>", "List<String> and <b>this</b>"),
        ("<div>\nblock\n</div>", "block"),
        ("[note]: https://example.com", "https://example.com"),
        ("[red]not markup[/red] :smile:", "[red]not markup[/red] :smile:"),
        ("| a |\n|---|\n| [bold]x[/bold] |", "[bold]x[/bold]"),
        ("| a | b |\n|---|---|\n| `x | y` | last |", "last"),
        (">" * 500 + " deep", "deep"),
        ("*a " * 2000 + "deep" + " a*" * 2000, "deep"),
        ("See __init__.py and 2*3*4, 2**3**4 or *a, b*c", "__init__.py and 2*3*4, 2**3**4 or *a, b*c"),
        ("Still *slanted*, __two words__ and 这是**重点**了", "Still slanted, two words and 这是重点了"),
    ],
    ids=range(10),
)
def test_nothing_vanishes(text, kept):
    assert kept in "\n".join(words(text, width=80))


def test_a_table_too_wide_for_the_screen_keeps_every_cell():
    table = (
        "|"
        + "|".join(f"head{n}" for n in range(9))
        + "|\n"
        + "|-" * 9
        + "|\n|"
        + "|".join(f"cell{n}" for n in range(9))
    )
    assert words(table, width=30) == [f"head{n}: cell{n}" for n in range(9)]


def test_control_characters_are_dropped_wherever_they_hide():
    text = "a\x1b]0;title\x07 &#x202e;b [c](x%1b%E2%80%AEy) `\x9b`\n\n```\x1b[2J\n\x1b[31md\u202e\n```\n\n    \x08e"
    assert not CONTROL.search("".join(words(text, size=2)))
