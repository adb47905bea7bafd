"""Which way of clipping a model gets. No corpus text is used: the choice must not depend on private data."""

from dataclasses import replace

import numpy as np
import torch

from leakgauge.pipeline.clipping.bookkeeping import BookKeeping, UnsupportedModelError
from leakgauge.pipeline.clipping.fallback import Autograd, PerExample, summed_loss
from leakgauge.pipeline.clipping.interface import Clipper
from leakgauge.pipeline.models.networks import Network, evaluating, trainable
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.training.accumulation import GradientAccumulator
from leakgauge.runtime import progress
from leakgauge.runtime.hardware import Hardware

PROBE = [[[1, 2, 3, 2, 4]], [[5, 2, 6], [6, 7]]]
# The lengths of the units that are computed together and apart, and a norm so small that all are clipped.
PROBE_LENGTHS, PROBE_CLIP_NORM = (61, 57, 50, 33, 18, 17, 9, 5, 3), 1e-6
# How far rounding may move a whole batch's other gradients, in clip norms, were all to move the same way.
MAX_INTERFERENCE = 0.02


def choose_clipper(
    network: Network, plan: PrivacyPlan | None, hardware: Hardware, fast: bool = True
) -> Clipper:
    """Under DP, the fastest way in which no unit changes another's gradient."""
    kind: type[Clipper] = PerExample if plan else Autograd
    if fast:
        try:
            with evaluating(network):
                _check_against_autograd(network, hardware)
            kind = BookKeeping
        except UnsupportedModelError as reason:
            progress.say(f"  Ghost clipping can't take this model: {reason}. Using per-example gradients.")
    if not plan:
        return kind(network, None, hardware)
    for precision in dict.fromkeys([hardware, replace(hardware, dtype=torch.float32)]):
        clipper = kind(network, plan.clip_norm, precision)
        if plan.batch_size * interference(clipper) <= MAX_INTERFERENCE:
            if precision != hardware:
                progress.say("  In bf16, units would change each other's gradients here. Using fp32.")
            return clipper
    progress.say("  In one pass, units would change each other's gradients here. Taking them one at a time.")
    return kind(network, plan.clip_norm, hardware, isolated=True)


def interference(clipper: Clipper) -> float:
    """How far a unit's clipped gradient depends on its company, as a share of the clip norm.

    Kernels may round differently for each shape, and a model may draw random numbers of its own.
    """
    network, random = clipper.network, np.random.default_rng(0)
    words, context = network.config.vocab_size, getattr(network.config, "max_position_embeddings", 64)
    units = [[random.integers(words, size=min(length, context)).tolist()] for length in PROBE_LENGTHS]
    probe = type(clipper)(network, PROBE_CLIP_NORM, clipper.hardware)
    probe.secret, gradient = b"public", GradientAccumulator(probe)
    before = _generator_state(clipper.hardware.device)
    try:
        gradient.add_up(units)
        gradient.flat.neg_()
        with probe.batch():
            for unit in units:
                probe.add([unit])
        drew = not torch.equal(before, _generator_state(clipper.hardware.device))
        return np.inf if drew else gradient.flat.norm().item() / PROBE_CLIP_NORM / len(units) ** 0.5
    finally:
        network.zero_grad()


def _generator_state(device: torch.device) -> torch.Tensor:
    on_device = [torch.cuda.get_rng_state(device)] if device.type == "cuda" else []
    return torch.cat([torch.get_rng_state(), *on_device])


def _check_against_autograd(network: Network, hardware: Hardware) -> None:
    """Catch what layer types don't show: a weight used outside its layer, or windows that see each other."""
    parameters = trainable(network)
    clipper = BookKeeping(network, None, Hardware(hardware.device, torch.float32))
    try:
        expected = torch.autograd.grad(
            summed_loss(network, PROBE), list(parameters.values()), materialize_grads=True
        )
        for parameter, gradient in zip(parameters.values(), expected, strict=True):
            parameter.grad = -gradient
        try:
            with clipper.batch():
                clipper.add(PROBE)
        except (KeyError, TypeError, RuntimeError) as error:
            raise UnsupportedModelError("its attention does not take packed rows") from error
        floor = 1e-5 * torch.nn.utils.get_total_norm(expected)
        for (name, parameter), gradient in zip(parameters.items(), expected, strict=True):
            assert parameter.grad is not None
            if not parameter.grad.norm() <= 1e-2 * gradient.norm() + floor:
                raise UnsupportedModelError(f"the gradient of {name} differs from autograd's")
    finally:
        network.zero_grad()
