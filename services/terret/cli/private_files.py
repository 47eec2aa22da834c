"""Which of this machine's files are local-only. A server is sent their text, and cannot tell."""

import json
import os
from pathlib import Path

from terret.foundation import secrets
from terret.foundation.documents import in_folders
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rules_file import RULES_FILE, by_rules_file


def is_local_only(*names: str | Path) -> bool:
    """Whether any of these files or folders is."""
    folders, places = local_only_folders(), [Path(os.path.realpath(Path(name).expanduser())) for name in names]
    return any(in_folders(str(place), folders) or any(map(has_rule, (place, *place.parents))) for place in places)


def local_only_folders() -> list[str]:
    from terret.foundation.settings import load_settings

    privacy = load_settings().privacy
    return ["/"] if privacy.local_only else privacy.workspaces


def has_rule(folder: Path) -> bool:
    try:
        data = secrets.peek(str(folder / RULES_FILE))
        return bool(by_rules_file(data.decode(json.detect_encoding(data), "replace")))
    except TerretError:
        raise TerretError(Kind.INVALID, f"Mend `local_only` in {folder / RULES_FILE}. Nothing was sent.") from None
