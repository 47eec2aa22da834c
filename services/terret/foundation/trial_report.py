"""A trial's report as plain text, for the terminal and for the request to promote its draft."""

from collections.abc import Callable

from terret.foundation.wording import count
from terret.v1.trials_pb2 import Trial, TrialAttempt, TrialEstimate, TrialTask


def render(trial: Trial) -> str:
    """Names of files and commands in it come from runs, so a terminal must spell out their control characters."""
    parts = [trial.summary]
    if trial.pairs:
        parts.append(_table(trial))
    parts += [_task(number, task) for number, task in enumerate(trial.tasks, 1)]
    unpriced = ", not counting a model that has no known price" * trial.unpriced
    parts.append(f"Trial {trial.trial_id} cost {dollars(trial.cost_usd)} of {dollars(trial.budget_usd)}{unpriced}.")
    return "\n\n".join(parts)


def dollars(amount: float, sign: str = "") -> str:
    digits = 4 if 0 < abs(amount) < 0.1 else 2
    return f"{'-' if amount < 0 else sign}${abs(amount):.{digits}f}"


def _table(trial: Trial) -> str:
    forms: dict[str, Callable[[float, str], str]] = {
        "success": lambda share, sign: f"{share:{sign}.0%}",
        "steps": lambda steps, sign: f"{steps:{sign}.1f}",
        "cost_usd": dollars,
    }
    rows = [("Without the draft", trial.without_draft, ""), ("With the draft", trial.with_draft, "")]
    rows.append(("Difference", trial.difference, "+"))
    lines = [f"Means of {count(trial.pairs, 'task')}, with 95% intervals"]
    for name, form in forms.items():
        lines.append(name.removesuffix("_usd").capitalize())
        lines += [f"  {label:<19}{_estimate(getattr(figures, name), form, sign)}" for label, figures, sign in rows]
    return "\n".join(lines)


def _estimate(estimate: TrialEstimate, form: Callable[[float, str], str], sign: str) -> str:
    known = estimate.HasField("low")
    interval = f"{form(estimate.low, sign)} to {form(estimate.high, sign)}" if known else "no interval from one task"
    return f"{form(estimate.value, sign):<10}({interval})"


def _task(number: int, task: TrialTask) -> str:
    lines = [f"Task {number}, from {task.source_run_id or 'a run that has been deleted'}"]
    if task.unusable:
        lines.append(f"  Not counted. {task.unusable}")
    for label, field in ("Without", "without_draft"), ("With", "with_draft"):
        if task.HasField(field):
            lines += _attempt(label, getattr(task, field), counted=not task.unusable)
    return "\n".join([*lines, *(f"  Note: {note}" for note in task.notes)])


def _attempt(label: str, attempt: TrialAttempt, counted: bool) -> list[str]:
    outcome = "succeeded" if attempt.succeeded else "failed" if counted else "ended"
    steps = count(attempt.steps, "step")
    same = ", with the source run's files byte for byte" * (attempt.succeeded and attempt.same_files)
    head = f"  {label + ':':<9}{outcome} in {steps}, {dollars(attempt.cost_usd)}{same}"
    reached = "It asked for the network or to write outside, and was refused." * attempt.reached_out
    return [head, *(f"{'':11}{line}" for line in (*attempt.faults, reached, attempt.run_id) if line)]
