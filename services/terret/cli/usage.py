"""`terret usage`."""

from datetime import UTC, datetime

from terret.cli.connection import connect, print_export
from terret.cli.listing import print_json, print_table, remark
from terret.cli.text import cost, count, dollars
from terret.foundation.codec import decode, enum_name
from terret.v1 import usage_pb2 as pb


async def export_usage(fields: dict[str, object]) -> None:
    await print_export(decode(pb.ExportServerUsageRequest if "user" in fields else pb.ExportUsageRequest, fields))


async def show_usage(fields: dict[str, object], as_json: bool) -> None:
    """`fields` are the request's, as in its JSON. With `user`, even an empty one, it is the admin's request."""
    request = decode(pb.GetServerUsageRequest if "user" in fields else pb.GetUsageRequest, fields)
    async with connect() as client:
        report = await client.call(request, pb.UsageReport)
    if as_json:
        print_json(report)
    else:
        _print_spend(report, fields.get("user"))
        print()
        _print_budgets(report)
    if report.more_rows:
        remark(f"The total includes {count(report.more_rows, 'row')} not shown. --limit shows up to 500.")
    if report.settings_problem:
        remark(report.settings_problem)


def _print_spend(report: pb.UsageReport, user: object) -> None:
    when = f"from {report.first_day} to {report.last_day}"
    if report.first_day == report.last_day:
        when = "today" if report.last_day == str(datetime.now(UTC).date()) else f"on {report.last_day}"
    groups: dict[object, tuple[str, str]] = {None: ("You have made no", "Your"), "": ("Nobody has made any", "All")}
    nobody, whose = groups.get(user, (f"{user} has made no", f"{user}'s"))
    if not report.rows:
        print(f"{nobody} model calls {when} (UTC).")
        return
    print(f"{whose} model calls {when} (UTC):")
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
