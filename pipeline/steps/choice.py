"""Which step a model gets."""

import torch

from leakgauge.pipeline.networks import Network, trainable
from leakgauge.pipeline.steps.bookkeeping import BookKeeping, UnsupportedModelError
from leakgauge.pipeline.steps.interface import Step
from leakgauge.pipeline.steps.padded import Autograd, PerExample, summed_loss
from leakgauge.runtime import progress
from leakgauge.runtime.hardware import Hardware

# No corpus text: which step a model gets must not depend on private data.
PROBE = [[[1, 2, 3, 2, 4]], [[5, 2, 6], [6, 7]]]


def choose_step(network: Network, clip_norm: float | None, hardware: Hardware, fast: bool = True) -> Step:
    if fast:
        try:
            _check_against_autograd(network, hardware)
            return BookKeeping(network, clip_norm, hardware)
        except UnsupportedModelError as reason:
            progress.say(f"  The fast step can't take this model: {reason}. Using the general one.")
    return (Autograd if clip_norm is None else PerExample)(network, clip_norm, hardware)


def _check_against_autograd(network: Network, hardware: Hardware) -> None:
    """Catch what layer types don't show: a weight used outside its layer, or windows that see each other."""
    parameters = trainable(network)
    step = BookKeeping(network, None, Hardware(hardware.device, torch.float32))
    training = network.training
    network.eval()
    try:
        expected = torch.autograd.grad(
            summed_loss(network, PROBE), list(parameters.values()), materialize_grads=True
        )
        for parameter, gradient in zip(parameters.values(), expected, strict=True):
            parameter.grad = -gradient
        try:
            with step.batch():
                step.add(PROBE)
        except (KeyError, TypeError, RuntimeError) as error:
            raise UnsupportedModelError("its attention does not take packed rows") from error
        floor = 1e-5 * torch.nn.utils.get_total_norm(expected)
        for (name, parameter), gradient in zip(parameters.items(), expected, strict=True):
            assert parameter.grad is not None
            if not parameter.grad.norm() <= 1e-2 * gradient.norm() + floor:
                raise UnsupportedModelError(f"the gradient of {name} differs from autograd's")
    finally:
        network.zero_grad()
        network.train(training)
