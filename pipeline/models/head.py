"""The output layer and its softmax, without ever holding a batch's logits in fp32."""

import torch
from torch import Tensor, nn

from leakgauge.runtime.hardware import Hardware
from leakgauge.runtime.linear import FixedLinear


class Head:
    """A snapshot of the output layer in the working precision.

    GPT-2's logits share a large offset, which bf16 rounds badly. Subtracting the mean row from the
    weights removes it, and changes neither the softmax nor any gradient.
    """

    @torch.no_grad()
    def __init__(self, layer: nn.Linear, hardware: Hardware) -> None:
        self.weight = torch.empty_like(layer.weight, dtype=hardware.dtype)
        mean = layer.weight.mean(0)
        for centred, rows in zip(self.weight.split(1024), layer.weight.split(1024), strict=True):
            centred.copy_(rows - mean)
        bias = None if layer.bias is None else (layer.bias - layer.bias.mean()).to(hardware.dtype)
        self.logits = FixedLinear(self.weight, bias)
        self.block = hardware.softmax_rows

    def errors(self, hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's loss, and its gradient with respect to the logits: softmax − one-hot."""
        errors, losses = self.logits(hidden), []
        for block, wanted in zip(errors.split(self.block), targets[:, None].split(self.block), strict=True):
            chances = block.float().softmax(-1)
            chance = chances.gather(1, wanted)
            block.copy_(chances.scatter_(1, wanted, chance - 1))
            losses.append(-chance.clamp(min=torch.finfo(chance.dtype).tiny).log())
        return torch.cat(losses)[:, 0], errors
