"""A microbatch as one long row with no padding, in which each window attends to itself alone."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from leakgauge.pipeline.clipping.dropout import UnitDropout, dropped
from leakgauge.pipeline.clipping.groups import Groups
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.tokens import Unit, predicted_tokens

PACKED_ATTENTION = "leakgauge_packed"
# Up to this length, the backward pass of torch's fused CPU attention is slower than plain products.
MAX_UNFUSED_WINDOW = 320


@dataclass(frozen=True)
class Packed:
    inputs: Tensor
    targets: Tensor
    windows: Groups
    units: Groups
    dropout: UnitDropout | None

    @classmethod
    def of(cls, microbatch: Sequence[Unit], device: torch.device, dropout: UnitDropout | None) -> "Packed":
        windows = [window for unit in microbatch for window in unit]
        return cls(
            inputs=torch.tensor([token for window in windows for token in window[:-1]], device=device),
            targets=torch.tensor([token for window in windows for token in window[1:]], device=device),
            windows=Groups([len(window) - 1 for window in windows], device),
            units=Groups([predicted_tokens(unit) for unit in microbatch], device),
            dropout=dropout,
        )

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
    **_: Any,
) -> tuple[Tensor, None]:
    """Padding lies to the right of each window, where causal attention never looks."""
    windows, scale = packed.windows, query.shape[-1] ** -0.5 if scaling is None else scaling
    padded = (windows.pad(x.squeeze(0).transpose(0, 1).to(value.dtype)) for x in (query, key, value))
    attended = [
        _causal_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), scale, dropout, keys)
        for q, k, v, keys in zip(*padded, _dropout_keys(packed, query.shape[1], dropout), strict=True)
    ]
    return windows.unpad([bucket.transpose(1, 2) for bucket in attended])[None], None


def _dropout_keys(packed: Packed, heads: int, rate: float) -> Iterator[Tensor | None]:
    """For each bucket, a key for each attention weight, or None where torch's own dropout will do."""
    if not (rate and packed.dropout):
        return repeat(None, len(packed.windows.buckets))
    return packed.dropout.attention_keys(list(packed.windows.pad(packed.dropout.token_keys)), heads)


def _causal_attention(
    q: Tensor, k: Tensor, v: Tensor, scale: float, dropout: float, dropout_keys: Tensor | None
) -> Tensor:
    if (sharing := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(sharing, 1), v.repeat_interleave(sharing, 1)
    length = q.shape[2]
    if dropout_keys is None and (not q.is_cpu or length > MAX_UNFUSED_WINDOW):
        return nn.functional.scaled_dot_product_attention(q, k, v, None, dropout, True, scale=scale)
    # The scores stay in fp32, as in the fused kernel: some heads' are too large for bf16 to tell apart.
    with torch.autocast(q.device.type, enabled=False):
        queries, keys = (x.contiguous().float().flatten(0, 1) for x in (q, k))
        future = torch.full((length, length), -torch.inf, device=q.device).triu(1)
        scores = torch.baddbmm(future, queries, keys.mT, alpha=scale)
        weights = scores.softmax(-1).to(v.dtype).unflatten(0, v.shape[:2])
        if dropout_keys is None:
            return nn.functional.dropout(weights, dropout) @ v
        return dropped(weights, dropout_keys, dropout) @ v


AttentionInterface.register(PACKED_ATTENTION, _attend_within_windows)
