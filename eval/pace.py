"""How fast this machine trains and attacks a model, from a few seconds of each on real records."""

import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from itertools import cycle, islice

import torch

from leakgauge.configs.schema import Config
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.pipeline.models import networks
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.models.windows import predicted_tokens
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.training.recipe import Lora, Recipe
from leakgauge.pipeline.training.step import TrainingStep, prepare

SAMPLES, SAMPLE_TOKENS = 64, 8


@dataclass(frozen=True)
class Pace:
    """Times are in seconds: a `step` with no records, and a token trained on, scored or sampled."""

    tokens_a_record: float
    weight_bytes: int
    trained_bytes: int
    step: float
    trained: float
    scored: float
    sampled: float


def measure(config: Config, base_lm: BaseLM, texts: Sequence[str], lora: Lora | None) -> Pace:
    """The model that is trained here is thrown away, so it spends no privacy."""
    network, hardware = base_lm.load().to(base_lm.hardware.device), base_lm.hardware
    units = base_lm.encoder.units(texts, all_turns=True)
    mean = sum(map(predicted_tokens, units)) / len(units)
    rows = list(islice(cycle(range(len(units))), max(int(hardware.batch_tokens / mean), 1)))
    tokens = sum(predicted_tokens(units[row]) for row in rows)
    weight_bytes = sum(parameter.nbytes for parameter in network.parameters())

    with networks.lora(network, *lora, 0) if lora else nullcontext():
        recipe = Recipe(PrivacyPlan(1, 1, 1, 1.0, 1.0, 0.5), 0.0, config.train.dropout)
        trainer = TrainingStep(prepare(network, recipe, hardware, config.compute.step == "auto"), recipe)
        empty = seconds(lambda: trainer.take(0, units, []))
        full = seconds(lambda: trainer.take(0, units, [[row] for row in rows]))
        trained_bytes = trainer.gradient.flat.nbytes
    model = LanguageModel(base_lm.load(), base_lm.encoder, hardware)
    return Pace(
        mean,
        weight_bytes,
        trained_bytes,
        step=empty,
        trained=max(full - empty, 0) / tokens,
        scored=seconds(lambda: model.read([texts[row] for row in rows])) / tokens,
        sampled=seconds(lambda: model.sample([""], SAMPLES, SAMPLE_TOKENS, 40, 0))
        / (SAMPLES * SAMPLE_TOKENS),
    )


def seconds(work: Callable[[], object]) -> float:
    """The second time, since the first pays for memory and kernels."""
    work()
    started = time.perf_counter()
    work()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - started
