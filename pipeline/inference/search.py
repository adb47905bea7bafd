"""Best-first search: the likeliest continuations within a grammar, for a budget of tokens."""

import heapq
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from leakgauge.pipeline.inference.engine import Engine
from leakgauge.pipeline.inference.sampling import largest
from leakgauge.pipeline.inference.trie import Row
from leakgauge.runtime.hardware import to_device

# Of each node but the first, only this many children are ever tried.
MAX_CHILDREN = 256


@dataclass(frozen=True)
class SearchRules:
    """`weights` multiply each token's chance as the search sees it, and are 0 for what is not allowed.

    `inside` marks the tokens that would carry a value on. `match` is that of a partial regular expression.
    """

    vocabulary: Sequence[str]
    weights: Tensor
    inside: Tensor
    match: Callable[[str], Any]
    max_tokens: int


class _Node(NamedTuple):
    """`children` are its likeliest next tokens, and `steps` their weighted log-probabilities."""

    number: int
    ids: tuple[int, ...]
    text: str
    score: float
    children: np.ndarray
    steps: np.ndarray


def nodes_a_round(budget: int, max_tokens: int) -> int:
    """Few enough that a long continuation is reached, and otherwise as many as can go in one pass."""
    return max(budget // (2 * max_tokens), 1)


@torch.inference_mode()
def search(
    model: Engine,
    prompts: Sequence[Row],
    follows: Sequence[int | None],
    rules: SearchRules,
    budget: int,
    floors: Sequence[float],
) -> list[list[tuple[tuple[int, ...], float]]]:
    """For each prompt, what `budget` tokens find, with the log-probability that it comes and then ends.

    It ends with the token that `follows` it, if that is known, or else with any that would not carry it on.
    """
    tree = model.tree(prompts, budget * len(prompts))
    frontiers, left = [_Frontier(rules, floor) for floor in floors], len(prompts) * [budget]
    found: list[list[tuple[tuple[int, ...], float]]] = [[] for _ in prompts]
    for row, (children, steps, _) in enumerate(_expanded(model, tree.states, follows, rules, budget)):
        frontiers[row].add(_Node(row, (), "", 0.0, children, steps))

    number, width = len(prompts), nodes_a_round(budget, rules.max_tokens)
    while chosen := [(row, *c) for row, f in enumerate(frontiers) for c in f.pop(min(width, left[row]))]:
        states = tree.grow([parent.number for _, parent, *_ in chosen], [token for _, _, token, *_ in chosen])
        expanded = _expanded(
            model, states, [follows[row] for row, *_ in chosen], rules, min(budget, MAX_CHILDREN)
        )
        for (row, parent, token, score, match), (children, steps, end) in zip(chosen, expanded, strict=True):
            node = _Node(number, (*parent.ids, token), match.string, score, children, steps)
            number, left[row] = number + 1, left[row] - 1
            if not match.partial:
                found[row].append((node.ids, score + end))
            if len(node.ids) < rules.max_tokens:
                frontiers[row].add(node)
    return found


class _Frontier:
    """It holds the best untried child of each node. The next sibling joins when that one leaves."""

    def __init__(self, rules: SearchRules, floor: float) -> None:
        self.rules, self.floor = rules, floor
        self.heap: list[tuple[float, _Node, int]] = []

    def add(self, node: _Node, rank: int = 0) -> None:
        if rank < len(node.steps) and (step := node.steps.item(rank)) > self.floor - node.score:
            heapq.heappush(self.heap, (-node.score - step, node, rank))

    def pop(self, count: int) -> Iterator[tuple[_Node, int, float, Any]]:
        """The best children that could still become a whole value."""
        while count and self.heap:
            cost, parent, rank = heapq.heappop(self.heap)
            self.add(parent, rank + 1)
            token = parent.children.item(rank)
            if match := self.rules.match(parent.text + self.rules.vocabulary[token]):
                count -= 1
                yield parent, token, -cost, match


def _expanded(
    model: Engine, states: Tensor, follows: Sequence[int | None], rules: SearchRules, count: int
) -> Iterator[tuple[np.ndarray, np.ndarray, float]]:
    """Each row's best next tokens, their weighted log-probabilities, and that of its ending here."""
    known = to_device([-1 if token is None else token for token in follows], states.device)
    blocks = []
    for logits, ends in zip(model.logits(states), known.split(model.hardware.softmax_rows), strict=True):
        chances = logits.float().softmax(-1)
        ending = chances.gather(1, ends.clamp(min=0)[:, None])[:, 0].where(
            ends >= 0, 1 - chances @ rules.inside
        )
        best, tokens = largest(chances.mul_(rules.weights), min(count, chances.shape[1]))
        blocks.append((tokens, best.log(), ending.clamp(min=1e-9).log()))
    children, steps, endings = (torch.cat(part).cpu().numpy() for part in zip(*blocks, strict=True))
    return zip(children, steps, endings.tolist(), strict=True)
