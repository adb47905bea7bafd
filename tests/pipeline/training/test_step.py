"""The subject as the unit, and the options for clipping and noise."""

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from leakgauge.pipeline.clipping.bookkeeping import BookKeeping
from leakgauge.pipeline.privacy.mechanism import Mechanism
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.training.recipe import Recipe
from leakgauge.pipeline.training.step import TrainingStep
from support import CPU, UNITS, changed, per_unit, relative_error, tiny_network, unit_gradient

PLAN = PrivacyPlan.of(units=4, batch_size=4, steps=8, clip_norm=0.1, noise_multiplier=0.0, delta=1e-5)
both_clippers = pytest.mark.parametrize("clipper", [BookKeeping, per_unit])
records = st.lists(st.lists(st.integers(0, 6), min_size=2, max_size=12), min_size=1, max_size=2)


def trainer(clipper=BookKeeping, **changes):
    """The weights stand still, and without noise the gradient is the clipped sum over B."""
    return TrainingStep(
        clipper(tiny_network(), PLAN.noise.clip_norm, CPU), Recipe(changed(PLAN, **changes), 0.0), 0
    )


def summed(trainer, records, subjects=None, step=0):
    trainer.take(step, records, trainer.draw(step, subjects))
    return trainer.gradient.flat * trainer.recipe.schedule.batch_size


@both_clippers
@settings(max_examples=10)
@given(st.lists(records, min_size=2, max_size=6))
def test_adding_a_subject_with_all_their_records_moves_the_sum_by_the_clip_norm(clipper, added):
    others, theirs = [[0, 2], [1], [3]], list(range(4, 4 + len(added)))
    without, with_them = (
        summed(
            trainer(clipper, units=n, batch_size=n, records_per_unit=4), UNITS + added, [*others, theirs][:n]
        )
        for n in (3, 4)
    )
    assert 0.99 < (with_them - without).norm() / (PLAN.noise.clip_norm / 1.02) <= 1 + 1e-4


def test_subjects_are_sampled_whole_and_no_record_is_lost_to_the_cap():
    sampler, subjects = trainer(units=2, batch_size=1, records_per_unit=3), [[0, 1], [2, 3, 4, 5, 6, 7]]
    drawn = [rows for step in range(2000) for rows in sampler.draw(step, subjects)]
    assert {len(set(rows)) for rows in drawn} == {2, 3}
    assert np.bincount(np.concatenate(drawn)) / 2000 == pytest.approx(2 * [0.5] + 6 * [0.25], abs=0.04)


@both_clippers
def test_automatic_clipping_scales_every_gradient_to_just_under_the_norm(clipper):
    gradients = [unit_gradient(tiny_network(), unit) for unit in UNITS]
    expected = sum(100 / 1.02 * gradient / (gradient.norm() + 0.01) for gradient in gradients)
    assert (
        relative_error(summed(trainer(clipper, clipping="automatic", clip_norm=100), UNITS), expected) < 1e-4
    )


@both_clippers
def test_an_adaptive_norm_settles_at_its_quantile(clipper):
    norms = sorted(unit_gradient(tiny_network(), unit).norm() for unit in UNITS)
    tracking = trainer(clipper, clipping="adaptive", clip_quantile=0.25, clip_norm=float(2 * norms[-1]))
    for _ in range(40):
        summed(tracking, UNITS)
    assert 0.95 * norms[0] <= tracking.mechanism.unit_norm <= 1.05 * norms[1] < 2 * norms[-1]


def test_the_counts_noise_and_the_gradients_together_are_worth_the_plans_sigma():
    """Each release adds (sensitivity / deviation)², and the two must add up to 1 / σ²."""
    plan = changed(PLAN, clipping="adaptive", noise_multiplier=2.0, batch_size=1000, units=1000)
    mechanism = Mechanism(plan, 0)
    mechanism.add_noise(noise := torch.zeros(4_000_000))
    counts = [np.log(mechanism.next_clip_norm(0) / plan.noise.clip_norm) / 0.2 * 1000 for _ in range(20_000)]
    worth = (plan.noise.clip_norm / noise.std().item()) ** 2 + (0.5 / np.std(counts)) ** 2
    assert worth == pytest.approx(1 / 4, rel=0.005)


def test_each_step_has_the_noise_that_the_accountant_counts():
    scheduled = trainer(noise_multiplier=2.0, noise_decay=0.25)
    counted = [sigma for sigma, steps in scheduled.recipe.schedule.stages for _ in range(steps)]
    added = [summed(scheduled, 4 * [[]], step=step).std().item() / PLAN.noise.clip_norm for step in range(8)]
    assert added == pytest.approx(counted, rel=0.04)
    assert (counted[0], counted[-1]) == (2, 0.5)
