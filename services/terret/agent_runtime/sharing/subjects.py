"""What can be shared, and how a caller stands to the things that a request names."""

from dataclasses import dataclass

from terret.agent_runtime.store import workspaces
from terret.agent_runtime.store.no_folder import HAS_FOLDER
from terret.agent_runtime.store.runs import no_run
from terret.agent_runtime.store.sessions import no_session
from terret.foundation.db import Pool, as_text
from terret.foundation.rpc import Caller
from terret.foundation.shares import Shareable, granted_to
from terret.foundation.subjects import EVERYONE
from terret.v1 import sharing_pb2 as pb
from terret.v1.events_pb2 import Event

# A trial's run, in its copy of a workspace, holds other turns' history and is nobody's to share.
_REAL = "workspace_id IN (SELECT id FROM workspaces WHERE copy_of IS NULL)"
SHAREABLE = {
    pb.SHARED_KIND_SESSION: Shareable(
        f"SELECT id, owner, title, local_only, '' AS parent_id FROM sessions WHERE {_REAL}", no_session
    ),
    pb.SHARED_KIND_RUN: Shareable(
        f"SELECT id, owner, prompt AS title, local_only, session_id AS parent_id FROM runs WHERE {_REAL}", no_run
    ),
    pb.SHARED_KIND_WORKSPACE: Shareable(
        f"""
        SELECT id, owner, substring(path FROM '[^/]*$') AS title, false AS local_only, '' AS parent_id
        FROM workspaces WHERE copy_of IS NULL AND {HAS_FOLDER}
        """,
        workspaces.no_workspace,
    ),
}

# The narrowest first.
_NAMED = """
SELECT kind, owner, local_only, session_id, workspace_id,
       ARRAY(SELECT grantee FROM shares WHERE subject_id = thing.id) AS own_grantees,
       ARRAY(SELECT grantee FROM shares WHERE subject_id = thing.session_id) AS session_grantees
FROM (
    SELECT 1 AS place, 'run' AS kind, id, owner, local_only, session_id, workspace_id FROM runs WHERE id = $1
    UNION ALL SELECT 2, 'session', id, owner, local_only, id, workspace_id FROM sessions WHERE id = $2
    UNION ALL SELECT 3, 'workspace', id, owner, false, '', id FROM workspaces WHERE id = $3
) thing ORDER BY place
"""
_IMAGE = f"""
SELECT shares.owner, shares.run_id FROM shares
JOIN session_images held ON held.owner = shares.owner AND image_id = $2
    AND held.session_id = coalesce(shares.session_id, (SELECT session_id FROM runs WHERE id = shares.run_id))
JOIN images ON images.owner = held.owner AND images.id = image_id
WHERE {granted_to("$1")} AND NOT (images.local_only AND $3) ORDER BY shares.run_id NULLS FIRST
"""


@dataclass(frozen=True)
class Standing:
    """By default there is nothing to tell, and the request's own handler finds what the caller owns."""

    # An agent's token has named something local-only.
    hidden: bool = False
    # Set where the caller only reads it: its owner, and whether it is a "run", "session", "workspace" or "image".
    shared_by: str = ""
    kind: str = ""
    session_id: str = ""
    # The caller has this run, and not its session.
    alone: bool = False
    # Set where the caller owns it: those who read it.
    readers: frozenset[str] = frozenset()


async def standing(pool: Pool, caller: Caller, run_id: str, session_id: str, workspace_id: str) -> Standing:
    rows = await pool.fetch(_NAMED, *map(as_text, (run_id, session_id, workspace_id)))
    if caller.agent and any(row["local_only"] for row in rows):
        return Standing(hidden=True)
    if rows and all(row["owner"] == caller.owner for row in rows):
        return Standing(
            readers=frozenset(name for row in rows for name in row["own_grantees"] + row["session_grantees"])
        )
    reaches = {caller.owner, EVERYONE}.intersection
    for row in rows:
        if row["owner"] == caller.owner or not reaches(row["own_grantees"] + row["session_grantees"]):
            continue
        # With an id that is not of the same thing, an answer given as the owner could tell of that one.
        fits = {
            "run": session_id in ("", row["session_id"]),
            "session": not run_id,
            "workspace": True,
        }
        if fits[row["kind"]] and workspace_id in ("", row["workspace_id"]):
            alone = row["kind"] == "run" and not reaches(row["session_grantees"])
            return Standing(shared_by=row["owner"], kind=row["kind"], session_id=row["session_id"], alone=alone)
    return Standing()


async def standing_to_image(pool: Pool, caller: Caller, image_id: str) -> Standing:
    """Its id is a digest, so several users can each have their own."""
    image_id = as_text(image_id)
    label = await pool.fetchval("SELECT local_only FROM images WHERE owner = $1 AND id = $2", caller.owner, image_id)
    if label is not None:
        return Standing(hidden=label and caller.agent)
    for row in await pool.fetch(_IMAGE, caller.owner, image_id, caller.agent):
        if not row["run_id"] or await _shows(pool, row["run_id"], image_id):
            return Standing(shared_by=row["owner"], kind="image")
    return Standing()


async def _shows(pool: Pool, run_id: str, image_id: str) -> bool:
    query = "SELECT event FROM run_events WHERE run_id = $1 AND position($2 IN event) > 0"
    events = (Event.FromString(row["event"]) for row in await pool.fetch(query, run_id, image_id.encode()))
    bodies = (getattr(event, event.WhichOneof("body") or "") for event in events)
    return any(image.image_id == image_id for body in bodies for image in getattr(body, "images", ()))
