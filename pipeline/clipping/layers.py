"""How each kind of layer's parameter gradients follow from its input A and its output's gradient G."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from leakgauge.pipeline.clipping.ghost_norms import Outer

Rule = Callable[[Any, Tensor, Tensor], dict[str, Outer | Tensor]]
"""Gives, by parameter name, an outer product, or for a vector [tokens, width] to be summed over tokens."""


def _linear(layer: nn.Linear, a: Tensor, g: Tensor) -> dict[str, Outer | Tensor]:
    return {"weight": Outer(g, a), "bias": g}


def _conv1d(layer: Conv1D, a: Tensor, g: Tensor) -> dict[str, Outer | Tensor]:
    return {"weight": Outer(a, g), "bias": g}


def _embedding(layer: nn.Embedding, ids: Tensor, g: Tensor) -> dict[str, Outer | Tensor]:
    return {"weight": Outer(ids, g if layer.padding_idx is None else g * (ids != layer.padding_idx)[:, None])}


def _layer_norm(layer: nn.LayerNorm, a: Tensor, g: Tensor) -> dict[str, Outer | Tensor]:
    return {"weight": nn.functional.layer_norm(a, a.shape[-1:], eps=layer.eps).mul_(g), "bias": g}


def _rms_norm(layer: nn.Module, a: Tensor, g: Tensor) -> dict[str, Outer | Tensor]:
    eps = getattr(layer, "variance_epsilon", getattr(layer, "eps", None))
    return {"weight": nn.functional.rms_norm(a, a.shape[-1:], eps=eps).mul_(g)}


# Exact types only: a subclass may compute anything.
_RULES: dict[type, Rule] = {
    nn.Linear: _linear,
    Conv1D: _conv1d,
    nn.Embedding: _embedding,
    nn.LayerNorm: _layer_norm,
}


def rule_for(layer: nn.Module) -> Rule | None:
    # Each model family in transformers has an RMSNorm class of its own.
    return _rms_norm if type(layer).__name__.endswith("RMSNorm") else _RULES.get(type(layer))


def input_dtype(layer: nn.Module, products: torch.dtype) -> torch.dtype | None:
    """What autocast would make of this layer's input, or None if it would leave it alone."""
    return products if type(layer) in (nn.Linear, Conv1D) else None
