"""What a plan's guarantee comes to: by other accountants, against any attack, and for a group.

The last two need the whole privacy-loss distribution, which Google's dp-accounting gives. Its rounding errs
on the side of more loss.
"""

import math
from collections.abc import Iterable, Sequence
from functools import cache, reduce
from typing import Any

import numpy as np
from dp_accounting import gaussian_mechanism
from dp_accounting.pld import privacy_loss_distribution as pld
from scipy import stats

from leakgauge.pipeline.privacy import accounting, renyi
from leakgauge.pipeline.privacy.accounting import Phases
from leakgauge.pipeline.privacy.plan import PrivacyPlan


def overview(plan: PrivacyPlan, group: int) -> dict[str, Any]:
    """`leakgauge budget`. A bound that promises nothing is None."""
    phases = plan.phases(plan.steps)
    figures = {
        "epsilon": plan.epsilon(plan.steps),
        "epsilon_rdp": accounting.rdp_epsilon(phases, plan.delta),
        "epsilon_advanced": advanced_composition(phases, plan.delta),
        "delta": plan.delta,
        "noise_multiplier": plan.noise_multiplier,
        "steps": plan.steps,
        "sample_rate": plan.sample_rate,
        "max_tpr_at_1pct_fpr": max_tpr(plan, plan.steps, [0.01])[0],
        "group_size": group,
        "group_epsilon": group_epsilon(phases, plan.delta, group),
    }
    return {name: value if math.isfinite(value) else None for name, value in figures.items()}


def advanced_composition(phases: Phases, delta: float) -> float:
    """Each step's own ε, amplified by sampling, and composed by Dwork, Rothblum and Vadhan's theorem (2010)
    or by plain addition if that is less. Half of δ goes to the steps and half to the theorem."""
    counts = np.array([phase.steps for phase in phases])

    def of_one_step(sigma: float, rate: float) -> float:
        unsampled = gaussian_mechanism.get_epsilon_gaussian(sigma, delta / (2 * counts.sum() * rate))
        return float(np.log1p(rate * np.expm1(unsampled)))

    with np.errstate(over="ignore"):
        each = np.array([of_one_step(sigma, rate) for sigma, rate, _ in phases])
        advanced = np.sqrt(2 * np.log(2 / delta) * (counts @ each**2)) + counts @ (each * np.expm1(each))
    return float(min(advanced, counts @ each))


def max_tpr(plan: PrivacyPlan, steps: int, fprs: Sequence[float]) -> list[float]:
    """The most that any membership attack can reach at each false-positive rate (Kairouz et al. 2015).

    Each point of the curve δ(ε) gives TPR ≤ e^ε FPR + δ, and 1 − FPR ≤ e^ε (1 − TPR) + δ.
    """
    epsilons, fpr = np.linspace(0, 20, 1001), np.array(fprs)[:, None]
    deltas, odds = (
        np.asarray(
            renyi.deltas(plan.curve(steps), epsilons)
            if plan.is_fixed
            else _losses(plan.phases(steps)).get_delta_for_epsilon(epsilons)
        ),
        np.exp(epsilons),
    )
    return np.minimum(odds * fpr + deltas, 1 - (1 - deltas - fpr) / odds).min(1).clip(0, 1).tolist()


def group_epsilon(phases: Phases, delta: float, size: int) -> float:
    """For `size` units together, at the same δ. A step's sensitivity is the number of them that it draws,
    which is binomial (Ganesh 2024)."""
    if size == 1:
        return accounting.epsilon(phases, delta)
    drawn, least_sigma = np.arange(size + 1), min(phase.noise_multiplier for phase in phases)

    def step(sigma: float, rate: float) -> Any:
        chances = stats.binom.pmf(drawn, size, rate)
        possible = chances > 0
        # The loss reaches size² / σ², and the work grows with the number of grid points.
        grid = max(_grid(phases), (size / least_sigma) ** 2 / 20_000)
        return pld.from_mixture_gaussian_mechanism(
            sigma, drawn[possible].tolist(), chances[possible].tolist(), value_discretization_interval=grid
        )

    spent = _composed(step(sigma, rate).self_compose(steps) for sigma, rate, steps in phases)
    together = spent.get_epsilon_for_delta(delta)
    return together if together <= accounting.MAX_EPSILON else math.inf


@cache
def _losses(phases: Phases) -> Any:
    return _composed(
        pld.from_gaussian_mechanism(
            sigma, sampling_prob=rate, value_discretization_interval=_grid(phases)
        ).self_compose(steps)
        for sigma, rate, steps in phases
    )


def _grid(phases: Phases) -> float:
    """Rounding adds up over the steps, so more of them want a finer grid."""
    return 0.02 / math.sqrt(sum(phase.steps for phase in phases))


def _composed(distributions: Iterable[Any]) -> Any:
    return reduce(pld.PrivacyLossDistribution.compose, distributions)
