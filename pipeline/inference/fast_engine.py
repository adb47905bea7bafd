"""The fast way, for models with a plain output layer whose only state is attention's keys and values."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from leakgauge.pipeline.inference import trie
from leakgauge.pipeline.inference.engine import Decoder, Engine, Tree
from leakgauge.pipeline.inference.kv_cache import Pass, RowCache, TreeCache
from leakgauge.pipeline.inference.trie import Row, Trie
from leakgauge.pipeline.models.head import Head
from leakgauge.pipeline.models.networks import Network
from leakgauge.runtime.hardware import Hardware, to_device

# Tokens that attend together: the least of a text's run, and those of a tree's separate branches.
RUN_GROUP, BRANCH_GROUP = 32, 8
PASSES_A_BATCH = 4


class FastEngine(Engine):
    """A state is a last hidden state, so the output layer runs only where it is wanted. No pass has padding,
    and no token that rows share is computed twice. The network must attend by CACHED_ATTENTION."""

    mixes_lengths = True

    def __init__(self, network: Network, hardware: Hardware, head: Head) -> None:
        super().__init__(network, hardware)
        self.head, self.reaches = head, set[int | None]()

    @cached_property
    @torch.inference_mode()
    def cached_token_bytes(self) -> int:
        """As its cache really holds them. Heads may share their keys."""
        cache, *_ = self.cached([(0,)], 0)
        return sum(store.nbytes for stores in cache.stores.values() for store in stores)

    def batches(self, rows: Sequence[Row], cached_tokens: int) -> list[list[int]]:
        return trie.batches(rows, min(PASSES_A_BATCH * self.hardware.batch_tokens, cached_tokens))

    def read(self, rows: Sequence[Row]) -> tuple[Tensor, list[np.ndarray]]:
        _, states, paths = self.cached(rows, 0)
        return states, paths

    def logits(self, states: Tensor, rows: int = 0) -> Iterator[Tensor]:
        return self.head.blocks(states, rows)

    def decoder(self, prompts: Sequence[Row], length: int) -> Decoder:
        """Branches save the most on shared prompts, but the host must see each token to merge them."""
        shared = 2 * len(set(prompts)) <= len(prompts) and np.mean(list(map(len, prompts))) >= length
        return (_Branches if shared and not self.hardware.on_gpu else _Rows)(self, prompts, length)

    def tree(self, prompts: Sequence[Row], nodes: int) -> Tree:
        return _CachedTree(self, prompts, nodes)

    def cached(self, rows: Sequence[Row], room: int) -> tuple[TreeCache, Tensor, list[np.ndarray]]:
        """As `read`, with a cache of the rows that has room for so many more tokens."""
        parents, tokens, paths = Trie.of(rows)
        cache = TreeCache(len(tokens) + room, self.hardware.device)
        return cache, self.grow(cache, parents, tokens, max(RUN_GROUP, max(map(len, rows)) // 8)), paths

    def grow(self, cache: TreeCache, parents: Sequence[int], tokens: Sequence[int], group: int) -> Tensor:
        passes = -(-len(tokens) // self.hardware.batch_tokens)
        size, states = -(-len(tokens) // (passes * group)) * group, []
        for at in range(0, len(tokens), size):
            new = tokens[at : at + size]
            ids = to_device(np.pad(new, (0, -len(new) % group), "edge"), self.hardware.device)
            states.append(self.forward(ids, cache.add(parents[at : at + size], group))[: len(new)])
        return torch.cat(states)

    def forward(self, ids: Tensor, cached: Pass) -> Tensor:
        with self.running():
            return self.network.base_model(
                input_ids=ids[None],
                position_ids=cached.positions[None],
                use_cache=False,
                cached=cached,
                reaches=self.reaches,
            )[0][0]


class _CachedTree:
    def __init__(self, model: FastEngine, prompts: Sequence[Row], nodes: int) -> None:
        self.model = model
        self.cache, states, paths = model.cached(prompts, nodes)
        self.slots = [int(path[-1]) for path in paths]
        self.states = states[to_device(self.slots, states.device)]

    def grow(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        used, slots = len(self.cache.parents), [self.slots[parent] for parent in parents]
        self.slots += range(used, used + len(tokens))
        return self.model.grow(self.cache, slots, tokens, BRANCH_GROUP)


class _Branches:
    """Rows that have drawn the same tokens so far are one node of a tree."""

    def __init__(self, model: FastEngine, prompts: Sequence[Row], length: int) -> None:
        starts = {prompt: node for node, prompt in enumerate(dict.fromkeys(prompts))}
        self.tree, self.count = model.tree(list(starts), len(prompts) * length), len(starts)
        self.nodes = np.array([starts[prompt] for prompt in prompts])
        self.states = self.tree.states[self.nodes.tolist()]

    def keep(self, rows: Tensor) -> None:
        self.nodes = self.nodes[rows.tolist()]

    def feed(self, tokens: Tensor) -> None:
        edges, new = np.unique([self.nodes, tokens.tolist()], axis=1, return_inverse=True)
        self.states = self.tree.grow(*edges.tolist())[new.tolist()]
        self.nodes, self.count = self.count + new, self.count + edges.shape[1]


class _Rows:
    def __init__(self, model: FastEngine, prompts: Sequence[Row], length: int) -> None:
        tree, states, paths = model.cached(prompts, 0)
        self.model, self.cache = model, RowCache(tree, paths, length)
        self.states = states[to_device([path[-1] for path in paths], states.device)]

    def keep(self, rows: Tensor) -> None:
        self.cache.keep(rows)

    def feed(self, tokens: Tensor) -> None:
        self.states = self.model.forward(tokens, self.cache.add())
