"""The one object from which the sampler, the noise and the accountant all take their numbers."""

import math
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import groupby
from typing import Any

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.privacy import accounting, renyi
from leakgauge.pipeline.privacy.accounting import Phase, Phases

DEFAULT_EPSILON = 8.0
MAX_STEPS = 1_000_000
# A noise schedule falls in this many equal stages, since the accountant's work grows with each.
NOISE_STAGES = 4


@dataclass(frozen=True)
class PrivacyPlan:
    """`clip_norm` and `noise_multiplier` are the first step's. The last stage's σ is `noise_decay` of it."""

    units: int
    batch_size: int
    steps: int
    clip_norm: float
    noise_multiplier: float
    delta: float
    unit: str = "record"
    records_per_unit: int = 1
    clipping: str = "fixed"
    clip_quantile: float = 0.5
    noise_decay: float = 1.0
    sampling: str = "poisson"

    @property
    def is_fixed(self) -> bool:
        """Whether every batch has just `batch_size` units. The guarantee is then for one unit replaced."""
        return self.sampling == "fixed"

    @property
    def neighbours(self) -> str:
        """Only guarantees for the same neighbours compose."""
        return f"{self.unit} replaced" if self.is_fixed else self.unit

    @property
    def sample_rate(self) -> float:
        return self.batch_size / self.units

    def noise_at(self, step: int) -> float:
        stage = NOISE_STAGES * step // self.steps
        return self.noise_multiplier * self.noise_decay ** (stage / (NOISE_STAGES - 1))

    def phases(self, steps_taken: int) -> Phases:
        alike = groupby(map(self.noise_at, range(steps_taken)))
        return tuple(Phase(sigma, self.sample_rate, sum(1 for _ in steps)) for sigma, steps in alike)

    def epsilon(self, steps_taken: int) -> float:
        if not self.is_fixed:
            return accounting.epsilon(self.phases(steps_taken), self.delta)
        spent = renyi.epsilon(self.curve(steps_taken), self.delta)
        return spent if spent <= accounting.MAX_EPSILON else math.inf

    def curve(self, steps_taken: int | None = None) -> renyi.Curve:
        phases = self.phases(self.steps if steps_taken is None else steps_taken)
        return renyi.of_steps(phases, self.units if self.is_fixed else None)


def count_steps(units: int, batch_size: int, epochs: float, setting: str, unit: str = "record") -> int:
    """ceil(epochs × N / B), in exact arithmetic: in floating point, 1.1 × 100 / 10 would round up to 12."""
    if batch_size > units:
        raise LeakgaugeError(
            f"{setting} is {batch_size:,}, but there are only {units:,} training {unit}s. Lower it."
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
    **options: Any,
) -> PrivacyPlan:
    """A plan whose ε is known to be computable. Without σ, it is calibrated to the target."""
    delta = 1 / units if delta is None else delta
    if not 0 < delta < 1:
        raise LeakgaugeError(f"δ is {delta:g}, and must lie between 0 and 1. By default it is 1 / N.")
    if steps > MAX_STEPS:
        raise LeakgaugeError(f"{steps:,} steps are over the limit of {MAX_STEPS:,}. Raise the batch size.")
    draft = PrivacyPlan(units, batch_size, steps, clip_norm, 1.0, delta, **options)
    if noise_multiplier is None:
        target = DEFAULT_EPSILON if target_epsilon is None else target_epsilon
        noise_multiplier = accounting.noise_multiplier(
            target, lambda sigma: replace(draft, noise_multiplier=sigma).epsilon(steps)
        )
    plan = replace(draft, noise_multiplier=noise_multiplier)
    if plan.epsilon(steps) == math.inf:
        raise LeakgaugeError(
            f"A noise multiplier of {noise_multiplier:g} gives ε above {accounting.MAX_EPSILON:g}, "
            "which promises nothing. Raise it."
        )
    return plan
