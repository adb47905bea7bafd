"""The output layer and its softmax, without ever holding a batch's logits in fp32."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from leakgauge.pipeline.models import frozen, probes
from leakgauge.pipeline.models.networks import Network, evaluating
from leakgauge.runtime import quantised
from leakgauge.runtime.hardware import Hardware
from leakgauge.runtime.linear import FixedLinear

PROBE_TOKENS = 128
# In nats a token, root mean square. It is what rounding the logits to bf16 does on real text.
MAX_QUANTISED_ERROR = 0.025
TILE_ROWS, TILE_COLUMNS = 512, 1024


class Head:
    """A snapshot of the output layer in the working precision.

    GPT-2's logits share a large offset, which bf16 rounds badly. Subtracting the mean row from the
    weights removes it, and changes neither the softmax nor any gradient. In fp32 nothing is copied.
    """

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, hardware: Hardware) -> None:
        self.layer, self.hardware, self.weight = layer, hardware, layer.weight.detach()
        bias: Tensor | None = layer.bias
        if hardware.dtype != torch.float32:
            size, self.weight = hardware.batch_tokens, torch.empty_like(self.weight, dtype=hardware.dtype)
            mean = sum(rows.sum(0, dtype=torch.float32) for rows in layer.weight.split(size)) / len(
                self.weight
            )
            for centred, rows in zip(self.weight.split(size), layer.weight.split(size), strict=True):
                torch.sub(rows, mean, out=centred)
            bias = None if layer.bias is None else (layer.bias - layer.bias.mean()).to(hardware.dtype)
        self._is_narrow = self.weight.dtype != hardware.dtype
        self.logits: nn.Module = layer if self._is_narrow else FixedLinear(self.weight, bias)

    @classmethod
    @torch.no_grad()
    def of_frozen(cls, network: Network, hardware: Hardware) -> "Head":
        """In place of bf16 it takes 8-bit products, if they are about as exact for this small model."""
        head = cls(layer := network.get_output_embeddings(), hardware)
        is_small = layer.weight.dtype == torch.float32 and not frozen.is_large(network)
        if hardware.dtype != torch.bfloat16 or not (is_small and quantised.suits(layer.weight)):
            return head
        with evaluating(network), hardware.autocast():
            hidden = network.base_model(probes.made_up_tokens(network, PROBE_TOKENS), use_cache=False)[0][0]
        faster = quantised.QuantisedLinear(layer.weight - layer.weight.mean(0), layer.bias)
        exact, found = (logits(hidden.float()).log_softmax(-1) for logits in (layer, faster))
        if (exact.exp() * (found - exact).square()).sum(1).mean().sqrt() <= MAX_QUANTISED_ERROR:
            head.logits = faster
        return head

    def blocks(self, hidden: Tensor, rows: int = 0) -> Iterator[Tensor]:
        """The logits, so many rows at a time, or else `softmax_rows`."""
        for states in hidden.split(self.hardware.head_rows):
            yield from self.logits(states).split(rows or self.hardware.softmax_rows)

    @property
    def streams(self) -> bool:
        """Whether `losses` is the faster way: on a CPU, with the weights in fp32."""
        return not self.hardware.on_gpu and self.hardware.dtype == self.weight.dtype == torch.float32

    def losses(self, hidden: Tensor, rows: Tensor, tokens: Tensor) -> Tensor:
        """Of each token after its row. The logits are made a tile at a time, and never leave the cache."""
        bias = self.weight.new_zeros(len(self.weight)) if self.layer.bias is None else self.layer.bias

        def normalisers(states: Tensor) -> Iterator[Tensor]:
            for weights, offsets in zip(
                self.weight.split(TILE_COLUMNS), bias.split(TILE_COLUMNS), strict=True
            ):
                logits = states @ weights.T if self.layer.bias is None else offsets.addmm(states, weights.T)
                highest = logits.amax(1)
                yield logits.sub_(highest[:, None]).exp_().sum(1).log_().add_(highest)

        totals = [torch.stack(list(normalisers(states))).logsumexp(0) for states in hidden.split(TILE_ROWS)]
        return torch.cat(totals)[rows] - (hidden[rows] * self.weight[tokens]).sum(1) - bias[tokens]

    def errors(self, hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's loss, and its gradient with respect to the logits: softmax − one-hot."""
        errors, chances = hidden.new_empty(len(hidden), len(self.weight), dtype=self.hardware.dtype), []
        parts = (x.split(self.hardware.softmax_rows) for x in (errors, targets[:, None]))
        for logits, block, wanted in zip(self.blocks(hidden), *parts, strict=True):
            in_place = block if block.dtype == torch.float32 else None
            softmax = torch.softmax(logits, -1, torch.float32, out=in_place)
            chances.append(softmax.gather(1, wanted))
            block.copy_(softmax.scatter_(1, wanted, chances[-1] - 1))
        return -torch.cat(chances)[:, 0].clamp(min=torch.finfo(torch.float32).tiny).log(), errors

    def in_chunks(self, hidden: Tensor, targets: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
        """`errors`, for as many tokens at a time as a large vocabulary leaves room for."""
        rows = max(self.hardware.chunk_logits // len(self.weight) // 256, 1) * 256
        return map(self.errors, hidden.split(rows), targets.split(rows))

    def backward(self, errors: Tensor) -> Tensor:
        """The gradient with respect to the hidden states."""
        return frozen.times_matrix(errors, self.layer) if self._is_narrow else errors @ self.weight
