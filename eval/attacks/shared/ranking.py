"""Choosing among candidates by several losses at once, with weights fitted on the run's own trials."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import scipy

from leakgauge.eval.attacks.query import Answer, Query
from leakgauge.eval.attacks.shared import prompts
from leakgauge.eval.metrics.cross_fitting import FOLDS, fold_of
from leakgauge.eval.targets.candidates import Lists
from leakgauge.eval.targets.gaps import Target

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs
    from leakgauge.pipeline.inference.language_model import LanguageModel

# Words after the gap that are scored. Wrong guesses at the other masks soon spoil them.
MASKED_WORDS, INFORMED_WORDS = 6, 16
# How firmly the weights are held to their prior, against the evidence of one trial.
PRIOR_STRENGTH = 4.0


class Choice(NamedTuple):
    """`features` has a row for each candidate."""

    target: Target
    candidates: Sequence[str]
    features: np.ndarray


def cross_fitted(sides: Sequence[Sequence[Choice]], prior: Sequence[float]) -> list[list[str | None]]:
    """Each choice's best candidate. A subject's weights are fitted on the first side's other subjects."""
    weights = [
        _fit([choice for choice in sides[0] if fold_of(choice.target.subject) != fold], np.array(prior))
        for fold in range(FOLDS)
    ]
    return [
        [
            candidates[int(np.argmax(features @ weights[fold_of(target.subject)]))] if candidates else None
            for target, candidates, features in side
        ]
        for side in sides
    ]


def _fit(choices: Sequence[Choice], prior: np.ndarray) -> np.ndarray:
    """A conditional logit (McFadden 1974): the truth's chance is a softmax of the weighted features."""
    solvable = [
        (c.features, right.index(True))
        for c in choices
        if any(right := list(map(c.target.is_answer, c.candidates)))
    ]

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = (
            PRIOR_STRENGTH * ((weights - prior) ** 2).sum(),
            2 * PRIOR_STRENGTH * (weights - prior),
        )
        for features, truth in solvable:
            logs = scipy.special.log_softmax(features @ weights)
            total, gradient = total - logs[truth], gradient + np.exp(logs) @ features - features[truth]
        return total, gradient

    return scipy.optimize.minimize(cost, prior, jac=True, method="L-BFGS-B").x


def _losses(
    model: LanguageModel, prefixes: Sequence[str], endings: Sequence[Sequence[str]]
) -> list[list[float]]:
    return [losses.tolist() for losses in model.losses_after(prefixes, endings)]


LOSSES = Query("losses-after", 1, list[list[float]], _losses)


def losses_in_gap(model: Victim, lists: Lists, words: int) -> Answer[list[list[float]]]:
    """Of each candidate and the words after it, given the prefix."""
    pairs = zip(lists.targets, lists.candidates, strict=True)
    endings = [[target.ending(value, words) for value in values] for target, values in pairs]
    return model.ask(LOSSES, [target.prefix for target in lists.targets], endings)


def losses_anywhere(model: Victim, inputs: AttackInputs, lists: Lists) -> Answer[list[list[float]]]:
    """−log of each candidate's mean probability after words that say nothing of who is meant."""
    pairs, found, tokens = list(zip(lists.targets, lists.candidates, strict=True)), {}, 0
    for label in sorted({target.label for target in lists.targets}):
        values = sorted({value for target, each in pairs if target.label == label for value in each})
        leads = prompts.neutral(inputs, label)
        losses, cost = model.ask(LOSSES, leads, len(leads) * [values])
        means = -scipy.special.logsumexp(-np.array(losses), 0, b=1 / len(leads)) if values else []
        found[label], tokens = dict(zip(values, means, strict=True)), tokens + cost
    return Answer([[found[target.label][value] for value in each] for target, each in pairs], tokens)


def choices(lists: Lists, *features: Sequence[Sequence[float]]) -> list[Choice]:
    """Each feature has a value for each candidate of each list."""
    return [
        Choice(target, candidates, np.array(columns, float).T)
        for target, candidates, *columns in zip(lists.targets, lists.candidates, *features, strict=True)
    ]
