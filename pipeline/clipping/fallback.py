"""Clippers for any model: its own forward pass, and autograd."""

from collections.abc import Sequence
from contextlib import nullcontext

import torch
from torch import Tensor, nn

from leakgauge.pipeline.clipping.interface import Clipper, Footprint, finite_loss
from leakgauge.pipeline.models import probes
from leakgauge.pipeline.models.networks import Network, trainable
from leakgauge.pipeline.models.windows import Unit, trained_tokens, unmasked
from leakgauge.runtime import batching
from leakgauge.runtime.hardware import Hardware, to_device

IGNORED = -100


class Autograd(Clipper):
    """Under DP it must be `isolated`: a backward pass for each unit, whose gradient is then clipped whole."""

    name = "autograd"

    def add(self, microbatch: Sequence[Unit]) -> float | None:
        assert self.clip_norm is None or len(microbatch) == 1
        parameters = list(trainable(self.network).values())
        loss = summed_loss(self.network, microbatch, self.hardware)
        gradients = torch.autograd.grad(loss, parameters, materialize_grads=True)
        norm = nn.utils.get_total_norm(gradients)
        if (summed := finite_loss(loss, norm)) is None:
            return None
        factor = (
            torch.ones_like(norm) if self.clip_norm is None else self.clip_factors(norm.square()[None])[0]
        )
        for parameter, gradient in zip(parameters, gradients, strict=True):
            assert parameter.grad is not None
            parameter.grad.addcmul_(gradient, factor)
        return summed

    def token_losses(self, microbatch: Sequence[Unit]) -> Tensor:
        return token_losses(self.network, microbatch, self.hardware)

    def footprint(self, unit: Unit) -> Footprint:
        return Footprint(0, super().footprint(unit).packed)


def summed_loss(network: Network, microbatch: Sequence[Unit], hardware: Hardware | None = None) -> Tensor:
    """The sum over units of each one's mean token loss. The model's own `loss` would mix their lengths."""
    losses = token_losses(network, microbatch, hardware)
    lengths = [length for unit in microbatch for length in len(unit) * [trained_tokens(unit)]]
    return (losses.sum(1) / to_device(lengths, losses.device)).sum()


def token_losses(network: Network, microbatch: Sequence[Unit], hardware: Hardware | None = None) -> Tensor:
    """A row for each window, with zeros where no token is trained."""
    ids, real = batching.padded([window for unit in microbatch for window in unit], network.device)
    with hardware.autocast() if hardware else nullcontext():
        logits = probes.own_logits(network, unmasked(ids[:, :-1]))
    targets = ids[:, 1:].where(real[:, 1:] & (ids[:, 1:] >= 0), IGNORED)
    losses = nn.functional.cross_entropy(logits.flatten(0, 1).float(), targets.flatten(), reduction="none")
    return losses.view_as(targets)
