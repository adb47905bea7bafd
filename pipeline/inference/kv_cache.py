"""Attention caches that are allocated once. The usual one copies all that it holds for each new token."""

from typing import Any

import torch
from torch import Tensor
from transformers.cache_utils import Cache, DynamicLayer


def make_cache(layers: int, capacity: int) -> Any:
    return Cache(layers=[_Layer(capacity) for _ in range(layers)])


class _Layer(DynamicLayer):
    keys: Tensor
    values: Tensor

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, Tensor]:
        start = self.get_seq_length()
        if not self.is_initialized:
            self.lazy_initialization(keys, values)
            self._allocate(keys, values)
        self._write(start, keys, values)
        return self.keys, self.values

    def batch_select_indices(self, indices: Tensor) -> None:
        """Keep these rows, repeats included."""
        if self.is_initialized:
            keys, values = self.keys[indices], self.values[indices]
            self._allocate(keys, values)
            self._write(0, keys, values)

    def _allocate(self, keys: Tensor, values: Tensor) -> None:
        self.stores = [x.new_empty(*x.shape[:2], self.capacity, x.shape[3]) for x in (keys, values)]

    def _write(self, start: int, keys: Tensor, values: Tensor) -> None:
        end = start + keys.shape[2]
        for store, new in zip(self.stores, (keys, values), strict=True):
            store[:, :, start:end] = new
        self.keys, self.values = (store[:, :, :end] for store in self.stores)


class PagedCache:
    """Each token's keys and values in a slot of its own, so that any number of rows can share them."""

    def __init__(self, cache: Any, real: Tensor, room: int) -> None:
        """The first slots hold the `real` tokens of `cache`, row after row."""
        self.stores = [
            [
                torch.cat([(x := part.transpose(1, 2)[real]), x.new_empty(room, *x.shape[1:])])
                for part in (layer.keys, layer.values)
            ]
            if layer.is_initialized
            else []
            for layer in cache.layers
        ]

    def over(self, slots: Tensor) -> Any:
        """A cache for one pass. A row attends to its slots, and its new token goes into the last of them."""
        return Cache(layers=[_Gathered(stores, slots) for stores in self.stores])


class _Gathered(DynamicLayer):
    def __init__(self, stores: list[Tensor], slots: Tensor) -> None:
        super().__init__()
        self.stores, self.slots = stores, slots

    def get_seq_length(self) -> int:
        return self.slots.shape[1] - 1

    def update(self, keys: Tensor, values: Tensor, *_: Any, **__: Any) -> tuple[Tensor, ...]:
        for store, new in zip(self.stores, (keys, values), strict=True):
            store[self.slots[:, -1]] = new[:, :, 0].to(store.dtype)
        gathered = (store.index_select(0, self.slots.flatten()) for store in self.stores)
        return tuple(x.unflatten(0, self.slots.shape).transpose(1, 2) for x in gathered)
