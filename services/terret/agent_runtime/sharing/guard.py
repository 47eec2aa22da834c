"""The one check between a public request and its handler. Handlers know only of owners.

Where a reader may make the request, it is answered as for the owner, and then cut down. A stranger's goes to the
handler as it is, and so gets what any id that does not exist would.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from google.protobuf.message import Message

from terret.agent_runtime.sharing.subjects import Standing, standing, standing_to_image
from terret.agent_runtime.sharing.withholding import withhold
from terret.agent_runtime.store import log
from terret.agent_runtime.store.views import Views
from terret.foundation import shares
from terret.foundation.api import RPC_FOR
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handler, Handlers
from terret.foundation.subjects import EVERYONE
from terret.v1.options_pb2 import EFFECT_READS, ROLE_VIEWER
from terret.v1.runs_pb2 import ReadOutputRequest

# The RPCs that are open to a reader of each kind of thing. Any other, and so each new one, is the owner's alone.
READS = {
    "run": {"GetRun", "ReadLog", "ReadOutput", "ListArtifacts", "ReadArtifact", "ReadPatch", "GetDiff"},
    "session": {"GetSession", "ReadSessionLog", "ListRuns", "ListBackgroundCommands", "ReadBackgroundOutput"},
    "workspace": {
        *("GetWorkspace", "FindFiles", "ListFolder", "ReadFile", "GetGitStatus", "GetGitDiff"),
        *("ListChecks", "ReadCheckOutput", "CompareCheck"),
    },
    "image": {"ReadImage"},
}
# To these, a workspace is only a filter on what the caller has.
_LISTS = {"ListRuns", "ListSessions"}
_IDS = "run_id", "session_id", "workspace_id"
_ADVICE = {"workspace": "To work on it, make a workspace of your own from the same repository."}


@dataclass(frozen=True)
class Guard:
    pool: Pool
    bus: Bus
    views: Views

    def around(self, handlers: Handlers) -> Handlers:
        guarded = dict(handlers)
        for request, handler in handlers.items():
            if RPC_FOR[request].action:
                assert not RPC_FOR[request].streams, "A stream must be checked for as long as it lasts."
                guarded[request] = partial(self._handle, handler)
        return guarded

    async def _handle(self, handler: Handler, request: Any, caller: Caller) -> Message:
        rpc = RPC_FOR[type(request)]
        reads = bool(rpc.action and rpc.action.effect == EFFECT_READS)
        stands = await self._standing(request, caller)
        answer: Message
        if stands.hidden:
            answer = await handler(request, _as_stranger(caller))
        elif rpc.name in _LISTS and request.shared:
            withhold(answer := await handler(request, caller), "", alone=False)
        elif stands.shared_by and not (rpc.name in _LISTS and stands.kind == "workspace"):
            answer = await self._for_reader(handler, request, caller, stands)
        else:
            answer = await handler(request, caller)
            if not reads:
                await shares.tell(self.bus, {*stands.readers})
        if not caller.agent or stands.hidden:
            return answer
        # It may have got its label since the first look, or through this very request.
        if reads and (await self._standing(request, caller)).hidden:
            answer = await handler(request, _as_stranger(caller))
        elif getattr(answer, "local_only", False):
            answer = type(answer)(**{f.name: v for f, v in answer.ListFields() if f.name in (*_IDS, "local_only")})
        return answer

    async def _standing(self, request: Any, caller: Caller) -> Standing:
        if hasattr(request, "image_id"):
            return await standing_to_image(self.pool, caller, request.image_id)
        ids: list[str] = [getattr(request, name, "") for name in _IDS]
        return await standing(self.pool, caller, *ids) if any(ids) else Standing()

    async def _for_reader(self, handler: Handler, request: Any, caller: Caller, stands: Standing) -> Message:
        name, owner = RPC_FOR[type(request)].name, stands.shared_by
        # A step can be any session's.
        if name not in READS[stands.kind] or (name == "GetDiff" and request.step_id):
            raise shares.read_only(owner, stands.kind, _ADVICE.get(stands.kind, ""))
        if name == "GetDiff":
            # That would tell how the workspace's files are now.
            request.compare = False
        if name == "ReadOutput":
            await self._check_output(request, stands)
        try:
            answer: Message = await handler(request, replace(caller, owner=owner, role=ROLE_VIEWER))
        except TerretError as error:
            if error.kind is not Kind.FORBIDDEN:
                raise
            # The owner's refusal may quote their rule.
            why = f"That is not shared: it may hold secrets, or one of {owner}'s rules keeps it from being read."
            raise TerretError(Kind.FORBIDDEN, why) from None
        withhold(answer, owner, stands.alone)
        return answer

    async def _check_output(self, request: ReadOutputRequest, stands: Standing) -> None:
        """For its owner, a run leads to the outputs of its whole session."""
        async with self.views.borrow(stands.session_id) as view:
            place = view.results.get(request.call_id)
        if place is None or (stands.alone and place[0] != request.run_id):
            raise log.no_call(request.call_id)
        event = await log.read_event(self.pool, *place)
        output = event.tool_finished.output
        withhold(event, stands.shared_by, stands.alone)
        if event.tool_finished.output != output:
            raise TerretError(Kind.FORBIDDEN, f"Only {stands.shared_by} sees this output.")


def _as_stranger(caller: Caller) -> Caller:
    """No user has this name, so it owns nothing."""
    return replace(caller, owner=EVERYONE)
