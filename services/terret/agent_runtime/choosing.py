"""Asks the router for a model: once a turn, and again when the run cannot go on with the one that it has.

That is after a failure, when the history or an image does not suit it, when an explored model's budget is used up, and
when the session becomes local-only. Only the last moves a run off a model that was named. A model that failed is passed
over for a while, unless it is the last one left and another has replied since.
"""

import time
from dataclasses import dataclass

from terret.agent_runtime.agents import preference
from terret.agent_runtime.local_only import check_privacy
from terret.agent_runtime.tools.catalog import tool_specs
from terret.agent_runtime.turn import Turn
from terret.foundation import policy
from terret.foundation.errors import Kind, TerretError
from terret.foundation.tokens import estimate_tokens
from terret.v1.choice_pb2 import Choice, Rejection
from terret.v1.events_pb2 import Event, ModelFailed, RouteChosen
from terret.v1.models_pb2 import ChooseModelRequest, Route

# The run fails when this many models have, with no reply in between.
MAX_FAILURES = 6
# After this long, a model that failed earlier in the run is a candidate again.
_FAILURE_SECONDS = 600
# Providers keep a prompt for five or ten minutes.
_CACHE_SECONDS = 600
# The estimate leans high, and a window that may hold the request should not be ruled out.
_LIKELY_SHARE = 0.8


@dataclass(frozen=True)
class Coming:
    """What the next request will have that the log does not have yet."""

    tokens: int = 0
    images: bool = False
    mcp_tokens: int = 0


def needs_another_model(turn: Turn) -> bool:
    view, route = turn.view, turn.view.route
    return bool(
        view.run.stranded_by
        or (turn.lease.local_only and not route.local_only)
        or (view.history.images and not (route.images_settled or route.choice.named))
    )


def failure_of_model(turn: Turn, error: TerretError) -> Event | None:
    """None where no other model may take over after this error."""
    view = turn.view
    barred = error.kind is Kind.FORBIDDEN and not policy.allows_model(view.route.model, policy.model_patterns())
    insisted = view.route.choice.named and not preference.is_preferred(turn, view.route.model)
    if insisted or not (barred or error.kind in (Kind.PROVIDER, Kind.CONTEXT_FULL, Kind.NOT_FOUND)):
        return None
    least = max(view.tokens, view.window + 1) if error.kind is Kind.CONTEXT_FULL else 0
    return Event(model_failed=ModelFailed(model=view.route.model, error=error.message, least_tokens=least))


async def choose(turn: Turn, coming: Coming, no_exploring: bool) -> tuple[Route, RouteChosen]:
    fresh = turn.view.run.fresh_failures
    if len(fresh) >= MAX_FAILURES:
        raise _none_left(turn, f"Terret stops after {MAX_FAILURES} models in a row.")
    request = _request(turn, coming, no_exploring)
    has_images, asked = request.needs_images, request.model
    preferred = await preference.preferred_model(turn)
    request.model = preferred or asked
    if preference.is_preferred(turn, request.previous.model):
        # Or the router would keep to it, as to a model that the user named.
        request.ClearField("previous")

    async def ask() -> Route:
        await check_privacy(turn)
        request.local_only = turn.lease.local_only
        return await turn.peers.call(request, Route, turn.caller)

    while True:
        try:
            route = await turn.patiently(ask)
            break
        except TerretError as error:
            if error.kind is Kind.OVER_BUDGET:
                raise
            if preferred:
                await preference.give_up(turn, error.message)
                preferred, request.model = "", asked
            elif not _ask_for_less(turn, request, error):
                raise (_none_left(turn, error.message) if fresh else error) from None
    model = route.model
    if any(failed.model == model.name for failed in fresh):
        raise _none_left(turn, "No other model can take over.")
    return route, RouteChosen(
        model=model.name,
        reason=route.choice.reason,
        context=model.context,
        choice=route.choice,
        local_only=request.local_only,
        images_settled=model.images or has_images,
        input_price=model.input_price if model.HasField("input_price") else None,
        output_price=model.output_price if model.HasField("output_price") else None,
    )


def _request(turn: Turn, coming: Coming, no_exploring: bool) -> ChooseModelRequest:
    view, run, asked, now = turn.view, turn.view.run, turn.lease.request, time.time()
    previous = Choice()
    last = view.route if run.routed else view.lasting_route
    previous.CopyFrom(last.choice)
    is_cached = last.model == view.route.model and now - view.cached_at < _CACHE_SECONDS
    del previous.candidates[:], previous.rejected[:]
    tokens = view.tokens + coming.tokens + (0 if view.epoch.model else _tools_tokens(native=True))
    # No compaction takes away the request, or the fewest tools that a model is given.
    requests = sum(map(estimate_tokens, run.requests))
    least = (_tools_tokens(native=False) + requests) * _LIKELY_SHARE
    return ChooseModelRequest(
        model=asked.model,
        previous=previous if previous.model else None,
        prompt=run.started.prompt if run.requests else "",
        preference=asked.preference,
        input_tokens=tokens + coming.mcp_tokens,
        mcp_tokens=coming.mcp_tokens,
        cached_tokens=view.cached_tokens if is_cached else 0,
        least_tokens=max([min(int(least), tokens), *(failed.least_tokens for failed in run.fresh_failures)]),
        fixed_tokens=(view.prefix_tokens or _tools_tokens(native=True)) + coming.tokens + requests,
        needs_tools=bool(run.requests),
        needs_images=bool(run.requests and (coming.images or view.history.images)),
        failed=[_rejection(f.failed) for f in run.failures.values() if f.fresh or now - f.at < _FAILURE_SECONDS],
        spender=turn.spender,
        no_exploring=no_exploring or run.explored,
    )


def _tools_tokens(native: bool) -> int:
    return sum(estimate_tokens(tool.description + tool.parameters) for tool in tool_specs(native))


def _rejection(failed: ModelFailed) -> Rejection:
    return Rejection(model=failed.model, reason=failed.error)


def _ask_for_less(turn: Turn, request: ChooseModelRequest, error: TerretError) -> bool:
    """After no model was found, gives up one wish. Says whether there was one left to give up."""
    run = turn.view.run
    refused = request.local_only and error.kind is Kind.FORBIDDEN
    if refused and request.model != "auto" and (run.routed or not request.model):
        # Whoever named the model did not know that the session would become local-only.
        request.model = "auto"
    elif len(request.failed) > len(run.fresh_failures):
        del request.failed[:]
        request.failed.extend(map(_rejection, run.fresh_failures))
    elif request.needs_images:
        request.needs_images = False
    else:
        return False
    return True


def _none_left(turn: Turn, why: str) -> TerretError:
    """The router's refusal names only as many failures as fit it."""
    causes = [f"{failed.model}: {failed.error}" for failed in turn.view.run.fresh_failures if failed.error not in why]
    return TerretError(Kind.PROVIDER, " ".join([why, *causes]))
