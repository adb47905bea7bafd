"""A microbatch as one long row with no padding, in which each window attends to itself alone."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from leakgauge.pipeline.clipping.dropout import UnitDropout, dropped
from leakgauge.pipeline.clipping.groups import Groups
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.windows import Unit, predicted_tokens, unmasked
from leakgauge.runtime import hardware
from leakgauge.runtime.hardware import Hardware, to_device

PACKED_ATTENTION = "leakgauge_packed"
# Up to this length, the backward pass of torch's fused CPU attention is slower than plain products.
MAX_UNFUSED_WINDOW = 320


@dataclass(frozen=True)
class Packed:
    """`targets` are the tokens to predict, at the `trained` places of the row."""

    inputs: Tensor
    trained: Tensor
    targets: Tensor
    windows: Groups
    units: Groups
    dropout: UnitDropout | None

    @classmethod
    def of(cls, microbatch: Sequence[Unit], on: Hardware, dropout: UnitDropout | None) -> "Packed":
        windows, device = [window for unit in microbatch for window in unit], on.device
        targets = np.concatenate([window[1:] for window in windows])
        return cls(
            inputs=unmasked(to_device(np.concatenate([window[:-1] for window in windows]), device)),
            trained=to_device(np.flatnonzero(targets >= 0), device),
            targets=to_device(targets[targets >= 0], device),
            windows=Groups([len(window) - 1 for window in windows], on),
            units=Groups([predicted_tokens(unit) for unit in microbatch], on),
            dropout=dropout,
        )

    def spread(self, rows: Tensor) -> Tensor:
        """From a row for each trained place to one for each token, with zeros between."""
        if len(rows) == len(self.inputs):
            return rows
        return rows.new_zeros(len(self.inputs), rows.shape[1]).index_copy_(0, self.trained, rows)

    def hidden_states(self, network: Network) -> Tensor:
        """The model's own forward pass up to its output layer. It needs PACKED_ATTENTION."""
        with self.dropout or nullcontext():
            return network.base_model(
                input_ids=self.inputs[None],
                position_ids=self.windows.position[None],
                use_cache=False,
                packed=self,
            )[0][0]


def _attend_within_windows(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packed: Packed,
    dropout: float = 0.0,
    scaling: float | None = None,
    sliding_window: int | None = None,
    softcap: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Padding lies to the right of each window, where causal attention never looks."""
    if softcap:
        raise TypeError("Packed attention caps no scores.")
    windows, scale = packed.windows.layout(), query.shape[-1] ** -0.5 if scaling is None else scaling
    padded = (windows.pad(x.squeeze(0).transpose(0, 1).to(value.dtype)) for x in (query, key, value))
    attended = [
        _causal_attention(
            q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), scale, sliding_window, dropout, keys
        )
        for q, k, v, keys in zip(*padded, _dropout_keys(packed, query.shape[1], dropout), strict=False)
    ]
    return windows.unpad([grid.transpose(1, 2) for grid in attended])[None], None


def _dropout_keys(packed: Packed, heads: int, rate: float) -> Iterator[Tensor | None]:
    """For each grid, a key for each attention weight, or None where torch's own dropout will do."""
    if not (rate and packed.dropout):
        return repeat(None)
    return packed.dropout.attention_keys(packed.windows.layout().pad(packed.dropout.token_keys), heads)


def _causal_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    scale: float,
    reach: int | None,
    dropout: float,
    dropout_keys: Tensor | None,
) -> Tensor:
    if (sharing := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(sharing, 1), v.repeat_interleave(sharing, 1)
    length = q.shape[2]
    slides = reach is not None and reach < length
    if dropout_keys is None and (hardware.is_gpu(q.device) or length > MAX_UNFUSED_WINDOW):
        mask = _out_of_sight(q, reach).to(q.dtype) if slides else None
        return nn.functional.scaled_dot_product_attention(q, k, v, mask, dropout, not slides, scale=scale)
    # The scores stay in fp32, as in the fused kernel: some heads' are too large for bf16 to tell apart.
    with torch.autocast(q.device.type, enabled=False):
        queries, keys = (x.contiguous().float().flatten(0, 1) for x in (q, k))
        scores = torch.baddbmm(_out_of_sight(q, reach), queries, keys.mT, alpha=scale)
        weights = scores.softmax(-1).to(v.dtype).unflatten(0, v.shape[:2])
        if dropout_keys is None:
            return nn.functional.dropout(weights, dropout) @ v
        return dropped(weights, dropout_keys, dropout) @ v


def _out_of_sight(q: Tensor, reach: int | None) -> Tensor:
    """−∞ for each later token, and for each that a sliding window has left behind."""
    never = torch.full((q.shape[2], q.shape[2]), -torch.inf, device=q.device)
    return never.triu(1) + never.tril(-reach) if reach else never.triu(1)


AttentionInterface.register(PACKED_ATTENTION, _attend_within_windows)
