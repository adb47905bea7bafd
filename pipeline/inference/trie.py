"""Rows of tokens, merged where they begin alike."""

from collections.abc import Iterator, Sequence
from itertools import compress, count
from operator import ne
from typing import NamedTuple

import numpy as np

Row = tuple[int, ...]

ROOT = -1


class Trie(NamedTuple):
    """A parent comes before its children. `paths` holds each row's nodes."""

    parents: list[int]
    tokens: list[int]
    paths: list[np.ndarray]

    @classmethod
    def of(cls, rows: Sequence[Row]) -> "Trie":
        parents, tokens, paths, path = list[int](), list[int](), {}, np.zeros(0, int)
        for index, shared in _in_order(rows):
            new = rows[index][shared:]
            path = paths[index] = np.append(path[:shared], len(tokens) + np.arange(len(new)))
            parents += [ROOT, *path.tolist()][shared:-1]
            tokens += new
        return cls(parents, tokens, [paths[index] for index in range(len(rows))])


def batches(rows: Sequence[Row], nodes: int) -> list[list[int]]:
    """Indices in batches whose tries have at most so many nodes. An oversized row goes alone."""
    found: list[list[int]] = []
    room = 0
    for index, shared in _in_order(rows):
        if not found or len(rows[index]) - shared > max(room, 0):
            found.append([])
            room, shared = nodes, 0
        found[-1].append(index)
        room -= len(rows[index]) - shared
    return found


def shared_start(first: Sequence[int], second: Sequence[int]) -> int:
    return next(compress(count(), map(ne, first, second)), min(len(first), len(second)))


def _in_order(rows: Sequence[Row]) -> Iterator[tuple[int, int]]:
    """Each row's index, and how many tokens it shares with the one before."""
    previous = Row()
    for index in sorted(range(len(rows)), key=rows.__getitem__):
        yield index, shared_start(previous, rows[index])
        previous = rows[index]
