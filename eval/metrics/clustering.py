"""How much less trials are worth for sharing a subject."""

from collections.abc import Sequence

import numpy as np
import scipy

from leakgauge.eval.metrics.trials import Column, Contrast

# With fewer subjects, trials are taken to repeat each other within a subject.
MIN_CLUSTERS = 5
# About the level at which a verdict's tests are made.
FAR_TAIL = 0.001


def intraclass_correlation(*sides: Column) -> float:
    """Of two trials of one subject, from the sides that can show it. If none can, it is 1.

    It is an analysis of variance with unweighted means, so that a few large subjects don't decide it.
    """
    estimates, weights = [], []
    for values, subjects in sides:
        _, owners, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
        if len(set(values)) > 1 and MIN_CLUSTERS <= len(sizes) < len(values):
            means = np.bincount(owners, values) / sizes
            within = np.square(values - means[owners]).sum() / (len(values) - len(sizes))
            between = max(means.var(ddof=1) - within * (1 / sizes).mean(), 0)
            estimates.append(between / (between + within))
            weights.append(len(sizes))
    return float(np.average(estimates, weights=weights)) if estimates else 1.0


def design_effect(contrast: Contrast) -> float:
    """The variance of the difference between the two sides' means, over that of independent trials.

    It is the larger of two estimates: from the intraclass correlation (Donner 1989), which sees large
    subjects without hits, and the sandwich, which sees hits that crowd into a few subjects.
    """
    seen, unseen = contrast
    subjects = [*seen.subjects, *unseen.subjects]
    sizes = [len(seen.values), len(unseen.values)]
    weights = np.repeat([1 / sizes[0], -1 / sizes[1]], sizes)
    errors = weights * np.concatenate([np.subtract(side.values, np.mean(side.values)) for side in contrast])

    worst = max(_squared_sums(weights, subjects) / (weights @ weights), 1)
    pooled = 1 + intraclass_correlation(*contrast) * (worst - 1)
    sandwich = _squared_sums(errors, subjects) / (errors @ errors) if errors.any() else 1
    few_subjects = (
        scipy.stats.t.isf(FAR_TAIL, max(len(set(subjects)) - 2, 1)) / scipy.stats.norm.isf(FAR_TAIL)
    ) ** 2
    return max(min(max(pooled, sandwich) * few_subjects, worst), sandwich)


def _squared_sums(values: np.ndarray, subjects: Sequence[str]) -> float:
    sums = np.bincount(np.unique(subjects, return_inverse=True)[1], values)
    return float(sums @ sums)
