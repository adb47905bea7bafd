"""Batches of token rows of similar length."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import torch
from torch import Tensor

from leakgauge.runtime import distributed

R = TypeVar("R")

_NO_TOKEN = 2**31


def by_length(lengths: Sequence[int], budget: int, pad: bool = True) -> list[list[int]]:
    """Indices in batches, longest first, each within `budget` once padded. An oversized row goes alone."""
    batches: list[list[int]] = []
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        width = lengths[batches[-1][0]] if batches else 0
        if batches and (len(batches[-1]) + 1) * width <= budget and (pad or lengths[index] == width):
            batches[-1].append(index)
        else:
            batches.append([index])
    return batches


def map_batches(
    function: Callable[[list[int]], Sequence[R]],
    lengths: Sequence[int],
    budget: int,
    label: str,
    pad: bool = True,
) -> list[R]:
    """Call `function` on each batch of indices, across the processes. Results are in index order."""
    batches = by_length(lengths, budget, pad)
    results: dict[int, R] = {}
    for batch, values in zip(batches, distributed.spread(function, batches, label), strict=True):
        results.update(zip(batch, values, strict=True))
    return [results[index] for index in range(len(lengths))]


def padded(rows: Sequence[Sequence[int]], device: torch.device, side: str = "right") -> tuple[Tensor, Tensor]:
    """Token ids and a mask of the real ones. The mask comes from lengths, so a true EOS is never hidden."""
    tensors = [torch.tensor(row, dtype=torch.long) for row in rows]
    ids = torch.nn.utils.rnn.pad_sequence(tensors, True, _NO_TOKEN, side).to(device)
    return ids.where(real := ids != _NO_TOKEN, 0), real
