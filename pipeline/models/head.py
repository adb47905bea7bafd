"""The output layer and its softmax, without ever holding a batch's logits in fp32."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from leakgauge.pipeline.models import probes
from leakgauge.pipeline.models.networks import Network, evaluating
from leakgauge.runtime import quantised
from leakgauge.runtime.hardware import Hardware
from leakgauge.runtime.linear import FixedLinear

PROBE_TOKENS = 128
# In nats a token, root mean square. It is what rounding the logits to bf16 does on real text.
MAX_QUANTISED_ERROR = 0.025


class Head:
    """A snapshot of the output layer in the working precision.

    GPT-2's logits share a large offset, which bf16 rounds badly. Subtracting the mean row from the
    weights removes it, and changes neither the softmax nor any gradient.
    """

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, hardware: Hardware) -> None:
        self.weight = torch.empty_like(layer.weight, dtype=hardware.dtype)
        mean = layer.weight.mean(0)
        for centred, rows in zip(
            *(x.split(hardware.batch_tokens) for x in (self.weight, layer.weight)), strict=True
        ):
            torch.sub(rows, mean, out=centred)
        bias = None if layer.bias is None else (layer.bias - layer.bias.mean()).to(hardware.dtype)
        self.logits: nn.Module = FixedLinear(self.weight, bias)
        self.hardware = hardware

    @classmethod
    @torch.no_grad()
    def of_frozen(cls, network: Network, hardware: Hardware) -> "Head":
        """In place of bf16 it takes 8-bit products, if they are about as exact for this model."""
        head = cls(layer := network.get_output_embeddings(), hardware)
        if hardware.dtype != torch.bfloat16 or not quantised.suits(layer.weight):
            return head
        with evaluating(network), hardware.autocast():
            hidden = network.base_model(probes.made_up_tokens(network, PROBE_TOKENS), use_cache=False)[0][0]
        faster = quantised.QuantisedLinear(layer.weight - layer.weight.mean(0), layer.bias)
        exact, found = (logits(hidden.float()).log_softmax(-1) for logits in (layer, faster))
        if (exact.exp() * (found - exact).square()).sum(1).mean().sqrt() <= MAX_QUANTISED_ERROR:
            head.logits = faster
        return head

    def blocks(self, hidden: Tensor) -> Iterator[Tensor]:
        """The logits, `softmax_rows` at a time."""
        for rows in hidden.split(self.hardware.head_rows):
            yield from self.logits(rows).split(self.hardware.softmax_rows)

    def errors(self, hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's loss, and its gradient with respect to the logits: softmax − one-hot."""
        errors, chances = self.weight.new_empty(len(hidden), len(self.weight)), []
        parts = (x.split(self.hardware.softmax_rows) for x in (errors, targets[:, None]))
        for logits, block, wanted in zip(self.blocks(hidden), *parts, strict=True):
            softmax = logits.softmax(-1, torch.float32)
            chances.append(softmax.gather(1, wanted))
            block.copy_(softmax.scatter_(1, wanted, chances[-1] - 1))
        return -torch.cat(chances)[:, 0].clamp(min=torch.finfo(torch.float32).tiny).log(), errors
