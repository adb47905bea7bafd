"""ε from a plan, and a plan's noise from ε, both by Google's dp-accounting."""

import logging
import math
from collections.abc import Sequence
from functools import cache, lru_cache, partial
from typing import Any

import dp_accounting as dp
import numpy as np
from dp_accounting.rdp.rdp_privacy_accountant import compute_delta, compute_epsilon

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.privacy.guarantee import MAX_EPSILON
from leakgauge.pipeline.privacy.plan import DEFAULT_EPSILON, MAX_STEPS, PrivacyPlan
from leakgauge.pipeline.privacy.search import Search, Spending

logging.getLogger("absl").setLevel(logging.ERROR)  # it warns of each Rényi order that it leaves out

PLD = "privacy-loss distribution (Doroshenko et al. 2022), upper bound"
RENYI = "Rényi DP (Mironov 2017; Wang et al. 2019), upper bound"
ORDERS = [*(1 + tenth / 10 for tenth in range(1, 100)), *range(11, 64), 128, 256]
FEW_ORDERS = [1.1, 1.3, 1.6, 2, 3, 4, 8, 16, 32, 64]

MIN_EPSILON = 0.05
# How far the upper bound may lie above the true ε.
MAX_SLACK = 0.02
# A privacy-loss distribution grows with ε, and past this Rényi bound it would take gigabytes.
MAX_RENYI_EPSILON = 300.0
# Below this δ, its Fourier transforms' rounding is no longer small beside δ.
MIN_PLD_DELTA = 1e-11


def make_plan(
    units: int,
    batch_size: int,
    steps: int,
    *,
    target_epsilon: float | None = None,
    noise_multiplier: float | None = None,
    delta: float | None = None,
    clip_norm: float = 1.0,
    **options: Any,
) -> PrivacyPlan:
    """A plan whose ε is known to be finite. Without σ, it is calibrated to the target."""
    delta = 1 / units if delta is None else delta
    draft = PrivacyPlan.of(units, batch_size, steps, clip_norm, noise_multiplier or 1.0, delta, **options)
    target = DEFAULT_EPSILON if target_epsilon is None else target_epsilon
    return calibrated(draft, None if noise_multiplier else target)


@cache
def calibrated(plan: PrivacyPlan, target_epsilon: float | None) -> PrivacyPlan:
    """The plan with the least noise that keeps ε within the target, or without a target as it is."""
    if not 0 < plan.delta < 1:
        raise LeakgaugeError(f"δ is {plan.delta:g}, and must lie between 0 and 1. By default it is 1 / N.")
    if plan.steps > MAX_STEPS:
        raise LeakgaugeError(
            f"{plan.steps:,} steps are over the limit of {MAX_STEPS:,}. Raise the batch size."
        )
    if target_epsilon is not None:
        plan = plan.with_noise(multiplier=_least_noise(plan, target_epsilon))
    if epsilon(plan) == math.inf:
        raise LeakgaugeError(
            f"A noise multiplier of {plan.noise.multiplier:g} gives ε above {MAX_EPSILON:g}, which promises "
            "nothing. Raise it."
        )
    return plan


@cache
def epsilon(*plans: PrivacyPlan, delta: float | None = None) -> float:
    """Of these plans together, by default at the first one's δ. It is infinite where it promises nothing."""
    delta = delta or plans[0].delta
    if not _is_tractable(*plans, delta=delta):
        return math.inf
    spent = tightest(*plans, delta=delta).get_epsilon(delta)
    return float(spent) if spent <= MAX_EPSILON else math.inf


def composed_epsilon(spendings: Sequence[Spending], delta: float) -> float:
    """Of trainings and searches together. With a search among them it is a Rényi bound, which is looser."""
    plans = [each for each in spendings if isinstance(each, PrivacyPlan)]
    if len(plans) == len(spendings):
        return epsilon(*plans, delta=delta)
    curves = [_search_curve(each) if isinstance(each, Search) else renyi(each).rdp for each in spendings]
    spent = float(compute_epsilon(ORDERS, np.sum(curves, axis=0), delta)[0])
    return spent if spent <= MAX_EPSILON else math.inf


def accountant_of(plan: PrivacyPlan) -> str:
    return PLD if _has_pld(plan, delta=plan.delta) else RENYI


