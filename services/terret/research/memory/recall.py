"""What runs ask of memory: recall for each message, and the model's tools.

Preferences are all given as far as they fit, a workspace's first and then the newest, and the rest are recalled as
facts are. Up to six facts that reach a floor are given. A workspace's newer value for a fact that holds everywhere is
recalled in its place.
"""

from dataclasses import dataclass

from terret.foundation.codec import enum_name
from terret.foundation.errors import Kind, TerretError
from terret.foundation.ids import time_of
from terret.foundation.rpc import Caller, Handlers
from terret.research.memory import statements
from terret.research.memory.keeper import Change, Keeper
from terret.research.memory.shelf import PREFERENCE, Entry, Shelf, View, no_memory
from terret.research.memory.shelves import Shelves
from terret.v1 import memory_pb2 as pb
from terret.v1.events_pb2 import RecalledMemory

# Preferences beyond this are recalled as facts are. Each also counts for its id and date.
_PREFERENCE_CHARACTERS = 8000
_OVERHEAD = 50
# A few preferences are given to any model, so the embedder need not be loaded for them.
_ALWAYS_FIT = 700
_FACTS = 6
# One that scores this much less than the best is about something else.
_BEHIND_THE_BEST = 0.2
_LOOKED_UP = 15


@dataclass(frozen=True)
class Recall:
    shelves: Shelves
    keeper: Keeper

    def table(self) -> Handlers:
        return {
            pb.RecallMemoriesRequest: self.recall,
            pb.LookUpMemoriesRequest: self.look_up,
            pb.LearnMemoryRequest: self.learn,
            pb.ForgetMemoryRequest: self.forget,
        }

    async def recall(self, request: pb.RecallMemoriesRequest, caller: Caller) -> pb.Recollection:
        audience = request.audience
        while True:
            shelf = await self.shelves.of(caller.owner)
            view = shelf.view(audience.workspace_id, audience.local_only)
            given = {key: view.current(key) for key in (*request.present, *request.summarised)}
            newer = {key: entry for key, entry in given.items() if entry and entry.id != key}
            standing = _standing(view)
            relevant = await self._relevant(shelf, view, request.query, standing)
            relevant = [entry for entry in relevant if not view.overruled(entry, audience.workspace_id)]
            wanted = [*newer.values(), *standing, *relevant]
            said = {shelf.features[key].gist for key in request.present if (e := given[key]) and e.id == key}
            chosen: dict[str, Entry] = {}
            for entry in wanted:
                if entry in newer.values() or shelf.features[entry.id].gist not in said:
                    chosen[entry.id] = entry
                    said.add(shelf.features[entry.id].gist)
            if audience.local_only or not await self.shelves.vet(caller.owner, chosen.values()):
                break
        return pb.Recollection(
            memories=[
                _recalled(entry, [key for key, new in newer.items() if new is entry]) for entry in chosen.values()
            ],
            withdrawn=[key for key, entry in given.items() if not entry],
            preferences=len(view.preferences),
            relevant=[entry.id for entry in relevant],
        )

    async def _relevant(self, shelf: Shelf, view: View, query: str, standing: list[Entry]) -> list[Entry]:
        """Whatever the model has already, so that a repeated question does not dig up ever weaker matches."""
        if len(standing) == len(view.entries) and sum(len(e.text) + _OVERHEAD for e in standing) <= _ALWAYS_FIT:
            return []
        found, sure = await self.shelves.search(shelf, view, query), {entry.id for entry in standing}
        facts = [each for each in found if each[0].id not in sure][:_FACTS]
        close = [entry for entry, score in facts if score >= facts[0][1] - _BEHIND_THE_BEST]
        # A small window may have no room for all the preferences.
        return [*close, *[entry for entry, _ in found if entry.id in sure][:_FACTS]]

    async def look_up(self, request: pb.LookUpMemoriesRequest, caller: Caller) -> pb.SearchMemoriesResponse:
        audience = request.audience
        shelf = await self.shelves.for_reader(caller.owner, audience.local_only)
        view = shelf.view(audience.workspace_id, audience.local_only)
        if request.query.strip():
            found = [entry for entry, _ in await self.shelves.search(shelf, view, request.query)]
        else:
            found = view.entries
        return pb.SearchMemoriesResponse(memories=[each.describe() for each in found[:_LOOKED_UP]], total=len(found))

    async def learn(self, request: pb.LearnMemoryRequest, caller: Caller) -> pb.StoredMemory:
        audience = request.audience
        text, subject = statements.checked(request.text), statements.checked_subject(request.subject)
        here = "" if request.everywhere and not request.replaces else audience.workspace_id
        draft = Entry(
            text,
            kind=enum_name(pb.MemoryKind, request.kind) if request.kind else "",
            local_only=audience.local_only,
            workspace_id=here,
            workspace_name=(await self.shelves.workspace(caller.owner, here)).workspace_name,
            subject=subject,
            origin="model",
            session_id=audience.session_id,
            run_id=audience.run_id,
        )
        await self.shelves.for_reader(caller.owner, audience.local_only)
        return (await self.keeper.put(caller.owner, draft, request.replaces, preview=request.preview)).describe()

    async def forget(self, request: pb.ForgetMemoryRequest, caller: Caller) -> pb.Memory:
        """A session erases only the versions of its own kind, so that neither kind can signal to the other."""
        audience = request.audience

        def work_out(shelf: Shelf) -> tuple[Change, Entry]:
            if not (entry := shelf.view(audience.workspace_id, audience.local_only).current(request.memory_id)):
                raise no_memory(request.memory_id)
            if entry.local_only != audience.local_only:
                raise TerretError(
                    Kind.FORBIDDEN,
                    "A local-only session cannot delete a memory that other sessions use. "
                    f"The user can, with `terret memory delete {entry.id}`.",
                )
            return Change(erased=[e.id for e in shelf.history(entry) if e.local_only == entry.local_only]), entry

        await self.shelves.for_reader(caller.owner, audience.local_only)
        return (await self.keeper.change(caller.owner, work_out, preview=request.preview)).describe()


def _standing(view: View) -> list[Entry]:
    standing, room = [], _PREFERENCE_CHARACTERS
    for entry in view.preferences:
        if (size := len(entry.text) + _OVERHEAD) <= room:
            standing.append(entry)
            room -= size
    return standing


def _recalled(entry: Entry, replaces: list[str]) -> RecalledMemory:
    return RecalledMemory(
        memory_id=entry.id,
        text=entry.text,
        preference=entry.kind == PREFERENCE,
        date=time_of(entry.id).date().isoformat(),
        replaces=replaces,
    )
