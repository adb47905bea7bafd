"""Rényi accounting, by Google's dp-accounting, for what the PRV accountant can't take: batches of a fixed
size, and a search over trainings."""

import logging
import math
from collections.abc import Iterable
from functools import cache

import numpy as np

from leakgauge.pipeline.privacy.accounting import Phases

ACCOUNTANT = "Rényi DP for sampling without replacement (Wang et al. 2019), upper bound"
ORDERS = np.array([*(1 + tenth / 10 for tenth in range(1, 100)), *range(11, 64), 128, 256])
# To replace a unit is to take one clipped gradient away and to add another.
REPLACEMENT_SENSITIVITY = 2

Curve = np.ndarray
"""The Rényi divergence at each of the orders. Curves add up under composition."""


@cache
def of_steps(phases: Phases, fixed_among: int | None = None) -> Curve:
    """With Poisson sampling, or else with batches of a fixed size from so many units."""
    import dp_accounting as dp

    logging.getLogger("absl").setLevel(logging.ERROR)  # it warns of each order that it leaves out
    relation = dp.NeighboringRelation["REPLACE_ONE" if fixed_among else "ADD_OR_REMOVE_ONE"]
    accountant = dp.rdp.RdpAccountant(ORDERS, relation)
    for sigma, rate, steps in phases:
        if fixed_among:
            noise = dp.GaussianDpEvent(float(sigma) / REPLACEMENT_SENSITIVITY)
            step = dp.SampledWithoutReplacementDpEvent(fixed_among, round(rate * fixed_among), noise)
        else:
            step = dp.PoissonSampledDpEvent(rate, dp.GaussianDpEvent(float(sigma)))
        accountant.compose(step, steps)
    return accountant.rdp


def of_the_best(trial: Curve, mean_trials: float) -> Curve:
    """Of the best among a Poisson number of trials (Papernot and Steinke 2022, theorem 6)."""
    slack = np.array(deltas(trial, np.log1p(1 / (ORDERS - 1))))
    return trial + mean_trials * slack + math.log(mean_trials) / (ORDERS - 1)


def epsilon(curve: Curve, delta: float) -> float:
    from dp_accounting.rdp.rdp_privacy_accountant import compute_epsilon

    return float(compute_epsilon(ORDERS, curve, delta)[0])


def deltas(curve: Curve, epsilons: Iterable[float]) -> list[float]:
    from dp_accounting.rdp.rdp_privacy_accountant import compute_delta

    return [float(compute_delta(ORDERS, curve, each)[0]) for each in epsilons]
