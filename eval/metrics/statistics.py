"""Estimates with 95% intervals, from plain arrays. Trials that share a subject are not taken as independent.

Each estimate is linearised: a trial's influence is its share of the estimate's error. Summed by subject, the
influences give the variance (Liang and Zeger 1986), and the correlation of two estimates on the same people.
Without `subjects`, every trial is a subject of its own.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike
from pydantic import Field

from leakgauge.eval.metrics.clustering import intraclass_correlation
from leakgauge.eval.metrics.results import Estimate, Roc
from leakgauge.eval.metrics.trials import Column

TAIL = 0.025
SIMULATIONS = 20_000
RESAMPLES = 1000
ROC_POINTS = 80

Subjects = Sequence[Hashable] | None
Influence = dict[Any, float]


class Linearised(Estimate):
    influence: Influence = Field(default={}, exclude=True, repr=False)


def rate(outcomes: ArrayLike, subjects: Subjects = None, sizes: ArrayLike | None = None) -> Estimate:
    """Σ outcomes / Σ sizes, each size 1 by default. Clopper-Pearson's interval at the effective number of
    trials (Korn and Graubard 1998), so that no hits in 100 independent trials still allows 3.6%."""
    hits = np.asarray(outcomes, float)
    tries = np.ones_like(hits) if sizes is None else np.asarray(sizes, float)
    if not tries.any():
        return Estimate()
    value = hits.sum() / tries.sum()
    influence = _by_subject((hits - value * tries) / tries.sum(), subjects)
    low, high = _clopper_pearson(value, _effective(value, influence, _by_subject(tries, subjects)))
    return Linearised(value=value, low=low, high=high, n=round(tries.sum()), influence=influence)


def mean(values: ArrayLike, subjects: Subjects = None, sizes: ArrayLike | None = None) -> Estimate:
    """Σ values / Σ sizes, with Student's interval."""
    sums = np.asarray(values, float)
    counts = np.ones_like(sums) if sizes is None else np.asarray(sizes, float)
    if not sums.size:
        return Estimate()
    value = sums.sum() / counts.sum()
    influence = _by_subject((sums - value * counts) / counts.sum(), subjects)
    if len(influence) < 2:
        return Estimate(value=value, n=sums.size)
    margin = _margin(influence)
    return Linearised(value=value, low=value - margin, high=value + margin, n=sums.size, influence=influence)


def perplexity(losses: ArrayLike, tokens: ArrayLike, subjects: Subjects = None) -> Estimate:
    """exp(Σ loss / Σ tokens) over records."""
    log = mean(losses, subjects, tokens)
    ends = {
        name: float(np.exp(x)) for name in ("value", "low", "high") if (x := getattr(log, name)) is not None
    }
    return log.model_copy(update=ends)


def difference(a: Estimate, b: Estimate) -> Estimate:
    """a − b from their own intervals (Newcombe's square-and-add), paired over shared subjects."""
    if (
        a.value is None
        or a.low is None
        or a.high is None
        or b.value is None
        or b.low is None
        or b.high is None
    ):
        return Estimate()
    rho = (
        _correlation(a.influence, b.influence)
        if isinstance(a, Linearised) and isinstance(b, Linearised)
        else 0
    )

    def reach(x: float, y: float) -> float:
        return float(np.sqrt(x * x + y * y - 2 * rho * x * y))

    value = a.value - b.value
    below, above = reach(a.value - a.low, b.high - b.value), reach(a.high - a.value, b.value - b.low)
    return Estimate(value=value, low=value - below, high=value + above, n=min(a.n, b.n))


def excess(seen: Column, unseen: Column) -> Estimate:
    """The share of hits less the control's. A control with no hits can't show how hits cluster, and is taken
    to be like the targets in that."""
    hits, control = rate(*seen), rate(*unseen)
    if hits.value and control.value == 0:
        mean_size = sum(size * size for size in Counter(unseen.subjects).values()) / control.n
        control.high = upper_limit(0, control.n / (1 + intraclass_correlation(seen) * (mean_size - 1))).item()
    return difference(hits, control)


