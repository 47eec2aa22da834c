"""`terret usage`."""

from terret.cli.connection import connect
from terret.cli.listing import print_json, print_table, remark
from terret.cli.text import cost, count, dollars
from terret.foundation.codec import enum_name, enum_number
from terret.v1 import usage_pb2 as pb


async def show_usage(by: str, days: int, everyone: bool, limit: int, as_json: bool) -> None:
    kind = pb.GetServerUsageRequest if everyone else pb.GetUsageRequest
    async with connect() as client:
        report = await client.call(kind(by=enum_number(pb.Grouping, by), days=days, limit=limit), pb.UsageReport)
    if as_json:
        print_json(report)
    else:
        _print_spend(report, everyone)
        print()
        _print_budgets(report)
    if report.more_rows:
        remark(f"The total includes {count(report.more_rows, 'row')} not shown. --limit shows up to 500.")
    if report.settings_problem:
        remark(report.settings_problem)


def _print_spend(report: pb.UsageReport, everyone: bool) -> None:
    when = "today" if report.first_day == report.last_day else f"from {report.first_day} to {report.last_day}"
    if not report.rows:
        print(f"{'Nobody has made any' if everyone else 'You have made no'} model calls {when} (UTC).")
        return
    print(f"{'All' if everyone else 'Your'} model calls {when} (UTC):")
    named = [*((row.name or "outside a run", row) for row in report.rows), ("Total", report.total)]
    print_table(
        [enum_name(pb.Grouping, report.by).upper(), "CALLS", "INPUT", "CACHED", "OUTPUT", "COST"],
        [[name, f"{row.calls:,}", *_tokens(row), cost(row)] for name, row in named],
    )
    if report.total.estimated:
        print("~ includes estimates, for calls that were cut short or whose provider reported no usage.")
    if report.total.unpriced:
        print("Calls to a model with no known price add nothing to the cost. Set its input_price and output_price.")


def _tokens(row: pb.UsageRow) -> list[str]:
    about = "~" if row.estimated else ""
    return [f"{about}{row.input_tokens:,}", f"{row.cached_tokens:,}", f"{about}{row.output_tokens:,}"]


def _print_budgets(report: pb.UsageReport) -> None:
    rows = [
        [
            "all calls" if each.kind == pb.BUDGET_KIND_DAY else f"{enum_name(pb.BudgetKind, each.kind)} {each.name}",
            dollars(each.limit_usd),
            dollars(each.spent_usd),
            dollars(each.reserved_usd),
            dollars(max(0, each.limit_usd - each.spent_usd - each.reserved_usd)),
            f"{each.spent_usd / each.limit_usd:.0%}" if each.limit_usd else "",
        ]
        for each in report.budgets
    ]
    print_table(["TODAY'S BUDGET", "LIMIT", "SPENT", "RESERVED", "LEFT", "USED"], rows)
    if report.HasField("run_usd"):
        print(f"Each run may spend {dollars(report.run_usd)}.")
    elif all(each.kind == pb.BUDGET_KIND_EXPLORATION for each in report.budgets):
        print("No other budget is set. For one, put `daily_usd = 20.0` under [budget] in config.toml.")
