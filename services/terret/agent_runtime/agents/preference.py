"""A named agent's model is a wish: where it cannot be had, the run goes on with another."""

from terret.agent_runtime.turn import Turn, notice
from terret.foundation.errors import TerretError
from terret.v1.catalog_pb2 import ListModelsRequest, ListModelsResponse


def _wish(turn: Turn) -> str:
    wish = turn.role.agent.model
    return "" if turn.lease.request.model or wish == "inherit" else wish


def is_preferred(turn: Turn, model: str) -> bool:
    return bool(wish := _wish(turn)) and wish.lower() in model.lower()


async def preferred_model(turn: Turn) -> str:
    """Empty where there is none, or it has failed in this run. A word such as "sonnet" is looked for in the names."""
    wish, route = _wish(turn), turn.view.route
    if not wish or any(is_preferred(turn, model) for model in turn.view.run.failures):
        return ""
    if "/" in wish:
        return wish
    if is_preferred(turn, route.model):
        return route.model
    request = ListModelsRequest(search=wish, local_only=turn.lease.local_only, cached=True)
    try:
        models = (await turn.call(request, ListModelsResponse)).models
    except TerretError as error:
        await give_up(turn, error.message)
        return ""
    if not models:
        await give_up(turn, "No model that this run may use has that in its name.")
        return ""
    # Later versions sort later.
    return max(models, key=lambda model: (model.name.endswith(f"/{wish}"), model.tools, model.name)).name


async def give_up(turn: Turn, why: str) -> None:
    text = f"The agent {turn.role.agent.name} prefers {_wish(turn)}, and gets another model. {why}"
    if text not in turn.view.run.notices:
        await turn.writer.append(notice(text))
