"""The fast engine's attention, and the two caches that it reads: a tree of tokens, and rows.

The model gets its tokens as one packed row, and the cache decides which keys each of them sees.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from leakgauge.pipeline.inference.trie import ROOT
from leakgauge.runtime.hardware import to_device

CACHED_ATTENTION = "leakgauge_cached"

Stores = dict[nn.Module, list[Tensor]]
"""Each layer's keys and values."""


class Pass(Protocol):
    """One forward pass of a cache's new tokens."""

    positions: Tensor

    def extend(self, layer: nn.Module, keys: Tensor, values: Tensor) -> list[Tensor]:
        """Store these, as [tokens, heads, width], and return all to read, as [groups, heads, keys, width]."""

    def mask(self, reach: int | None) -> Tensor:
        """[groups, tokens of a group, keys]: what each token sees, within a sliding window's reach."""


class TreeCache:
    """Each token has a slot and sees its ancestors, so rows that begin alike share their start."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.capacity, self.device = capacity, device
        self.parents: list[int] = []
        self.depths: list[int] = []
        self.stores: Stores = {}

    def add(self, parents: Sequence[int], group: int) -> Pass:
        """Neighbours attend in groups, which gather the keys of their shared ancestors once.

        The pass repeats the last token to fill its last group.
        """
        first = len(self.parents)
        self.parents += parents
        for parent in parents:
            self.depths.append(0 if parent == ROOT else self.depths[parent] + 1)
        nodes = np.arange(first, len(self.parents))
        groups = np.pad(nodes, (0, -len(nodes) % group), "edge").reshape(-1, group)
        return _TreePass(self, slice(first, len(self.parents)), groups)

    def ancestry(self, nodes: Sequence[int]) -> tuple[list[int], list[int]]:
        """All the slots on these nodes' paths, and for each node a bit set of those on its own."""
        sight = {ROOT: 0}
        for node in nodes:
            unseen = []
            while node not in sight:
                unseen.append(node)
                node = self.parents[node]
            for child in reversed(unseen):
                sight[child] = sight[self.parents[child]] | 1 << len(sight) - 1
        return list(sight)[1:], [sight[node] for node in nodes]


class _TreePass:
    def __init__(self, tree: TreeCache, new: slice, groups: np.ndarray) -> None:
        slots, sights = zip(*map(tree.ancestry, groups.tolist()), strict=True)
        size = -(-max(map(len, slots)) // 8)
        bits = bytearray().join(sight.to_bytes(size, "little") for each in sights for sight in each)
        seen = np.unpackbits(np.frombuffer(bits, np.uint8), bitorder="little").view(bool)
        keys, depths = (
            np.array([each + (8 * size - len(each)) * [0] for each in slots]),
            np.array(tree.depths),
        )
        self.tree, self.new, self.slots = tree, new, to_device(keys, tree.device)
        self.positions = to_device(depths[groups.ravel()], tree.device)
        self.mask = _within_reach(
            to_device(seen.reshape(*groups.shape, -1), tree.device),
            self.positions.view(*groups.shape, 1),
            to_device(depths[keys[:, None]], tree.device),
        )

    def extend(self, layer: nn.Module, keys: Tensor, values: Tensor) -> list[Tensor]:
        if layer not in self.tree.stores:
            self.tree.stores[layer] = [x.new_empty(self.tree.capacity, *x.shape[1:]) for x in (keys, values)]
        for store, new in zip(self.tree.stores[layer], (keys, values), strict=True):
            store[self.new] = new[: self.new.stop - self.new.start]
        return [_gathered(store, self.slots) for store in self.tree.stores[layer]]


class RowCache:
    """Rows that each grow by a token at a time, in memory that is allocated once."""

    def __init__(self, tree: TreeCache, paths: Sequence[np.ndarray], length: int) -> None:
        """It starts from these paths of the tree, padded on the left, and has room for `length` more."""
        lengths, self.used = np.array(list(map(len, paths))), max(map(len, paths))
        slots = np.array([np.pad(path, (self.used - len(path), length)) for path in paths])
        self.depths = to_device(np.arange(slots.shape[1]) - (self.used - lengths)[:, None], tree.device)
        self.stores: Stores = {
            layer: [_gathered(store, to_device(slots, tree.device)).contiguous() for store in stores]
            for layer, stores in tree.stores.items()
        }

    def keep(self, rows: Tensor) -> None:
        self.depths = self.depths.index_select(0, rows)
        for stores in self.stores.values():
            stores[:] = [store.index_select(0, rows) for store in stores]

    def add(self) -> Pass:
        self.used += 1
        return _RowPass(self.stores, self.depths[:, None, : self.used])


class _RowPass:
    def __init__(self, stores: Stores, depths: Tensor) -> None:
        self.stores, self.used, self.positions = stores, depths.shape[2], depths[:, 0, -1]
        self.mask = _within_reach(depths >= 0, depths[..., -1:], depths)

    def extend(self, layer: nn.Module, keys: Tensor, values: Tensor) -> list[Tensor]:
        for store, new in zip(self.stores[layer], (keys, values), strict=True):
            store[:, :, self.used - 1] = new
        return [store[:, :, : self.used] for store in self.stores[layer]]


def _gathered(store: Tensor, slots: Tensor) -> Tensor:
    return store.index_select(0, slots.flatten()).unflatten(0, slots.shape).transpose(1, 2)


def _within_reach(seen: Tensor, queries: Tensor, keys: Tensor) -> Callable[..., Tensor]:
    return cache(lambda reach: seen & (queries - keys < reach) if reach else seen)


def _attend(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    cached: Pass,
    reaches: set[int | None],
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    s_aux: Tensor | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """`reaches` collects the sliding windows that were applied. Heads that share keys go as one."""
    if softcap or s_aux is not None:
        raise TypeError("Cached attention has no capped scores and no sinks.")
    reaches.add(sliding_window)
    query, key, value = (x[0].transpose(0, 1).to(value.dtype) for x in (query, key, value))
    keys, values = cached.extend(module, key, value)
    mask, sharing = cached.mask(sliding_window), query.shape[1] // key.shape[1]
    queries = query.reshape(*mask.shape[:2], -1, sharing, query.shape[2]).transpose(1, 2).flatten(2, 3)
    mask = mask.repeat_interleave(sharing, 1) if sharing > 1 else mask
    attended = nn.functional.scaled_dot_product_attention(queries, keys, values, mask[:, None], scale=scaling)
    return attended.unflatten(2, (-1, sharing)).transpose(1, 2).reshape(1, *query.shape[:2], -1), None


AttentionInterface.register(CACHED_ATTENTION, _attend)
