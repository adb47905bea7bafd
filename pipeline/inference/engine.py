"""Any causal model, by its own forward pass and its own cache."""

import copy
import inspect
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from itertools import count
from typing import Any, Protocol, Self

import numpy as np
import torch
from torch import Tensor

from leakgauge.pipeline.inference.trie import Row
from leakgauge.pipeline.models import probes
from leakgauge.pipeline.models.adapters import Adapter
from leakgauge.pipeline.models.networks import Network, text_config
from leakgauge.runtime import batching
from leakgauge.runtime.hardware import Hardware

# What families of models call their cache, as an argument and in their output.
CACHE_NAMES = ("cache", "past_key_values", "cache_params", "state")


class Decoder(Protocol):
    """Rows that grow by a token at a time. `states` are those after each row."""

    states: Tensor

    def keep(self, rows: Tensor) -> None:
        """Go on with these rows, repeats included."""

    def feed(self, tokens: Tensor) -> None: ...


class Tree(Protocol):
    """Continuations that branch. The prompts are its first nodes, and `states` are those after each."""

    states: Tensor

    def grow(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        """Add a node for each token, numbered in order, and return the states after them."""


class Engine:
    """A state is what gives the next token's logits. Here it is those logits themselves.

    Without `caching`, each new token costs a pass over the whole row.
    """

    mixes_lengths = False
    """Whether one decoder takes prompts of different lengths. A recurrent state can't ignore padding."""

    def __init__(self, network: Network, hardware: Hardware, caching: bool = True) -> None:
        self.network, self.hardware, self.config = network, hardware, text_config(network)
        arguments = inspect.signature(network.forward).parameters
        self.cache_name = next((name for name in CACHE_NAMES if caching and name in arguments), None)
        self.last_only = {"logits_to_keep": 1} if "logits_to_keep" in arguments else {}
        self._adapter: Callable[[], AbstractContextManager[None]] = nullcontext

    def adapted(self, adapter: Adapter) -> Self:
        """An engine for the tuned model. It shares this one's weights, and this one stays as it is."""
        tuned = copy.copy(self)
        tuned._adapter = adapter.switch(self.network, self.hardware.dtype)
        return tuned

    @property
    def cached_token_bytes(self) -> int:
        """Of one token's keys and values in all layers."""
        return 2 * self.config.num_hidden_layers * self.config.hidden_size * self.hardware.dtype.itemsize

    @contextmanager
    def running(self) -> Iterator[None]:
        """Surrounds every pass of the network."""
        with self.hardware.autocast(), self._adapter():
            yield

    def batches(self, rows: Sequence[Row], cached_tokens: int) -> list[list[int]]:
        """The indices of the rows to read together, with a cache of at most so many tokens."""
        return batching.by_length(list(map(len, rows)), self.hardware.batch_tokens)

    def read(self, rows: Sequence[Row]) -> tuple[Tensor, list[np.ndarray]]:
        """Some states, and for each token of each row the index of the one after it."""
        ids, _ = batching.padded(rows, self.hardware.device)
        with self.running():
            states = probes.own_logits(self.network, ids).flatten(0, 1)
        return states, [at * ids.shape[1] + np.arange(len(row)) for at, row in enumerate(rows)]

    def logits(self, states: Tensor, rows: int = 0) -> Iterator[Tensor]:
        """In blocks of so many rows, which is `softmax_rows` by default and `head_rows` at most."""
        return iter(states.split(rows or self.hardware.softmax_rows))

    def decoder(self, prompts: Sequence[Row], length: int) -> Decoder:
        """For `length` more tokens."""
        return _OwnDecoder(self, prompts)

    def tree(self, prompts: Sequence[Row], nodes: int) -> Tree:
        """With room for so many more nodes."""
        return _ReplayedTree(self, prompts)


class _ReplayedTree:
    """A cache of unknown form can't be cut and joined, so each node's path is fed again after its prompt."""

    def __init__(self, model: Engine, prompts: Sequence[Row]) -> None:
        self.model, self.paths = model, [(prompt, Row()) for prompt in prompts]
        self.states = self._after(self.paths)

    def grow(self, parents: Sequence[int], tokens: Sequence[int]) -> Tensor:
        new = [
            (self.paths[at][0], (*self.paths[at][1], token))
            for at, token in zip(parents, tokens, strict=True)
        ]
        self.paths += new
        return self._after(new)

    def _after(self, paths: Sequence[tuple[Row, Row]]) -> Tensor:
        logits: dict[int, Tensor] = {}
        alike = defaultdict(list)
        for row, (prompt, _) in enumerate(paths):
            alike[len(prompt)].append(row)
        for rows in alike.values():
            decoder = self.model.decoder([paths[row][0] for row in rows], 0)
            for depth in count():
                logits |= {
                    row: decoder.states[at] for at, row in enumerate(rows) if len(paths[row][1]) == depth
                }
                if not (deeper := [at for at, row in enumerate(rows) if len(paths[row][1]) > depth]):
                    break
                rows, device = [rows[at] for at in deeper], self.model.hardware.device
                decoder.keep(torch.tensor(deeper, device=device))
                decoder.feed(torch.tensor([paths[row][1][depth] for row in rows], device=device))
        return torch.stack([logits[row] for row in range(len(paths))])


class _OwnDecoder:
    def __init__(self, model: Engine, prompts: Sequence[Row]) -> None:
        places = {prompt: index for index, prompt in enumerate(dict.fromkeys(prompts))}
        copies = torch.tensor([places[prompt] for prompt in prompts], device=model.hardware.device)
        self.model, self.ids = model, torch.tensor(list(places), device=copies.device)
        self.cache: Any = None
        self._forward(self.ids)
        self.keep(copies)
        self.states: Tensor = self.states[copies]

    def keep(self, rows: Tensor) -> None:
        self.ids = self.ids[rows]
        if isinstance(self.cache, list):
            self.cache = [state[rows] for state in self.cache]
        elif self.cache is not None:
            self.cache.reorder_cache(rows)

    def feed(self, tokens: Tensor) -> None:
        self.ids = torch.cat([self.ids, tokens[:, None]], 1)
        self._forward(self.ids if self.cache is None else tokens[:, None])

    def _forward(self, ids: Tensor) -> None:
        name = self.model.cache_name
        caching = {name: self.cache} if name else {}
        with self.model.running():
            output = self.model.network(
                input_ids=ids, use_cache=bool(name), **caching, **self.model.last_only
            )
        self.states = output.logits[:, -1]
        self.cache = next((output[key] for key in CACHE_NAMES if name and key in output), None)
