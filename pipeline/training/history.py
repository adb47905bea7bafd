"""What a training leaves behind, apart from its weights."""

from dataclasses import dataclass, field


@dataclass
class History:
    """One loss for each step taken, and without DP the control's at each epoch. No ε covers them.

    `clip_norm` is the next step's. The held-out losses are those at the control's best epoch and at the last.
    """

    losses: list[float] = field(default_factory=list)
    validations: list[float] = field(default_factory=list)
    clip_norm: float | None = None
    best_heldout: float | None = None
    last_heldout: float | None = None

    @property
    def steps(self) -> int:
        return len(self.losses)


@dataclass(frozen=True)
class AuditCanaries:
    """For each canary, whether it went in, and how far training lowered its loss."""

    included: list[bool]
    gains: list[float] = field(default_factory=list)
