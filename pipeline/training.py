"""The one training loop, for every defence."""

import hashlib
import time
from collections.abc import Sequence
from itertools import chain

import torch

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.checkpoint import Checkpoint, History
from leakgauge.pipeline.descent import Descent, Recipe, Subjects, prepare
from leakgauge.pipeline.networks import Network, evaluating, trainable
from leakgauge.pipeline.steps.padded import summed_loss
from leakgauge.pipeline.tokens import Unit, predicted_tokens
from leakgauge.runtime import batching, pretrained, progress, team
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

    descent = Descent(prepare(network, recipe, hardware, fast), recipe, test_seed)
    parameters = trainable(network)

    identity = _identity(network, records, subjects, recipe)
    history = checkpoint.restore(identity, parameters, descent.optimiser) if checkpoint else History()
    if history.steps:
        progress.say(f"  Resuming after step {history.steps} of {schedule.steps}.")
    if descent.mechanism and history.clip_norm:
        descent.mechanism.clip_norm = history.clip_norm
    _require_equal_weights(network)
    saved_at = time.monotonic()

    for step in progress.track(range(history.steps, schedule.steps), "training"):
        history.losses.append(descent.take(step, records, team.on_leader(descent.draw, step, subjects)))
        history.clip_norm = descent.mechanism.clip_norm if descent.mechanism else None

        if validation and (step + 1) * schedule.batch_size // len(records) > len(history.validations):
            history.validations.append(_validation_loss(network, validation, hardware))
            if history.validations[-1] > min(history.validations):
                break
        if checkpoint and team.leads() and time.monotonic() - saved_at >= checkpoint.every_seconds:
            checkpoint.save(identity, parameters, descent.optimiser, history)
            saved_at = time.monotonic()

    _require_equal_weights(network)
    network.eval().zero_grad()
    return history


@torch.no_grad()
def _validation_loss(network: Network, units: Sequence[Unit], hardware: Hardware) -> float:
    pieces = batching.by_length([predicted_tokens(unit) for unit in units], hardware.batch_tokens // 4)
    with evaluating(network):
        losses = team.spread(
            lambda piece: summed_loss(network, [units[i] for i in piece]).item(), pieces, "validating"
        )
    return sum(losses) / len(units)


def _identity(network: Network, records: Sequence[Unit], subjects: Subjects | None, recipe: Recipe) -> str:
    """What a checkpoint must share with this run: the plan, the starting weights and the data."""
    digest = hashlib.sha256(pretrained.weights_digest(network).encode())
    for item in chain(records, subjects or ()):
        digest.update(repr(item).encode())
    return f"{recipe.identity()} {digest.hexdigest()}"


def _require_equal_weights(network: Network) -> None:
    if team.size() > 1 and len(set(team.gather(pretrained.weights_digest(network)))) > 1:
        raise LeakgaugeError(
            "The processes hold different weights. Give them one shared run folder and the same hardware."
        )
