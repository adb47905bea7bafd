"""A piece as one long row with no padding, in which each window attends to itself alone."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface

from leakgauge.pipeline.networks import Network
from leakgauge.pipeline.tokens import Unit, predicted_tokens

PACKED_ATTENTION = "leakgauge_packed"
# Up to this length, the backward pass of torch's fused CPU attention is slower than plain products.
LONGEST_UNFUSED_WINDOW = 320


class Groups:
    """Consecutive runs of tokens. Only products within a run, such as attention, need them padded."""

    def __init__(self, lengths: Sequence[int], device: torch.device) -> None:
        self.count, self.longest = len(lengths), max(lengths)
        self.lengths = torch.tensor(lengths, device=device)
        real = torch.arange(self.longest, device=device) < self.lengths[:, None]
        self.owner, self.position = real.nonzero(as_tuple=True)
        self._slots = self.owner * self.longest + self.position

    def pad(self, values: Tensor) -> Tensor:
        """[tokens, …] to [groups, longest, …], filled with zeros."""
        grid = values.new_zeros(self.count * self.longest, *values.shape[1:])
        return grid.index_put_((self._slots,), values).unflatten(0, (self.count, self.longest))

    def unpad(self, grid: Tensor) -> Tensor:
        return grid.flatten(0, 1).index_select(0, self._slots)

    def sum(self, values: Tensor) -> Tensor:
        """[tokens, width] to [groups, width]."""
        membership = nn.functional.one_hot(self.owner, self.count).T.to(values.dtype)
        return (membership @ values).float()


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
    q, k, v = (
        packed_windows.pad(x.squeeze(0).transpose(0, 1).to(value.dtype)).transpose(1, 2)
        for x in (query, key, value)
    )
    if (sharing := q.shape[1] // k.shape[1]) > 1:
        k, v = k.repeat_interleave(sharing, 1), v.repeat_interleave(sharing, 1)
    scale = q.shape[-1] ** -0.5 if scaling is None else scaling
    if q.is_cpu and packed_windows.longest <= LONGEST_UNFUSED_WINDOW:
        attended = _unfused_attention(q, k, v, scale, dropout)
    else:
        attended = nn.functional.scaled_dot_product_attention(q, k, v, None, dropout, True, scale=scale)
    return packed_windows.unpad(attended.transpose(1, 2))[None], None


def _unfused_attention(q: Tensor, k: Tensor, v: Tensor, scale: float, dropout: float) -> Tensor:
    """The scores stay in fp32, as in the fused kernel: some heads' are too large for bf16 to tell apart."""
    future = torch.full((q.shape[2], q.shape[2]), -torch.inf, device=q.device).triu(1)
    with torch.autocast(q.device.type, enabled=False):
        queries, keys = (x.contiguous().float().flatten(0, 1) for x in (q, k))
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
