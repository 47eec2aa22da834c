"""Rebuilds the request that started a run."""

from terret.agent_runtime.images import Picture
from terret.agent_runtime.store import images, runs
from terret.foundation.db import Pool
from terret.foundation.errors import Kind, TerretError
from terret.foundation.modes import at_most
from terret.foundation.policy import highest_mode
from terret.v1.events_pb2 import RUN_KIND_TURN, Event
from terret.v1.run_review_pb2 import RunAgainRequest
from terret.v1.runs_pb2 import StartRunRequest

# Its first event is in its inbox until a worker takes it.
_START = """
SELECT request, coalesce(
    (SELECT event FROM run_events WHERE run_id = $1 AND seq = 1),
    (SELECT event FROM inbox WHERE run_id = $1 ORDER BY id LIMIT 1)
) AS event FROM runs WHERE id = $1
"""


async def same_request(pool: Pool, owner: str, wish: RunAgainRequest) -> tuple[StartRunRequest, list[Picture]]:
    run = await runs.get(pool, owner, wish.run_id)
    if run.kind != RUN_KIND_TURN:
        raise TerretError(Kind.CONFLICT, f"Run {run.run_id} is not a turn, and only a turn can be run again.")
    if not (row := await pool.fetchrow(_START, run.run_id)):
        raise runs.no_run(run.run_id)
    request, started = StartRunRequest.FromString(row["request"]), Event.FromString(row["event"]).run_started
    request.prompt, request.input = started.command.typed or started.prompt, started.input
    request.workspace_id, request.session_id = run.workspace_id, run.session_id if wish.same_session else ""
    request.mode = wish.mode or at_most(run.mode, highest_mode())
    if wish.forget_choice or started.command.model:
        request.ClearField("model")
    if wish.forget_choice:
        request.ClearField("preference")
    request.preference = wish.preference or request.preference
    if run.local_only and run.model and request.model not in ("", "auto"):
        # It may have left a named cloud model when it became local-only.
        request.model = run.model
    request.model = wish.model or request.model
    request.local_only = run.local_only or wish.local_only
    request.unattended, request.idempotency_key = wish.unattended, wish.idempotency_key
    contents = await images.contents(pool, owner, [image.image_id for image in started.images])
    if any(image.image_id not in contents for image in started.images):
        raise runs.no_run(run.run_id)
    return request, [Picture(image, contents[image.image_id]) for image in started.images]
