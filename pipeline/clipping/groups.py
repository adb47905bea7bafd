"""Consecutive runs of tokens in a packed row, such as its windows or its units."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate, chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from leakgauge.runtime.hardware import Hardware, to_device

# A padded width keeps this many leading bits: …, 8, 10, 12, 14, 16, 20, … So under a fifth of it is padding.
WIDTH_BITS = 3


def padded_width(length: int) -> int:
    """It depends on the group's own length alone, so that no neighbour changes how the group is rounded."""
    stride = 1 << max(length.bit_length() - WIDTH_BITS, 0)
    return -(-length // stride) * stride


class Groups:
    """Products within a group (attention, Gram matrices) are batched in grids, which alone have padding.

    A CPU pays by the token, and gets a grid for each padded width. A GPU pays by the kernel, and gets one.
    """

    def __init__(self, lengths: Sequence[int], hardware: Hardware) -> None:
        self.lengths, self.hardware = lengths, hardware
        self.starts = np.array([0, *accumulate(lengths)])
        owner = np.repeat(np.arange(len(lengths)), lengths)
        self.owner = to_device(owner, hardware.device)
        self.position = to_device(np.arange(len(owner)) - self.starts[owner], hardware.device)
        self._layouts: dict[tuple[range, bool], Layout] = {}

    def layout(self, groups: range | None = None, share_rows: bool = False) -> "Layout":
        """Of these groups, or all. With `share_rows`, short groups fill a GPU's wide rows together."""
        key = range(len(self.lengths)) if groups is None else groups, share_rows
        if key not in self._layouts:
            self._layouts[key] = Layout(self, self._grids(*key))
        return self._layouts[key]

    def sum(self, values: Tensor) -> Tensor:
        """[tokens, width] to [groups, width], added up in fp32."""
        values = values.float()
        return values.new_zeros(len(self.lengths), values.shape[1]).index_add_(0, self.owner, values)

    def _grids(self, groups: range, share_rows: bool) -> dict[int, list[list[int]]]:
        """For each width, the groups in each row."""
        grids: dict[int, list[list[int]]] = defaultdict(list)
        if not self.hardware.on_gpu:
            for group in groups:
                grids[padded_width(self.lengths[group])].append([group])
            return grids
        width, room = padded_width(max(self.lengths[groups.start : groups.stop])), list[int]()
        for group in groups:
            fitting = (row for row, left in enumerate(room) if left >= self.lengths[group])
            if (row := next(fitting, None) if share_rows else None) is None:
                row = len(room)
                grids[width].append([])
                room.append(width)
            grids[width][row].append(group)
            room[row] -= self.lengths[group]
        return grids


class Layout:
    """Where some groups' tokens lie in their grids. Padding is zeros, on the right."""

    def __init__(self, groups: Groups, grids: dict[int, list[list[int]]]) -> None:
        self._groups, self._device = groups, groups.hardware.device
        self._shapes = [(len(rows), width) for width, rows in grids.items()]
        self._tokens = np.full(sum(rows * width for rows, width in self._shapes), -1)
        starts = accumulate((width for width, rows in grids.items() for _ in rows), initial=0)
        for start, row in zip(starts, chain(*grids.values()), strict=False):
            tokens = np.concatenate([np.arange(*groups.starts[group : group + 2]) for group in row])
            self._tokens[start : start + len(tokens)] = tokens
        self._sources = to_device(self._tokens.clip(0), self._device)
        self._gaps = to_device(np.flatnonzero(self._tokens < 0), self._device)

    def pad(self, values: Tensor) -> list[Tensor]:
        """[tokens, …] of the whole packed row to a [rows, width, …] for each grid."""
        return self._as_grids(_Rearrange.apply(values, self._pad, self._unpad))

    def unpad(self, grids: Sequence[Tensor]) -> Tensor:
        """The layout must be that of all the groups."""
        return _Rearrange.apply(joined([grid.flatten(0, 1) for grid in grids]), self._unpad, self._pad)

    @cached_property
    def owners(self) -> list[Tensor]:
        """The group at each place of each grid. Padding counts as the first group's."""
        return self._as_grids(self._groups.owner[self._sources])

    @cached_property
    def apart(self) -> list[Tensor]:
        """[rows, width, width]: whether two places of a row are different groups'."""
        return [grid[:, :, None] != grid[:, None, :] for grid in self.owners]

    @cached_property
    def _places(self) -> Tensor:
        return to_device(self._tokens.argsort()[len(self._gaps) :], self._device)

    def _as_grids(self, places: Tensor) -> list[Tensor]:
        sizes = [rows * width for rows, width in self._shapes]
        parts = places.split(sizes) if len(sizes) > 1 else [places]
        return [part.unflatten(0, shape) for part, shape in zip(parts, self._shapes, strict=True)]

    def _pad(self, values: Tensor) -> Tensor:
        return values.index_select(0, self._sources).index_fill_(0, self._gaps, 0)

    def _unpad(self, places: Tensor) -> Tensor:
        return places.index_select(0, self._places)


def joined(parts: Sequence[Tensor]) -> Tensor:
    """`cat`, with no copy of a single part."""
    return torch.cat(list(parts)) if len(parts) > 1 else parts[0]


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
