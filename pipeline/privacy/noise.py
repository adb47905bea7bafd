"""Gaussian noise, drawn on the device that holds the gradient."""

import math

import numpy as np
import torch
from torch import Tensor

from leakgauge.runtime import distributed, hardware

# A CPU's block stays in its cache. A GPU's is large enough to be worth its kernels.
CPU_BLOCK, GPU_BLOCK = 2**18, 2**24


def add_gaussian(flat: Tensor, deviation: float, secret: np.random.Generator) -> None:
    """Each process noises its own share of the blocks, so their sum has one draw for every coordinate."""
    size, draw = (GPU_BLOCK, _device_bits) if hardware.is_gpu(flat.device) else (CPU_BLOCK, _host_bits)
    blocks = flat.split(size)
    for block, stream in distributed.my_share(list(zip(blocks, secret.spawn(len(blocks)), strict=True))):
        add_box_muller(block, draw(stream, len(block) - len(block) // 2, flat.device), deviation)


def add_box_muller(block: Tensor, bits: Tensor, deviation: float) -> None:
    """`bits` is [2, pairs] of uniform 63-bit numbers.

    The radius takes all 63, and so reaches 9.3 deviations. From an fp32 uniform it would stop at 5.8, and an
    output beyond the noise's reach gives a record away.
    """
    radius, angle = bits.float()
    radius.add_(1).mul_(2.0**-63).log_().mul_(-2).sqrt_()
    angle.mul_(2.0**-63 * math.tau)
    first, second = block[: len(radius)], block[len(radius) :]
    first.addcmul_(radius, angle.cos(), value=deviation)
    second.addcmul_(radius[: len(second)], angle.sin_()[: len(second)], value=deviation)


def _host_bits(stream: np.random.Generator, pairs: int, _: torch.device) -> Tensor:
    """Torch's CPU generator would keep only 32 bits of a seed."""
    return torch.from_numpy(stream.bit_generator.random_raw((2, pairs)).view(np.int64)).bitwise_and_(
        2**63 - 1
    )


def _device_bits(stream: np.random.Generator, pairs: int, device: torch.device) -> Tensor:
    """Philox's key has 64 bits, which could be searched. Two streams, each from a secret offset, take 248."""
    bits = torch.empty(2, 2, pairs, dtype=torch.int64, device=device)
    for part, (key, offset) in zip(bits, stream.bit_generator.random_raw((2, 2)).tolist(), strict=True):
        generator = torch.Generator(device).manual_seed(key)
        if device.type == "cuda":
            generator.set_offset(offset >> 4 << 2)
        part.random_(generator=generator)
    return bits[0].bitwise_xor_(bits[1])
