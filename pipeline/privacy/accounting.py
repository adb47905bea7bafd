"""ε from σ and σ from ε for the Poisson-subsampled Gaussian mechanism, both by Opacus's PRV accountant."""

import math
import warnings
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.privacy.guarantee import MAX_EPSILON

ACCOUNTANT = "PRV (Gopi et al. 2021), upper bound"

# Below this the accountant's own error, 0.01, swamps ε.
MIN_EPSILON = 0.05
# How far the accountant's upper bound may lie above the true ε.
MAX_SLACK = 0.02
# The PRV accountant's grid grows with ε. Past this RDP bound it would take gigabytes.
MAX_RDP_EPSILON, FEW_ORDERS = 300.0, [1.1, 1.3, 1.6, 2, 4, 16]


class Phase(NamedTuple):
    """Steps that are all alike."""

    noise_multiplier: float
    sample_rate: float
    steps: int


Phases = tuple[Phase, ...]


def rdp_epsilon(phases: Phases, delta: float) -> float:
    """By the moments accountant, which is looser."""
    return _by("rdp", phases, delta)


def noise_multiplier(target_epsilon: float, epsilon_at: Callable[[float], float]) -> float:
    """The σ whose ε is at most the target and within 0.1% of it.

    ε is nearly a power of σ, so each guess follows the line through the last two on log scales.
    """
    if not MIN_EPSILON <= target_epsilon <= MAX_EPSILON:
        raise LeakgaugeError(f"The target ε must be between {MIN_EPSILON:g} and {MAX_EPSILON:g}.")
    too_little, enough, sigma = 0.0, math.inf, 1.0
    last, power = None, 1.5
    for _ in range(60):
        spent = epsilon_at(sigma)
        if spent > target_epsilon:
            too_little = sigma
        else:
            enough = sigma
            if spent >= 0.999 * target_epsilon or too_little >= 0.9999 * enough:
                break
        miss = min(max(spent / (0.9995 * target_epsilon), 1e-3), 1e3)
        if last:
            power = max(math.log(miss / last[1]) / math.log(last[0] / sigma), 0.5)
        last = sigma, miss
        # Small values of σ are slow to account for, so come down to them in short steps.
        sigma *= max(miss ** (1 / power), 0.7)
        if not too_little < sigma < enough:
            sigma = (too_little + enough) / 2
    if enough == math.inf:
        raise LeakgaugeError(f"No amount of noise reaches ε = {target_epsilon:g}. Raise ε or δ.")
    return enough


@cache
def epsilon(phases: Phases, delta: float) -> float:
    """Of all the phases together. Where it would promise nothing, it is infinite."""
    if not phases:
        return 0.0
    if _by("rdp", phases, delta, alphas=FEW_ORDERS) > MAX_RDP_EPSILON:
        return math.inf
    try:
        spent = _by("prv", phases, delta)
    except (ValueError, RuntimeError) as error:
        raise LeakgaugeError(f"The accountant cannot work at δ = {delta:g}: {error}") from error
    return max(spent, 0.0) if spent <= MAX_EPSILON else math.inf


def _by(name: str, phases: Phases, delta: float, **options: Any) -> float:
    from opacus.accountants import create_accountant  # it loads torch, which few callers need

    accountant = create_accountant(name)
    accountant.history = list(phases)
    with warnings.catch_warnings(action="ignore"):  # about RDP orders, and log(0) at a rate of 1
        return float(accountant.get_epsilon(delta, **options))
