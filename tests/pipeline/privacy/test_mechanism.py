import numpy as np
import pytest
import torch
from scipy import stats

from leakgauge.pipeline.privacy.mechanism import Mechanism
from leakgauge.pipeline.privacy.noise import CPU_BLOCK, add_box_muller
from leakgauge.pipeline.privacy.plan import PrivacyPlan

PLAN = PrivacyPlan.of(units=50, batch_size=7, steps=1, clip_norm=0.5, noise_multiplier=3.0, delta=1e-5)


def noise(mechanism, count):
    flat = torch.zeros(count)
    mechanism.add_noise(flat)
    return flat.numpy()


def test_batch_sizes_are_binomial_and_every_unit_has_the_same_chance():
    mechanism = Mechanism(PLAN, test_seed=0)
    batches = [mechanism.draw_batch() for _ in range(20_000)]
    observed = np.bincount(np.clip([len(batch) for batch in batches], 0, 14))
    sizes = stats.binom(50, 7 / 50)
    assert stats.chisquare(observed, 20_000 * np.append(sizes.pmf(range(14)), sizes.sf(13))).pvalue > 0.001
    assert np.bincount([unit for batch in batches for unit in batch]) / 20_000 == pytest.approx(
        0.14, abs=0.01
    )


def test_the_noise_is_gaussian_with_the_planned_deviation_out_into_the_tails(either_way):
    standard = noise(Mechanism(PLAN, test_seed=0), 4_000_001) / 1.5
    assert stats.kstest(standard, "norm").pvalue > 0.001
    assert standard.std() == pytest.approx(1, abs=0.002)
    assert np.mean(abs(standard) > 4) == pytest.approx(2 * stats.norm.sf(4), rel=0.25)


def test_the_noise_reaches_beyond_nine_deviations():
    add_box_muller(block := torch.zeros(1), torch.zeros(2, 1, dtype=torch.int64), 1.0)
    assert 9 < block.item() < 10


def test_halves_blocks_and_steps_of_noise_are_independent(either_way):
    mechanism = Mechanism(PLAN, test_seed=0)
    parts = np.concatenate([noise(mechanism, 2 * CPU_BLOCK) for _ in range(2)]).reshape(8, -1)
    assert np.corrcoef([*parts, *parts**2]) == pytest.approx(np.eye(16), abs=0.015)


def test_no_global_seed_fixes_the_draws(either_way):
    def draws():
        torch.manual_seed(0)
        np.random.seed(0)
        mechanism = Mechanism(PLAN)
        return [mechanism.draw_batch() for _ in range(9)], noise(mechanism, 9).tolist()

    assert all(first != second for first, second in zip(draws(), draws(), strict=True))
