"""The lists of names that an attacker chooses from."""

from collections.abc import Sequence
from dataclasses import dataclass
from random import Random

from leakgauge.eval.targets.selection import Target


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
