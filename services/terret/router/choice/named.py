"""A model that the user or the settings name is used without ranking.

The request's model comes first, then one that was named earlier in the session, and then routing.model.
"""

from terret.foundation import policy
from terret.foundation.errors import Kind, TerretError
from terret.router.catalog import Catalog
from terret.router.entries import Entry
from terret.v1.models_pb2 import ChooseModelRequest


async def named_model(
    catalog: Catalog, request: ChooseModelRequest, default: str, warnings: list[str]
) -> tuple[Entry, str] | None:
    """The model and the reason. None leaves it to the ranking. `default` is routing.model."""
    if name := request.model.strip():
        if _is_auto(name):
            return None
        entry = await _find(catalog, request, name)
        policy.require_model(entry.model.name)
        return entry, "You named it."
    patterns = policy.model_patterns()
    earlier = request.previous.model if request.previous.named else ""
    if earlier and not policy.allows_model(earlier, patterns):
        warnings.append(f"The session's last model, {earlier}, is out. {policy.BARRED}")
    elif earlier:
        try:
            return await _find(catalog, request, earlier), "It was named earlier in the session."
        except TerretError as error:
            # An outage must not move a conversation to another provider unasked.
            if error.kind not in (Kind.FORBIDDEN, Kind.NOT_FOUND):
                raise
            why = "is not local" if error.kind is Kind.FORBIDDEN else "is no longer offered"
            warnings.append(f"The session's last model, {earlier}, {why}.")
    if _is_auto(default):
        return None
    try:
        entry = await _find(catalog, request, default.strip())
    except TerretError as error:
        # A cloud model is not even looked up for a local-only session.
        if not (request.local_only and error.kind in (Kind.FORBIDDEN, Kind.NOT_FOUND)):
            raise TerretError(error.kind, f"routing.model cannot be used. {error.message}") from None
        if not request.previous.model:
            warnings.append(f"routing.model, {default}, is not a local model.")
        return None
    if policy.allows_model(entry.model.name, patterns):
        return entry, "routing.model names it."
    if not request.previous.model:
        warnings.append(f"routing.model, {default}, is out. {policy.BARRED}")
    return None


def _is_auto(name: str) -> bool:
    return name.strip().lower() == "auto"


async def _find(catalog: Catalog, request: ChooseModelRequest, name: str) -> Entry:
    entry = await catalog.find(name, request.local_only)
    for failure in request.failed:
        if failure.model == entry.model.name:
            raise TerretError(Kind.PROVIDER, failure.reason)
    return entry
