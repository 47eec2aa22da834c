"""What imported scores say of each model on prompts like a given one.

A regression predicts the score. How far it replaces what was expected before depends on how many outcomes are near.

The regression is a ridge on the prompt's embedding, words, length, digits, symbols and category. Its prediction
replaces about 30% of the earlier estimate for one outcome on the same prompt, and 95% for ten like it, 150 in its
category or 900 on any task. Several scores for one prompt and model in a file are averaged. An import's age counts from
when it was first imported.
"""

import io
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from terret.router.learning.features import Features, Values, Vector, unpack
from terret.router.learning.likeness import PRIOR_WEIGHT, SAME_CATEGORY, Neighbours
from terret.router.learning.ridge import regress
from terret.router.learning.versions import HALF_LIFE_DAYS

# An evaluation, unlike a run, is not only of what a model was chosen for. So it says a little of any task.
_ANY_TASK = 0.01
_NO_TASK = "chat"
# Outcomes are counted at the nearest of this many prompts, so that an estimate costs the same however many there are.
_LANDMARKS = 256
_CATEGORY_SCALE = 0.5
# Beside embeddings, words add little but noise.
_WORDS_SCALE = 0.3


class Scored(NamedTuple):
    """One prompt in one import."""

    digest: bytes
    day: int
    category: str
    embedder: str
    features: bytes
    models: list[str]
    scores: list[float]


@dataclass(frozen=True)
class Fit:
    """The last axis of each array of numbers is by model, but for the landmarks'."""

    names: NDArray[np.str_]
    categories: NDArray[np.str_]
    coefficients: Vector
    intercepts: Values
    category_scores: Values
    # Weights of outcomes are as they were on the day of each model's newest.
    days: Values
    category_weights: Values
    landmark_weights: Vector
    landmark_meaning: Vector
    landmark_words: Vector
    # How many prompts have no usable embedding.
    unembedded: int

    def dump(self) -> bytes:
        buffer = io.BytesIO()
        np.savez(buffer, **{field.name: getattr(self, field.name) for field in fields(self)})
        return buffer.getvalue()

    @classmethod
    def load(cls, data: bytes) -> Self:
        arrays = dict(np.load(io.BytesIO(data)))
        return cls(unembedded=int(arrays.pop("unembedded")), **arrays)

    @cached_property
    def landmarks(self) -> Neighbours:
        return Neighbours(self.landmark_meaning, self.landmark_words)

    def correct(self, features: Features | None, category: str, expected: Values, today: int) -> tuple[Values, Values]:
        """The quality of each model, and the evidence for it."""
        same = self.categories == category
        if features:
            predicted = _inputs(features, same) @ self.coefficients + self.intercepts
        else:
            # The last row is over all categories.
            predicted = self.category_scores[same.argmax() if same.any() else -1]
        tasks = (self.categories != _NO_TASK) & (category != _NO_TASK)
        evidence = (SAME_CATEGORY * same + _ANY_TASK * tasks) @ self.category_weights
        evidence += self.landmarks.likeness(features).astype(np.float32) @ self.landmark_weights
        evidence *= _decay(today - self.days)
        return expected - np.expm1(-evidence / PRIOR_WEIGHT) * (np.clip(predicted, 0, 1) - expected), evidence


def fit(rows: Sequence[Scored], embedder: str) -> Fit:
    """`rows` are in the order of their imports. A later import's scores for a prompt and model replace an earlier's."""
    # A prompt is described by its newest row that has a usable embedding, or else by its newest.
    described = {row.digest: row for row in sorted(rows, key=lambda row: row.embedder == embedder)}
    prompts = [described[digest] for digest in sorted(described)]
    features = unpack([(row.embedder, row.features) for row in prompts], embedder)
    categories = np.array(sorted({row.category for row in prompts}))
    kinds = np.array([row.category for row in prompts])[:, None] == categories
    scale = np.ones(_inputs(features, kinds).shape[1], np.float32)
    unembedded = int((~features.meaning.any(axis=1)).sum())
    if unembedded < len(prompts) / 2:
        scale[: features.words.shape[1]] = _WORDS_SCALE
    inputs = _inputs(features, kinds) * scale
    nearest = (
        features.meaning @ features.meaning[:_LANDMARKS].T + features.words @ features.words[:_LANDMARKS].T
    ).argmax(axis=1)

    records = _by_model(rows, {row.digest: index for index, row in enumerate(prompts)})
    coefficients, intercepts = _regress(inputs, list(records.values()))
    category_weights = np.column_stack([each.weights @ kinds[each.prompts] for each in records.values()])
    totals = np.column_stack([each.weights * each.scores @ kinds[each.prompts] for each in records.values()])
    means = totals.sum(axis=0) / category_weights.sum(axis=0)
    landmarks = min(len(prompts), _LANDMARKS)
    return Fit(
        names=np.array(list(records)),
        categories=categories,
        coefficients=(coefficients * scale[:, None]).astype(np.float32),
        intercepts=intercepts,
        category_scores=np.vstack([(totals + PRIOR_WEIGHT * means) / (category_weights + PRIOR_WEIGHT), means]),
        days=np.array([each.day for each in records.values()]),
        category_weights=category_weights,
        landmark_weights=np.column_stack(
            [np.bincount(nearest[each.prompts], each.weights, landmarks) for each in records.values()]
        ).astype(np.float32),
        landmark_meaning=features.meaning[:landmarks].copy(),
        landmark_words=features.words[:landmarks].copy(),
        unembedded=unembedded,
    )


class _Record(NamedTuple):
    """One model's, by prompt."""

    prompts: NDArray[np.intp]
    scores: Values
    freshness: Values
    # Freshness times the number of tries.
    weights: Values
    day: float


def _by_model(rows: Sequence[Scored], places: dict[bytes, int]) -> dict[str, _Record]:
    cells: dict[str, dict[int, tuple[float, int, int]]] = defaultdict(dict)
    for row in rows:
        tries = defaultdict(list)
        for model, score in zip(row.models, row.scores, strict=True):
            tries[model].append(score)
        for model, each in tries.items():
            cells[model][places[row.digest]] = sum(each) / len(each), len(each), row.day
    records = {}
    for model in sorted(cells):
        prompts = sorted(cells[model])
        scores, counts, days = np.array([cells[model][prompt] for prompt in prompts]).T
        freshness = _decay(days.max() - days)
        records[model] = _Record(np.array(prompts), scores, freshness, freshness * counts, days.max())
    return records


def _regress(inputs: Vector, records: Sequence[_Record]) -> tuple[Values, Values]:
    alike = defaultdict(list)
    for column, record in enumerate(records):
        alike[record.prompts.tobytes(), record.freshness.tobytes()].append(column)
    coefficients, intercepts = np.zeros((inputs.shape[1], len(records))), np.zeros(len(records))
    for columns in alike.values():
        first, scores = records[columns[0]], np.column_stack([records[column].scores for column in columns])
        coefficients[:, columns], intercepts[columns] = regress(inputs[first.prompts], scores, first.freshness)
    return coefficients, intercepts


def _inputs(features: Features, category: NDArray[np.bool_]) -> Vector:
    parts = features.words, features.form, features.meaning, category * np.float32(_CATEGORY_SCALE)
    return np.concatenate(parts, axis=-1)


def _decay(days: Values) -> Values:
    return np.exp2(-np.maximum(days, 0) / HALF_LIFE_DAYS)
