"""An attention cache that is allocated once. The usual one copies all that it holds for each new token."""

from typing import Any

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
