"""What every call to the run's model has in common: its privacy check, its budget, its images and its cost."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from terret.agent_runtime.local_only import check_privacy
from terret.agent_runtime.store import images
from terret.agent_runtime.turn import Turn
from terret.foundation.db import through_outages
from terret.foundation.errors import Kind, TerretError
from terret.foundation.tokens import estimate_tokens
from terret.foundation.usage import add_usage
from terret.v1.common_pb2 import Usage
from terret.v1.events_pb2 import RouteChosen
from terret.v1.models_pb2 import GenerateRequest, Generation


class MustChooseAgain(Exception):
    """The session has become local-only since its model was chosen."""


class Forgotten(Exception):
    """The router lacks the messages that the request left out."""


async def generate(turn: Turn, request: GenerateRequest, tokens: int) -> AsyncGenerator[Generation]:
    """Ends with a reply or an error. `tokens` is about the request's size. What else it uses goes to `turn.used`."""
    lease, route = turn.lease, turn.view.route
    await check_privacy(turn)
    if lease.local_only and not route.local_only:
        raise MustChooseAgain
    request.MergeFrom(
        GenerateRequest(
            model=route.model,
            local_only=lease.local_only,
            spender=turn.spender,
            session_id=lease.session_id,
            category=route.choice.category,
            exploring=route.choice.exploring,
            has_fallback=route.choice.has_fallback,
        )
    )
    # What has come of the attempt that the router has not counted yet.
    pieces: list[str] = []
    replied = False
    try:
        async with aclosing(turn.peers.stream(request, Generation, turn.caller)) as parts:
            async for part in parts:
                match part.WhichOneof("part"):
                    case "text" | "reasoning" as kind:
                        pieces.append(getattr(part, kind))
                    case "retry" | "wasted" | "reply" as kind:
                        pieces.clear()
                        replied = kind == "reply"
                        if not replied:
                            add_usage(turn.used, part.wasted if kind == "wasted" else part.retry.usage)
                    case "forgotten":
                        raise Forgotten
                yield part
    finally:
        if pieces:
            add_usage(turn.used, _estimate(route, tokens, estimate_tokens("".join(pieces))))
    if not replied:
        raise TerretError(Kind.UNAVAILABLE, "The router stopped in the middle of a reply.")


def _estimate(route: RouteChosen, input_tokens: int, output_tokens: int) -> Usage:
    """Of an attempt that was cut off after the provider had begun to answer. It assumes that nothing was cached."""
    priced = route.HasField("input_price") and route.HasField("output_price")
    cost = (input_tokens * route.input_price + output_tokens * route.output_price) / 1e6 if priced else 0
    return Usage(
        input_tokens=input_tokens, output_tokens=output_tokens, cost_usd=cost, estimated=True, unpriced=not priced
    )


async def add_images(turn: Turn, request: GenerateRequest) -> None:
    wanted = [image for message in request.messages for image in message.images]
    ids = {image.stored.image_id for image in wanted}
    if missing := list(ids - turn.images.keys()):
        turn.images |= await through_outages(lambda: images.contents(turn.pool, turn.lease.owner, missing))
    turn.images = {image_id: turn.images[image_id] for image_id in ids}
    for image in wanted:
        image.data = turn.images[image.stored.image_id]
