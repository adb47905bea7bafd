"""Consecutive runs of tokens in a packed row, such as its windows or its units."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn

# A bucket takes no group shorter than this share of its first, which bounds its padding.
SHORTEST_SHARE = 0.8


class Groups:
    """Products within a group (attention, Gram matrices) are batched by buckets of near-equal length.

    They are the only place where padding exists. Groups that come longest first make the fewest buckets.
    """

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.count, self.longest = len(lengths), max(lengths)
        self.lengths = torch.tensor(lengths, device=device)
        self.owner, self.position = _real(self.lengths, self.longest).nonzero(as_tuple=True)
        runs: list[list[int]] = []
        for length in lengths:
            if runs and SHORTEST_SHARE * runs[-1][0] <= length <= runs[-1][0]:
                runs[-1].append(length)
            else:
                runs.append([length])
        self._buckets = [_Bucket(run, device) for run in runs]

    def pad(self, values: Tensor) -> Iterator[Tensor]:
        """[tokens, …] to a [groups, width, …] for each bucket in turn, filled with zeros on the right."""
        parts = values.split([bucket.tokens for bucket in self._buckets])
        return (_Rearrange.apply(x, b.pad, b.unpad) for b, x in zip(self._buckets, parts, strict=True))

    def unpad(self, grids: Sequence[Tensor]) -> Tensor:
        pairs = zip(self._buckets, grids, strict=True)
        return torch.cat([_Rearrange.apply(grid, bucket.unpad, bucket.pad) for bucket, grid in pairs])

    def sum(self, values: Tensor) -> Tensor:
        """[tokens, width] to [groups, width]."""
        membership = nn.functional.one_hot(self.owner, self.count).T.to(values.dtype)
        return (membership @ values).float()


class _Bucket:
    def __init__(self, lengths: list[int], device: torch.device) -> None:
        self.tokens, self.shape = sum(lengths), (len(lengths), lengths[0])
        real = _real(torch.tensor(lengths), lengths[0]).flatten()
        self.sources = (real.cumsum(0) - 1).to(device)
        self.slots, self.gaps = (mask.nonzero()[:, 0].to(device) for mask in (real, ~real))

    def pad(self, values: Tensor) -> Tensor:
        if len(self.gaps):
            values = values.index_select(0, self.sources).index_fill_(0, self.gaps, 0)
        return values.unflatten(0, self.shape)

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
