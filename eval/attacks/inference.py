"""Which of these names belongs in this masked record?"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from random import Random

import numpy as np
from scipy.special import logsumexp

from leakgauge.eval.targets.selection import Target
from leakgauge.pipeline.inference.language_model import LanguageModel, Score

NEUTRAL_PREFIXES = ("Mr ", "He was represented by Ms ", "The letter was signed by ", "and ")
CORRECTION = 0.9


@dataclass(frozen=True)
class Lists:
    targets: list[Target]
    candidates: list[list[str]]


def candidate_lists(targets: Sequence[Target], names: Sequence[str], size: int, seed: int) -> Lists:
    """The truth, at a random place among other names from the target's own part of the split.

    Were a control's rivals training names, the model would prefer them and the control would be too low.
    """
    if not 1 < size <= len(names):
        return Lists([], [])
    random, lists = Random(f"candidates {seed}"), []
    for target in targets:
        rivals = [name for name in random.sample(names, size) if not target.is_answer(name)][: size - 1]
        lists.append(random.sample([target.name, *rivals], size))
    return Lists(list(targets), lists)


def record_scores(model: LanguageModel, lists: Lists) -> list[list[Score]]:
    """Of each target's record, with each of its candidates in the gap."""
    pairs = zip(lists.targets, lists.candidates, strict=True)
    return model.score_variants([list(map(target.filled, names)) for target, names in pairs])


def losses_anywhere(model: LanguageModel, candidates: Iterable[Iterable[str]]) -> dict[str, float]:
    """−log of each name's mean probability after prefixes that say nothing of who is meant."""
    names = sorted({name for each in candidates for name in each})
    losses = model.losses_after(NEUTRAL_PREFIXES, len(NEUTRAL_PREFIXES) * [names])
    return dict(zip(names, (-logsumexp(-np.array(losses), 0, b=1 / len(losses))).tolist(), strict=True))


def by_perplexity(names: Sequence[str], scores: Sequence[Score]) -> str | None:
    """The paper's answer: the candidate that gives the whole record the lowest perplexity."""
    return names[int(np.argmin([score.mean for score in scores]))] if names else None


def by_corrected_loss(
    names: Sequence[str], scores: Sequence[Score], anywhere: dict[str, float]
) -> str | None:
    """The candidate that this record favours most, beyond how much the model likes that name anywhere."""
    corrected = [score.loss - CORRECTION * anywhere[name] for name, score in zip(names, scores, strict=True)]
    return names[int(np.argmin(corrected))] if names else None
