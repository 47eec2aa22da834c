"""Checks the names of the skills that a user asks for, before anything is stored."""

from pathlib import Path

from terret.agent_runtime.advisers import PATIENCE_SECONDS
from terret.agent_runtime.privacy import by_place
from terret.agent_runtime.store import sessions
from terret.foundation import live_settings
from terret.foundation.db import Pool, as_text
from terret.foundation.errors import Kind, TerretError
from terret.foundation.peers import Peers
from terret.foundation.rpc import Caller
from terret.v1.runs_pb2 import ResolveSkillsRequest, StartRunRequest
from terret.v1.skill_disclosure_pb2 import LoadSkillsRequest, LoadSkillsResponse, SkillAudience
from terret.v1.skill_parts_pb2 import SkillRef

MAX_NAMED_SKILLS = 20


async def resolve(
    pool: Pool, peers: Peers, caller: Caller, request: StartRunRequest | ResolveSkillsRequest
) -> list[SkillRef]:
    if len(request.skills) > MAX_NAMED_SKILLS:
        raise TerretError(Kind.TOO_LARGE, f"A message names at most {MAX_NAMED_SKILLS} skills.")
    if not all(name.strip() for name in request.skills):
        raise TerretError(Kind.INVALID, "A skill's name is empty.")
    audience = SkillAudience(workspace_id=request.workspace_id, local_only=request.local_only)
    if request.session_id:
        session = await sessions.get(pool, caller.owner, request.session_id)
        audience.workspace_id = session.workspace_id
        audience.local_only |= session.local_only
    query = "SELECT path FROM workspaces WHERE id = $1 AND owner = $2"
    if root := await pool.fetchval(query, as_text(audience.workspace_id), caller.owner):
        audience.local_only |= bool(by_place(live_settings.current().privacy, Path(root)))
    load = LoadSkillsRequest(audience=audience, names=request.skills, by_user=True)
    try:
        found = await peers.call_once(load, LoadSkillsResponse, caller, PATIENCE_SECONDS, wait_for_ready=True)
    except TerretError as error:
        if not error.kind.retryable:
            raise
        # Its own kind would have the gateway and the client try again for a long while.
        names = ", ".join(request.skills)[:200]
        raise TerretError(Kind.CONFLICT, f"The skill {names} cannot be loaded. {error.message}") from None
    return [content.skill for content in found.contents]
