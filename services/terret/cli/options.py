"""What `chat` and `run` are told on the command line."""

from enum import StrEnum
from typing import NamedTuple


class ModeName(StrEnum):
    ASK = "ask"
    ACCEPT_EDITS = "accept-edits"
    ACCEPT_ALL = "accept-all"
    PLAN = "plan"


class PreferenceName(StrEnum):
    CHEAPEST = "cheapest"
    BALANCED = "balanced"
    BEST = "best"


class Options(NamedTuple):
    workspace: str | None = None
    mode: ModeName | None = None
    model: str = ""
    local_only: bool = False
    session_id: str = ""
    resume: bool = False
    preference: PreferenceName | None = None
    budget_usd: float | None = None
    images: tuple[str, ...] = ()
    skills: tuple[str, ...] = ()
    idempotency_key: str = ""
    factual: bool = False
