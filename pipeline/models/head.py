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
        # The rows that are in fp32 at one time. On a CPU, few enough to stay in its cache.
        self.block = 1024 if hardware.on_gpu else 16

    def losses(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """Each token's negative log-likelihood."""
        blocks = zip(self.logits(hidden).split(self.block), targets.split(self.block), strict=True)
        return torch.cat([nn.functional.cross_entropy(x.float(), y, reduction="none") for x, y in blocks])

    def statistics(self, hidden: Tensor, targets: Tensor) -> Tensor:
        """[tokens, 3]: the loss; the log-probability, standardised by its mean and deviation under the
        model's own distribution (Zhang et al. 2024); and 1 if no token is likelier."""
        rows = []
        for block, wanted in zip(
            self.logits(hidden).split(self.block), targets.split(self.block), strict=True
        ):
            logs = block.float().log_softmax(-1)
            own, weighted = logs.gather(1, wanted[:, None])[:, 0], logs.exp().mul_(logs)
            mean = weighted.sum(1)
            variance = (weighted.mul_(logs).sum(1) - mean.square()).clamp(min=1e-8)
            rows.append(torch.stack([-own, (own - mean) / variance.sqrt(), own >= logs.amax(1)], 1))
        return torch.cat(rows)

    def errors(self, hidden: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
        """Each token's loss, and its gradient with respect to the logits: softmax − one-hot."""
        errors, losses = self.logits(hidden), []
        for block, wanted in zip(errors.split(self.block), targets[:, None].split(self.block), strict=True):
            chances = block.float().softmax(-1)
            chance = chances.gather(1, wanted)
            block.copy_(chances.scatter_(1, wanted, chance - 1))
            losses.append(-chance.clamp(min=torch.finfo(chance.dtype).tiny).log())
        return torch.cat(losses)[:, 0], errors
