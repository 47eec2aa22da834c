"""Regular expressions from the settings. RE2 runs them, so that no text can make one slow."""

from collections.abc import Callable
from functools import lru_cache

from terret.foundation.unicode_forms import normalized


@lru_cache(maxsize=4)
def matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Whether any of them is found in a text. Raises ValueError for one that is not valid."""
    if not patterns:
        return lambda _: False
    import re2

    options = re2.Options()
    options.log_errors = False
    options.never_capture = True
    options.max_mem = 64 << 20
    try:
        for pattern in patterns:
            re2.compile(pattern, options)
        # ^ and $ are meant for a line, as in grep.
        spellings = {spelling for pattern in patterns for spelling in (pattern, normalized("NFC", pattern))}
        compiled = re2.compile("|".join(f"(?m:{spelling})" for spelling in spellings), options)
    except re2.error as error:
        fault = error.args[0].decode(errors="replace").partition(":")[0]
        raise ValueError(f"is not a regular expression that RE2 takes ({fault})") from None

    def found(text: str) -> bool:
        plain = text.replace("\ufeff", "").replace("\r\n", "\n").replace("\r", "\n")
        # A file's name from macOS, or text from a PDF, has é as e and an accent.
        return any(compiled.search(each.encode(errors="replace")) for each in {plain, normalized("NFC", plain)})

    return found
