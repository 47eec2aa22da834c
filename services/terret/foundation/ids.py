"""Ids that say what they name and sort by age."""

import re
import secrets
import time
from datetime import datetime


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns() // 1000:013x}{secrets.token_hex(4)}"


def first_id_at(prefix: str, moment: datetime) -> str:
    """Sorts after the ids made before that moment, and before the rest."""
    return f"{prefix}_{int(moment.timestamp() * 1_000_000):013x}"


def is_id(text: str) -> bool:
    return re.fullmatch(r"[a-z]+_[0-9a-f]{21}", text) is not None
