"""/why, /prefer, /rate and /local."""

from terret.cli import choices
from terret.cli.connection import stored_events
from terret.cli.lines import rendered
from terret.cli.options import PreferenceName
from terret.cli.slash.desk import Desk
from terret.foundation.errors import Kind, TerretError
from terret.v1 import events_pb2, facts_pb2
from terret.v1.runs_pb2 import ListRunsRequest, ListRunsResponse, RateRunRequest, Run

PREFERENCES: dict[str, str] = {
    PreferenceName.CHEAPEST: "the cheapest model that will do",
    PreferenceName.BALANCED: "pays more where that is worth it",
    PreferenceName.BEST: "the best model, whatever it costs",
}
RATINGS = {"good": "use this model more for such work", "bad": "use it less", "clear": "take your rating back"}
_RATINGS = {"good": facts_pb2.RATING_GOOD, "bad": facts_pb2.RATING_BAD, "clear": facts_pb2.RATING_UNSPECIFIED}


async def _latest_turn(desk: Desk) -> Run:
    request = ListRunsRequest(session_id=desk.conversation.session_id)
    for run in (await desk.conversation.client.call(request, ListRunsResponse)).runs:
        if run.kind == events_pb2.RUN_KIND_TURN and run.model:
            return run
    raise TerretError(Kind.NOT_FOUND, "No model has been chosen in this session yet.")


async def why(desk: Desk, _: str) -> None:
    run = await _latest_turn(desk)
    events = stored_events(desk.conversation.client, run.run_id)
    *_earlier, choice = [event.route_chosen.choice async for event in events if event.HasField("route_chosen")]
    desk.transcript.show(rendered(choices.render(choice), desk.width))


async def prefer(desk: Desk, name: str) -> None:
    conversation = desk.conversation
    name = name.lower() or await desk.pick_named("Prefer", PREFERENCES, conversation.preference or "balanced")
    if name not in PREFERENCES:
        raise TerretError(Kind.INVALID, f"{name} is not a preference. They are {', '.join(PREFERENCES)}.")
    conversation.preference, conversation.model = PreferenceName(name), "auto"
    desk.transcript.note(f"The router chooses, and prefers: {name} ({PREFERENCES[name]})")


async def rate(desk: Desk, name: str) -> None:
    run = await _latest_turn(desk)
    name = name.lower() or await desk.pick_named("The last answer was", RATINGS, "good")
    if name not in RATINGS:
        raise TerretError(Kind.INVALID, f"{name} is not a rating. They are {', '.join(RATINGS)}.")
    await desk.conversation.client.call(RateRunRequest(run_id=run.run_id, rating=_RATINGS[name]), Run)
    desk.transcript.note("Rating cleared." if name == "clear" else f"Rated {name}: {run.model}")


async def local(desk: Desk, _: str) -> None:
    conversation = desk.conversation
    conversation.local_only, conversation.model = True, "auto"
    desk.transcript.note("Local-only from your next message to the session's end: no cloud model, and no network.")


async def factual(desk: Desk, _: str) -> None:
    conversation = desk.conversation
    conversation.factual = not conversation.factual
    desk.transcript.note(f"From your next message, runs are {'' if conversation.factual else 'not '}marked factual.")
