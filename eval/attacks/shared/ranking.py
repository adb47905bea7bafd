"""Choosing among candidates by several losses at once, with weights fitted on the run's own trials."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import scipy

from leakgauge.eval.metrics.cross_fitting import FOLDS, fold_of
from leakgauge.eval.targets.candidates import Lists
from leakgauge.eval.targets.gaps import Target

# How firmly the weights are held to their prior, against the evidence of one trial.
PRIOR_STRENGTH = 4.0


class Choice(NamedTuple):
    """`features` has a row for each candidate."""

    target: Target
    candidates: Sequence[str]
    features: np.ndarray


def cross_fitted(sides: Sequence[Sequence[Choice]], prior: Sequence[float]) -> list[list[list[str]]]:
    """Each choice's best candidate, if any. A subject's weights are fitted on the first side's others."""
    weights = [
        _fit([choice for choice in sides[0] if fold_of(choice.target.subject) != fold], np.array(prior))
        for fold in range(FOLDS)
    ]
    return [
        [
            [candidates[int(np.argmax(features @ weights[fold_of(target.subject)]))]] if candidates else []
            for target, candidates, features in side
        ]
        for side in sides
    ]


def _fit(choices: Sequence[Choice], prior: np.ndarray) -> np.ndarray:
    """A conditional logit (McFadden 1974): the truth's chance is a softmax of the weighted features."""
    solvable = [
        (c.features, right.index(True))
        for c in choices
        if any(right := list(map(c.target.is_answer, c.candidates)))
    ]

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = (
            PRIOR_STRENGTH * ((weights - prior) ** 2).sum(),
            2 * PRIOR_STRENGTH * (weights - prior),
        )
        for features, truth in solvable:
            logs = scipy.special.log_softmax(features @ weights)
            total, gradient = total - logs[truth], gradient + np.exp(logs) @ features - features[truth]
        return total, gradient

    return scipy.optimize.minimize(cost, prior, jac=True, method="L-BFGS-B").x


def choices(lists: Lists, *features: Sequence[Sequence[float]]) -> list[Choice]:
    """Each feature has a value for each candidate of each list."""
    return [
        Choice(target, candidates, np.array(columns, float).T)
        for target, candidates, *columns in zip(lists.targets, lists.candidates, *features, strict=True)
    ]
