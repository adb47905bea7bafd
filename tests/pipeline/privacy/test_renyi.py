"""Fixed batches and the search for settings, against dp-accounting's own events and a closed form."""

from collections import Counter
from dataclasses import replace

import dp_accounting as dp
import pytest
from dp_accounting.gaussian_mechanism import get_epsilon_gaussian

from leakgauge.data.records import Record
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.privacy.accounting import _search_curve, composed_epsilon, epsilon, make_plan
from leakgauge.pipeline.privacy.ledger import Ledger, read_entries
from leakgauge.pipeline.privacy.mechanism import Mechanism
from leakgauge.pipeline.privacy.population import Population
from leakgauge.pipeline.privacy.search import Search
from support import changed

DELTA = 1e-5


def by_the_library(event, relation=dp.NeighboringRelation.ADD_OR_REMOVE_ONE):
    return dp.rdp.RdpAccountant(neighboring_relation=relation).compose(event).get_epsilon(DELTA)


def poisson_steps(plan):
    step = dp.PoissonSampledDpEvent(plan.sampler.rate, dp.GaussianDpEvent(plan.noise.multiplier))
    return dp.SelfComposedDpEvent(step, plan.steps)


def test_fixed_batches_are_calibrated_for_twice_the_sensitivity():
    plan = make_plan(2000, 64, 125, target_epsilon=3, delta=DELTA, sampling="fixed")
    step = dp.SampledWithoutReplacementDpEvent(2000, 64, dp.GaussianDpEvent(plan.noise.multiplier / 2))
    expected = by_the_library(dp.SelfComposedDpEvent(step, 125), dp.NeighboringRelation.REPLACE_ONE)
    assert epsilon(plan) == pytest.approx(expected)
    assert 2.99 < expected <= 3


def test_a_full_fixed_batch_is_bounded_as_two_opposite_gradients_need():
    exact = get_epsilon_gaussian(4.0 / 2, DELTA)
    assert (
        exact
        <= epsilon(make_plan(9, 9, 1, noise_multiplier=4.0, delta=DELTA, sampling="fixed"))
        < 1.1 * exact
    )


def test_every_fixed_batch_has_one_size_and_any_set_is_as_likely():
    mechanism = Mechanism(make_plan(4, 2, 1, noise_multiplier=9.0, sampling="fixed"), test_seed=0)
    drawn = Counter(frozenset(mechanism.draw_batch()) for _ in range(3000))
    assert [len(batch) for batch in drawn] == 6 * [2]
    assert all(430 < count < 570 for count in drawn.values())


SMALL, LARGE = (make_plan(1000, size, 1000 // size, target_epsilon=2, delta=DELTA) for size in (50, 500))


def test_a_search_over_one_plan_costs_what_repeat_and_select_does():
    expected = by_the_library(dp.dp_event.RepeatAndSelectDpEvent(poisson_steps(LARGE), 8, float("inf")))
    assert composed_epsilon([Search((LARGE,), 1e6, 8)], DELTA) == pytest.approx(expected, rel=1e-3)
    assert expected > 1.5 * epsilon(LARGE)


def test_a_search_costs_at_least_its_dearest_candidate_and_its_score():
    both = _search_curve(Search((SMALL, LARGE), 1e6, 8))
    assert all((both >= _search_curve(Search((plan,), 1e6, 8))).all() for plan in (SMALL, LARGE))
    score = by_the_library(dp.dp_event.RepeatAndSelectDpEvent(dp.GaussianDpEvent(0.5), 8, float("inf")))
    assert composed_epsilon(
        [Search((make_plan(9, 9, 1, noise_multiplier=99.0),), 0.5, 8)], DELTA
    ) == pytest.approx(score, rel=1e-3)


def test_the_ledger_composes_a_search_and_keeps_replacement_apart(tmp_path):
    ledger, search = (
        Ledger(tmp_path / "ledger.json", Population.of([Record("a note", "a")])),
        Search((LARGE,), 1e6, 8),
    )
    ledger.enter("search", search)
    assert read_entries(ledger.path)["search"].plan == search
    events = [dp.dp_event.RepeatAndSelectDpEvent(poisson_steps(LARGE), 8, float("inf")), poisson_steps(SMALL)]
    [total] = ledger.totals({"training": SMALL})
    assert total.epsilon == pytest.approx(by_the_library(dp.ComposedDpEvent(events)), rel=1e-3)
    fixed = {"training": changed(SMALL, sampling="fixed")}
    assert [total.unit for total in ledger.totals(fixed)] == ["record", "record replaced"]
    with pytest.raises(LeakgaugeError, match=r"one privacy\.sampling"):
        replace(ledger, cap=99).check(fixed)
