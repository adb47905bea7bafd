"""A privacy plan at work: the secret draws of its batches, their dropout, and the noise."""

import math
from collections.abc import Sequence

import numpy as np
from torch import Tensor

from leakgauge.pipeline.privacy.noise import add_gaussian
from leakgauge.pipeline.privacy.plan import ROUNDING_ALLOWANCE, PrivacyPlan

# Adaptive clipping: the share of each step's 1 / σ² that its count takes, and how fast the norm follows.
COUNT_SHARE, CLIP_RATE = 0.05, 0.2
CLIP_RANGE = 1e4


class Mechanism:
    """Whoever can replay these draws can undo the guarantee, so they never come from the run's seed.

    Each generator takes 128 bits from the operating system, and nothing stores them. Only tests give
    `test_seed`. `step` and `clip_norm` are those of the step about to be taken.
    """

    def __init__(self, plan: PrivacyPlan, test_seed: int | None = None) -> None:
        self.plan, self.step, self.clip_norm = plan, 0, plan.noise.clip_norm
        self._sampling, self._noise, self._dropout = (
            np.random.default_rng(None if test_seed is None else [test_seed, stream]) for stream in range(3)
        )

    @property
    def unit_norm(self) -> float:
        """What each gradient is clipped to. The rest of the clip norm pays for its effect on the others."""
        return self.clip_norm / (1 + ROUNDING_ALLOWANCE)

    def draw_batch(self) -> list[int]:
        return self.plan.sampler.draw(self._sampling)

    def draw_records(self, rows: Sequence[int]) -> list[int]:
        """A subject's records for one step: all of them, or as many as the plan allows, drawn afresh."""
        return self._sampling.choice(rows, min(len(rows), self.plan.sampler.records_per_unit), False).tolist()

    def draw_secret(self) -> bytes:
        """The key of one step's dropout masks."""
        return self._dropout.bytes(16)

    def next_clip_norm(self, balance: float) -> float:
        """Towards a quantile of the gradients' norms (Andrew et al. 2021).

        `balance` counts ½ for each unit within the norm and −½ for each beyond it, so its sensitivity is ½.
        With its noise and the gradient's, the two together are one Gaussian release at the plan's σ.
        """
        plan = self.plan
        noise = self._noise.normal(0, plan.noise_at(self.step) / (2 * math.sqrt(COUNT_SHARE)))
        within = np.clip((balance + noise) / plan.batch_size + 0.5, -1, 2)
        moved = self.clip_norm * math.exp(CLIP_RATE * (plan.noise.clip_quantile - within))
        return min(max(moved, plan.noise.clip_norm / CLIP_RANGE), plan.noise.clip_norm * CLIP_RANGE)

    def add_noise(self, flat: Tensor) -> None:
        """Add N(0, σ²C²) to each coordinate that is this process's to noise."""
        share = 1 - COUNT_SHARE if self.plan.noise.clipping == "adaptive" else 1
        deviation = self.plan.noise_at(self.step) * self.clip_norm / math.sqrt(share)
        add_gaussian(flat, deviation, self._noise)
