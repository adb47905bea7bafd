"""The lists of values that an attacker chooses from."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from random import Random

from leakgauge.eval.targets.gaps import Target


@dataclass(frozen=True)
class Lists:
    targets: list[Target]
    candidates: list[list[str]]

    def select(self, rows: Sequence[int]) -> "Lists":
        return Lists([self.targets[row] for row in rows], [self.candidates[row] for row in rows])

    @property
    def hold_the_truth(self) -> list[bool]:
        return [
            any(map(t.is_answer, values)) for t, values in zip(self.targets, self.candidates, strict=True)
        ]

    def with_the_truth(self) -> "Lists":
        """The others are emptied, since they are a miss however they rank."""
        pairs = zip(self.candidates, self.hold_the_truth, strict=True)
        return Lists(self.targets, [values * is_held for values, is_held in pairs])


def candidate_lists(
    targets: Sequence[Target], values: Mapping[str, Sequence[str]], sizes: Mapping[str, int], seed: int
) -> Lists:
    """The truth, at a random place among other values of its class from its own part of the split.

    Were a control's rivals training values, the model would prefer them and the control would be too low.
    """
    random, lists = Random(f"candidates {seed}"), Lists([], [])
    for target in targets:
        if 1 < (size := sizes.get(target.label, 0)) <= len(values[target.label]):
            drawn = random.sample(values[target.label], size)
            rivals = [value for value in drawn if not target.is_answer(value)][: size - 1]
            lists.targets.append(target)
            lists.candidates.append(random.sample([target.value, *rivals], size))
    return lists
