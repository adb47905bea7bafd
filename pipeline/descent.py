"""One step of training, from drawing a batch to the update. The loop and the audit share it."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from leakgauge.pipeline.gradient import BatchGradient
from leakgauge.pipeline.mechanism import Mechanism
from leakgauge.pipeline.networks import Network, set_dropout, trainable
from leakgauge.pipeline.plan import PrivacyPlan
from leakgauge.pipeline.steps.choice import choose_step
from leakgauge.pipeline.steps.interface import Step
from leakgauge.pipeline.tokens import Unit
from leakgauge.runtime import team
from leakgauge.runtime.hardware import Hardware

Subjects = Sequence[Sequence[int]]
"""The rows of each subject's records."""


@dataclass(frozen=True)
class Shuffled:
    """Ordinary batches: each epoch is a new permutation of the units."""

    units: int
    batch_size: int
    steps: int


@dataclass(frozen=True)
class Recipe:
    """AdamW, with a learning rate that falls linearly to zero. `seed` never touches DP's draws."""

    schedule: PrivacyPlan | Shuffled
    learning_rate: float
    dropout: float = 0.0
    seed: int = 0

    @property
    def plan(self) -> PrivacyPlan | None:
        return self.schedule if isinstance(self.schedule, PrivacyPlan) else None

    def identity(self) -> dict[str, Any]:
        """What tells one training from another. Stored models are known by it, so it must never change.

        A field that is added later joins it only where it differs from its default.
        """
        schedule: dict[str, Any] = {
            "units": self.schedule.units,
            "batch_size": self.schedule.batch_size,
            "steps": self.schedule.steps,
        }
        if plan := self.plan:
            schedule |= {
                "clip_norm": plan.clip_norm,
                "noise_multiplier": plan.noise_multiplier,
                "delta": plan.delta,
                "unit": plan.unit,
                "records_per_unit": plan.records_per_unit,
                "clipping": plan.clipping,
                "clip_quantile": plan.clip_quantile,
                "noise_decay": plan.noise_decay,
            }
        return {
            "schedule": schedule,
            "learning_rate": self.learning_rate,
            "dropout": self.dropout,
            "seed": self.seed,
        }


def prepare(network: Network, recipe: Recipe, hardware: Hardware, fast: bool) -> Step:
    """Make the network ready to train by this recipe."""
    set_dropout(network.to(hardware.device).train(), recipe.dropout)
    return choose_step(network, recipe.plan, hardware, fast)


class Descent:
    def __init__(self, step: Step, recipe: Recipe, test_seed: int | None = None) -> None:
        self.recipe, self.gradient = recipe, BatchGradient(step)
        self.mechanism = Mechanism(recipe.plan, test_seed) if recipe.plan else None
        self.optimiser = torch.optim.AdamW(trainable(step.network).values(), weight_decay=0.01, fused=True)

    def draw(self, step: int, subjects: Subjects | None = None) -> list[list[int]]:
        """For each unit of the batch, the rows of its records. Without `subjects`, a unit is a record."""
        if not self.mechanism:
            return [[row] for row in _shuffled_batch(self.recipe, step)]
        drawn = self.mechanism.draw_batch()
        return [self.mechanism.draw_records(subjects[unit]) if subjects else [unit] for unit in drawn]

    def take(self, step: int, records: Sequence[Unit], drawn: Sequence[Sequence[int]]) -> float:
        """Update the weights, and return the loss. An empty record is a place that nothing fills."""
        units = ([window for row in rows for window in records[row]] for rows in drawn)
        schedule = self.recipe.schedule
        if self.mechanism:
            self.mechanism.step = step
        else:
            torch.manual_seed(hash((self.recipe.seed, step, team.rank())))  # for dropout
        loss = self.gradient.compute(list(filter(None, units)), schedule.batch_size, self.mechanism)
        self.optimiser.param_groups[0]["lr"] = self.recipe.learning_rate * (1 - step / schedule.steps)
        self.optimiser.step()
        return loss / schedule.batch_size


def _shuffled_batch(recipe: Recipe, step: int) -> list[int]:
    units, size = recipe.schedule.units, recipe.schedule.batch_size
    places = (divmod(place, units) for place in range(step * size, (step + 1) * size))
    return [_permutation(units, recipe.seed, epoch)[offset] for epoch, offset in places]


@lru_cache(maxsize=2)
def _permutation(units: int, seed: int, epoch: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).permutation(units).tolist()
