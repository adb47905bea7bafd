"""Consecutive runs of tokens in a packed row, such as its windows or its units."""

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from torch import Tensor

# A padded width keeps this many leading bits: …, 8, 10, 12, 14, 16, 20, … So under a fifth of it is padding.
WIDTH_BITS = 3


def padded_width(length: int) -> int:
    """It depends on the group's own length alone, so that no neighbour changes how the group is rounded."""
    stride = 1 << max(length.bit_length() - WIDTH_BITS, 0)
    return -(-length // stride) * stride


class Groups:
    """Products within a group (attention, Gram matrices) are batched by buckets of equal padded width.

    They are the only place where padding exists. Groups that come longest first make the fewest buckets.
    """

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.count = len(lengths)
        self.lengths = torch.tensor(lengths, device=device)
        self.owner, self.position = _real(self.lengths, max(lengths)).nonzero(as_tuple=True)
        self.buckets = [Bucket(list(run), width, device) for width, run in groupby(lengths, padded_width)]

    def pad(self, values: Tensor) -> Iterator[Tensor]:
        """[tokens, …] to a [groups, width, …] for each bucket in turn, filled with zeros on the right."""
        parts = values.split([bucket.tokens for bucket in self.buckets])
        return (_Rearrange.apply(x, b.pad, b.unpad) for b, x in zip(self.buckets, parts, strict=True))

    def unpad(self, grids: Sequence[Tensor]) -> Tensor:
        pairs = zip(self.buckets, grids, strict=True)
        return torch.cat([_Rearrange.apply(grid, bucket.unpad, bucket.pad) for bucket, grid in pairs])

    def sum(self, values: Tensor) -> Tensor:
        """[tokens, width] to [groups, width], added up in fp32."""
        values = values.float()
        return values.new_zeros(self.count, values.shape[1]).index_add_(0, self.owner, values)


class Bucket:
    def __init__(self, lengths: list[int], width: int, device: torch.device) -> None:
        self.tokens, self.count, self.width = sum(lengths), len(lengths), width
        real = _real(torch.tensor(lengths), width).flatten()
        self.sources = (real.cumsum(0) - 1).to(device)
        self.slots, self.gaps = (mask.nonzero()[:, 0].to(device) for mask in (real, ~real))

    def pad(self, values: Tensor) -> Tensor:
        if len(self.gaps):
            values = values.index_select(0, self.sources).index_fill_(0, self.gaps, 0)
        return values.unflatten(0, (self.count, self.width))

    def unpad(self, grid: Tensor) -> Tensor:
        return grid.flatten(0, 1).index_select(0, self.slots) if len(self.gaps) else grid.flatten(0, 1)


class _Rearrange(torch.autograd.Function):
    """Padding and unpadding are each other's gradient. Autograd's own would be a much slower scatter."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, there: Callable[..., Tensor], back: Callable[..., Tensor]
    ) -> Tensor:
        ctx.back = back
        return there(values)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return ctx.back(gradient), None, None


def _real(lengths: Tensor, width: int) -> Tensor:
    return torch.arange(width, device=lengths.device) < lengths[:, None]
