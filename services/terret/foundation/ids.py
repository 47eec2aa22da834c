"""Ids that say what they name and sort by age."""

import re
import secrets
import time
from datetime import UTC, datetime, timedelta


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns() // 1000:013x}{secrets.token_hex(4)}"


def first_id_at(prefix: str, moment: datetime) -> str:
    """Sorts after the ids made before that moment, and before the rest."""
    return f"{prefix}_{int(moment.timestamp() * 1_000_000):013x}"


def time_of(made_id: str) -> datetime:
    return datetime.fromtimestamp(0, UTC) + timedelta(microseconds=int(made_id.partition("_")[2][:13], 16))


def is_id(text: str) -> bool:
    return re.fullmatch(r"[a-z]+_[0-9a-f]{21}", text) is not None