def auc(members: ArrayLike, nonmembers: ArrayLike, subjects: Subjects = None) -> Estimate:
    """The chance that a member outscores a non-member: Obuchowski's clustered form of DeLong's variance, on
    the logit scale. `subjects` are the members', then the non-members'."""
    m, n = np.size(members), np.size(nonmembers)
    if not (m and n):
        return Estimate()
    wins, losses = share_below(members, nonmembers), share_below(nonmembers, members)
    value, subjects = wins.mean(), subjects or range(m + n)
    influence = _by_subject(np.append((wins - value) / m, (1 - losses - value) / n), subjects)
    pairs = min(len(set(subjects[:m])), len(set(subjects[m:])))
    if pairs < 2 or _variance(influence) < 1e-20:
        # The sample shows no spread, but its disjoint pairs of subjects are still so many trials of a share.
        low, high = _clopper_pearson(value, pairs)
    else:
        margin = _margin(influence) / (value * (1 - value))
        low, high = scipy.special.expit(scipy.special.logit(value) + np.array([-margin, margin]))
    return Linearised(value=value, low=low, high=high, n=m + n, influence=influence)


def tpr_at_fpr(members: ArrayLike, nonmembers: ArrayLike, fpr: float, subjects: Subjects = None) -> Estimate:
    """The share of members above a threshold that at most `fpr` of the non-members pass.

    The interval allows for the threshold being an estimate too. Of n independent non-members, K ~ Binomial(n,
    fpr) lie above the true one, which is therefore between the K-th and the next highest. Each end simulates
    K, takes the less favourable of the two, and draws from Clopper-Pearson's distribution. If K is 0, the
    attacker can still flag those above the highest non-member, and drop enough flags at random to meet `fpr`.
    """
    m, n = np.size(members), np.size(nonmembers)
    if not (m and n):
        return Estimate()
    subjects, shares = subjects or range(m + n), caught(members, nonmembers) / m
    value = shares[int(fpr * n + 1e-9)]
    influence, m_eff = _highest(members, value, subjects[:m])
    # Too few pass the threshold to show how they cluster, so the highest tenth stands in for them.
    n_eff = max(round(_highest(nonmembers, max(fpr, 0.1), subjects[m:])[1]), 1)

    random = np.random.default_rng(0)
    above = random.binomial(n_eff, fpr, SIMULATIONS)
    fewest = shares[np.maximum(above, 1) * n // n_eff - 1] * m_eff
    most = shares[np.minimum((above + 1) * n // n_eff - 1, n)] * m_eff
    lows = np.where(fewest > 0, random.beta(np.maximum(fewest, 1e-9), m_eff - fewest + 1), 0)
    highs = np.where(most < m_eff, random.beta(most + 1, np.maximum(m_eff - most, 1e-9)), 1)
    lows *= np.where(above > 0, 1, fpr / (fpr + (1 - fpr) * random.beta(1, n_eff, SIMULATIONS)))
    low, high = min(np.quantile(lows, TAIL), value), max(np.quantile(highs, 1 - TAIL), value)
    return Linearised(value=value, low=low, high=high, n=m + n, influence=influence)


def correlation(x: ArrayLike, y: ArrayLike, subjects: Subjects = None) -> Estimate:
    """Pearson's, with the percentile interval of resampled subjects. Where one side is constant, it is 0."""
    data = np.array([x, y], float)
    if data.shape[1] < 3 or not data.std(1).all():
        return Estimate()
    data = scipy.stats.zscore(data, 1)
    owners = np.unique(np.array(subjects or range(data.shape[1])), return_inverse=True)[1]
    groups, random = owners.max() + 1, np.random.default_rng(0)

    def pearson(weights: np.ndarray) -> float:
        moments = np.cov(data, aweights=weights, ddof=0)
        scale = np.sqrt(moments[0, 0] * moments[1, 1])
        return moments[0, 1] / scale if scale > 1e-9 else 0.0

    value = pearson(np.ones(data.shape[1]))
    draws = (np.bincount(random.integers(groups, size=groups), minlength=groups) for _ in range(RESAMPLES))
    low, high = np.quantile([pearson(counts[owners]) for counts in draws], [TAIL, 1 - TAIL])
    return Estimate(value=value, low=min(low, value), high=max(high, value), n=data.shape[1])


def roc(members: ArrayLike, nonmembers: ArrayLike) -> Roc:
    """The curve at false-positive rates spaced evenly on a log scale."""
    n = np.size(nonmembers)
    false_alarms = np.unique(np.geomspace(1, n, ROC_POINTS).round().astype(int))
    flagged = caught(members, nonmembers)[false_alarms]
    return Roc(fpr=(false_alarms / n).tolist(), tpr=(flagged / np.size(members)).tolist())


def upper_limit(hits: Any, trials: float) -> np.ndarray:
    """Clopper-Pearson's, for a share."""
    return np.where(hits < trials, scipy.stats.beta.isf(TAIL, hits + 1, np.maximum(trials - hits, 1e-9)), 1.0)


def caught(members: ArrayLike, nonmembers: ArrayLike) -> np.ndarray:
    """[k]: how many members can be flagged with at most k false alarms."""
    thresholds = np.append(np.sort(nonmembers)[::-1], -np.inf)
    return np.size(members) - np.searchsorted(np.sort(members), thresholds, side="right")


def share_below(scores: ArrayLike, others: ArrayLike) -> np.ndarray:
    """For each score, the share of the others below it. A tie counts as half."""
    own, ranked = np.asarray(scores), np.sort(others)
    return (ranked.searchsorted(own, "left") + ranked.searchsorted(own, "right")) / (2 * len(ranked))


def _by_subject(values: np.ndarray, subjects: Subjects) -> Influence:
    sums: Any = Counter()
    for subject, value in zip(subjects or range(len(values)), values.tolist(), strict=True):
        sums[subject] += value
    return dict(sums)


def _variance(influence: Influence) -> float:
    return sum(x * x for x in influence.values()) * len(influence) / max(len(influence) - 1, 1)


def _margin(influence: Influence) -> float:
    return scipy.stats.t.isf(TAIL, len(influence) - 1) * np.sqrt(_variance(influence))


def _correlation(a: Influence, b: Influence) -> float:
    """Shrunk a little, so that two estimates that agree on every trial are still not known to be equal."""
    scale = np.sqrt(sum(x * x for x in a.values()) * sum(x * x for x in b.values()))
    shared = sum(a[subject] * b[subject] for subject in a if subject in b)
    return shared / scale * max(1 - 2 / min(len(a), len(b)), 0) if scale > 1e-20 else 0.0


def _effective(share: float, influence: Influence, sizes: Influence) -> float:
    """How many independent trials are worth as much: all of them at best, and at worst one a subject."""
    n = sum(sizes.values())
    worst = n * n / sum(size * size for size in sizes.values())
    if len(sizes) < 2 or not 0 < share < 1:
        return worst
    seen = share * (1 - share) / max(_variance(influence), 1e-20)
    few_subjects = (scipy.stats.t.isf(TAIL, n - 1) / scipy.stats.t.isf(TAIL, len(sizes) - 1)) ** 2
    return float(np.clip(seen * few_subjects, worst, n))


def _clopper_pearson(share: float, n: float) -> tuple[float, float]:
    low, high = 1 - upper_limit((1 - share) * n, n), upper_limit(share * n, n)
    return min(float(low), share), max(float(high), share)


def _highest(scores: ArrayLike, share: float, subjects: Subjects) -> tuple[Influence, float]:
    """The influence, and the effective number of trials, of being among the highest `share` of the scores."""
    flagged = (scipy.stats.rankdata(scores, "ordinal") > (1 - share) * np.size(scores) + 1e-9).astype(float)
    influence = _by_subject((flagged - flagged.mean()) / len(flagged), subjects)
    return influence, _effective(flagged.mean(), influence, _by_subject(np.ones_like(flagged), subjects))
