"""Ids that say what they name and sort by age."""

import re
import secrets
import time


def new_id(prefix: str) -> str:
    return f"{prefix}_{time.time_ns() // 1000:013x}{secrets.token_hex(4)}"


def is_id(text: str) -> bool:
    return re.fullmatch(r"[a-z]+_[0-9a-f]{21}", text) is not None
