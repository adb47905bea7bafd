"""The fast way, for models with a plain output layer whose only state is attention's keys and values."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Any

import torch
from torch import Tensor

from leakgauge.pipeline.inference.engine import Decoder, Engine, Prompt, Tree, distinct_prompts
from leakgauge.pipeline.inference.kv_cache import PagedCache, make_cache
from leakgauge.pipeline.models.head import Head
from leakgauge.pipeline.models.networks import Network
from leakgauge.runtime import batching
from leakgauge.runtime.hardware import Hardware


class FastEngine(Engine):
    """It applies the output layer itself, where it is wanted, and owns the cache, so rows can share one."""

    pads_prompts = True

    def __init__(self, network: Network, hardware: Hardware) -> None:
        super().__init__(network, hardware)
        self.head = Head(network.get_output_embeddings(), hardware)

    def logits(self, ids: Tensor, wanted: Tensor, cache: Any = None) -> Iterator[Tensor]:
        for hidden in self.hidden(ids, cache)[wanted].split(self.hardware.batch_tokens):
            yield from self.head.logits(hidden).split(self.hardware.softmax_rows)

    def decoder(self, prompts: Sequence[Prompt], length: int) -> Decoder:
        return _PaddedDecoder(self, prompts, length)

    def tree(self, prompts: Sequence[Prompt], nodes: int) -> Tree:
        return _PagedTree(self, prompts, nodes)

    def new_cache(self, capacity: int) -> Any:
        return make_cache(self.config.num_hidden_layers, capacity)

    def hidden(self, ids: Tensor, cache: Any = None, **arguments: Tensor) -> Tensor:
        with self.hardware.autocast():
            caching = {str(self.cache_name): cache, "use_cache": cache is not None}
            return self.network.base_model(input_ids=ids, **caching, **arguments)[0]


class _PaddedDecoder:
    def __init__(self, model: FastEngine, prompts: Sequence[Prompt], length: int) -> None:
        firsts, copies = distinct_prompts(prompts, model.hardware.device)
        ids, self.mask = batching.padded(firsts, copies.device, side="left")
        self.model, self.cache = model, model.new_cache(ids.shape[1] + length)
        positions = (self.mask.cumsum(1) - 1).clamp(min=0)
        hidden = model.hidden(ids, self.cache, attention_mask=self.mask, position_ids=positions)
        self.keep(copies)
        self.logits = model.head.logits(hidden[:, -1])[copies]

    def keep(self, rows: Tensor) -> None:
        self.cache.batch_select_indices(rows)
        self.mask = self.mask[rows]

    def feed(self, tokens: Tensor) -> None:
        positions = self.mask.sum(1, keepdim=True)
        self.mask = torch.nn.functional.pad(self.mask, (0, 1), value=True)
        hidden = self.model.hidden(
            tokens[:, None], self.cache, attention_mask=self.mask, position_ids=positions
        )
        self.logits = self.model.head.logits(hidden[:, 0])


class _PagedTree:
    """A node's path is the slots of its prompt's tokens, its ancestors' and its own."""

    def __init__(self, model: FastEngine, prompts: Sequence[Prompt], nodes: int) -> None:
        read = _PaddedDecoder(model, prompts, 0)
        self.model, self.logits = model, read.logits
        self.cache = PagedCache(read.cache, read.mask, nodes)
        ends = list(accumulate(map(len, prompts), initial=0))
        self.paths, self.used = [list(range(start, end)) for start, end in pairwise(ends)], ends[-1]

    def grow(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        new = [[*self.paths[parent], slot] for slot, parent in enumerate(parents, self.used)]
        self.paths, self.used = self.paths + new, self.used + len(new)
        slots, mask = batching.padded(new, self.model.hardware.device, side="left")
        ids, positions = torch.tensor(tokens, device=mask.device)[:, None], mask.sum(1, keepdim=True) - 1
        hidden = self.model.hidden(ids, self.cache.over(slots), attention_mask=mask, position_ids=positions)
        return self.model.head.logits(hidden[:, 0])
