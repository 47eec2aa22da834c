"""Breaks typed text between words. prompt-toolkit alone breaks it at the edge."""

import re
from bisect import bisect_right

from prompt_toolkit.formatted_text import StyleAndTextTuples, fragment_list_to_text
from prompt_toolkit.layout.processors import Processor, Transformation, TransformationInput
from prompt_toolkit.layout.utils import explode_text_fragments
from prompt_toolkit.utils import get_cwidth

# A longer line was pasted, and is not worth the work at each key.
_LONGEST = 5000


class WordWrap(Processor):
    """Pads a row with spaces where its next word would not fit."""

    def __init__(self, margin: int) -> None:
        self._margin = margin

    def apply_transformation(self, line: TransformationInput) -> Transformation:
        text, width = fragment_list_to_text(line.fragments), line.width - self._margin
        if width < 1 or len(text) > _LONGEST or get_cwidth(text) <= width:
            return Transformation(line.fragments)
        characters = explode_text_fragments(line.fragments)
        shown: StyleAndTextTuples = []
        positions: list[int] = []
        column = 0
        for word in re.finditer(r"\S+ ?|\s", text):
            size = get_cwidth(word[0])
            if column + size > width >= size:
                shown += [("", " ")] * (width - column)
                column = 0
            positions += range(len(shown), len(shown) + len(word[0]))
            shown += characters[word.start() : word.end()]
            column = (column + size) % width
        positions.append(len(shown))
        return Transformation(
            shown,
            source_to_display=lambda index: positions[min(index, len(text))],
            display_to_source=lambda index: bisect_right(positions, index) - 1,
        )
