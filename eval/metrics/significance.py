"""One-sided tests that a model does better on what it was trained on. Each gives a p-value.

A test is None where no split of these outcomes between the two sides could have shown anything. Trials that
share a subject count for less, by the design effect (Rao and Scott 1992).
"""

from collections.abc import Iterable, Sequence

import numpy as np
import scipy

from leakgauge.eval.metrics.clustering import design_effect
from leakgauge.eval.metrics.trials import Column, Contrast


def higher_share(contrast: Contrast) -> float | None:
    """Fisher's exact test. It is conservative for outcomes between 0 and 1."""
    seen, unseen = contrast
    if not (seen.values and unseen.values) or sum(seen.values) + sum(unseen.values) < 0.5:
        return None
    effect = design_effect(contrast)
    table = [[sum(side.values), len(side.values) - sum(side.values)] for side in contrast]
    return float(scipy.stats.fisher_exact(np.round(np.divide(table, effect)), "greater").pvalue)


def higher_scores(contrast: Contrast) -> float | None:
    """Mann and Whitney's test, which is that of an AUC above ½."""
    seen, unseen = contrast
    if not (seen.values and unseen.values) or len({*seen.values, *unseen.values}) < 2:
        return None
    p = scipy.stats.mannwhitneyu(
        seen.values, unseen.values, alternative="greater", method="asymptotic"
    ).pvalue
    # p underflows for a large leak.
    z = scipy.stats.norm.isf(max(p, 1e-300)) / np.sqrt(design_effect(_like(contrast, _ranks(contrast))))
    return float(scipy.stats.norm.sf(z))


def higher_tpr(contrast: Contrast, fpr: float) -> float | None:
    """The precedence test: by chance, the members above the k-th highest non-member are beta-binomial."""
    seen, unseen = contrast
    if not (seen.values and unseen.values):
        return None
    m, n = len(seen.values), len(unseen.values)
    false_alarms = int(fpr * n + 1e-9)
    above = np.array([*seen.values, *unseen.values]) > np.sort(unseen.values)[-1 - false_alarms]
    # Few may pass the threshold, so the highest tenth also shows how they cluster.
    effect = max(design_effect(_like(contrast, top)) for top in (above, _ranks(contrast) > 0.9 * (m + n)))
    caught, members = round(above[:m].sum() / effect), max(round(m / effect), 1)
    shape = false_alarms / effect + 1, (n - false_alarms) / effect
    return float(scipy.stats.betabinom.pmf(np.arange(caught, members + 1), members, *shape).sum().clip(max=1))


def higher_exposure(bits: Sequence[float]) -> float | None:
    """A secret that was not learnt has a uniform rank, so its exposure in nats is at most exponential."""
    return float(scipy.stats.gamma.sf(np.log(2) * sum(bits), len(bits))) if bits else None


def any_of(tests: Iterable[float | None]) -> float | None:
    """That one of several tests shows something, by Bonferroni's correction."""
    made = [p for p in tests if p is not None]
    return min(len(made) * min(made), 1) if made else None


def _ranks(contrast: Contrast) -> np.ndarray:
    return scipy.stats.rankdata([*contrast.seen.values, *contrast.unseen.values])


def _like(contrast: Contrast, values: np.ndarray) -> Contrast:
    """Other outcomes of the same trials."""
    sides = np.split(values.astype(float), [len(contrast.seen.values)])
    return Contrast(*(Column(new.tolist(), old.subjects) for new, old in zip(sides, contrast, strict=True)))
