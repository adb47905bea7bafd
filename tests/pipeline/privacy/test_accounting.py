import math
from functools import reduce

import pytest
from dp_accounting.pld import privacy_loss_distribution
from scipy import optimize, stats

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.privacy import accounting, bounds
from leakgauge.pipeline.privacy.accounting import Phase
from leakgauge.pipeline.privacy.plan import count_steps, make_plan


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
    assert oracle <= accounting.epsilon((Phase(sigma, rate, steps),), 1e-4) <= oracle + 0.03


def test_full_batches_match_the_gaussian_mechanisms_exact_curve():
    mu = math.sqrt(4) / 2.0

    def delta(epsilon):
        return stats.norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * stats.norm.cdf(
            -mu / 2 - epsilon / mu
        )

    exact = optimize.brentq(lambda epsilon: delta(epsilon) - 1e-5, 0, 20)
    assert exact <= accounting.epsilon((Phase(2.0, 1.0, 4),), 1e-5) <= exact + 0.03


def test_the_search_ends_at_a_large_epsilon():
    assert 59.9 <= make_plan(200, 64, 13, target_epsilon=60).epsilon(13) <= 60


def test_epsilon_is_never_negative():
    assert accounting.epsilon((Phase(50.0, 0.01, 1),), 0.05) == 0


def test_steps_are_counted_exactly():
    assert count_steps(100, 10, 1.1, "batch") == 11


@pytest.mark.parametrize("given", [{"noise_multiplier": 0.01}, {"target_epsilon": 1e6}, {"delta": 1.0}])
def test_a_meaningless_budget_is_refused(given):
    with pytest.raises(LeakgaugeError):
        make_plan(1000, 10, 100, **given)


def test_a_noise_schedule_is_accounted_step_by_step():
    plan = make_plan(100, 20, 10, target_epsilon=3, noise_decay=0.5)
    assert plan.noise_at(9) == pytest.approx(plan.noise_at(0) / 2)
    for taken in (4, 10):
        steps = [
            privacy_loss_distribution.from_gaussian_mechanism(
                plan.noise_at(step), sampling_prob=0.2, value_discretization_interval=1e-3
            )
            for step in range(taken)
        ]
        oracle = reduce(lambda a, b: a.compose(b), steps).get_epsilon_for_delta(plan.delta)
        assert oracle <= plan.epsilon(taken) <= oracle + 0.03
    assert 2.99 < plan.epsilon(10) <= 3


def test_the_ceiling_of_full_batches_is_the_gaussian_trade_off():
    fprs = [0.001, 0.01, 0.5, 0.9]
    exact = stats.norm.cdf(stats.norm.ppf(fprs) + 1)
    ceiling = bounds.max_tpr(make_plan(9, 9, 4, noise_multiplier=2.0), 4, fprs)
    assert all(exact <= ceiling)
    assert ceiling == pytest.approx(exact, rel=0.01)


def test_a_group_in_full_batches_is_one_record_under_less_noise():
    alone = accounting.epsilon((Phase(2.0, 1.0, 4),), 1e-5)
    assert bounds.group_epsilon((Phase(6.0, 1.0, 4),), 1e-5, 3) == pytest.approx(alone, abs=0.03)


def test_the_accountants_come_in_their_known_order():
    figures = bounds.overview(make_plan(2000, 64, 125, noise_multiplier=0.8496), 2)
    assert figures["epsilon_rdp"] == pytest.approx(3, abs=0.01)
    assert figures["epsilon"] < figures["epsilon_rdp"] < figures["epsilon_advanced"]
    assert figures["group_epsilon"] > 2 * figures["epsilon"]


def test_advanced_composition_matches_an_example_worked_by_hand():
    """δ / 2 over 10,000 steps at rate 1e-3 leaves each 5e-7, at which σ = 4.365 gives ε = 1."""
    step = math.log(1 + 1e-3 * (math.e - 1))
    expected = math.sqrt(2e4 * math.log(2e5)) * step + 1e4 * step * math.expm1(step)
    assert bounds.advanced_composition((Phase(4.365, 1e-3, 10_000),), 1e-5) == pytest.approx(
        expected, rel=0.01
    )
