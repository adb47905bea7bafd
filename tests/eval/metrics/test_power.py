"""The sizes of leak that the report and the dry run state, against the verdict's own tests."""

import numpy as np
import pytest
from scipy import stats

from leakgauge.eval.metrics import power, significance
from leakgauge.eval.metrics.trials import Column, Contrast
from leakgauge.eval.metrics.verdict import SHARED_ALPHA


def share_found(test, draw):
    def contrast(seed):
        sides = enumerate(draw(np.random.default_rng(seed)))
        return Contrast(*(Column(list(x), [f"{side} {at}" for at in range(len(x))]) for side, x in sides))

    return np.mean([test(contrast(seed)) <= SHARED_ALPHA / power.USUAL_TESTS for seed in range(200)])


@pytest.mark.parametrize(("trials", "controls", "share"), [(400, 400, 0.2), (100, 60, 0.0), (100, 100, 0.05)])
def test_the_least_excess_is_found_at_least_four_times_in_five(trials, controls, share):
    excess = power.least_excess(trials, controls, share)

    def found(rise):
        sides = (trials, share + rise), (controls, share)
        return share_found(significance.higher_share, lambda r: [1.0 * (r.random(n) < p) for n, p in sides])

    assert found(excess) > 0.73
    assert found(excess / 2) < 0.4


def test_so_is_the_least_auc():
    shift = 2**0.5 * stats.norm.ppf(power.least_auc(150, 100))
    found = share_found(significance.higher_scores, lambda r: (r.normal(shift, 1, 150), r.normal(0, 1, 100)))
    assert 0.73 < found < 0.92
