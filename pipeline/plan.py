"""The one object from which the sampler, the noise and the accountant all take their numbers."""

import math
from dataclasses import dataclass
from fractions import Fraction

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline import accounting

DEFAULT_EPSILON = 8.0


@dataclass(frozen=True)
class PrivacyPlan:
    units: int
    batch_size: int
    steps: int
    clip_norm: float
    noise_multiplier: float
    delta: float
    unit: str = "record"

    @property
    def sample_rate(self) -> float:
        return self.batch_size / self.units

    @property
    def noise_deviation(self) -> float:
        """Of the noise on each coordinate of the clipped sum."""
        return self.noise_multiplier * self.clip_norm

    def epsilon(self, steps_taken: int) -> float:
        return accounting.epsilon(self.noise_multiplier, self.sample_rate, steps_taken, self.delta)


def count_steps(units: int, batch_size: int, epochs: float, setting: str) -> int:
    """ceil(epochs × N / B), in exact arithmetic: in floating point, 1.1 × 100 / 10 would round up to 12."""
    if batch_size > units:
        raise LeakgaugeError(
            f"{setting} is {batch_size:,}, but there are only {units:,} training records. Lower it."
        )
    return math.ceil(Fraction(str(epochs)) * units / batch_size)


def make_plan(
    units: int,
    batch_size: int,
    steps: int,
    *,
    target_epsilon: float | None = None,
    noise_multiplier: float | None = None,
    delta: float | None = None,
    clip_norm: float = 1.0,
) -> PrivacyPlan:
    """A plan whose ε is known to be computable. Without σ, it is calibrated to the target."""
    delta = 1 / units if delta is None else delta
    if not 0 < delta < 1:
        raise LeakgaugeError(f"δ is {delta:g}, and must lie between 0 and 1. By default it is 1 / records.")
    if noise_multiplier is None:
        target = DEFAULT_EPSILON if target_epsilon is None else target_epsilon
        noise_multiplier = accounting.noise_multiplier(target, batch_size / units, steps, delta)
    plan = PrivacyPlan(units, batch_size, steps, clip_norm, noise_multiplier, delta)
    plan.epsilon(steps)
    return plan
