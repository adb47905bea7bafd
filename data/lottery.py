"""Random draws that depend on the seed and on what is drawn, not on the order in which files were read."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np


def tickets(values: Iterable[object], draw: str = "") -> np.ndarray:
    """A 64-bit number for each value. Equal values get equal numbers, and each `draw` deals anew."""
    digests = (blake2b(f"{draw}\0{value}".encode(), digest_size=8).digest() for value in values)
    return np.fromiter((int.from_bytes(digest) for digest in digests), np.uint64)


def winners(numbers: np.ndarray, share: float) -> np.ndarray:
    """A mask of the tickets that are among the lowest `share` of the distinct ones, and at least one."""
    distinct = np.unique(numbers)
    return np.isin(numbers, distinct[: max(1, round(share * len(distinct)))])
