"""How one model is trained: its batches, its learning rate and its dropout."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from leakgauge.pipeline.privacy.plan import PrivacyPlan


@dataclass(frozen=True)
class Shuffled:
    """Ordinary batches: each epoch is a new permutation of the units."""

    units: int
    batch_size: int
    steps: int


class Lora(NamedTuple):
    rank: int
    alpha: float


@dataclass(frozen=True)
class Recipe:
    """AdamW, with a learning rate that falls linearly to zero. `seed` never touches DP's draws."""

    schedule: PrivacyPlan | Shuffled
    learning_rate: float
    dropout: float = 0.0
    seed: int = 0
    momentum: float = 0.9
    lora: Lora | None = None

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
            } | ({"sampling": plan.sampling} if plan.is_fixed else {})
        return {
            "schedule": schedule,
            "learning_rate": self.learning_rate,
            "dropout": self.dropout,
            "seed": self.seed,
        } | ({} if self.momentum == Recipe.momentum else {"momentum": self.momentum})
