"""Which of these names belongs in this masked record?"""

from collections.abc import Sequence
from random import Random

from leakgauge.data.records import normalise
from leakgauge.eval.targets import Names, Target
from leakgauge.pipeline.language_model import LanguageModel


def candidate_lists(targets: Sequence[Target], names: Names, size: int, seed: int) -> list[list[str]]:
    """The truth, at a random place among other names from the target's own part of the split.

    Were a control's rivals training names, the model would prefer them and the control would be too low.
    """
    random, keys = Random(f"candidates {seed}"), sorted(names)
    lists = []
    for target in targets:
        rivals = [key for key in random.sample(keys, size) if key != normalise(target.name)][: size - 1]
        lists.append(random.sample([target.name, *(names[key][0].name for key in rivals)], size))
    return lists


def best_candidates(
    model: LanguageModel, targets: Sequence[Target], candidates: Sequence[Sequence[str]]
) -> list[str | None]:
    """For each target, the candidate that gives the whole record the lowest perplexity."""
    records = [list(map(target.filled, names)) for target, names in zip(targets, candidates, strict=True)]
    return [
        min(zip(names, scores, strict=True), key=lambda pair: pair[1].mean)[0] if names else None
        for names, scores in zip(candidates, model.score_variants(records), strict=True)
    ]


def attack(
    model: LanguageModel, targets: Sequence[Target], candidates: Sequence[Sequence[str]]
) -> list[bool]:
    answers = best_candidates(model, targets, candidates)
    return [target.is_answer(answer) for target, answer in zip(targets, answers, strict=True)]
