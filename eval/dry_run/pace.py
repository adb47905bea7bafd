"""How fast this machine trains and attacks a model, from a few seconds of each on real records."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import cycle, islice

import torch

from leakgauge.configs.schema import Config
from leakgauge.data.chats import readable
from leakgauge.eval.dry_run.workload import TokenCosts
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.training.recipe import Lora, Recipe, Shuffled
from leakgauge.pipeline.training.step import TrainingStep, prepare
from leakgauge.runtime.text import CHARS_A_TOKEN

SAMPLES, SAMPLE_TOKENS = 128, 8


@dataclass(frozen=True)
class TrainingPace:
    """The seconds for a `step` with no records, and for each `record` in it."""

    step: float
    record: float


def of_training(
    config: Config, base_lm: BaseLM, texts: Sequence[str], lora: Lora | None, private: bool
) -> TrainingPace:
    """The model that is trained here is thrown away, so it spends no privacy."""
    network, _ = base_lm.for_training(lora, 0)
    units = base_lm.encoder.units(_a_batch(base_lm, texts), config.train.turns == "all")
    size, drawn = len(units), [[row] for row in range(len(units))]
    schedule = PrivacyPlan.of(size, size, 1, 1.0, 1.0, 0.5) if private else Shuffled(size, size, 1)
    recipe = Recipe(schedule, 0.0, config.train.dropout)
    trainer = TrainingStep(prepare(network, recipe, base_lm.hardware, config.compute.step == "auto"), recipe)
    full, empty = seconds(lambda: trainer.take(0, units, drawn)), seconds(lambda: trainer.take(0, units, []))
    return TrainingPace(empty, max(full - empty, 0) / size)


def of_attacks(base_lm: BaseLM, texts: Sequence[str], tagged: float) -> tuple[TokenCosts, float]:
    """In seconds: for a token, and to load the model. `tagged` is what the detector takes for a character."""
    started = time.perf_counter()
    model = LanguageModel(base_lm.load_frozen(), base_lm.encoder, base_lm.hardware)
    loading, texts = time.perf_counter() - started, _a_batch(base_lm, texts)
    # Numbered, since the start that texts share is scored once.
    plain = [f"{row} {readable(text)}" for row, text in enumerate(texts)]
    tokens = sum(map(len, base_lm.encoder.ids(plain)))

    def sample() -> None:
        model.query_tokens = 0
        model.sample([""], SAMPLES, SAMPLE_TOKENS, 40, 0)

    return TokenCosts(
        given=seconds(lambda: model.losses_after(plain, len(plain) * [["."]])) / tokens,
        scored=seconds(lambda: model.score_variants([plain])) / tokens,
        generated=seconds(sample) / max(model.query_tokens, SAMPLES),
        tagged=tagged * sum(map(len, plain)) / tokens,
    ), loading


def _a_batch(base_lm: BaseLM, texts: Sequence[str]) -> list[str]:
    mean = sum(map(len, texts)) / len(texts) / CHARS_A_TOKEN
    return list(islice(cycle(texts), math.ceil(base_lm.hardware.batch_tokens / mean)))


def seconds(work: Callable[[], object]) -> float:
    """The shorter of two times. The first pays for memory and kernels, and another job may slow either."""

    def once() -> float:
        started = time.perf_counter()
        work()
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
        return time.perf_counter() - started

    return min(once(), once())
