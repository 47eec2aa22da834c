"""Which of the research service's tools a model is given.

An ordinary chat has none with a model that lacks native tool calls, and only the library's where the window is under
16,000 tokens. The list grows at the start of a turn, and does not shrink while the model stays.
"""

from terret.agent_runtime.advisers import ask
from terret.agent_runtime.tools.catalog import REMEMBERING
from terret.agent_runtime.tools.research import FETCH, LIBRARY, OUTSIDE, PAPERS, READ, WEB
from terret.agent_runtime.turn import Turn
from terret.foundation import live_settings
from terret.foundation.errors import TerretError
from terret.foundation.research_sources import fetches_pages, open_indexes, searches_web
from terret.v1.library_pb2 import HasDocumentsRequest, HasDocumentsResponse
from terret.v1.models_pb2 import Model

# In a smaller window, an ordinary chat has better uses for the room.
_LEAST_WINDOW = 16_000
_PATIENCE_SECONDS = 1


def _had(turn: Turn) -> set[str]:
    epoch = turn.view.epoch
    return {tool.name for tool in epoch.tools} if epoch.research == is_research(turn) else set()


def is_research(turn: Turn) -> bool:
    """A run that only compacts keeps the epoch that it finds."""
    run = turn.view.run
    return run.started.research if run.requests else turn.view.epoch.research


async def has_library(turn: Turn) -> bool:
    """It is asked while the model is chosen, and no more once the model has the tool."""
    if is_research(turn) or LIBRARY in _had(turn):
        return True
    if not turn.view.run.requests:
        return False
    try:
        request = HasDocumentsRequest(local_only=turn.lease.local_only)
        return (await ask(turn, request, HasDocumentsResponse, seconds=_PATIENCE_SECONDS)).any
    except TerretError:
        return False


def tools_for(turn: Turn, model: Model, library: bool) -> tuple[str, ...]:
    """While the model stays, no tool is taken away, since that would start an epoch. One that cannot work refuses."""
    research, settings = is_research(turn), live_settings.current()
    names = _had(turn).intersection(OUTSIDE) if model.name == turn.view.epoch.model else set()
    if not turn.lease.local_only and (research or model.context >= _LEAST_WINDOW):
        possible = {PAPERS: open_indexes(settings), WEB: searches_web(settings), FETCH: fetches_pages(settings)}
        names |= {name for name, works in possible.items() if works}
    ordered = [*[LIBRARY] * library, *(name for name in OUTSIDE if name in names)]
    if not model.tools:
        return tuple(name for name in ordered if research and name != FETCH)
    remembering = REMEMBERING if model.context >= _LEAST_WINDOW and not research else ()
    return (*remembering, *ordered, READ) if ordered else remembering
