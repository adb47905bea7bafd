import math

import pytest
from dp_accounting.pld import privacy_loss_distribution
from scipy import optimize, stats

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline import accounting
from leakgauge.pipeline.plan import count_steps, make_plan


@pytest.mark.parametrize(
    ("units", "steps", "target", "by_pld", "by_prv"),
    [
        (118_161, 7386, 8, 0.4030, 0.4032),
        (118_161, 7386, 1, 0.6412, 0.6433),
        (2000, 125, 8, 0.5419, 0.5423),
        (2000, 125, 3, 0.7765, 0.7776),
        (200, 13, 1, 2.6246, 2.6562),
    ],
)
def test_sigma_matches_the_known_answers(units, steps, target, by_pld, by_prv):
    plan = make_plan(units, 64, count_steps(units, 64, 4, "batch"), target_epsilon=target)
    assert (plan.steps, plan.sample_rate, plan.delta) == (steps, 64 / units, 1 / units)
    assert plan.noise_multiplier >= by_pld
    assert plan.noise_multiplier == pytest.approx(by_prv, rel=0.005)
    assert 0.999 * target <= plan.epsilon(steps) <= target


@pytest.mark.parametrize(("sigma", "rate", "steps"), [(0.7, 0.2, 20), (1.5, 0.01, 500)])
def test_epsilon_is_just_above_googles_accountant(sigma, rate, steps):
    step = privacy_loss_distribution.from_gaussian_mechanism(sigma, sampling_prob=rate)
    oracle = step.self_compose(steps).get_epsilon_for_delta(1e-4)
    assert oracle <= accounting.epsilon(sigma, rate, steps, 1e-4) <= oracle + 0.03


def test_full_batches_match_the_gaussian_mechanisms_exact_curve():
    mu = math.sqrt(4) / 2.0

    def delta(epsilon):
        return stats.norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * stats.norm.cdf(
            -mu / 2 - epsilon / mu
        )

    exact = optimize.brentq(lambda epsilon: delta(epsilon) - 1e-5, 0, 20)
    assert exact <= accounting.epsilon(2.0, 1.0, 4, 1e-5) <= exact + 0.03


def test_the_search_ends_at_a_large_epsilon():
    assert 59.9 <= make_plan(200, 64, 13, target_epsilon=60).epsilon(13) <= 60


def test_epsilon_is_never_negative():
    assert accounting.epsilon(50.0, 0.01, 1, 0.05) == 0


def test_steps_are_counted_exactly():
    assert count_steps(100, 10, 1.1, "batch") == 11


@pytest.mark.parametrize("budget", [{"noise_multiplier": 0.01}, {"target_epsilon": 1e6}, {"delta": 1.0}])
def test_a_meaningless_budget_is_refused(budget):
    with pytest.raises(LeakgaugeError):
        make_plan(1000, 10, 100, **budget)
