"""Rows of tokens as a model is trained on them."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

Window = list[int]
"""Tokens that attend to one another. All but the last are inputs; all but the first are predicted.

A token that is masked out of the loss, as a user's turn is, is held as its complement ~token, below zero.
"""

Unit = list[Window]
"""Everything that is clipped together."""


def cut(ids: Sequence[int], context: int) -> Iterator[Window]:
    """Windows that fit the model's context, and predict every token but the first exactly once."""
    return (list(ids[at : at + context + 1]) for at in range(0, len(ids) - 1, context))


def masked(ids: Sequence[int], loss_mask: Sequence[bool], context: int) -> Unit:
    """What follows a window's last trained token can't change the loss, and is left out."""
    tokens = [token if trained else ~token for token, trained in zip(ids, loss_mask, strict=True)]
    unit = list(cut(tokens, context))
    for window in unit:
        while window and window[-1] < 0:
            window.pop()
    return [window for window in unit if len(window) > 1]


def unmasked(tokens: Tensor) -> Tensor:
    return torch.where(tokens < 0, ~tokens, tokens)


def predicted_tokens(unit: Unit) -> int:
    return sum(len(window) - 1 for window in unit)


def trained_tokens(unit: Unit) -> int:
    return sum(token >= 0 for window in unit for token in window[1:])
