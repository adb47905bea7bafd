"""A guarantee as it is shown to people. It needs no accountant, so that the report can use it."""

import math
from dataclasses import dataclass

MAX_EPSILON = 100.0
"""Above this, ε promises nothing."""


def show_epsilon(epsilon: float | None) -> str:
    """Rounded up, since it is a bound. None is one that promises nothing."""
    return f"above {MAX_EPSILON:g}" if epsilon is None else f"{math.ceil(epsilon * 100) / 100:.2f}"


@dataclass(frozen=True)
class Total:
    """The ledger's DP trainings on some data that protect one kind of unit, composed."""

    unit: str
    trainings: int
    epsilon: float | None
    delta: float
    complete: bool = True
    """Not if the ledger lacks a training that it should hold. It may then lack others too."""

    def __str__(self) -> str:
        lost = "" if self.complete else ", or more: it lacks trainings of this run, so it has lost entries"
        return (
            f"{self.trainings} DP training(s), together ε {show_epsilon(self.epsilon)} at δ {self.delta:.1e} "
            f"for one {self.unit}{lost}"
        )
