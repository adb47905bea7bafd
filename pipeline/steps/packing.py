"""A piece as one long row with no padding, in which each window attends to itself alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from leakgauge.pipeline.networks import Network
from leakgauge.pipeline.steps.groups import Groups
from leakgauge.pipeline.tokens import Unit, predicted_tokens

PACKED_ATTENTION = "leakgauge_packed"
# Up to this length, the backward pass of torch's fused CPU attention is slower than plain products.
LONGEST_UNFUSED_WINDOW = 320


@dataclass(frozen=True)
class Packed:
    inputs: Tensor
    targets: Tensor
    windows: Groups
    units: Groups

    @classmethod
    def of(cls, piece: Sequence[Unit], device: torch.device) -> "Packed":
        windows = [window for unit in piece for window in unit]
        return cls(
            inputs=torch.tensor([token for window in windows for token in window[:-1]], device=device),
            targets=torch.tensor([token for window in windows for token in window[1:]], device=device),
            windows=Groups([len(window) - 1 for window in windows], device),
            units=Groups([predicted_tokens(unit) for unit in piece], device),
        )

    def hidden_states(self, network: Network) -> Tensor:
        """The model's own forward pass, up to its output layer."""
        with _attention(network, PACKED_ATTENTION):
            return network.base_model(
                input_ids=self.inputs[None],
                position_ids=self.windows.position[None],
                use_cache=False,
                packed_windows=self.windows,
            )[0][0]


def _attend_within_windows(
    module: nn.Module,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attention_mask: Tensor | None,
    *,
    packed_windows: Groups,
    dropout: float = 0.0,
    scaling: float | None = None,
    **_: Any,
) -> tuple[Tensor, None]:
    """Padding lies to the right of each window, where causal attention never looks."""
    scale = query.shape[-1] ** -0.5 if scaling is None else scaling
    padded = (packed_windows.pad(x.squeeze(0).transpose(0, 1).to(value.dtype)) for x in (query, key, value))
    attended = [
        _causal_attention(q.transpose(1, 2), k.transpose(1, 2), v.transpose(1, 2), scale, dropout)
        for q, k, v in zip(*padded, strict=True)
    ]
    return packed_windows.unpad([bucket.transpose(1, 2) for bucket in attended])[None], None


def _causal_attention(q: Tensor, k: Tensor, v: Tensor, scale: float, dropout: float) -> Tensor:
    if (sharing := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(sharing, 1), v.repeat_interleave(sharing, 1)
    length = q.shape[2]
    if not q.is_cpu or length > LONGEST_UNFUSED_WINDOW:
        return nn.functional.scaled_dot_product_attention(q, k, v, None, dropout, True, scale=scale)
    # The scores stay in fp32, as in the fused kernel: some heads' are too large for bf16 to tell apart.
    with torch.autocast("cpu", enabled=False):
        queries, keys = (x.contiguous().float().flatten(0, 1) for x in (q, k))
        future = torch.full((length, length), -torch.inf).triu(1)
        weights = torch.baddbmm(future, queries, keys.mT, alpha=scale).softmax(-1).to(v.dtype)
        return nn.functional.dropout(weights, dropout).unflatten(0, v.shape[:2]) @ v


AttentionInterface.register(PACKED_ATTENTION, _attend_within_windows)


@contextmanager
def _attention(network: Network, implementation: str) -> Iterator[None]:
    usual = network.config._attn_implementation
    network.config._attn_implementation = implementation
    try:
        yield
    finally:
        network.config._attn_implementation = usual
