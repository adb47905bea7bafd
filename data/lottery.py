"""Random draws that depend on the seed and on what is drawn, not on the order in which files were read."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

# How far a draw may be from its planned size, as a share of the smaller side.
TOLERANCE = 0.25


def tickets(values: Iterable[object], draw: str = "") -> np.ndarray:
    """A 64-bit number for each value. Equal values get equal numbers, and each `draw` deals anew."""
    digests = (blake2b(f"{draw}\0{value}".encode(), digest_size=8).digest() for value in values)
    return np.fromiter((int.from_bytes(digest) for digest in digests), np.uint64)


def winners(numbers: np.ndarray, share: float, balanced: bool = True) -> np.ndarray:
    """A mask of the tickets that are among the lowest `share` of the distinct ones, and at least one.

    Where a few tickets are held many times, that can be far from `share` of them all. A `balanced` draw then
    goes through them from the lowest, and takes each that brings it nearer.
    """
    distinct, counts = np.unique(numbers, return_counts=True)
    won, wanted = np.arange(len(distinct)) < max(1, round(share * len(distinct))), share * len(numbers)
    slack = TOLERANCE * min(wanted, len(numbers) - wanted)
    if balanced and abs(counts[won].sum() - wanted) > slack:
        room = wanted
        for index, count in enumerate(counts.tolist()):
            won[index] = count <= room + slack and count < 2 * room
            room -= count * won[index]
        won[counts.argmin()] |= not won.any()
    return np.isin(numbers, distinct[won])
