"""A model under attack. Each attack's trials are cached by the weights, so none runs twice."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

from leakgauge.eval.attacks import extraction, inference, reconstruction
from leakgauge.eval.challenge import Side
from leakgauge.eval.trials import ReconstructionTrial
from leakgauge.pipeline.language_model import LanguageModel, Score
from leakgauge.pipeline.networks import Network
from leakgauge.pipeline.run import Run
from leakgauge.runtime import progress

T = TypeVar("T")


@dataclass(frozen=True)
class Victim:
    run: Run
    name: str
    weights: str
    load: Callable[[], Network]

    @cached_property
    def model(self) -> LanguageModel:
        return LanguageModel(self.load(), self.run.tokenizer, self.run.model_hardware)

    def scores(self, texts: list[str], ignoring: str | None = None) -> list[Score]:
        return self._cached(
            "scores", list[Score], (texts, ignoring), lambda: self.model.score(texts, ignoring)
        )

    def sampled_names(self, samples: int, seed: int) -> list[str]:
        settings, detector = self.run.config.attacks.extraction, self.run.detector
        return self._cached(
            "extraction",
            list[str],
            (detector.identity, samples, settings.tokens, settings.top_k, seed),
            lambda: extraction.sampled_names(self.model, detector, samples, settings, seed),
        )

    def reconstruction(self, side: Side) -> list[ReconstructionTrial]:
        config, detector = self.run.config, self.run.detector
        arguments = side.reconstruction, config.attacks.reconstruction, config.seed
        return self._cached(
            "reconstruction",
            list[ReconstructionTrial],
            (detector.identity, arguments),
            lambda: reconstruction.attack(self.model, detector, *arguments),
        )

    def inference(self, side: Side) -> list[bool]:
        arguments = side.inference, side.candidates
        return self._cached(
            "inference", list[bool], arguments, lambda: inference.attack(self.model, *arguments)
        )

    def _cached(self, stage: str, kind: type[T], inputs: Any, compute: Callable[[], T]) -> T:
        def announced() -> T:
            progress.say(f"{self.name}: {stage}")
            return compute()

        return self.run.cached(
            stage, kind, (self.weights, str(self.run.model_hardware.dtype), inputs), announced
        )
