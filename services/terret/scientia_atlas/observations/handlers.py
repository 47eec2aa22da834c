"""The RPCs for observations and notes."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from terret.foundation.bus import Bus
from terret.foundation.db import Pool, page_size
from terret.foundation.errors import Kind, TerretError
from terret.foundation.filters import equal_if_given
from terret.foundation.paging import cursor_after
from terret.foundation.rpc import Caller, Handlers
from terret.foundation.subjects import EVERYONE
from terret.scientia_atlas.gate import contradictions
from terret.scientia_atlas.observations.notes import add_note, notes_on
from terret.scientia_atlas.observations.observer import Observer
from terret.v1 import atlas_observations_pb2 as pb
from terret.v1.atlas_traits_pb2 import AtlasNote
from terret.v1.call_facts_pb2 import AtlasObservation

_CATCH_UP_SECONDS = 2


@dataclass(frozen=True)
class ObservationHandlers:
    pool: Pool
    bus: Bus
    observer: Observer

    def table(self) -> Handlers:
        return {
            pb.ListAtlasObservationsRequest: self.observations,
            pb.AddAtlasNoteRequest: self.add,
            pb.ListAtlasNotesRequest: self.notes,
            pb.DeleteAtlasNoteRequest: self.delete,
        }

    async def observations(
        self, request: pb.ListAtlasObservationsRequest, caller: Caller
    ) -> pb.ListAtlasObservationsResponse:
        limit = page_size(request.limit)
        # The latest calls are still waiting for their batch. With the router down, the rest are shown.
        with suppress(TerretError, TimeoutError):
            await asyncio.wait_for(self.observer.catch_up(), _CATCH_UP_SECONDS)
        rows = await self.pool.fetch(
            f"""SELECT body, local_only FROM observations
                WHERE owner = $1 AND NOT (local_only AND $2) AND id < $5
                    AND {equal_if_given("model", "$3", request.model)}
                    AND {"run_id = $4 AND run_id <> ''" if request.run_id else "$4 = ''"}
                ORDER BY id DESC LIMIT $6""",
            *(caller.owner, caller.agent, request.model, request.run_id, request.cursor or "~", limit + 1),
        )
        page = pb.ListAtlasObservationsResponse()
        for row in rows[:limit]:
            page.observations.append(AtlasObservation.FromString(row["body"]))
            page.observations[-1].local_only = row["local_only"]
        page.next_cursor = page.observations[-1].observation_id if rows[limit:] else ""
        return page

    async def add(self, request: pb.AddAtlasNoteRequest, caller: Caller) -> AtlasNote:
        async with self.pool.acquire() as connection, connection.transaction():
            note = await add_note(connection, request, caller.owner)
            if note.contradicts:
                about = {"provider": note.model.partition("/")[0], "model": note.model, "trait": note.trait}
                await contradictions.record(
                    connection, source_id=note.note_id, kind="note", text=note.text, by=note.author, **about
                )
        await self.bus.tell_of_change(EVERYONE)
        return note

    async def notes(self, request: pb.ListAtlasNotesRequest, caller: Caller) -> pb.ListAtlasNotesResponse:
        limit = page_size(request.limit)
        found = await notes_on(
            self.pool, request.model, local_only=not caller.agent, before=request.cursor, limit=limit + 1
        )
        return pb.ListAtlasNotesResponse(
            notes=found[:limit], next_cursor=cursor_after(found, limit, lambda last: last.note_id)
        )

    async def delete(self, request: pb.DeleteAtlasNoteRequest, _caller: Caller) -> pb.DeleteAtlasNoteResponse:
        if not await self.pool.fetchval("DELETE FROM notes WHERE id = $1 RETURNING true", request.note_id):
            raise TerretError(Kind.NOT_FOUND, "There is no such note.")
        await self.bus.tell_of_change(EVERYONE)
        return pb.DeleteAtlasNoteResponse()
