"""Lower bounds on ε from an adversary's errors, each at 95% confidence. They work on plain arrays."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import optimize, stats

from leakgauge.eval.metrics.results import OneRun
from leakgauge.eval.metrics.statistics import TAIL, upper_limit

THRESHOLDS = 100
# Fixed beforehand: the one-run audit guesses "in" for this share of the canaries, and "out" for as many.
GUESSED_SHARE = 0.25


@dataclass(frozen=True)
class Errors:
    """Of `outs` trials without the record, and `ins` with it."""

    false_positives: Any
    outs: int
    false_negatives: Any
    ins: int

    def upper_rates(self) -> tuple[Any, Any]:
        return upper_limit(self.false_positives, self.outs), upper_limit(self.false_negatives, self.ins)

    def epsilon(self, delta: float) -> Any:
        """(ε, δ)-DP requires FP + e^ε FN ≥ 1 − δ, and the same with the two swapped. It assumes no shape."""
        fp, fn = self.upper_rates()
        return np.log(np.maximum(np.maximum((1 - delta - fp) / fn, (1 - delta - fn) / fp), 1))

    def mu(self) -> Any:
        """The distance between two unit Gaussians that these errors need (Nasr et al. 2023)."""
        fp, fn = self.upper_rates()
        return np.maximum(stats.norm.isf(fp) - stats.norm.ppf(fn), 0)

    def perfect(self) -> "Errors":
        return Errors(0, self.outs, 0, self.ins)


def distinguish(scores: np.ndarray, included: np.ndarray, merit: Callable[[Errors], Any]) -> Errors:
    """Choose a column of `scores` and a threshold on the first half of the trials, by the `merit` of their
    errors. Return the errors on the second half."""
    half = len(included) // 2
    shares = np.geomspace(1 / half, 0.5, THRESHOLDS)

    def best(column: int) -> tuple[float, int, float]:
        tried = scores[:half, column]
        thresholds = np.quantile(tried, np.append(shares, 1 - shares))
        merits = merit(_errors(tried, included[:half], thresholds))
        return merits.max(), column, thresholds[merits.argmax()]

    _, column, threshold = max(map(best, range(scores.shape[1])))
    return _errors(scores[half:, column], included[half:], threshold)


def one_run(included: ArrayLike, scores: ArrayLike, delta: float) -> OneRun:
    ranked = np.asarray(included)[np.argsort(scores, kind="stable")]
    canaries, side = len(ranked), int(GUESSED_SHARE * len(ranked))
    right = int(ranked[-side:].sum() + (~ranked[:side]).sum())
    return OneRun(
        epsilon_lower=one_run_epsilon(canaries, 2 * side, right, delta),
        ceiling=one_run_epsilon(canaries, 2 * side, 2 * side, delta),
        delta=delta,
        canaries=canaries,
        guesses=2 * side,
        right=right,
    )


def one_run_epsilon(canaries: int, guesses: int, right: int, delta: float) -> float:
    """The largest ε under which so many right guesses have a chance below 5% (Steinke et al. 2023)."""

    def surplus(epsilon: float) -> float:
        fewer = np.arange(right + 1)
        tails = stats.binom.sf(right - fewer - 1, guesses, 1 / (1 + np.exp(-epsilon)))
        slope = np.max((tails[1:] - tails[0]) / fewer[1:], initial=0)
        return tails[0] + 2 * canaries * delta * slope - 2 * TAIL

    return optimize.brentq(surplus, 0, 30, xtol=1e-6) if surplus(0) < 0 else 0.0


def _errors(scores: np.ndarray, included: np.ndarray, thresholds: Any) -> Errors:
    """A score above the threshold is a guess of "in"."""
    outs, ins = np.sort(scores[~included]), np.sort(scores[included])
    passed, missed = (side.searchsorted(thresholds, "right") for side in (outs, ins))
    return Errors(len(outs) - passed, len(outs), missed, len(ins))
