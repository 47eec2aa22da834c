"""A model that the user or the settings name is used without ranking."""

from terret.foundation import policy
from terret.foundation.errors import Kind, TerretError
from terret.router.catalog import Catalog
from terret.v1.choice_pb2 import Choice
from terret.v1.models_pb2 import ChooseModelRequest, Route


async def named_route(catalog: Catalog, request: ChooseModelRequest, default: str, warnings: list[str]) -> Route | None:
    """None leaves it to the ranking. `default` is routing.model."""
    if name := request.model.strip():
        if _is_auto(name):
            return None
        route = await _route(catalog, request, name, "You named it.")
        policy.require_model(route.model.name)
        return route
    patterns = policy.model_patterns()
    earlier = request.previous.model if request.previous.named else ""
    if earlier and not policy.allows_model(earlier, patterns):
        warnings.append(f"The session's last model, {earlier}, is out. {policy.BARRED}")
    elif earlier:
        try:
            return await _route(catalog, request, earlier, "It was named earlier in the session.")
        except TerretError as error:
            # An outage must not move a conversation to another provider unasked.
            if error.kind not in (Kind.FORBIDDEN, Kind.NOT_FOUND):
                raise
            why = "is not local" if error.kind is Kind.FORBIDDEN else "is no longer offered"
            warnings.append(f"The session's last model, {earlier}, {why}.")
    if _is_auto(default):
        return None
    try:
        route = await _route(catalog, request, default.strip(), "routing.model names it.")
    except TerretError as error:
        # A cloud model is not even looked up for a local-only session.
        if not (request.local_only and error.kind in (Kind.FORBIDDEN, Kind.NOT_FOUND)):
            raise TerretError(error.kind, f"routing.model cannot be used. {error.message}") from None
        if not request.previous.model:
            warnings.append(f"routing.model, {default}, is not a local model.")
        return None
    if policy.allows_model(route.model.name, patterns):
        return route
    if not request.previous.model:
        warnings.append(f"routing.model, {default}, is out. {policy.BARRED}")
    return None


def _is_auto(name: str) -> bool:
    return name.strip().lower() == "auto"


async def _route(catalog: Catalog, request: ChooseModelRequest, name: str, reason: str) -> Route:
    model = (await catalog.find(name, request.local_only)).model
    for failure in request.failed:
        if failure.model == model.name:
            raise TerretError(Kind.PROVIDER, failure.reason)
    return Route(model=model, choice=Choice(model=model.name, reason=reason, named=True))