@lru_cache(maxsize=8)
def tightest(*plans: PrivacyPlan, delta: float) -> dp.PrivacyAccountant:
    """The best accountant that can take these plans, with all their steps composed."""
    if not _has_pld(*plans, delta=delta):
        return renyi(*plans)
    return _new_pld(*plans).compose(_event(plans))


@cache
def renyi(*plans: PrivacyPlan) -> dp.rdp.RdpAccountant:
    """The Rényi accountant, with all their steps composed. It takes any plan, but its ε is looser."""
    return _new_renyi(plans[0]).compose(_event(plans))


def grid(steps: int) -> float:
    """The spacing of a privacy-loss distribution. Its rounding errs upwards, and adds up over the steps."""
    return min(0.02 / math.sqrt(steps), 1e-3)


def _least_noise(plan: PrivacyPlan, target: float) -> float:
    """A rough Rényi accountant is quick at any σ, so it finds where the tightest one is to look."""
    if not MIN_EPSILON <= target <= MAX_EPSILON:
        raise LeakgaugeError(f"The target ε must be between {MIN_EPSILON:g} and {MAX_EPSILON:g}.")
    if plan.delta >= 1 - (1 - plan.sampler.rate) ** plan.steps:
        raise LeakgaugeError(
            "δ is above the chance that a unit is ever drawn, so it asks for no noise. Lower δ."
        )

    def search(new_accountant: Any, epsilon: float, start: float, least: float) -> float:
        """σ is `start` over the library's parameter, so that it nears the costly small values from above."""

        def event(divisor: float) -> dp.DpEvent:
            tried = plan.with_noise(multiplier=start / divisor)
            return tried.event if _is_tractable(tried, delta=plan.delta) else dp.NonPrivateDpEvent()

        bracket = dp.LowerEndpointAndGuess(least, 1.2)
        return start / dp.calibrate_dp_mechanism(
            new_accountant, event, epsilon, plan.delta, bracket, tol=least / 5000
        )

    exact = partial(_new_pld if _has_pld(plan, delta=plan.delta) else _new_renyi, plan)
    try:
        rough = search(partial(_new_renyi, plan, FEW_ORDERS), max(target, 1.0), 1.0, 1e-4)
        return search(exact, target, rough, min(target, 1.0) / 2)
    except dp.mechanism_calibration.NoBracketIntervalFoundError:
        raise LeakgaugeError(f"No amount of noise reaches ε = {target:g}. Raise ε or δ.") from None


def _search_curve(search: Search) -> np.ndarray:
    """The best trial's Rényi divergence at each order (Papernot and Steinke 2022, theorem 6).

    A unit is trained on or scored, never both, so a trial costs it the greater of the two at most.
    """
    orders = np.array(ORDERS)
    score = orders / (2 * search.score_noise**2)
    trial = np.max([score, *(renyi(plan).rdp for plan in search.candidates)], axis=0)
    slack = np.array([compute_delta(orders, trial, each)[0] for each in np.log1p(1 / (orders - 1))])
    return trial + search.mean_trials * slack + math.log(search.mean_trials) / (orders - 1)


def _is_tractable(*plans: PrivacyPlan, delta: float) -> bool:
    return _new_renyi(plans[0], FEW_ORDERS).compose(_event(plans)).get_epsilon(delta) <= MAX_RENYI_EPSILON


def _event(plans: Sequence[PrivacyPlan]) -> dp.DpEvent:
    return dp.ComposedDpEvent([plan.event for plan in plans])


def _has_pld(*plans: PrivacyPlan, delta: float) -> bool:
    return delta >= MIN_PLD_DELTA and all(_new_pld(plan).supports(plan.event) for plan in plans)


def _new_pld(*plans: PrivacyPlan) -> dp.pld.PLDAccountant:
    return dp.pld.PLDAccountant(_relation(plans[0]), grid(sum(plan.steps for plan in plans)))


def _new_renyi(plan: PrivacyPlan, orders: Sequence[float] = ORDERS) -> dp.rdp.RdpAccountant:
    return dp.rdp.RdpAccountant(orders, _relation(plan))


def _relation(plan: PrivacyPlan) -> dp.NeighboringRelation:
    return dp.NeighboringRelation["REPLACE_ONE" if plan.sampler.replaces else "ADD_OR_REMOVE_ONE"]
