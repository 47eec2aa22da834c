"""The daily limit on what model calls may cost."""

from terret.foundation.errors import Kind, TerretError
from terret.foundation.settings import Budget
from terret.router.ledger import Ledger
from terret.v1.models_pb2 import Model


async def check_budget(budget: Budget, ledger: Ledger, model: Model) -> None:
    """Refuses a call that costs money once today's calls have reached the limit."""
    if budget.daily_usd is None:
        return
    if not (model.local or model.HasField("input_price")):
        raise TerretError(
            Kind.FORBIDDEN,
            f"{model.name} has no known price, which budget.daily_usd needs. Set its input_price and output_price.",
        )
    if (model.input_price or model.output_price) and (spent := await ledger.spent_today()) >= budget.daily_usd:
        raise TerretError(
            Kind.FORBIDDEN,
            f"Today's model calls have cost ${spent:.2f}, which reaches budget.daily_usd. "
            "Raise it, use a free model, or wait for midnight UTC.",
        )
