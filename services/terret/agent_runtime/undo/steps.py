"""What the loop calls around a change."""

from pathlib import Path

from terret.agent_runtime.turn import Turn
from terret.agent_runtime.view import Call
from terret.foundation.db import Pool
from terret.v1.events_pb2 import Event


async def begin(turn: Turn, call: Call, summary: str) -> None:
    """Snapshots the workspace before a call. It is called again for a call that did not get to start."""


async def end(turn: Turn, call: Call) -> list[str]:
    """Snapshots it afterwards, and gives the files that changed. After a crash it is called by the next worker."""
    return []


async def restored_note(turn: Turn) -> list[Event]:
    """Tells the model of operations since `turn.view.told_of_operation`."""
    return []


async def forget_session(pool: Pool, owner: str, session_id: str, workspace_id: str, root: Path) -> None:
    """The session is about to be deleted."""
