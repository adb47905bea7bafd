"""Where an adversary plays: many short trainings of a tiny model, by the product's own sampler and step."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import Tensor

from leakgauge.pipeline.clipping.fallback import summed_loss
from leakgauge.pipeline.models import loading, networks
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.windows import Unit
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.training.recipe import Recipe
from leakgauge.pipeline.training.step import TrainingStep, prepare
from leakgauge.runtime.hardware import Hardware

WORDS, LENGTH, WIDTH = 32, 8, 8
# So small that even a minor layer's share of the gradient is far above it.
TINY_CLIP_NORM = 1e-6


@dataclass(frozen=True)
class Rules:
    """What is audited. Every game has this plan's ε. `options` are its clipping, noise decay and sampling."""

    plan: PrivacyPlan
    options: dict[str, Any]
    dropout: float
    hardware: Hardware
    fast: bool
    test_seed: int | None


class Release(NamedTuple):
    """One step's batch, and the factor that turns `.grad` into the noisy sum in units of the clip norm."""

    drawn: list[int]
    scale: float


class Trials(NamedTuple):
    """`scores` has a column for each way of guessing, high for "in"."""

    scores: np.ndarray
    included: np.ndarray


class Game:
    def __init__(
        self, rules: Rules, network: Network, places: int, learning_rate: float, clip_norm: float = 1.0
    ) -> None:
        self.rules, self.network = rules, network
        batch_size = round(rules.plan.sampler.rate * places)
        self.plan = rules.plan.with_sampler(units=places, batch_size=batch_size).with_noise(
            clip_norm=clip_norm
        )
        if self.plan.sampler.rate != rules.plan.sampler.rate:
            raise ValueError("This number of places changes the sampling rate.")
        self.recipe = Recipe(self.plan, learning_rate, rules.dropout)
        self.random = np.random.default_rng(rules.test_seed)
        self._clipper = prepare(network, self.recipe, rules.hardware, rules.fast)
        self._start = [parameter.detach().clone() for parameter in network.parameters()]

    def coins(self, count: int) -> np.ndarray:
        return self.random.random(count) < 0.5

    def gradient(self) -> Tensor:
        """The last step's, noise included."""
        return torch.cat([parameter.grad.flatten() for parameter in self.network.parameters()])

    def clean_gradient(self, units: Sequence[Unit], parameters: Sequence[Tensor]) -> tuple[Tensor, ...]:
        """What an adversary expects of these units: their summed gradient without dropout."""
        with networks.evaluating(self.network):
            return torch.autograd.grad(summed_loss(self.network, units), parameters)

    @torch.no_grad()
    def rewind(self) -> None:
        for parameter, start in zip(self.network.parameters(), self._start, strict=True):
            parameter.copy_(start)

    def train(self, dataset: Sequence[Unit]) -> Iterator[Release]:
        """From the starting weights. The crafter may change `dataset` between the steps."""
        self.rewind()
        seed = None if self.rules.test_seed is None else int(self.random.integers(2**63))
        trainer = TrainingStep(self._clipper, self.recipe, seed)
        assert trainer.mechanism
        for step in range(self.plan.steps):
            drawn, scale = trainer.draw(step), self.plan.batch_size / trainer.mechanism.clip_norm
            trainer.take(step, dataset, drawn)
            yield Release([row for [row] in drawn], scale)


def tiny_model(architecture: str, vocabulary: int = WORDS, **options: object) -> Network:
    sizes = {"hidden_size": WIDTH, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.AutoConfig.for_model(
        architecture, vocab_size=vocabulary, max_position_embeddings=LENGTH, **sizes, **options
    )
    with torch.random.fork_rng():
        torch.manual_seed(0)
        return loading.fuse_activations(transformers.AutoModelForCausalLM.from_config(config))


def ordinary_records(count: int, random: np.random.Generator) -> list[Unit]:
    """A toy language, in which each word is followed by one of the next three."""
    strides = random.integers(1, 4, (count, LENGTH))
    words = (random.integers(WORDS, size=(count, 1)) + strides.cumsum(1)) % WORDS
    return [[window] for window in words.tolist()]
