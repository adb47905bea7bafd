"""The privacy plan: a sampler, a source of noise, and the dp-accounting event that the two make together.

Training and accounting both take their numbers from it, and it is stored and loaded whole.
"""

import math
from collections import Counter
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.privacy.samplers import SAMPLERS, AnySampler

if TYPE_CHECKING:
    from dp_accounting import DpEvent

DEFAULT_EPSILON = 8.0
MAX_STEPS = 1_000_000
# A noise schedule falls in this many equal stages, since the accountant's work grows with each.
NOISE_STAGES = 4
# How far one unit may move all the others' gradients through rounding, as a share of what it adds itself.
ROUNDING_ALLOWANCE = 0.02


@dataclass(frozen=True)
class GaussianNoise:
    """Noise of `multiplier` times `clip_norm`, which is the most that one unit can move a batch's sum.

    Both are the first step's. The last stage's multiplier is `decay` times the first's, and with adaptive
    `clipping` the norm follows the `clip_quantile` of the gradients' norms.
    """

    multiplier: float
    clip_norm: float
    decay: float = 1.0
    clipping: str = "fixed"
    clip_quantile: float = 0.5


@dataclass(frozen=True)
class PrivacyPlan:
    """A mechanism of `steps` noisy steps, and the δ at which its ε is stated."""

    sampler: AnySampler
    noise: GaussianNoise
    steps: int
    delta: float

    @classmethod
    def of(
        cls,
        units: int,
        batch_size: int,
        steps: int,
        clip_norm: float,
        noise_multiplier: float,
        delta: float,
        *,
        unit: str = "record",
        records_per_unit: int = 1,
        sampling: str = "poisson",
        noise_decay: float = 1.0,
        clipping: str = "fixed",
        clip_quantile: float = 0.5,
    ) -> "PrivacyPlan":
        """From its figures, by the names that the settings give them."""
        sampler = SAMPLERS[sampling](units, batch_size, unit, records_per_unit)
        noise = GaussianNoise(noise_multiplier, clip_norm, noise_decay, clipping, clip_quantile)
        return cls(sampler, noise, steps, delta)

    @property
    def units(self) -> int:
        return self.sampler.units

    @property
    def batch_size(self) -> int:
        return self.sampler.batch_size

    @property
    def event(self) -> "DpEvent":
        """All the steps. It is made from the sampler and the noise, so it can't disagree with them."""
        import dp_accounting as dp

        stages = [dp.SelfComposedDpEvent(self.sampler.event(sigma), steps) for sigma, steps in self.stages]
        return dp.ComposedDpEvent(stages)

    @property
    def stages(self) -> list[tuple[float, int]]:
        """Each noise multiplier in turn, with the number of steps that have it."""
        starts = [math.ceil(stage * self.steps / NOISE_STAGES) for stage in range(NOISE_STAGES + 1)]
        steps = Counter[float]()
        for start, end in pairwise(starts):
            steps[self.noise_at(start)] += end - start
        return list((+steps).items())

    def noise_at(self, step: int) -> float:
        stage = NOISE_STAGES * step // self.steps
        return self.noise.multiplier * self.noise.decay ** (stage / (NOISE_STAGES - 1))

    def with_noise(self, **changes: Any) -> "PrivacyPlan":
        return replace(self, noise=replace(self.noise, **changes))

    def with_sampler(self, **changes: Any) -> "PrivacyPlan":
        return replace(self, sampler=replace(self.sampler, **changes))


def count_steps(units: int, batch_size: int, epochs: float, setting: str, unit: str = "record") -> int:
    """ceil(epochs × N / B), in exact arithmetic: in floating point, 1.1 × 100 / 10 would round up to 12."""
    if batch_size > units:
        raise LeakgaugeError(
            f"{setting} is {batch_size:,}, but there are only {units:,} training {unit}s. Lower it."
        )
    return math.ceil(Fraction(str(epochs)) * units / batch_size)
