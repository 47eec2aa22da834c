"""How the overlay's report looks."""

from terret.cli.choices import effect_line
from terret.cli.connection import connect
from terret.cli.listing import local_time, print_json, print_table, remark
from terret.cli.text import count, dollars
from terret.foundation.codec import enum_name
from terret.v1 import overlay_pb2 as pb
from terret.v1.atlas_parts_pb2 import Support

_COURSES = {
    pb.OVERLAY_COURSE_AGREED: "traits changed nothing",
    pb.OVERLAY_COURSE_MOVED: "moved by a trait",
    pb.OVERLAY_COURSE_SHADOWED: "kept, against a trait in shadow",
    pb.OVERLAY_COURSE_TRIAL: "kept, as a trial",
}


async def report(days: int, everyone: bool, as_json: bool) -> None:
    async with connect() as client:
        found = await client.call(pb.GetOverlayReportRequest(days=days, everyone=everyone), pb.OverlayReport)
    if as_json:
        print_json(found)
        return
    modes = {
        pb.OVERLAY_MODE_OFF: "The overlay is off: measured traits are not used.",
        pb.OVERLAY_MODE_SHADOW: "The overlay is in shadow: measured traits change nothing, and are only compared.",
    }
    acting = f"The overlay is on: traits act from {enum_name(Support, found.acting_support)} support."
    print(modes.get(found.mode, acting))
    print()
    for effect in found.effects:
        print(f"{effect_line(effect)} It expires {local_time(effect.expires_at)}.")
    if found.more_effects:
        print(f"and {found.more_effects:,} more, which `terret models show` gives by model")
    if not found.effects:
        print("No trait counts against a model now.")
    print()
    period = count(found.days, "day")
    if not found.totals:
        print(f"No trait bore on a choice{'' if everyone else ' of yours'} in the last {period}.")
        return
    figures = ["CHOICES", "SUCCESS", "95% INTERVAL", "SPENT"]
    print_table([f"LAST {period.upper()}", *figures], ([_COURSES[t.course], *_figures(t)] for t in found.totals))
    if differing := [each for each in found.comparisons if each.course != pb.OVERLAY_COURSE_AGREED]:
        print()
        rows = (
            [
                each.without_traits,
                each.with_traits,
                each.chosen,
                enum_name(pb.OverlayCourse, each.course),
                *_figures(each),
            ]
            for each in differing
        )
        print_table(["WITHOUT TRAITS", "WITH TRAITS", "WENT TO", "COURSE", *figures], rows)
    if found.more_comparisons:
        remark(f"{found.more_comparisons:,} rarer rows are only in the totals.")


def _figures(tally: pb.OverlayTally) -> list[str]:
    return [
        f"{tally.decisions:,}",
        f"{tally.success_rate:.0%} of {tally.judged:,}" if tally.judged else "-",
        f"{tally.low:.0%} to {tally.high:.0%}" if tally.judged else "-",
        dollars(tally.cost_usd),
    ]
