"""Random draws by hashing, which depend on the seed and on what is drawn, and never on its order."""

from collections.abc import Iterable
from hashlib import blake2b, sha256

import numpy as np

# How far a draw may be from its planned size, as a share of the smaller side.
TOLERANCE = 0.25


def hash_each(values: Iterable[object], draw: str = "") -> np.ndarray:
    """A 64-bit number for each value. Equal values get equal numbers, and each `draw` deals anew."""
    digests = (blake2b(f"{draw}\0{value}".encode(), digest_size=8).digest() for value in values)
    return np.fromiter((int.from_bytes(digest) for digest in digests), np.uint64)


def digest(values: Iterable[str]) -> str:
    """One hash of all the values, in their order."""
    whole = sha256()
    for value in values:
        whole.update(f"{len(value)} {value}".encode())
    return whole.hexdigest()


def uniform(values: Iterable[object], draw: str) -> np.ndarray:
    """A number from 0 to 1 for each value, which depends on that value and on no other."""
    return hash_each(values, draw) / 2.0**64


def lowest_share(hashes: np.ndarray, share: float) -> np.ndarray:
    """A mask of the hashes that are among the lowest `share` of the distinct ones, and at least one.

    Where a few hashes occur many times, that can be far from `share` of them all. The draw then goes
    through them from the lowest, and takes each that brings it nearer.
    """
    distinct, counts = np.unique(hashes, return_counts=True)
    won, wanted = np.arange(len(distinct)) < max(1, round(share * len(distinct))), share * len(hashes)
    slack = TOLERANCE * min(wanted, len(hashes) - wanted)
    if abs(counts[won].sum() - wanted) > slack:
        room = wanted
        for index, count in enumerate(counts.tolist()):
            won[index] = count <= room + slack and count < 2 * room
            room -= count * won[index]
        won[counts.argmin()] |= not won.any()
    return np.isin(hashes, distinct[won])
