"""How a skill's reliability is worded."""

from terret.cli.text import count
from terret.v1.skill_reliability_pb2 import SkillReliability


def summary(reliability: SkillReliability) -> str:
    """For a cell of a table. The prior alone is no measurement, so it is not shown."""
    uses = count(reliability.uses, "use")
    if not reliability.successes + reliability.failures:
        return f"unknown, {uses}" if reliability.uses else "new"
    interval = f"{reliability.low * 100:.0f}-{reliability.high * 100:.0f}"
    return f"{'FAILING ' * reliability.failing}{reliability.estimate:.0%} ({interval}), {uses}"


def detail(reliability: SkillReliability) -> str:
    if not reliability.uses:
        return "This version has not been used yet."
    counts = {
        "went well": reliability.successes,
        "went badly": reliability.failures,
        "interrupted": reliability.uses - reliability.successes - reliability.failures,
    }
    runs = ", ".join(f"{number:,} {what}" for what, number in counts.items() if number)
    if counts["interrupted"] == reliability.uses:
        return f"Unknown. Runs: {runs}."
    interval = f"90% interval {reliability.low:.0%} to {reliability.high:.0%}"
    return f"{'FAILING. ' * reliability.failing}About {reliability.estimate:.0%} ({interval}). Runs: {runs}."
