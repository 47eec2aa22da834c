"""Ends the work of a user who may no longer have any done."""

from datetime import UTC

from terret.agent_runtime.mcp import store as mcp_store
from terret.agent_runtime.store import inbox
from terret.agent_runtime.tasks.moves import cancel_all
from terret.agent_runtime.workspace import background
from terret.foundation.bus import Bus
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.following import looks
from terret.foundation.rpc import Caller
from terret.v1.standing_pb2 import StandingTaken, TakeRuntimeStandingRequest

_WAIT_SECONDS = 3
_UNFINISHED = "SELECT id FROM runs WHERE owner = $1 AND created_at < $2 AND finished_at IS NULL"


async def take_standing(pool: Pool, bus: Bus, request: TakeRuntimeStandingRequest, caller: Caller) -> StandingTaken:
    owner, before = caller.owner, request.standing.end_before.ToDatetime(UTC)
    await cancel_all(pool, bus, owner, before)
    for run in await pool.fetch(_UNFINISHED, owner, before):
        await inbox.cancel(pool, bus, owner, run["id"])
    # Until a run has ended, it can still start a check or a background command.
    async for _ in looks(_WAIT_SECONDS):
        if not (unfinished := await pool.fetch(_UNFINISHED, owner, before)):
            break
    await pool.execute(
        """
        UPDATE checks SET request = 'stop'
        WHERE owner = $1 AND finished_at IS NULL AND coalesce(started_at, '-infinity') < $2
        """,
        *(owner, before),
    )
    sessions = await pool.fetch(
        "SELECT id FROM sessions WHERE owner = $1 AND id = ANY ($2)", owner, background.sessions()
    )
    commands = [command for session in sessions for command in background.commands(session["id"])]
    await background.stop([each for each in commands if each.running and each.started_at < before.timestamp()])
    await mcp_store.forget(pool, owner)
    if unfinished:
        raise TerretError(Kind.UNAVAILABLE, "Some of the user's runs have not ended yet.")
    return StandingTaken()
