"""Samplers: the ways of drawing a batch, each with the event by which one step on such a batch is accounted.

dp-accounting is imported only where an event is made, since the trainer must run on a host that lacks it.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np

if TYPE_CHECKING:
    from dp_accounting import DpEvent


@dataclass(frozen=True)
class Sampler(ABC):
    """It draws `batch_size` of the `units` on average. A `unit` is a record, or a subject."""

    units: int
    batch_size: int
    unit: str = "record"
    records_per_unit: int = 1

    name: ClassVar[str]
    replaces: ClassVar[bool]
    """Whether its guarantee is for a unit that is replaced, and not for one that is added or removed."""

    @property
    def rate(self) -> float:
        return self.batch_size / self.units

    @property
    def neighbours(self) -> str:
        """What two neighbouring data sets differ in. Only guarantees for the same neighbours compose."""
        return f"{self.unit} replaced" if self.replaces else self.unit

    @abstractmethod
    def draw(self, random: np.random.Generator) -> list[int]:
        """The units of one batch."""

    @abstractmethod
    def event(self, noise_multiplier: float) -> "DpEvent":
        """One step: a batch's clipped sum, with Gaussian noise of this many clip norms."""


@dataclass(frozen=True)
class PoissonSampler(Sampler):
    """Each unit joins a batch with the same chance, whatever the others do."""

    kind: Literal["poisson"] = "poisson"
    name, replaces = "Poisson", False

    def draw(self, random: np.random.Generator) -> list[int]:
        return np.flatnonzero(random.random(self.units) < self.rate).tolist()

    def event(self, noise_multiplier: float) -> "DpEvent":
        import dp_accounting as dp

        return dp.PoissonSampledDpEvent(self.rate, dp.GaussianDpEvent(noise_multiplier))


@dataclass(frozen=True)
class FixedSizeSampler(Sampler):
    """Every batch has just `batch_size` units, and any such set is as likely."""

    kind: Literal["fixed"] = "fixed"
    name, replaces = "fixed", True

    def draw(self, random: np.random.Generator) -> list[int]:
        return random.choice(self.units, self.batch_size, replace=False).tolist()

    def event(self, noise_multiplier: float) -> "DpEvent":
        """To replace a unit is to take one clipped gradient away and add another: twice the sensitivity."""
        import dp_accounting as dp

        noise = dp.GaussianDpEvent(noise_multiplier / 2)
        return dp.SampledWithoutReplacementDpEvent(self.units, self.batch_size, noise)


AnySampler = PoissonSampler | FixedSizeSampler
SAMPLERS: dict[str, type[AnySampler]] = {"poisson": PoissonSampler, "fixed": FixedSizeSampler}
