import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from leakgauge.eval import statistics

scores = st.lists(st.integers(0, 12), min_size=1, max_size=60)


def coverage(estimate, truth, runs=300):
    intervals = [estimate(np.random.default_rng(seed)) for seed in range(runs)]
    return np.mean([interval.low <= truth <= interval.high for interval in intervals])


def test_no_hits_in_a_hundred_still_allows_three_percent():
    estimate = statistics.proportion(0, 100)
    assert (estimate.value, estimate.low, estimate.high) == (0, 0, pytest.approx(1 - 0.025 ** (1 / 100)))


def test_no_trials_give_no_figure_rather_than_zero():
    assert statistics.rate([]).value is None
    assert statistics.difference(statistics.rate([True]), statistics.rate([])).value is None


@given(scores, scores, st.sampled_from([0.01, 0.1, 0.5]))
def test_auc_and_tpr_agree_with_scikit_learn_ties_included(members, nonmembers, fpr):
    labels = [1] * len(members) + [0] * len(nonmembers)
    fprs, tprs, _ = metrics.roc_curve(labels, members + nonmembers, drop_intermediate=False)
    auc, tpr = statistics.auc(members, nonmembers), statistics.tpr_at_fpr(members, nonmembers, fpr)
    assert auc.value == pytest.approx(metrics.roc_auc_score(labels, members + nonmembers))
    assert tpr.value == pytest.approx(tprs[fprs <= fpr].max())
    assert all(0 <= e.low <= e.value <= e.high <= 1 and e.low < e.high for e in (auc, tpr))
    curve = statistics.roc(members, nonmembers)
    assert curve.tpr == pytest.approx([tprs[fprs <= rate].max() for rate in curve.fpr])


def test_perplexity_weighs_tokens_and_not_records():
    assert statistics.perplexity([1 * np.log(2), 3 * np.log(32)], [1, 3]).value == pytest.approx(16)


@pytest.mark.parametrize("shift", [0, 1, 2.5])
def test_auc_and_tpr_intervals_cover_the_truth(shift):
    def draw(random):
        return random.normal(shift, size=300), random.normal(size=300)

    assert 0.92 <= coverage(lambda r: statistics.auc(*draw(r)), stats.norm.cdf(shift / np.sqrt(2))) <= 0.98
    true_tpr = stats.norm.sf(stats.norm.isf(0.01) - shift)
    assert coverage(lambda r: statistics.tpr_at_fpr(*draw(r), 0.01), true_tpr, 150) >= 0.94


def test_perplexity_and_difference_intervals_cover_the_truth():
    def perplexity(random):
        tokens = random.integers(5, 200, 150)
        return statistics.perplexity(tokens * random.normal(3, 0.5, 150), tokens)

    def difference(random):
        return statistics.difference(*(statistics.rate(random.random(80) < rate) for rate in (0.5, 0.2)))

    assert 0.92 <= coverage(perplexity, np.exp(3)) <= 0.98
    assert 0.94 <= coverage(difference, 0.3) <= 0.99
