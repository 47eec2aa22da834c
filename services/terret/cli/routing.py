"""`terret route` and `terret models scoreboard`."""

from rich.console import Console

from terret.cli import choices
from terret.cli.connection import connect
from terret.cli.listing import print_json, print_list, remark
from terret.cli.text import count, dollars
from terret.foundation.codec import enum_number
from terret.v1.choice_pb2 import Choice, Preference
from terret.v1.routing_pb2 import ExplainRouteRequest, GetScoreboardRequest, Scoreboard, Standing


async def route(
    prompt: str, prefer: str, model: str, local_only: bool, wants_json: bool, everything: bool, as_json: bool
) -> None:
    request = ExplainRouteRequest(prompt=prompt, model=model, local_only=local_only, wants_json=wants_json)
    if prefer:
        request.preference = enum_number(Preference, prefer)
    async with connect() as client:
        choice = await client.call(request, Choice)
    if as_json:
        print_json(choice)
        return
    console = Console()
    if not console.is_terminal:
        # A pipe has no edge to wrap at.
        console.width = 10_000
    console.print(choices.render(choice, everything))
    if choice.named and not model:
        remark("`--model auto` shows the ranking.")
    elif not everything and choices.is_shortened(choice):
        remark("`--all` shows every model.")


async def scoreboard(days: int, as_json: bool) -> None:
    async with connect() as client:
        board = await client.call(GetScoreboardRequest(days=days), Scoreboard)
    header = ["CATEGORY", "MODEL", "SUCCESS", "CALLS", "P50", "P99", "SPENT", "PER SUCCESS"]
    none = f"No model was called in the last {count(board.days, 'day')}."
    print_list(board.standings, header, [_row(standing) for standing in board.standings], none, "", as_json)


def _row(standing: Standing) -> list[str]:
    timed = standing.HasField("p50_ms")
    return [
        standing.category or "-",
        standing.model,
        f"{standing.success_rate:.0%} of {standing.tasks:,}" if standing.tasks else "-",
        f"{standing.calls:,}" + (f" ({standing.failed_calls:,} failed)" if standing.failed_calls else ""),
        choices.seconds(standing.p50_ms) if timed else "-",
        choices.seconds(standing.p99_ms) if timed else "-",
        dollars(standing.cost_usd) if standing.HasField("cost_usd") else "price unknown",
        dollars(standing.cost_per_success_usd) if standing.HasField("cost_per_success_usd") else "-",
    ]
