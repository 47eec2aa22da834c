"""The RPCs about a session's background commands."""

import asyncio
from dataclasses import dataclass, field
from pathlib import Path

from terret.agent_runtime.store import sessions
from terret.agent_runtime.workspace import background
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.rpc import Caller, Handlers
from terret.v1 import background_pb2 as pb

PAGE_BYTES = 256 << 10
_LOOK_SECONDS = 1


@dataclass(frozen=True)
class BackgroundHandlers:
    pool: Pool
    bus: Bus
    _watched: dict[Path, asyncio.Task[None]] = field(default_factory=dict, init=False)

    def table(self) -> Handlers:
        return {
            pb.ListBackgroundCommandsRequest: self.list_commands,
            pb.ReadBackgroundOutputRequest: self.read,
            pb.StopBackgroundCommandsRequest: self.stop,
        }

    async def list_commands(self, request: pb.ListBackgroundCommandsRequest, caller: Caller) -> pb.BackgroundCommands:
        session = await sessions.get(self.pool, caller.owner, request.session_id)
        commands = background.commands(session.session_id)
        for command in commands:
            if command.running and command.folder not in self._watched:
                self._watched[command.folder] = asyncio.create_task(self._tell_of_end(command, caller.owner))
        return pb.BackgroundCommands(commands=map(_shown, commands))

    async def _tell_of_end(self, command: background.Command, owner: str) -> None:
        """A page may now show it as running, and its keeper has no way to reach the bus."""
        while background.still_runs(command):  # noqa: ASYNC110
            await asyncio.sleep(_LOOK_SECONDS)
        del self._watched[command.folder]
        await self.bus.tell_of_change(owner)

    async def read(self, request: pb.ReadBackgroundOutputRequest, caller: Caller) -> pb.BackgroundOutput:
        session = await sessions.get(self.pool, caller.owner, request.session_id)
        command = background.find(session.session_id, request.command_id)
        page = background.read(command, request.offset, PAGE_BYTES)
        return pb.BackgroundOutput(
            command=_shown(command), text=page.text, offset=page.start, next_offset=page.end, total_bytes=page.total
        )

    async def stop(self, request: pb.StopBackgroundCommandsRequest, caller: Caller) -> pb.BackgroundCommands:
        session_id = (await sessions.get(self.pool, caller.owner, request.session_id)).session_id
        chosen = (
            [background.find(session_id, request.command_id)] if request.command_id else background.commands(session_id)
        )
        stopped = await background.stop([command for command in chosen if command.running])
        return pb.BackgroundCommands(commands=map(_shown, stopped))


def _shown(command: background.Command) -> pb.BackgroundCommand:
    shown = pb.BackgroundCommand(
        command_id=command.number,
        command=command.command,
        running=command.running,
        exit_code=command.code,
        ending=command.ending,
        set_aside=command.disarmed,
    )
    shown.started_at.FromMilliseconds(int(command.started_at * 1000))
    return shown
