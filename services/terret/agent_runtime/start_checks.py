"""Checks a request to start a run, whether it comes by itself or as a task."""

import math

from terret.agent_runtime.images import MAX_IMAGES, Picture, prepare
from terret.agent_runtime.skills import naming
from terret.agent_runtime.store import environments
from terret.foundation import live_settings
from terret.foundation.api import MAX_REQUEST_BYTES
from terret.foundation.db import Pool
from terret.foundation.declarations import MAX_IMAGE_BYTES
from terret.foundation.environment import PERSONAL
from terret.foundation.errors import Kind, TerretError
from terret.foundation.modes import at_most
from terret.foundation.peers import Peers
from terret.foundation.policy import highest_mode
from terret.foundation.rpc import Caller
from terret.v1 import runs_pb2 as pb
from terret.v1.common_pb2 import MODE_ASK


async def check_start(pool: Pool, peers: Peers, caller: Caller, request: pb.StartRunRequest) -> None:
    """Also fills in the mode and the environment."""
    if not request.prompt.strip():
        raise TerretError(Kind.INVALID, "The prompt is empty.")
    if request.ByteSize() - sum(len(image.data) for image in request.images) > MAX_REQUEST_BYTES:
        raise TerretError(Kind.TOO_LARGE, f"A message is at most {MAX_REQUEST_BYTES >> 20} MiB, besides its images.")
    if not (request.workspace_id or request.session_id or request.research):
        raise TerretError(Kind.INVALID, "Give a workspace_id for a new session, or a session_id to go on with one.")
    if caller.agent:
        # With no mode named, its message could steer a run that is in a freer one.
        request.mode = request.mode or at_most(MODE_ASK, highest_mode())
    if not 0 <= request.budget_usd < math.inf:
        raise TerretError(Kind.INVALID, "budget_usd must be an amount of 0 or more.")
    given = dict(request.environment)
    if caller.agent or not given:
        # An agent names no place, since a folder on PATH is shown to commands without anyone being asked.
        personal = {name: value for name, value in given.items() if name in PERSONAL}
        given = await environments.of_workspace(pool, request.workspace_id, request.session_id) | personal
    environment = environments.checked(given, live_settings.current().sandbox.variables)
    request.environment.clear()
    request.environment.update(environment)
    if request.skills:
        await naming.resolve(pool, peers, caller, request)


async def pictures_of(request: pb.StartRunRequest) -> list[Picture]:
    files = request.images
    if len(files) > MAX_IMAGES or sum(len(file.data) for file in files) > MAX_IMAGE_BYTES:
        raise TerretError(
            Kind.TOO_LARGE, f"A message has at most {MAX_IMAGES} images, of {MAX_IMAGE_BYTES >> 20} MiB together."
        )
    return [await prepare(file.name.strip() or f"image {number}", file.data) for number, file in enumerate(files, 1)]
