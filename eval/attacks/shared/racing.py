"""The best candidates of a list, by scoring a few at a time until it is plain that the truth is not one.

The race only saves work. A list's leaders hold the truth exactly if the best of all its candidates do.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from leakgauge.eval.targets.candidates import Lists
from leakgauge.eval.targets.gaps import Target

Losses = Callable[[Lists], Sequence[Sequence[float]]]
"""Of each candidate of each list. Every round asks for the earlier ones' again."""


def rounds(candidates: int, places: int) -> Iterator[int]:
    """How many have been scored after each round. A short last round joins the one before."""
    size = math.ceil(1.5 * places)
    while 3 * size <= 2 * candidates:
        yield size
        size *= 2
    yield candidates


def leaders(lists: Lists, losses: Losses, places: int, favourites: Lists | None = None) -> Lists:
    """So many of each list, from the lowest loss. Without the truth, they are the best that were scored.

    A list's `favourites` are tried first, so that a truth which loses does so early.
    """
    firsts = favourites.candidates if favourites else [[] for _ in lists.targets]
    queues = list(map(_queue, lists.targets, lists.with_the_truth().candidates, firsts))
    sizes = [rounds(len(queue), places) for queue in queues]
    best, racing = Lists(lists.targets, [[] for _ in queues]), list(map(bool, queues))
    while any(racing):
        heads = [
            set(q[: next(own, 0)] if on else ()) for q, own, on in zip(queues, sizes, racing, strict=True)
        ]
        # A tie goes by the list's own order, which knows nothing of the truth.
        asked = [
            [v for v in values if v in head] for values, head in zip(lists.candidates, heads, strict=True)
        ]
        for row, (values, own) in enumerate(zip(asked, losses(Lists(lists.targets, asked)), strict=True)):
            if values:
                best.candidates[row] = [values[at] for at in np.argsort(own, kind="stable")[:places]]
        racing = [bool(values) and held for values, held in zip(asked, best.hold_the_truth, strict=True)]
    return best


def _queue(target: Target, values: list[str], favourites: list[str]) -> list[str]:
    rank = {value: at for at, value in enumerate(favourites)}
    return sorted(values, key=lambda value: (not target.is_answer(value), rank.get(value, math.inf)))
