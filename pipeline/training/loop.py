"""The one training loop, for every defence."""

import time
from collections.abc import Sequence

import torch

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.clipping.fallback import summed_loss
from leakgauge.pipeline.clipping.interface import Clipper
from leakgauge.pipeline.models import precision
from leakgauge.pipeline.models.networks import Network, evaluating, trainable
from leakgauge.pipeline.models.windows import Unit, predicted_tokens
from leakgauge.pipeline.training.checkpoint import Checkpoint, History
from leakgauge.pipeline.training.recipe import Recipe
from leakgauge.pipeline.training.step import Subjects, TrainingStep, prepare
from leakgauge.runtime import batching, distributed, pretrained, progress
from leakgauge.runtime.hardware import Hardware

VERSION = 2
"""Recorded with each model. Raise it when the same recipe would train differently."""


def train(
    network: Network,
    records: Sequence[Unit],
    recipe: Recipe,
    hardware: Hardware,
    *,
    subjects: Subjects | None = None,
    checkpoint: Checkpoint | None = None,
    validation: Sequence[Unit] = (),
    fast: bool = True,
    test_seed: int | None = None,
) -> History:
    """Train in place. With `validation`, stop after the first epoch that does not lower its loss."""
    schedule, plan = recipe.schedule, recipe.plan
    if schedule.units != len(subjects or records) or bool(subjects) != bool(plan and plan.unit == "subject"):
        raise ValueError("The schedule was made for other units.")
    if plan and validation:
        raise ValueError("ε does not cover early stopping.")

    trainer = TrainingStep(prepare(network, recipe, hardware, fast), recipe, test_seed)
    parameters = trainable(network)

    history = checkpoint.restore(parameters, trainer.optimiser) if checkpoint else History()
    if history.steps:
        progress.say(f"  Resuming after step {history.steps} of {schedule.steps}.")
    if trainer.mechanism and history.clip_norm:
        trainer.mechanism.clip_norm = history.clip_norm
    _require_equal_weights(network)
    saved_at = time.monotonic()

    for step in progress.track(range(history.steps, schedule.steps), "training"):
        history.losses.append(
            trainer.take(step, records, distributed.on_leader(trainer.draw, step, subjects))
        )
        history.clip_norm = trainer.mechanism.clip_norm if trainer.mechanism else None

        if validation and (step + 1) * schedule.batch_size // len(records) > len(history.validations):
            history.validations.append(_validation_loss(trainer.gradient.clipper, validation))
            if history.validations[-1] > min(history.validations):
                break
        if checkpoint and distributed.leads() and time.monotonic() - saved_at >= checkpoint.every_seconds:
            checkpoint.save(parameters, trainer.optimiser, history)
            saved_at = time.monotonic()

    _require_equal_weights(network)
    network.eval().zero_grad()
    precision.cast_frozen(network, torch.float32)
    return history


@torch.no_grad()
def _validation_loss(clipper: Clipper, units: Sequence[Unit]) -> float:
    """In fp32, unless some weights are stored in less."""
    network, hardware = clipper.network, clipper.hardware
    rounded = any(parameter.dtype != torch.float32 for parameter in network.parameters())
    microbatches = batching.by_length([predicted_tokens(unit) for unit in units], hardware.batch_tokens // 4)
    with evaluating(network):
        losses = distributed.spread(
            lambda microbatch: summed_loss(
                network, [units[i] for i in microbatch], hardware if rounded else None
            ).item(),
            microbatches,
            "validating",
        )
    return sum(losses) / len(units)


def _require_equal_weights(network: Network) -> None:
    if distributed.size() > 1 and len(set(distributed.gather(pretrained.weights_digest(network)))) > 1:
        raise LeakgaugeError(
            "The processes hold different weights. Give them one shared run folder and the same hardware."
        )
