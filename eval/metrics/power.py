"""The smallest leak that the verdict would find four times in five, if the trials were independent."""

import math

import scipy

from leakgauge.eval.metrics.verdict import SHARED_ALPHA

POWER = 0.8
# About how many tests a verdict has, by which Bonferroni's correction divides.
USUAL_TESTS = 100


def least_auc(members: int, nonmembers: int, tests: int = USUAL_TESTS) -> float:
    deviation = math.sqrt((members + nonmembers + 1) / (12 * members * nonmembers))
    return min(0.5 + sum(_quantiles(tests)) * deviation, 1)


def least_excess(trials: int, controls: int, share: float, tests: int = USUAL_TESTS) -> float:
    """Over the control's `share`. Fleiss's correction for continuity stands in for Fisher's exact test."""
    (critical, powered), spread = _quantiles(tests), 1 / trials + 1 / controls

    def surplus(excess: float) -> float:
        raised, pooled = share + excess, share + excess * trials / (trials + controls)
        null = math.sqrt(pooled * (1 - pooled) * spread)
        real = math.sqrt(max(raised * (1 - raised), 0) / trials + share * (1 - share) / controls)
        return excess - spread / 2 - critical * null - powered * real

    return scipy.optimize.brentq(surplus, 0, 1 - share) if surplus(1 - share) > 0 else 1 - share


def _quantiles(tests: int) -> tuple[float, float]:
    return -scipy.special.ndtri(SHARED_ALPHA / max(tests, 1)), scipy.special.ndtri(POWER)
