"""A wide linear layer in 8-bit integers, which a CPU multiplies twice as fast as bf16."""

import torch
from torch import Tensor, nn

from leakgauge.runtime import hardware
from leakgauge.runtime.linear import WIDE, FixedLinear

LEVELS, ZERO = 127, 128


def suits(weight: Tensor) -> bool:
    """Without VNNI, the sums would saturate."""
    has_vnni = torch.backends.mkldnn.is_available() and torch.cpu.get_capabilities().get("avx512_vnni")
    return bool(has_vnni) and len(weight) >= WIDE and not hardware.is_gpu(weight.device)


class QuantisedLinear(nn.Module):
    """Each row of inputs has its own scale, so no row changes another's result. Outputs are in fp32.

    A few of a hidden state's features dwarf the rest, and would take all eight bits. So the features are
    scaled by how much they matter and then rotated at random, and the weights are changed to match.
    """

    def __init__(self, weight: Tensor, bias: Tensor | None) -> None:
        super().__init__()
        width = weight.shape[1]
        rotation = torch.linalg.qr(torch.randn(width, width, generator=torch.Generator().manual_seed(0))).Q
        mixing = (rotation * weight[::8].std(0).clamp(min=1e-6)).bfloat16()
        self.mix, self.bias = FixedLinear(mixing, None), bias
        levels, scales = _quantised(weight @ torch.linalg.inv(mixing.float()))
        self.weight = torch.ops.onednn.qlinear_prepack(levels.to(torch.int8), None)
        self.scales, self.zeros = scales[:, 0], torch.zeros(len(weight), dtype=torch.int64)

    def forward(self, inputs: Tensor) -> Tensor:
        levels, scales = _quantised(self.mix(inputs).float())
        operands = levels.add_(ZERO).to(torch.uint8), 1.0, ZERO, self.weight, self.scales, self.zeros
        products = torch.ops.onednn.qlinear_pointwise(*operands, None, 1.0, 0, torch.float32, "none", [], "")
        return products.mul_(scales) if self.bias is None else products.mul_(scales).add_(self.bias)


def _quantised(rows: Tensor) -> tuple[Tensor, Tensor]:
    """In place. A row that is not finite keeps a scale that is not."""
    scales = rows.abs().amax(-1, keepdim=True).clamp(min=1e-20) / LEVELS
    return rows.div_(scales).round_(), scales
