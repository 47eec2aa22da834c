"""A person's requests about hooks."""

from dataclasses import dataclass

from terret.agent_runtime import trust
from terret.agent_runtime.browsing.access import open_workspace
from terret.agent_runtime.hooks import sources
from terret.foundation import hook_config
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import page_of
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import hooks_pb2 as pb


@dataclass(frozen=True)
class HookHandlers:
    pool: Pool
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.ListHooksRequest: self.list_hooks,
            pb.AddHookRequest: self.add,
            pb.RemoveHookRequest: self.remove,
            pb.TrustHooksRequest: self.trust_hooks,
            pb.DistrustHooksRequest: self.distrust_hooks,
        }

    async def _at(self, caller: Caller, workspace_id: str) -> pb.Hooks:
        access = await open_workspace(self.pool, self.peers, caller, workspace_id)
        return await sources.hooks_at(self.pool, caller.owner, workspace_id, access.workspace)

    async def list_hooks(self, request: pb.ListHooksRequest, caller: Caller) -> pb.Hooks:
        if request.workspace_id:
            found = await self._at(caller, request.workspace_id)
        else:
            found = pb.Hooks(hooks=await sources.own(self.pool, caller.owner))
        part, cursor = page_of(len(found.hooks), request.limit, request.cursor)
        return pb.Hooks(hooks=found.hooks[part], next_cursor=cursor, skipped=found.skipped, digest=found.digest)

    async def add(self, request: pb.AddHookRequest, caller: Caller) -> pb.Hook:
        hook = hook_config.make(
            request.event, request.matcher, request.command, request.timeout_seconds, request.condition
        )
        hook.state = pb.HOOK_STATE_ACTIVE
        others = "SELECT count(*) FROM hooks WHERE owner = $1 AND name <> $2"
        if await self.pool.fetchval(others, caller.owner, hook.name) >= hook_config.MAX_HOOKS:
            raise TerretError(Kind.TOO_LARGE, f"You have {hook_config.MAX_HOOKS} hooks, the most. Remove one first.")
        insert = "INSERT INTO hooks VALUES ($1, $2, $3) ON CONFLICT DO NOTHING"
        await self.pool.execute(insert, caller.owner, hook.name, hook.SerializeToString())
        return hook

    async def remove(self, request: pb.RemoveHookRequest, caller: Caller) -> pb.Hook:
        delete = "DELETE FROM hooks WHERE owner = $1 AND name = $2 RETURNING hook"
        if not (data := await self.pool.fetchval(delete, caller.owner, as_text(request.name))):
            raise TerretError(
                Kind.NOT_FOUND, f"You have no hook {request.name[:40]!r}. A workspace's is removed from its file."
            )
        return pb.Hook.FromString(data)

    async def trust_hooks(self, request: pb.TrustHooksRequest, caller: Caller) -> pb.Hooks:
        found = await self._at(caller, request.workspace_id)
        if not found.digest:
            raise TerretError(Kind.CONFLICT, " ".join(["This workspace has no hook to trust.", *found.skipped[:3]]))
        agreed = [hook for hook in found.hooks if (hook.file or hook.programs) and hook.state != pb.HOOK_STATE_GONE]
        await trust.grant(
            *(self.pool, caller, request.workspace_id, sources.TRUST_KIND),
            shown=request.digest,
            current=found.digest,
            terms=pb.Hooks(hooks=agreed).SerializeToString(),
        )
        return await self._at(caller, request.workspace_id)

    async def distrust_hooks(self, request: pb.DistrustHooksRequest, caller: Caller) -> pb.Hooks:
        await open_workspace(self.pool, self.peers, caller, request.workspace_id)
        await trust.revoke(self.pool, request.workspace_id, sources.TRUST_KIND)
        return await self._at(caller, request.workspace_id)
