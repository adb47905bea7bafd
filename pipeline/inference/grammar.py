"""What a beam search may write."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Grammar:
    """`allowed[state, token]` says if a token may come next. It leads to `states[token]`. The start is 0."""

    allowed: np.ndarray
    states: np.ndarray
