"""`terret run` and `terret runs follow`: one run, for a script or a person."""

import asyncio
import signal
from functools import partial

from terret.cli.connection import connect, start_and_connect
from terret.cli.conversation import Conversation
from terret.cli.listing import print_json, remark
from terret.cli.options import Options
from terret.cli.skill_sync import sync_home
from terret.cli.terminal import Terminal, find_terminal
from terret.cli.turn import Source, Turn
from terret.cli.wording import steering
from terret.foundation import codec
from terret.foundation.errors import Kind, TerretError
from terret.v1.events_pb2 import RUN_STATUS_COMPLETED, Event
from terret.v1.run_review_pb2 import RunAgainRequest
from terret.v1.runs_pb2 import GetRunRequest, Run
from terret.v1.sessions_pb2 import CompactSessionRequest, DropSkillRequest, ResetSessionRequest

INTERRUPTED = 130


class JsonLines:
    def join(self, run: Run) -> None:
        remark(steering(run))

    def add(self, event: Event) -> None:
        print_json(event)

    def attend(self) -> None:
        """Requests are answered elsewhere."""


async def run(options: Options, prompt: str, piped: str, as_json: bool) -> int:
    """Gives the exit status."""
    terminal = find_terminal()
    async with await start_and_connect() as client:
        conversation = await Conversation.open(client, options)
        conversation.piped = piped
        await sync_home(client)
        turn = Turn(client)
        if prompt:
            start = partial(conversation.start, prompt, unattended=terminal is None, key=options.idempotency_key)
            return await _show(turn, start, terminal, as_json)
        if conversation.skills:
            raise TerretError(Kind.INVALID, "--skill goes with a prompt. Give one.")
        if conversation.unfinished:
            return await _show(turn, conversation.unfinished.run_id, terminal, as_json)
        raise TerretError(Kind.INVALID, "The session has no unfinished run to attach to. Give a prompt.")


async def follow(run_id: str, as_json: bool) -> int:
    async with connect() as client:
        # A reader is asked nothing.
        shared = (await client.call(GetRunRequest(run_id=run_id), Run)).shared_by
        return await _show(Turn(client, cancels=False), run_id, None if shared else find_terminal(), as_json)


async def again(fields: dict[str, object], as_json: bool) -> int:
    terminal = find_terminal()
    request = codec.decode(RunAgainRequest, fields | {"unattended": terminal is None})
    async with connect() as client:
        return await _show(Turn(client), partial(client.call, request, Run), terminal, as_json)


async def start_and_follow(
    request: CompactSessionRequest | ResetSessionRequest | DropSkillRequest, as_json: bool
) -> int:
    async with connect() as client:
        return await _show(Turn(client), partial(client.call, request, Run), find_terminal(), as_json)


async def _show(turn: Turn, run: Source, terminal: Terminal | None, as_json: bool) -> int:
    asyncio.get_running_loop().add_signal_handler(signal.SIGINT, turn.interrupt)
    if as_json:
        turn.client.remarks = True
        finished = await turn.follow(run, JsonLines())
        if finished and finished.error:
            remark(f"terret: {finished.error}")
    else:
        from terret.cli.readable import follow_readably

        finished = await follow_readably(turn, run, terminal)
    if finished is None:
        remark(turn.parting())
        return INTERRUPTED
    return 0 if finished.status == RUN_STATUS_COMPLETED else INTERRUPTED if turn.stopping else 1
