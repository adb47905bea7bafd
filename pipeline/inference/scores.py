"""What scoring a text gives."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Score:
    """A text's summed negative log-likelihood, over its tokens and the stop token."""

    loss: float
    tokens: int

    @property
    def mean(self) -> float:
        """The logarithm of the perplexity."""
        return self.loss / self.tokens


@dataclass(frozen=True)
class Reading:
    """A text token by token, the stop token last. `ends` are character offsets; see Head.statistics."""

    losses: list[float]
    standardised: list[float]
    likeliest: list[bool]
    ends: list[int]

    def within(self, start: int, end: int) -> np.ndarray:
        """A mask of the tokens that spell any of these characters."""
        ends = np.array(self.ends[:-1], int)
        # The bytes of one character may be several tokens, which all end where it does.
        starts = np.minimum(np.append(0, ends)[:-1], ends - 1)
        return np.append((ends > start) & (starts < end), False)
