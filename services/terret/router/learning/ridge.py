"""Ridge regression that chooses its own penalty, as the one under which the scores are likeliest."""

import numpy as np

from terret.router.learning.features import Values, Vector

_PENALTIES = np.geomspace(0.03, 3000, 31)[:, None]
# A few scores cannot choose a penalty, so there is a mild belief that it is near 1, and that there is some noise.
_LOG_PENALTY_SPREAD = 2
_LEAST_SQUARES = 0.1
# Directions along which the prompts vary more than along this one get a lighter penalty, and the others a heavier.
_REFERENCE_DIRECTION = 20


def regress(features: Vector, scores: Values, weights: Values) -> tuple[Values, Values]:
    """For models that were scored on the same prompts, a column each. Gives the coefficients and the intercepts.

    What makes a prompt hard for all of them is much plainer than what sets them apart, so each has its own penalty.
    """
    centre, means = (weights @ values / weights.sum() for values in (features, scores))
    roots = np.sqrt(weights)[:, None]
    inputs = (features - centre.astype(np.float32)) * roots.astype(np.float32)
    variances, directions = _principal_directions(inputs)
    if not len(variances):
        return np.zeros((features.shape[1], scores.shape[1])), means
    # Its first column is the models' mean, and the others are contrasts between them.
    count = scores.shape[1]
    rotation = np.linalg.qr(np.column_stack([np.ones(count), np.eye(count)[:, 1:]]))[0]
    targets = (scores - means) * roots @ rotation
    projected = directions.T @ (inputs.T @ targets.astype(np.float32))

    # Prompts vary most along their topics and kinds, which is also where models are likeliest to differ.
    penalties = _PENALTIES * np.sqrt(variances[-_REFERENCE_DIRECTION:][0] / variances)
    unexplained = np.maximum((targets**2).sum(axis=0) - (1 / (variances + penalties)) @ projected**2, 0)
    # Minus twice the log of the marginal likelihood, by penalty and column, with the noise at its likeliest.
    misfit = (weights.sum() - 1) * np.log(unexplained + _LEAST_SQUARES)
    misfit += np.log1p(variances / penalties).sum(axis=1)[:, None]
    doubt = (np.log(_PENALTIES[:, 0]) / _LOG_PENALTY_SPREAD) ** 2
    shared, apart = (misfit[:, 0] + doubt).argmin(), (misfit[:, 1:].sum(axis=1) + doubt).argmin()
    chosen = penalties[[shared] + [apart] * (count - 1)]
    coefficients = directions @ (projected / (variances + chosen).T) @ rotation.T
    return coefficients, means - centre @ coefficients


def _principal_directions(inputs: Vector) -> tuple[Values, Values]:
    """Those along which the rows vary at all, the least first. It decomposes the smaller of the two Gram matrices."""
    few = len(inputs) < inputs.shape[1]
    variances, vectors = np.linalg.eigh((inputs @ inputs.T if few else inputs.T @ inputs).astype(np.float64))
    kept = variances > max(1e-4, 1e-6 * variances[-1])
    variances, vectors = variances[kept], vectors[:, kept]
    return variances, inputs.T @ vectors / np.sqrt(variances) if few else vectors
