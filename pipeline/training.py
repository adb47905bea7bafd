"""The one training loop, for all four defences."""

import hashlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
import torch

from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.checkpoint import Checkpoint, History
from leakgauge.pipeline.gradient import BatchGradient
from leakgauge.pipeline.mechanism import Mechanism
from leakgauge.pipeline.networks import Network, set_dropout, trainable
from leakgauge.pipeline.plan import PrivacyPlan
from leakgauge.pipeline.steps.choice import choose_step
from leakgauge.pipeline.steps.padded import summed_loss
from leakgauge.pipeline.tokens import Unit, predicted_tokens
from leakgauge.runtime import batching, pretrained, progress, team
from leakgauge.runtime.hardware import Hardware


@dataclass(frozen=True)
class Shuffled:
    """Ordinary batches: each epoch is a new permutation of the units."""

    units: int
    batch_size: int
    steps: int


@dataclass(frozen=True)
class Recipe:
    """AdamW, with a learning rate that falls linearly to zero. `seed` never touches DP's draws."""

    schedule: PrivacyPlan | Shuffled
    learning_rate: float
    dropout: float = 0.0
    seed: int = 0


def train(
    network: Network,
    units: Sequence[Unit],
    recipe: Recipe,
    hardware: Hardware,
    *,
    checkpoint: Checkpoint | None = None,
    validation: Sequence[Unit] = (),
    fast: bool = True,
    test_seed: int | None = None,
) -> History:
    """Train in place. With `validation`, stop after the first epoch that does not lower its loss."""
    schedule = recipe.schedule
    mechanism = Mechanism(schedule, test_seed) if isinstance(schedule, PrivacyPlan) else None
    if schedule.units != len(units):
        raise ValueError("The schedule was made for another number of units.")
    if mechanism and validation:
        raise ValueError("ε does not cover early stopping.")

    network.to(hardware.device).train()
    set_dropout(network, recipe.dropout)
    parameters = trainable(network)
    gradient = BatchGradient(
        choose_step(network, mechanism.plan.clip_norm if mechanism else None, hardware, fast)
    )
    optimiser = torch.optim.AdamW(parameters.values(), weight_decay=0.01, fused=True)

    identity = _identity(network, units, recipe)
    history = checkpoint.restore(identity, parameters, optimiser) if checkpoint else History()
    if history.steps:
        progress.say(f"  Resuming after step {history.steps} of {schedule.steps}.")
    _require_equal_weights(network)
    saved_at = time.monotonic()

    for step in progress.track(range(history.steps, schedule.steps), "training"):
        torch.manual_seed(hash((recipe.seed, step, team.rank())))  # for dropout
        batch = team.on_leader(mechanism.draw_batch) if mechanism else _shuffled_batch(recipe, step)
        loss = gradient.compute([units[index] for index in batch], schedule.batch_size, mechanism)
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * (1 - step / schedule.steps)
        optimiser.step()
        history.losses.append(loss / schedule.batch_size)

        if validation and (step + 1) * schedule.batch_size // len(units) > len(history.validations):
            history.validations.append(_validation_loss(network, validation, hardware))
            if history.validations[-1] > min(history.validations):
                break
        if checkpoint and team.leads() and time.monotonic() - saved_at >= checkpoint.every_seconds:
            checkpoint.save(identity, parameters, optimiser, history)
            saved_at = time.monotonic()

    _require_equal_weights(network)
    network.eval().zero_grad()
    return history


def _shuffled_batch(recipe: Recipe, step: int) -> list[int]:
    units, size = recipe.schedule.units, recipe.schedule.batch_size
    places = (divmod(place, units) for place in range(step * size, (step + 1) * size))
    return [_permutation(units, recipe.seed, epoch)[offset] for epoch, offset in places]


@lru_cache(maxsize=2)
def _permutation(units: int, seed: int, epoch: int) -> list[int]:
    return np.random.default_rng([seed, epoch]).permutation(units).tolist()


@torch.no_grad()
def _validation_loss(network: Network, units: Sequence[Unit], hardware: Hardware) -> float:
    network.eval()
    pieces = batching.by_length([predicted_tokens(unit) for unit in units], hardware.batch_tokens // 4)
    losses = team.spread(
        lambda piece: summed_loss(network, [units[i] for i in piece]).item(), pieces, "validating"
    )
    network.train()
    return sum(losses) / len(units)


def _identity(network: Network, units: Sequence[Unit], recipe: Recipe) -> str:
    """What a checkpoint must share with this run: the plan, the starting weights and the data."""
    digest = hashlib.sha256(pretrained.weights_digest(network).encode())
    for unit in units:
        digest.update(repr(unit).encode())
    return f"{recipe} {digest.hexdigest()}"


def _require_equal_weights(network: Network) -> None:
    if team.size() > 1 and len(set(team.gather(pretrained.weights_digest(network)))) > 1:
        raise LeakgaugeError(
            "The processes hold different weights. Give them one shared run folder and the same hardware."
        )
