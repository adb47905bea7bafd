"""What scoring a text gives."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakgauge.data.records import Span, covered


@dataclass(frozen=True)
class Score:
    """A text's summed negative log-likelihood, over all its predicted tokens."""

    loss: float
    tokens: int

    @property
    def mean(self) -> float:
        """The logarithm of the perplexity."""
        return self.loss / max(self.tokens, 1)


@dataclass(frozen=True)
class Reading:
    """Each predicted token of a record. scoring.py defines the first three lists, and Tokens the others."""

    losses: list[float]
    standardised: list[float]
    likeliest: list[bool]
    replies: list[bool]
    starts: list[int]
    ends: list[int]

    def within(self, start: int, end: int) -> np.ndarray:
        """The indices of the tokens that spell any of these characters."""
        tokens, starts, ends = self._in_order
        return tokens[ends.searchsorted(start, "right") : starts.searchsorted(end)]

    @cached_property
    def _in_order(self) -> np.ndarray:
        """A template may put a turn's fields in another order than the record has them."""
        columns = np.array([range(len(self.ends)), self.starts, self.ends], int)
        columns = columns[:, columns[2] > columns[1]]
        return columns[:, columns[2].argsort(kind="stable")]


def touching(text: str, spans: Sequence[Span], starts: Sequence[int], ends: Sequence[int]) -> np.ndarray:
    """For each token, by its offsets, whether it spells any of the spans."""
    before = np.append(0, np.frombuffer(covered(text, spans), np.uint8).cumsum(dtype=int))
    return before[np.array(ends, int)] > before[np.array(starts, int).clip(0)]
