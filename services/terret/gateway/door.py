"""The one check that every public request passes, over HTTP and gRPC alike."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from google.protobuf.message import Message

from terret.foundation.api import RPC_FOR, Rpc
from terret.foundation.codec import enum_name
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller, Handler, Handlers
from terret.gateway import accounts
from terret.gateway.accounts import Visitor
from terret.gateway.audit.log import record_refusal
from terret.gateway.open_streams import OpenStreams
from terret.gateway.throttle import Throttle
from terret.v1.common_pb2 import MODE_ASK, MODE_PLAN
from terret.v1.options_pb2 import EFFECT_READS, Action, Role

# Any token can say what it is, and end itself. The handler keeps a narrowed one from ending another.
_FOR_EVERY_TOKEN = "GetIdentity", "RevokeToken"
AGENT_MODES = MODE_ASK, MODE_PLAN


@dataclass(frozen=True)
class Door:
    pool: Pool
    throttle: Throttle
    streams: OpenStreams

    async def identify(self, headers: Mapping[str, str]) -> Visitor:
        return await self.throttle.admit(headers, lambda: accounts.identify(self.pool, headers))

    async def admit_rpc(self, rpc: Rpc, headers: Mapping[str, str]) -> Visitor:
        assert rpc.action
        return await self.admit(rpc.name, rpc.action, headers)

    async def admit(self, name: str, action: Action, headers: Mapping[str, str], *, openai: bool = False) -> Visitor:
        return await self.allow(await self.identify(headers), name, action, openai=openai)

    async def allow(self, caller: Visitor, name: str, action: Action, *, openai: bool = False) -> Visitor:
        if caller.role < action.role:
            refusal = f"{name} needs the {enum_name(Role, action.role)} role."
        elif name in _FOR_EVERY_TOKEN:
            return caller
        elif caller.openai_only and not openai:
            refusal = "This token works only on /v1/chat/completions and /v1/models."
        elif caller.read_only and action.effect != EFFECT_READS:
            refusal = f"This token is read-only, and {name} does more than read."
        elif caller.agent and not action.agents:
            refusal = f"{name} is for people, and this token is an agent's."
        else:
            return caller
        if action.effect != EFFECT_READS:
            await self._record(caller, name, refusal)
        raise TerretError(Kind.FORBIDDEN, refusal)

    def guarded(self, handlers: Handlers) -> dict[type[Message], Handler]:
        """Adds the checks that need the request itself, or that go on after it is admitted."""

        def guard(rpc: Rpc, handler: Handler) -> Handler:
            async def without_raising_mode(request: Any, caller: Caller) -> Any:
                if caller.agent:
                    # Named, so that the request neither inherits a freer mode nor steers a run that has one.
                    request.mode = request.mode or MODE_ASK
                    if request.mode not in AGENT_MODES:
                        refusal = "An agent's token can use only the ask and plan modes."
                        await self._record(caller, rpc.name, refusal)
                        raise TerretError(Kind.FORBIDDEN, refusal)
                return await handler(request, caller)

            if rpc.streams:
                return lambda request, caller: self.streams.while_admitted(handler(request, caller), caller)
            return without_raising_mode if "mode" in rpc.request.DESCRIPTOR.fields_by_name else handler

        return {kind: guard(RPC_FOR[kind], handler) for kind, handler in handlers.items()}

    async def _record(self, caller: Caller, name: str, refusal: str) -> None:
        assert isinstance(caller, Visitor)
        await record_refusal(
            self.pool, "access.refused", actor=caller.owner, target=name, detail=refusal, address=caller.address
        )
