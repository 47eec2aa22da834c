"""What one user's runs say of each model on prompts like a given one.

Runs are few, and they are only of the prompts that a model was chosen for. So nothing is extrapolated from them: each
counts as far as its prompt is like this one, in a weighted mean with what was expected before.
"""

from collections.abc import Sequence

import numpy as np
from asyncpg import Record

from terret.foundation.db import Pool
from terret.router.learning.features import Features, Values, unpack
from terret.router.learning.likeness import PRIOR_WEIGHT, SAME_CATEGORY, Neighbours
from terret.router.learning.signals import BAD, CHECK_FAILED, CHECK_PASSED, COMPLETED, GOOD
from terret.router.learning.versions import HALF_LIFE_DAYS, day_of

# The newest that count, for each user.
MAX_SIGNALS = 1000

_DECAYED = f"weight * 0.5 ^ (least(greatest($2 - {day_of('at')}, 0), 36500)::float8 / {HALF_LIFE_DAYS})"


class Experience:
    def __init__(self, signals: Sequence[Record], completed: Sequence[Record], embedder: str) -> None:
        self.models = sorted({row["model"] for row in signals})
        place = {model: index for index, model in enumerate(self.models)}
        self._models = np.array([place[row["model"]] for row in signals])
        self._categories = np.array([row["category"] for row in signals])
        self._weights = np.array([row["weight"] for row in signals])
        self._good = np.array([row["signal"] in (GOOD.name, CHECK_PASSED.name) for row in signals])
        self._rated = self._good | [row["signal"] in (BAD.name, CHECK_FAILED.name) for row in signals]
        features = unpack([(row["embedder"], row["features"]) for row in signals], embedder)
        self._prompts = Neighbours(features.meaning, features.words)
        self._completed = {category: np.zeros(len(place)) for category in {row["category"] for row in completed}}
        for row in completed:
            if row["model"] in place:
                self._completed[row["category"]][place[row["model"]]] = row["weight"] * SAME_CATEGORY

    def correct(self, features: Features | None, category: str, expected: Values) -> tuple[Values, Values]:
        """The quality of each of `models`, and the evidence for it."""
        likeness = np.maximum(self._prompts.likeness(features), SAME_CATEGORY * (self._categories == category))
        weights = likeness * self._weights
        faults, ratings, good = (
            np.bincount(self._models, weights * kind, len(self.models)).astype(np.float64)
            for kind in (~self._rated, self._rated, self._good)
        )
        # Faults are a rate among the runs that completed. Ratings come on top, so that no number of runs drowns one.
        as_expected = PRIOR_WEIGHT + self._completed.get(category, 0)
        quality = expected * as_expected / (as_expected + faults)
        return (quality * PRIOR_WEIGHT + good) / (PRIOR_WEIGHT + ratings), faults + ratings


async def read_runs(pool: Pool, owner: str, today: int) -> tuple[list[Record], list[Record]]:
    """The signals, and the weight of the runs that only completed, by model and category."""
    signals = await pool.fetch(
        f"""SELECT model, category, signal, embedder, features, at, {_DECAYED} AS weight FROM outcomes
            WHERE owner = $1 AND features IS NOT NULL ORDER BY at DESC, run_id LIMIT {MAX_SIGNALS}""",
        owner,
        today,
    )
    if not signals:
        return [], []
    completed = await pool.fetch(
        f"""SELECT model, category, sum(({_DECAYED})::numeric)::float8 AS weight FROM outcomes
            WHERE owner = $1 AND signal = $3 AND at < to_timestamp($2 * 86400.0)
                AND at >= coalesce($4::timestamptz, '-infinity')
            GROUP BY model, category""",
        owner,
        today,
        COMPLETED.name,
        signals[-1]["at"] if len(signals) == MAX_SIGNALS else None,
    )
    return signals, completed
