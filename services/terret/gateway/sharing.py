"""Checks whom something is shared with, and hands the request to the service that has the thing."""

import asyncio
from dataclasses import dataclass
from typing import Any

from terret.foundation.codec import enum_name
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import cursor_after
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.shares import MAX_READERS
from terret.foundation.subjects import EVERYONE
from terret.gateway import users
from terret.v1 import sharing_pb2 as pb
from terret.v1.memory_pb2 import KeepMemorySharesRequest, ListMemorySharedRequest

_MAX_SEARCH_CHARACTERS = 200
_RUNTIME = pb.KeepRuntimeSharesRequest, pb.ListRuntimeSharedRequest
# The requests with which each kind's service changes and lists its shares.
KEEPERS: dict[pb.SharedKind, tuple[Any, Any]] = {
    pb.SHARED_KIND_SESSION: _RUNTIME,
    pb.SHARED_KIND_RUN: _RUNTIME,
    pb.SHARED_KIND_WORKSPACE: _RUNTIME,
    pb.SHARED_KIND_SKILL: (pb.KeepSkillSharesRequest, pb.ListSkillSharedRequest),
    pb.SHARED_KIND_MEMORY: (KeepMemorySharesRequest, ListMemorySharedRequest),
}
_FIELDS = {f"{enum_name(pb.SharedKind, kind)}_id": kind for kind in KEEPERS}


@dataclass(frozen=True)
class SharingHandlers:
    pool: Pool
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.ShareRequest: self.share,
            pb.UnshareRequest: self.unshare,
            pb.GetSharesRequest: lambda request, caller: self._keep(_about(request), caller),
            pb.ListSharedRequest: self.list_shared,
        }

    async def share(self, request: pb.ShareRequest, caller: Caller) -> pb.Shares:
        change = _about(request, add=_readers(request))
        if not (change.add.users or request.team):
            raise TerretError(Kind.INVALID, "Say whom to share it with: some users, or the team.")
        if caller.owner in change.add.users:
            raise TerretError(Kind.INVALID, f"{caller.owner} is you. Name the others.")
        await users.require(self.pool, change.add.users)
        return await self._keep(change, caller)

    async def unshare(self, request: pb.UnshareRequest, caller: Caller) -> pb.Shares:
        change = _about(request, remove=_readers(request), remove_all=request.all)
        if not (change.remove.users or request.team or request.all):
            raise TerretError(Kind.INVALID, "Say whom to take it back from: some users, the team, or all.")
        if change.remove.users:
            # A mistyped name must not pass for a share that was taken back. One who has it may be disabled by now.
            now = await self._keep(_about(request), caller)
            await users.require(self.pool, {*change.remove.users} - {*now.readers.users})
        return await self._keep(change, caller)

    async def _keep(self, change: pb.ShareChange, caller: Caller) -> pb.Shares:
        return await self.peers.call(KEEPERS[change.kind][0](change=change), pb.Shares, caller)

    async def list_shared(self, request: pb.ListSharedRequest, caller: Caller) -> pb.ListSharedResponse:
        size = page_size(request.limit)
        if len(request.search) > _MAX_SEARCH_CHARACTERS:
            raise TerretError(Kind.INVALID, f"A search is at most {_MAX_SEARCH_CHARACTERS} characters.")
        listings = {listing for kind, (_, listing) in KEEPERS.items() if request.kind in (0, kind)}
        pages = await asyncio.gather(
            *(self.peers.call(listing(query=request), pb.ListSharedResponse, caller) for listing in listings)
        )
        found = sorted((each for page in pages for each in page.shared), key=lambda each: each.cursor, reverse=True)
        return pb.ListSharedResponse(
            shared=found[:size], next_cursor=cursor_after(found, size, lambda last: last.cursor)
        )


def _about(request: pb.ShareRequest | pb.UnshareRequest | pb.GetSharesRequest, **change: Any) -> pb.ShareChange:
    given = [field for field in _FIELDS if getattr(request, field)]
    if len(given) != 1:
        raise TerretError(Kind.INVALID, f"Give exactly one of {', '.join(_FIELDS)}.")
    return pb.ShareChange(kind=_FIELDS[given[0]], id=getattr(request, given[0]), **change)


def _readers(request: pb.ShareRequest | pb.UnshareRequest) -> pb.Readers:
    if len(request.users) > MAX_READERS:
        raise TerretError(Kind.TOO_LARGE, f"Name at most {MAX_READERS} users. For more, share with the team.")
    names = {name.strip().lower() for name in request.users}
    if names & {"", EVERYONE}:
        raise TerretError(Kind.INVALID, f'A user\'s name cannot be empty or "{EVERYONE}".')
    return pb.Readers(users=sorted(names), team=request.team)
