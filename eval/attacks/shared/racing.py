"""Scoring a list's candidates a few at a time, until it is plain that the truth will not come first.

The rivals come in random order, so a few of them show about where the truth stands among all. Training and
control targets drop out by the same rule, and only ever as misses.
"""

from collections.abc import Callable, Iterator, Sequence

from leakgauge.eval.targets.candidates import Lists

FIRST_ROUND, GROWTH = 6, 3
# The truth has lost once so many rivals are ahead of it.
LOST_TO = 3


def rounds(candidates: int) -> Iterator[int]:
    """How many have been scored after each round. A short last round joins the one before."""
    size = FIRST_ROUND
    while 3 * size <= 2 * candidates:
        yield size
        size *= GROWTH
    yield candidates


def raced[T](
    lists: Lists, measure: Callable[[Lists], Sequence[Sequence[T]]], has_lost: Callable[[T, list[T]], bool]
) -> list[dict[str, T]]:
    """What was measured of each list, in its own order. `has_lost` gets the truth's, and its rivals'."""
    pairs = list(zip(lists.targets, lists.candidates, strict=True))
    queues = [sorted(values, key=target.value.__ne__) for target, values in pairs]
    found: list[dict[str, T]] = [{} for _ in pairs]

    def next_round(queue: list[str], own: dict[str, T]) -> list[str]:
        if own and has_lost(own[queue[0]], [own[rival] for rival in queue[1 : len(own)]]):
            return []
        return queue[len(own) : next((size for size in rounds(len(queue)) if size > len(own)), 0)]

    while any(wanted := list(map(next_round, queues, found))):
        for own, values, measured in zip(found, wanted, measure(Lists(lists.targets, wanted)), strict=True):
            own.update(zip(values, measured, strict=True))
    return [{v: own[v] for v in values if v in own} for (_, values), own in zip(pairs, found, strict=True)]
