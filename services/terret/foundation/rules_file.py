"""Whether a folder's own rules make it local-only."""

import re
from contextlib import suppress
from functools import lru_cache

from terret.foundation import toml_text
from terret.foundation.errors import Kind, TerretError

RULES_FILE = ".terret/rules.toml"
_SETS_LOCAL_ONLY = re.compile(r"""(?:^|\r)[ \t]*["']?local[_-]only""", re.IGNORECASE | re.MULTILINE)


@lru_cache(64)
def by_rules_file(text: str) -> str:
    """A file that seems to ask for local-only, but in a way that has no effect, stops the run."""
    if not _SETS_LOCAL_ONLY.search(text):
        return ""
    with suppress(ValueError):
        values = [value for name, value in toml_text.loads(text).items() if name.lower() == "local_only"]
        if values and all(isinstance(value, bool) for value in values):
            return f"The workspace is local-only ({RULES_FILE})." if any(values) else ""
    raise TerretError(
        Kind.INVALID,
        f"No model is called until {RULES_FILE} is mended. It must be valid TOML, with `local_only = true` or "
        "`local_only = false` above the first rule.",
    )
