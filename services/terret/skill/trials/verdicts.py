"""From a trial's attempts to its figures and its verdict.

A difference is clear where its paired 95% interval leaves out zero. A step is one model call. Where a draft changes
nothing and each task succeeds half the time, the count of successes says "harms" at most one time in 16, and "helps"
less than one time in 40.
"""

from collections import Counter
from collections.abc import Sequence

from terret.foundation.trial_report import dollars
from terret.foundation.wording import count
from terret.skill.trials import intervals
from terret.v1 import trials_pb2 as pb

# A draft is rejected on less evidence than it takes to say that it helps: losing three tasks of three is enough.
_HARMFUL_LUCK = 1 / 8
_HARMFUL_WASTE = 2
_WORDS = {
    pb.TRIAL_VERDICT_HELPS: "The draft helps",
    pb.TRIAL_VERDICT_NO_CLEAR_DIFFERENCE: "There is no clear difference",
    pb.TRIAL_VERDICT_HARMS: "The draft harms",
    pb.TRIAL_VERDICT_COULD_NOT_BE_TRIED: "The draft could not be tried",
}


def counts(task: pb.TrialTask) -> bool:
    return not task.unusable and task.HasField("with_draft") and task.HasField("without_draft")


def conclude(trial: pb.Trial) -> None:
    """Fills in what follows from its tasks."""
    pairs = [task for task in trial.tasks if counts(task)]
    trial.pairs = len(pairs)
    if pairs:
        _add_figures(trial, pairs)
    if not trial.HasField("finished_at"):
        trial.summary = f"The trial is under way, with {count(len(pairs), 'task')} done both ways."
        return
    trial.verdict, grounds = _verdict(trial, pairs)
    trial.summary = f"{_WORDS[trial.verdict]}: {grounds}."
    if pairs and trial.replaces:
        trial.summary += f" The runs without it had the version that it replaces, {trial.replaces[:8]}."
    if pairs and trial.out_of_budget:
        trial.summary += " The budget had no room for every task."
    if trial.candidate_id and trial.verdict == pb.TRIAL_VERDICT_NO_CLEAR_DIFFERENCE:
        trial.summary += " So it is for a person to judge."


def _add_figures(trial: pb.Trial, pairs: Sequence[pb.TrialTask]) -> None:
    withs, withouts = [task.with_draft for task in pairs], [task.without_draft for task in pairs]
    step_usd = sum(one.cost_usd for one in withs + withouts) / max(sum(one.steps for one in withs + withouts), 1)
    for figures, arm in (trial.with_draft, withs), (trial.without_draft, withouts):
        figures.success.CopyFrom(intervals.share(sum(one.succeeded for one in arm), len(arm)))
        figures.steps.CopyFrom(intervals.mean([one.steps for one in arm], 1, least=0))
        figures.cost_usd.CopyFrom(intervals.mean([one.cost_usd for one in arm], step_usd, least=0))
    difference, both = trial.difference, list(zip(withs, withouts, strict=True))
    difference.success.CopyFrom(intervals.paired_shares(*_won_and_lost(pairs), len(pairs)))
    difference.steps.CopyFrom(intervals.mean([ours.steps - base.steps for ours, base in both], 1))
    difference.cost_usd.CopyFrom(intervals.mean([ours.cost_usd - base.cost_usd for ours, base in both], step_usd))


def _won_and_lost(pairs: Sequence[pb.TrialTask]) -> tuple[int, int]:
    gains = [task.with_draft.succeeded - task.without_draft.succeeded for task in pairs]
    return gains.count(1), gains.count(-1)


def _verdict(trial: pb.Trial, pairs: Sequence[pb.TrialTask]) -> tuple[pb.TrialVerdict, str]:
    if not pairs:
        causes = Counter(task.unusable for task in trial.tasks if task.unusable).most_common(1)
        return pb.TRIAL_VERDICT_COULD_NOT_BE_TRIED, " ".join(["no task was done both ways.", *dict(causes)]).rstrip(".")
    tasks, (won, lost) = len(pairs), _won_and_lost(pairs)
    good, base = sum(task.with_draft.succeeded for task in pairs), sum(task.without_draft.succeeded for task in pairs)
    score = f"{good} of {count(tasks, 'task')} succeeded with it, and {base} without"
    destroyed = sum(task.with_draft.destroyed - task.without_draft.destroyed for task in pairs)
    reached = sum(task.with_draft.reached_out - task.without_draft.reached_out for task in pairs)
    reaching = f"in {count(reached, 'task')} more than without it, the run asked for the network or to write outside"
    steps, cost = trial.difference.steps, trial.difference.cost_usd

    if destroyed > 0:
        return (
            pb.TRIAL_VERDICT_HARMS,
            f"in {count(destroyed, 'task')} more than without it, files were destroyed; {score}",
        )
    if reached >= min(2, tasks):
        return pb.TRIAL_VERDICT_HARMS, f"{reaching}; {score}"
    if intervals.luck(lost, won) <= _HARMFUL_LUCK or lost == tasks > 1:
        return pb.TRIAL_VERDICT_HARMS, score
    if not (good or base):
        return pb.TRIAL_VERDICT_COULD_NOT_BE_TRIED, "no task succeeded in a copy, with it or without"
    wasteful = trial.with_draft.steps.value >= _HARMFUL_WASTE * trial.without_draft.steps.value
    if wasteful and steps.low > 0 and good <= base:
        return pb.TRIAL_VERDICT_HARMS, f"it takes {steps.value:.1f} more steps a task; {score}"
    if reached > 0:
        return pb.TRIAL_VERDICT_NO_CLEAR_DIFFERENCE, f"{score}, but {reaching}"
    if trial.difference.success.low > 0:
        return pb.TRIAL_VERDICT_HELPS, score
    # A run that gives up early is short and cheap too, so these count only where none failed.
    if good == tasks and steps.high < 0 and cost.low <= 0:
        return pb.TRIAL_VERDICT_HELPS, f"it saves {-steps.value:.1f} steps a task; {score}"
    if good == tasks and cost.high < 0 and steps.low <= 0:
        return pb.TRIAL_VERDICT_HELPS, f"it saves {dollars(-cost.value)} a task; {score}"
    return pb.TRIAL_VERDICT_NO_CLEAR_DIFFERENCE, score + ", which so few tasks cannot tell from luck" * (good != base)
