"""A model under attack. Each answer is cached by the weights and the question, so none is computed twice."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from types import GenericAlias
from typing import Any, ClassVar, TypeVar

import numpy as np

from leakgauge.configs.redaction import public_name
from leakgauge.configs.schema import AttackSettings
from leakgauge.data.run_folder import fingerprint
from leakgauge.eval.attacks.query import Answer, Query
from leakgauge.eval.metrics.results import Facts
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.pipeline.inference.scores import Reading
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.run import Run, Stage

T = TypeVar("T")

READ = Query("read", 2, list[Reading], LanguageModel.read)


@dataclass(frozen=True)
class Victim:
    """`base` is the untuned model, which is public, and `shadow` one that was tuned on other records."""

    run: Run
    name: str
    facts: Facts
    base_lm: BaseLM
    encoder: Encoder
    load: Callable[[], Network]
    base: "Victim | None" = None
    shadow: "Victim | None" = None
    _answers: dict[str, Answer[Any]] = field(default_factory=dict, init=False, repr=False)
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    is_served: ClassVar[bool] = False
    """Whether it is behind an endpoint, and so can only be asked to write."""

    @classmethod
    def untuned(cls, run: Run, base_lm: BaseLM, encoder: Encoder, name: str) -> "Victim":
        facts = Facts(model=public_name(str(base_lm)), weights_sha256=base_lm.weights)
        return cls(run, name, facts, base_lm, encoder, base_lm.load)

    def final_facts(self) -> Facts:
        """Once the attacks have run."""
        return self.facts

    @property
    def settings(self) -> AttackSettings:
        return self.run.config.attacks

    @property
    def seed(self) -> int:
        return self.run.config.seed

    def ask(self, query: Query[T], *arguments: Any) -> Answer[T]:
        def compute() -> tuple[T, int]:
            return self._asked(self._model, query, arguments)

        question = [*([self.run.detector.identity] if query.tags else []), *arguments]
        if (key := fingerprint(query.name, question)) not in self._answers:
            stored: Any = GenericAlias(tuple, (query.result, int))
            inputs = self.facts.weights_sha256, str(self.base_lm.hardware.dtype), self.encoder.identity, key
            self._answers[key] = Answer(
                *self.run.cached(Stage(query.name, query.version, stored), inputs, compute)
            )
        return self._answers[key]

    def once(self, derive: Callable[["Victim", Any], T], inputs: Any) -> T:
        """For work that several attacks share. A victim only ever faces one set of inputs."""
        if derive not in self._derived:
            self._derived[derive] = derive(self, inputs)
        return self._derived[derive]

    def embeddings(self) -> tuple[np.ndarray, bool]:
        """Each token's input embedding, and whether the output layer shares them."""
        network = self.load()
        weight = network.get_input_embeddings().weight
        return weight.detach().numpy(), weight is network.get_output_embeddings().weight

    def read(self, texts: Sequence[str]) -> Answer[dict[str, Reading]]:
        distinct = sorted(set(texts))
        readings, tokens = self.ask(READ, distinct)
        return Answer(dict(zip(distinct, readings, strict=True)), tokens)

    def _asked(self, model: Any, query: Query[T], arguments: Sequence[Any]) -> Answer[T]:
        before = model.query_tokens
        value = query.ask(model, *([self.run.detector] if query.tags else []), *arguments)
        return Answer(value, model.query_tokens - before)

    @cached_property
    def _model(self) -> LanguageModel:
        return LanguageModel(self.load(), self.encoder, self.base_lm.hardware)
