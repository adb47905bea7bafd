"""What a plan's guarantee comes to: by other accountants, against any attack, and for a group."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

import dp_accounting as dp
import numpy as np
from scipy import stats

from leakgauge.pipeline.privacy import accounting
from leakgauge.pipeline.privacy.guarantee import MAX_EPSILON
from leakgauge.pipeline.privacy.plan import PrivacyPlan

_EPSILONS = np.concatenate([np.arange(0, 2, 0.02), np.arange(2, 20.05, 0.1)])


def overview(plan: PrivacyPlan, group: int) -> dict[str, Any]:
    """`leakgauge budget`. A bound that promises nothing is None."""
    figures = {
        "epsilon": accounting.epsilon(plan),
        "epsilon_rdp": float(accounting.renyi(plan).get_epsilon(plan.delta)),
        "epsilon_advanced": advanced_composition(plan),
        "delta": plan.delta,
        "noise_multiplier": plan.noise.multiplier,
        "steps": plan.steps,
        "sample_rate": plan.sampler.rate,
        "max_tpr_at_1pct_fpr": max_tpr(plan, [0.01])[0],
        "group_size": group,
        "group_epsilon": group_epsilon(plan, group),
    }
    return {name: value if math.isfinite(value) else None for name, value in figures.items()}


def advanced_composition(plan: PrivacyPlan) -> float:
    """Each step's own ε, amplified by sampling, and composed by Dwork, Rothblum and Vadhan's theorem (2010)
    or by plain addition if that is less. Half of δ goes to the steps and half to the theorem."""
    (sigmas, counts), rate = np.array(plan.stages).T, plan.sampler.rate
    unsampled = [dp.get_epsilon_gaussian(sigma, plan.delta / (2 * plan.steps * rate)) for sigma in sigmas]
    with np.errstate(over="ignore"):
        each = np.log1p(rate * np.expm1(unsampled))
        advanced = np.sqrt(2 * np.log(2 / plan.delta) * (counts @ each**2)) + counts @ (each * np.expm1(each))
    return float(min(advanced, counts @ each))


def max_tpr(plan: PrivacyPlan, fprs: Sequence[float]) -> list[float]:
    """The most that any membership attack can reach at each false-positive rate (Kairouz et al. 2015).

    Each point of the curve δ(ε) gives TPR ≤ e^ε FPR + δ, and 1 − FPR ≤ e^ε (1 − TPR) + δ.
    """
    deltas, odds, fpr = _deltas(plan), np.exp(_EPSILONS), np.array(fprs)[:, None]
    return np.minimum(odds * fpr + deltas, 1 - (1 - deltas - fpr) / odds).min(1).clip(0, 1).tolist()


def group_epsilon(plan: PrivacyPlan, size: int) -> float:
    """For `size` units together, at the same δ, under Poisson sampling. A step's sensitivity is the number
    of them that it draws, which is binomial (Ganesh 2024)."""
    if size == 1:
        return accounting.epsilon(plan)
    chances = stats.binom.pmf(range(size + 1), size, plan.sampler.rate)
    drawn = np.flatnonzero(chances)
    # The loss reaches size² / σ², and the work grows with the number of grid points.
    grid = max(accounting.grid(plan.steps), (size / min(plan.stages)[0]) ** 2 / 20_000)
    accountant = dp.pld.PLDAccountant(value_discretization_interval=grid)
    for sigma, steps in plan.stages:
        step = dp.dp_event.MixtureOfGaussiansDpEvent(sigma, drawn.tolist(), chances[drawn].tolist())
        accountant.compose(step, steps)
    together = accountant.get_epsilon(plan.delta)
    return together if together <= MAX_EPSILON else math.inf


@cache
def _deltas(plan: PrivacyPlan) -> np.ndarray:
    return np.array(list(map(accounting.tightest(plan, delta=plan.delta).get_delta, _EPSILONS)))
