"""A person's requests about slash commands."""

from contextlib import nullcontext
from dataclasses import dataclass

from terret.agent_runtime.browsing.access import open_workspace
from terret.agent_runtime.commands import library
from terret.foundation import command_files
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.paging import page_of
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import commands_pb2 as pb

_ADD = """
INSERT INTO slash_commands VALUES ($1, $2, $3)
ON CONFLICT (owner, name) DO UPDATE SET text = $3 WHERE $4 OR slash_commands.text = $3 RETURNING 1
"""


@dataclass(frozen=True)
class CommandHandlers:
    pool: Pool
    peers: Peers

    def table(self) -> Handlers:
        return {
            pb.ListCommandsRequest: self.list_commands,
            pb.AddCommandRequest: self.add,
            pb.RemoveCommandRequest: self.remove,
        }

    async def list_commands(self, request: pb.ListCommandsRequest, caller: Caller) -> pb.SlashCommands:
        workspace_id = request.workspace_id
        access = await open_workspace(self.pool, self.peers, caller, workspace_id) if workspace_id else None
        entries = await library.entries(self.pool, caller.owner, access)
        part, cursor = page_of(len(entries), request.limit, request.cursor)
        listed = pb.SlashCommands(next_cursor=cursor)
        has_files = any(entry.source != library.OWN for entry in entries[part])
        async with access.reading() if access and has_files else nullcontext():
            for entry in entries[part]:
                try:
                    definition = await library.read(self.pool, caller.owner, access, entry)
                    listed.commands.append(library.shown(entry, definition))
                except TerretError as error:
                    listed.commands.add(name=entry.name, source=entry.source, problem=error.message)
        return listed

    async def add(self, request: pb.AddCommandRequest, caller: Caller) -> pb.SlashCommand:
        command_files.check_name(name := command_files.name_for(request.name))
        definition = command_files.parse(request.text)
        others = "SELECT count(*) FROM slash_commands WHERE owner = $1 AND name <> $2"
        if await self.pool.fetchval(others, caller.owner, name) >= library.MAX_COMMANDS:
            raise TerretError(
                Kind.TOO_LARGE, f"You have {library.MAX_COMMANDS:,} commands, the most. Remove one first."
            )
        if not await self.pool.fetchval(_ADD, caller.owner, name, request.text, request.replace):
            raise TerretError(Kind.CONFLICT, f"You have a command /{name}. Remove it, or ask for it to be replaced.")
        return library.shown(library.Entry(name, library.OWN), definition)

    async def remove(self, request: pb.RemoveCommandRequest, caller: Caller) -> pb.SlashCommand:
        name = as_text(command_files.name_for(request.name))
        delete = "DELETE FROM slash_commands WHERE owner = $1 AND name = $2 RETURNING 1"
        if not await self.pool.fetchval(delete, caller.owner, name):
            raise TerretError(
                Kind.NOT_FOUND, f"You have no command {name[:100]!r}. A workspace's is removed by deleting its file."
            )
        return pb.SlashCommand(name=name, source=library.OWN)
