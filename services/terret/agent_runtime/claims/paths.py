"""The one name by which a claim knows a file or folder."""

import os
from pathlib import Path

from terret.agent_runtime.workspace.text import printable
from terret.foundation.errors import Kind, TerretError
from terret.foundation.secrets import within

_MAX_PATH_BYTES = 4000


def normal(root: Path, given: str) -> str:
    """Relative to the workspace, with `..` and links resolved. "" is the whole workspace. It need not exist."""
    if "\0" in given or len(given.encode(errors="replace")) > _MAX_PATH_BYTES:
        raise TerretError(Kind.INVALID, f"A path may have at most {_MAX_PATH_BYTES} bytes, and no NUL among them.")
    real = os.path.realpath(os.path.join(root, given))
    if not within(real, str(root)):
        raise TerretError(Kind.INVALID, f"{given[:200]} is outside the workspace, {root}.")
    return printable(real[len(str(root)) + 1 :])
