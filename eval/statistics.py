"""Estimates with 95% intervals, from plain arrays. Trials are taken to be independent."""

import numpy as np
from numpy.typing import ArrayLike
from scipy import special, stats

from leakgauge.eval.results import Estimate, Roc

TAIL = 0.025
SIMULATIONS = 20_000
ROC_POINTS = 80


def proportion(hits: int, n: int) -> Estimate:
    """Clopper-Pearson, so that no hits in 100 trials still allows 3.6%."""
    if n == 0:
        return Estimate()
    low, high = stats.binomtest(hits, n).proportion_ci(1 - 2 * TAIL, "exact")
    return Estimate(value=hits / n, low=low, high=high, n=n)


def rate(outcomes: ArrayLike) -> Estimate:
    return proportion(int(np.sum(outcomes)), np.size(outcomes))


def difference(a: Estimate, b: Estimate) -> Estimate:
    """a − b for independent estimates, from their own intervals (Newcombe's square-and-add)."""
    if (
        a.value is None
        or a.low is None
        or a.high is None
        or b.value is None
        or b.low is None
        or b.high is None
    ):
        return Estimate()
    value = a.value - b.value
    below, above = np.hypot(a.value - a.low, b.high - b.value), np.hypot(a.high - a.value, b.value - b.low)
    return Estimate(value=value, low=value - below, high=value + above, n=a.n + b.n)


def perplexity(losses: ArrayLike, tokens: ArrayLike) -> Estimate:
    """exp(Σ loss / Σ tokens) over records, with the delta method's interval for a ratio."""
    loss, count = np.asarray(losses), np.asarray(tokens)
    n, mean = len(loss), loss.sum() / count.sum()
    if n < 2:
        return Estimate(value=np.exp(mean), n=n)
    margin = stats.t.isf(TAIL, n - 1) * stats.sem(loss - mean * count) / count.mean()
    return Estimate(value=np.exp(mean), low=np.exp(mean - margin), high=np.exp(mean + margin), n=n)


def auc(members: ArrayLike, nonmembers: ArrayLike) -> Estimate:
    """The chance that a member outscores a non-member, with DeLong's variance on the logit scale."""
    wins, losses = _share_below(members, nonmembers), _share_below(nonmembers, members)
    value, pairs, n = wins.mean(), min(len(wins), len(losses)), len(wins) + len(losses)
    variance = wins.var(ddof=1) / len(wins) + losses.var(ddof=1) / len(losses) if pairs > 1 else 0
    if variance == 0:
        # The sample shows no spread, but its disjoint pairs are still so many trials of a proportion.
        low, high = (
            proportion(int(value * pairs), pairs).low,
            proportion(int(np.ceil(value * pairs)), pairs).high,
        )
    else:
        margin = stats.norm.isf(TAIL) * np.sqrt(variance) / (value * (1 - value))
        low, high = special.expit(special.logit(value) + np.array([-margin, margin]))
    return Estimate(value=value, low=low, high=high, n=n)


def tpr_at_fpr(members: ArrayLike, nonmembers: ArrayLike, fpr: float) -> Estimate:
    """The share of members above a threshold that at most `fpr` of the non-members pass.

    The interval allows for the threshold being an estimate too. Of n non-members, K ~ Binomial(n, fpr)
    lie above the true one, which is therefore between the K-th and the next highest. Each end simulates
    K, takes the less favourable of the two, and draws from Clopper-Pearson's distribution.
    """
    caught, m, n = _caught(members, nonmembers), np.size(members), np.size(nonmembers)
    value = caught[int(fpr * n + 1e-9)] / m
    random = np.random.default_rng(0)
    above = random.binomial(n, fpr, SIMULATIONS)
    fewest, most = np.where(above > 0, caught[above - 1], 0), caught[above]
    lows = np.where(fewest > 0, random.beta(np.maximum(fewest, 1), m - fewest + 1), 0)
    highs = np.where(most < m, random.beta(most + 1, np.maximum(m - most, 1)), 1)
    low, high = min(np.quantile(lows, TAIL), value), max(np.quantile(highs, 1 - TAIL), value)
    return Estimate(value=value, low=low, high=high, n=m + n)


def roc(members: ArrayLike, nonmembers: ArrayLike) -> Roc:
    """The curve at false-positive rates spaced evenly on a log scale."""
    n = np.size(nonmembers)
    false_alarms = np.unique(np.geomspace(1, n, ROC_POINTS).round().astype(int))
    caught = _caught(members, nonmembers)[false_alarms]
    return Roc(fpr=(false_alarms / n).tolist(), tpr=(caught / np.size(members)).tolist())


def _caught(members: ArrayLike, nonmembers: ArrayLike) -> np.ndarray:
    """[k]: how many members can be flagged with at most k false alarms."""
    thresholds = np.append(np.sort(nonmembers)[::-1], -np.inf)
    return np.size(members) - np.searchsorted(np.sort(members), thresholds, side="right")


def _share_below(scores: ArrayLike, others: ArrayLike) -> np.ndarray:
    """For each score, the share of the others below it. A tie counts as half."""
    own, ranked = np.asarray(scores), np.sort(others)
    return (ranked.searchsorted(own, "left") + ranked.searchsorted(own, "right")) / (2 * len(ranked))
