"""The one check that every public request passes, over HTTP and gRPC alike."""

from collections.abc import Mapping
from dataclasses import dataclass

from terret.foundation.api import Rpc
from terret.foundation.codec import enum_name
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.rpc import Caller
from terret.gateway import accounts
from terret.gateway.throttle import Throttle
from terret.v1.options_pb2 import Action, Role


@dataclass(frozen=True)
class Door:
    pool: Pool
    throttle: Throttle

    async def identify(self, headers: Mapping[str, str]) -> Caller:
        return await self.throttle.admit(headers, lambda: accounts.identify(self.pool, headers))

    async def admit_rpc(self, rpc: Rpc, headers: Mapping[str, str]) -> Caller:
        assert rpc.action
        return await self.admit(rpc.name, rpc.action, headers)

    async def admit(self, name: str, action: Action, headers: Mapping[str, str]) -> Caller:
        caller = await self.identify(headers)
        if caller.role < action.role:
            raise TerretError(Kind.FORBIDDEN, f"{name} needs the {enum_name(Role, action.role)} role.")
        return caller
