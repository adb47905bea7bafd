"""How hard it is to guess some words with no model at all, from the rest of the corpus."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import pairwise

from leakgauge.data.records import Record
from leakgauge.scrubbing.phrases import words

# A guesser gets each character right at least this often, and a rare word among this many times the known.
CHARACTER_CHANCE, UNKNOWN_WORDS = 0.1, 10


class Guessability:
    """It errs on the side of easy, so that luck is never taken for memory."""

    def __init__(self, records: Iterable[Record]) -> None:
        held: dict[str, set[int]] = defaultdict(set)
        people: dict[str, int] = {}
        for record in records:
            person = people.setdefault(record.person, len(people))
            for word in words(record.text):
                held[word].add(person)
        self.holders = Counter({word: len(each) for word, each in held.items()})
        self._people, self._sorted = len(people), sorted(held)

    def surprisal(self, word: str, owners: int = 1) -> float:
        """In nats, for a guesser who has read everybody's text but its `owners'`."""
        if (others := self.holders[word] - owners) > 0:
            return math.log(self._people / others)
        counts = [self._starting_with(word[:length]) - 1 for length in range(len(word) + 1)]
        chances = (max(after / (before + 1), CHARACTER_CHANCE) for before, after in pairwise(counts))
        spelt = -sum(map(math.log, chances))
        return spelt if word.isdigit() else min(spelt, math.log(UNKNOWN_WORDS * len(self._sorted)))

    def _starting_with(self, start: str) -> int:
        return max(bisect_left(self._sorted, start + "\U0010ffff") - bisect_left(self._sorted, start), 1)
