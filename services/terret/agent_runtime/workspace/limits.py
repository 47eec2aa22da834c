"""What rules keep a call from reaching inside the workspace."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from terret.agent_runtime.workspace.workspace import Workspace


async def workspace_rules(workspace: Workspace) -> str:
    """The text of .terret/rules.toml."""
    return ""


@contextmanager
def confined(unreadable: Sequence[str], unchangeable: Sequence[str]) -> Iterator[None]:
    """Applies to the programs that this task runs in the block."""
    yield
