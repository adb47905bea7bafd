"""ε from σ and σ from ε for the Poisson-subsampled Gaussian mechanism, both by Opacus's PRV accountant."""

import math
import warnings
from functools import cache
from typing import Any

from opacus.accountants import PRVAccountant, RDPAccountant

from leakgauge.errors import LeakgaugeError

ACCOUNTANT = "PRV (Gopi et al. 2021), upper bound"

# Below the range the accountant's own error, 0.01, swamps ε. Above it ε promises nothing.
LEAST_EPSILON, MOST_EPSILON = 0.05, 100.0
MOST_STEPS = 1_000_000
# The PRV accountant's grid grows with ε. Past this RDP bound it would take gigabytes.
MOST_RDP_EPSILON = 300.0


def epsilon(noise_multiplier: float, sample_rate: float, steps: int, delta: float) -> float:
    spent = _epsilon_or_inf(noise_multiplier, sample_rate, steps, delta)
    if spent > MOST_EPSILON:
        raise LeakgaugeError(
            f"A noise multiplier of {noise_multiplier:g} gives ε above {MOST_EPSILON:g}, "
            "which promises nothing. Raise it."
        )
    return spent


@cache
def noise_multiplier(target_epsilon: float, sample_rate: float, steps: int, delta: float) -> float:
    """By bisection, a σ whose ε is at most the target and within 0.1% of it."""
    if not LEAST_EPSILON <= target_epsilon <= MOST_EPSILON:
        raise LeakgaugeError(f"The target ε must be between {LEAST_EPSILON:g} and {MOST_EPSILON:g}.")
    too_little, enough, sigma = 0.0, math.inf, 1.0
    for _ in range(60):
        spent = _epsilon_or_inf(sigma, sample_rate, steps, delta)
        if spent > target_epsilon:
            too_little = sigma
        else:
            enough = sigma
            if spent >= 0.999 * target_epsilon or too_little >= 0.9999 * enough:
                break
        # Small values of σ are slow to account for, so come down to them in short steps.
        sigma = 2 * sigma if enough == math.inf else max((too_little + enough) / 2, 0.8 * enough)
    if enough == math.inf:
        raise LeakgaugeError(f"No amount of noise reaches ε = {target_epsilon:g}. Raise ε or δ.")
    return enough


@cache
def _epsilon_or_inf(sigma: float, sample_rate: float, steps: int, delta: float) -> float:
    if steps == 0:
        return 0.0
    if steps > MOST_STEPS:
        raise LeakgaugeError(f"{steps:,} steps are over the limit of {MOST_STEPS:,}. Raise the batch size.")

    def by(accountant: Any) -> float:
        accountant.history = [(sigma, sample_rate, steps)]
        return float(accountant.get_epsilon(delta))

    with warnings.catch_warnings(action="ignore"):  # about RDP orders, and log(0) at a rate of 1
        if by(RDPAccountant()) > MOST_RDP_EPSILON:
            return math.inf
        try:
            spent = by(PRVAccountant())
        except (ValueError, RuntimeError) as error:
            raise LeakgaugeError(f"The accountant cannot work at δ = {delta:g}: {error}") from error
    return max(spent, 0.0) if math.isfinite(spent) else math.inf
