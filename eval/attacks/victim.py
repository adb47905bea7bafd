"""A model under attack. Each stage is cached by the weights and its arguments, so none runs twice."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import GenericAlias
from typing import Any, TypeVar, get_type_hints

from leakgauge.pipeline.inference.language_model import LanguageModel, Reading
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.run import Run, Stage
from leakgauge.runtime import progress
from leakgauge.scrubbing.detector import Detector

T = TypeVar("T")


@dataclass(frozen=True)
class Victim:
    run: Run
    name: str
    base_lm: BaseLM
    weights: str
    load: Callable[[], Network]
    bill: Counter[str] = field(default_factory=Counter)
    """The tokens that each attack asked for."""

    @cached_property
    def model(self) -> LanguageModel:
        return LanguageModel(self.load(), self.base_lm.tokenizer, self.base_lm.hardware)

    def ask(self, attack: str, stage: Callable[..., T], *arguments: Any) -> T:
        """`stage(model, *arguments)`, billed to `attack`."""

        def compute() -> tuple[T, int]:
            progress.say(f"{self.run.slot(self.name)}: {attack}")
            before = self.model.query_tokens
            return stage(self.model, *arguments), self.model.query_tokens - before

        kind: Any = GenericAlias(tuple, (get_type_hints(stage)["return"], int))
        inputs = [argument.identity if isinstance(argument, Detector) else argument for argument in arguments]
        key = self.weights, str(self.base_lm.hardware.dtype), inputs
        result, tokens = self.run.cached(Stage(stage.__name__.replace("_", "-"), 1, kind), key, compute)
        self.bill[attack] += tokens
        return result

    def read(self, texts: Sequence[str]) -> dict[str, Reading]:
        distinct = sorted(set(texts))
        return dict(zip(distinct, self.ask("membership", LanguageModel.read, distinct), strict=True))
