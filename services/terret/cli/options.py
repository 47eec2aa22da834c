"""What `chat` and `run` are told on the command line."""

from enum import StrEnum
from typing import NamedTuple


class ModeName(StrEnum):
    ASK = "ask"
    ACCEPT_EDITS = "accept-edits"
    ACCEPT_ALL = "accept-all"
    PLAN = "plan"


class Options(NamedTuple):
    workspace: str | None
    mode: ModeName
    model: str
    local_only: bool
    session_id: str
    resume: bool
    idempotency_key: str = ""
