"""What routing would give on scored prompts: each is routed by an estimate that has not seen it.

It reports each model alone, each preference, and a curve along which price counts for less and less. For two models it
adds APGR: the area under the share of their gap that is recovered, against the share of prompts sent to the better one.
Chance gives 0.5.

Only prompts with a score for every model are compared. Price is per million tokens, at four of input to one of output.
Stored outcomes, latency, `prefer_local` and the rules that reject or hold back a model play no part.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from terret.foundation.codec import enum_number
from terret.foundation.errors import Kind, TerretError
from terret.router.choice import tradeoff
from terret.router.choice.classify import Task
from terret.router.choice.priors import Priors
from terret.router.choice.roster import Roster
from terret.router.entries import Entry
from terret.router.learning.features import Features, Values, unpack
from terret.router.learning.fit import Scored, fit
from terret.router.learning.imports import Described
from terret.v1.choice_pb2 import Preference
from terret.v1.outcomes_pb2 import Evaluation, Performance

_FOLDS = 5
# How much price counts along the curve, as a multiple of what it does under "balanced".
_PRICE_WEIGHTS = 1000, 16, 8, 6, 4, 3, 2, 1.5, 1, 0.75, 0.5, 0.25, 0


def evaluate(prompts: Sequence[Described], entries: Sequence[Entry], embedder: str) -> Evaluation:
    """`prompts` are in the order of their digests, so the folds are random, and the same each time."""
    models = [entry.model.name for entry in entries]
    compared = [prompt for prompt in prompts if len(set(prompt.models)) == len(models)]
    if len(models) < 2 or len(compared) < _FOLDS:
        raise TerretError(
            Kind.INVALID,
            f"An evaluation needs two or more models, and at least {_FOLDS} prompts with a score for each of them. "
            f"This has {len(models):,} and {len(compared):,}.",
        )
    roster = Roster(tuple(entries))
    quality = np.empty((len(compared), len(models)))
    for fold in range(_FOLDS):
        held_out = {prompt.digest for prompt in compared[fold::_FOLDS]}
        seen = [prompt for prompt in prompts if prompt.digest not in held_out]
        quality[fold::_FOLDS] = _estimate(seen, compared[fold::_FOLDS], roster.priors, embedder)

    trial = _Trial(models, roster.price, np.array([_mean_scores(prompt) for prompt in compared]))
    evaluation = Evaluation(
        ready=True, prompts=len(compared), incomplete_prompts=len(prompts) - len(compared), folds=_FOLDS
    )
    for index, model in enumerate(models):
        evaluation.models.add(model=model).MergeFrom(trial.of(np.full(len(compared), index)))
    penalties = {each: _penalties(trial.prices, each, compared) for each in tradeoff.PER_DOUBLED_PRICE}
    for preference, penalty in penalties.items():
        chosen = (quality - penalty).argmax(axis=1)
        evaluation.preferences.add(preference=enum_number(Preference, preference)).MergeFrom(trial.of(chosen))
    for weight in _PRICE_WEIGHTS:
        point = trial.of((quality - weight * penalties["balanced"]).argmax(axis=1))
        if point not in evaluation.curve:
            evaluation.curve.append(point)
    if len(models) == 2 and not np.isclose(*trial.scores.mean(axis=0)):
        evaluation.apgr = _apgr(quality, trial.scores)
    return evaluation


@dataclass(frozen=True)
class _Trial:
    models: list[str]
    # NaN where unknown.
    prices: Values
    # By prompt and model.
    scores: Values

    def of(self, chosen: NDArray[np.intp]) -> Performance:
        price = self.prices[chosen].mean()
        shares = np.bincount(chosen) / len(chosen)
        return Performance(
            quality=self.scores[np.arange(len(chosen)), chosen].mean(),
            price=None if np.isnan(price) else round(price, 9),
            shares={self.models[index]: shares[index] for index in np.flatnonzero(shares)},
        )


def _penalties(prices: Values, preference: str, prompts: Sequence[Described]) -> Values:
    """By prompt and model, since price counts for less on a hard task."""
    levels, level_of = np.unique([prompt.complexity for prompt in prompts], return_inverse=True)
    return np.array([tradeoff.price_penalty(prices, preference, level) for level in levels])[level_of]


def _estimate(seen: Sequence[Described], unseen: Sequence[Described], priors: Priors, embedder: str) -> Values:
    fitted = fit([Scored(p.digest, 0, p.category, p.embedder, p.features, p.models, p.scores) for p in seen], embedder)
    features = unpack([(prompt.embedder, prompt.features) for prompt in unseen], embedder)
    estimates = []
    for prompt, *vectors in zip(unseen, features.words, features.form, features.meaning, strict=True):
        expected = priors.quality(Task(prompt.category, prompt.complexity))
        estimates.append(fitted.correct(Features(*vectors), prompt.category, expected, today=0)[0])
    return np.array(estimates)


def _mean_scores(prompt: Described) -> Values:
    """In the order of the models' names."""
    columns = np.unique(prompt.models, return_inverse=True)[1]
    return np.bincount(columns, prompt.scores) / np.bincount(columns)


def _apgr(quality: Values, scores: Values) -> float:
    weak, strong = scores.mean(axis=0).argsort()
    order = np.argsort(quality[:, weak] - quality[:, strong], kind="stable")
    gains = np.cumsum([0, *(scores[order, strong] - scores[order, weak])])
    return float(np.trapezoid(gains / gains[-1], dx=1 / len(order)))
