"""What the property tests of the stream parsers share. TERRET_FUZZ_TIMES multiplies their examples."""

import os
from itertools import pairwise

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

TIMES = int(os.environ.get("TERRET_FUZZ_TIMES", "1"))
# What a parser could take for framing, or a library could refuse.
_AWKWARD = [*'\0\x1b\r\n\x85\u2028\ufeff\\"{}[] aé😀', "data:", "[DONE]", "\\ud83d", "```"]
texts = st.lists(st.sampled_from(_AWKWARD), max_size=6).map("".join)
broken_texts = st.lists(st.sampled_from([*_AWKWARD, "\ud83d", "\ude00"]), max_size=6).map("".join)
sizes = st.lists(st.sampled_from([1, 1, 2, 3, 7, 50, 1000]), min_size=1, max_size=5)


def examples(count):
    return settings(max_examples=count * TIMES, suppress_health_check=list(HealthCheck))


def cut(data, sizes):
    """Into pieces of these sizes, in turn."""
    ends = [0]
    while ends[-1] < len(data):
        ends.append(ends[-1] + sizes[len(ends) % len(sizes)])
    return [data[start:end] for start, end in pairwise(ends)]


def as_unicode(text):
    """Halves of a surrogate pair are joined, and one that stands alone is replaced."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
