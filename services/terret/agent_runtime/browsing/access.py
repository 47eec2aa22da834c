"""Opens a workspace for a person's request, under the rules that hold for its tools."""

import re
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass

from terret.agent_runtime.hosting import as_used_by
from terret.agent_runtime.store import environments, workspaces
from terret.agent_runtime.workspace import repository
from terret.agent_runtime.workspace.deadline import Lapsed
from terret.agent_runtime.workspace.disk import Location
from terret.agent_runtime.workspace.limits import confined, workspace_rules
from terret.agent_runtime.workspace.workspace import Workspace, check_present
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.foundation.secrets import within
from terret.v1.approvals_pb2 import ACCESS_READ, VERDICT_DENY, CheckCallRequest, Intent
from terret.v1.common_pb2 import MODE_ACCEPT_ALL
from terret.v1.rules_pb2 import Explanation, JudgeCallRequest

# A refusal ends with advice for the model.
_FOR_THE_MODEL = re.compile(r" Do not try to do the same in another way\.| Keep to reading, then give your plan.*")


@dataclass(frozen=True)
class Access:
    peers: Peers
    caller: Caller
    workspace_id: str
    workspace: Workspace

    def locate(self, path: str) -> Location:
        """Also refuses git's own data, which holds a copy of every tracked file."""
        root = str(self.workspace.root)
        location = self.workspace.locate(path)
        folders = (folder for folder in repository.ancestors(location.real) if within(folder, root))
        if any(map(repository.is_dot_git, location.path.split("/"))) or any(map(repository.is_git_dir, folders)):
            raise TerretError(Kind.FORBIDDEN, f"{path} is git's own data, which is not shown.")
        return location

    @asynccontextmanager
    async def allowing(self, intent: Intent, *, unasked: bool = False) -> AsyncIterator[None]:
        """A rule that asks is answered by the person having asked for just this, unless it needs approvers.

        What starts `unasked`, by a standing wish of theirs, is refused where the team would have them asked.
        """
        call = CheckCallRequest(
            workspace_id=self.workspace_id,
            mode=MODE_ACCEPT_ALL,
            intent=intent,
            no_person=unasked,
            workspace_rules=await workspace_rules(self.workspace),
        )
        judged = await self.peers.call(JudgeCallRequest(call=call), Explanation, self.caller)
        if judged.verdict == VERDICT_DENY:
            reason = _FOR_THE_MODEL.sub("", judged.reason).replace("The user's rule", "Your rule")
            raise TerretError(Kind.FORBIDDEN, reason)
        with confined(judged.unreadable, judged.unchangeable):
            yield

    @asynccontextmanager
    async def reading(self, paths: Sequence[str] = ()) -> AsyncIterator[None]:
        try:
            async with self.allowing(Intent(tool="read_file", access=ACCESS_READ, paths=paths)):
                yield
        except Lapsed:
            raise TerretError(Kind.UNAVAILABLE, "Reading the workspace was cut off. Try again.") from None


async def open_workspace(pool: Pool, peers: Peers, caller: Caller, workspace_id: str) -> Access:
    root = await workspaces.root_of(pool, caller.owner, workspace_id)
    if not root.is_dir():
        await workspaces.require_ready(pool, workspace_id)
    check_present(root)
    environment = await environments.of_workspace(pool, workspace_id)
    workspace = await as_used_by(pool, caller.owner, Workspace(root, environment, local_only=True))
    return Access(peers, caller, workspace_id, workspace)
