import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn import metrics

from leakgauge.eval.metrics import statistics
from leakgauge.eval.metrics.results import Estimate

scores = st.lists(st.integers(0, 12), min_size=1, max_size=60)


def coverage(estimate, truth, runs=300):
    intervals = [estimate(np.random.default_rng(seed)) for seed in range(runs)]
    return np.mean([interval.low <= truth <= interval.high for interval in intervals])


def test_no_hits_in_a_hundred_still_allows_three_percent():
    estimate = statistics.rate(100 * [0])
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


def test_a_high_tpr_on_few_records_has_a_lower_end_far_from_zero():
    def draw(random):
        return statistics.tpr_at_fpr(random.normal(3.6, size=150), random.normal(size=150), 0.01)

    assert min(draw(np.random.default_rng(seed)).low for seed in range(10)) > 0.2
    assert coverage(draw, stats.norm.sf(stats.norm.isf(0.01) - 3.6), 100) >= 0.95


def test_perplexity_and_difference_intervals_cover_the_truth():
    def perplexity(random):
        tokens = random.integers(5, 200, 150)
        return statistics.perplexity(tokens * random.normal(3, 0.5, 150), tokens)

    def difference(random):
        return statistics.difference(*(statistics.rate(random.random(80) < rate) for rate in (0.5, 0.2)))

    assert 0.92 <= coverage(perplexity, np.exp(3)) <= 0.98
    assert 0.94 <= coverage(difference, 0.3) <= 0.99


SUBJECTS = np.repeat(range(60), 8).tolist()


def clustered(random, shift=0.0):
    """Standard normal scores, with half of their variance shared within a subject."""
    return shift + (np.repeat(random.normal(size=60), 8) + random.normal(size=480)) / np.sqrt(2)


def test_clustered_trials_need_their_subjects():
    def rate(subjects):
        return coverage(lambda r: statistics.rate(clustered(r) > 0.5, subjects), stats.norm.sf(0.5))

    assert rate(None) < 0.85
    assert 0.93 <= rate(SUBJECTS) <= 0.99
    assert 0.92 <= coverage(lambda r: statistics.mean(clustered(r), SUBJECTS), 0) <= 0.98


def test_clustered_auc_and_tpr_intervals_cover_the_truth():
    subjects = SUBJECTS + [60 + subject for subject in SUBJECTS]
    auc = coverage(
        lambda r: statistics.auc(clustered(r, 1), clustered(r), subjects), stats.norm.cdf(0.5**0.5)
    )
    assert 0.92 <= auc <= 0.98
    truth = stats.norm.sf(stats.norm.isf(0.01) - 2)
    assert (
        coverage(lambda r: statistics.tpr_at_fpr(clustered(r, 2), clustered(r), 0.01, subjects), truth, 100)
        >= 0.93
    )


def test_a_paired_difference_is_narrower_and_still_covers_the_truth():
    def rates(random):
        scores = clustered(random)
        return [statistics.rate(scores > threshold, SUBJECTS) for threshold in (0, 0.3)]

    assert 0.93 <= coverage(lambda r: statistics.difference(*rates(r)), stats.norm.cdf(0.3) - 0.5) <= 0.995
    a, b = rates(np.random.default_rng(0))
    paired, apart = statistics.difference(a, b), statistics.difference(a, Estimate(**b.model_dump()))
    assert paired.high - paired.low < 0.6 * (apart.high - apart.low)


def test_correlation_is_pearsons():
    x, y = np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.6], [0.6, 1]], 200).T
    found, expected = statistics.correlation(x, y), stats.pearsonr(x, y)
    assert found.value == pytest.approx(expected.statistic)
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval()), abs=0.04)
