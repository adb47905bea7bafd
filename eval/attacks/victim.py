"""A model under attack. Each answer is cached by the weights and the question, so none is computed twice."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import GenericAlias
from typing import Any

import numpy as np

from leakgauge.configs.model_source import CHECKPOINT, ModelSource
from leakgauge.configs.redaction import public_name
from leakgauge.configs.schema import AttackSettings
from leakgauge.data.run_folder import fingerprint
from leakgauge.eval.attacks.query import Answer, Query
from leakgauge.eval.metrics.results import Facts
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.pipeline.inference.scores import Reading
from leakgauge.pipeline.models import stored
from leakgauge.pipeline.models.adapters import Adapter
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.run import Run, Stage

READ = Query("read", 2, list[Reading], LanguageModel.read)


@dataclass(frozen=True)
class Victim:
    """`base` is the untuned model, which is public, and `shadow` one that was tuned on other records."""

    run: Run
    name: str
    facts: Facts
    settings: AttackSettings
    base_lm: BaseLM
    encoder: Encoder
    weights: stored.Weights
    base: "Victim | None" = None
    shadow: "Victim | None" = None
    other_encoders: Sequence[Encoder] = ()
    """Other framings that its trainer may have used."""
    _weights_of: "Victim | None" = None
    _answers: dict[str, Answer[Any]] = field(default_factory=dict, init=False, repr=False)
    _items: dict[tuple[str, Any], dict[str, Any]] = field(default_factory=dict, init=False, repr=False)
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)

    @classmethod
    def untuned(
        cls, run: Run, settings: AttackSettings, base_lm: BaseLM, encoder: Encoder, name: str
    ) -> "Victim":
        facts = Facts(model=public_name(str(base_lm)), weights_sha256=base_lm.weights)
        return cls(run, name, facts, settings, base_lm, encoder, base_lm.load_frozen)

    def described(self) -> Facts:
        """What is known of the model by now."""
        return self.facts

    def release(self) -> None:
        """Free its weights and its answers. Whatever is wanted again comes from the disk."""
        self._answers.clear()
        self._items.clear()
        for loaded in ("_model", "_reframed"):
            vars(self).pop(loaded, None)
        if self.shadow:
            self.shadow.release()

    def close(self) -> None:
        """No attack will follow."""
        self.release()

    @property
    def source(self) -> ModelSource:
        """An untuned model is a checkpoint, whatever the run's own models are."""
        return self.run.config.model_source if self.base else CHECKPOINT

    @property
    def continues_replies(self) -> bool:
        """Whether a prompt may end within the assistant's turn."""
        return True

    @cached_property
    def _reframed(self) -> list["Victim"]:
        def under(model: Victim, encoder: Encoder) -> Victim:
            base = model.base and under(model.base, encoder)
            return replace(model, encoder=encoder, base=base, other_encoders=(), _weights_of=model)

        return [under(self, encoder) for encoder in self.other_encoders]

    @property
    def framings(self) -> list["Victim"]:
        """The same weights under each plausible framing, its own first."""
        return [self, *self._reframed]

    @property
    def slot(self) -> str:
        return self.run.slot(self.name)

    @property
    def seed(self) -> int:
        return self.run.config.seed

    def ask[T](self, query: Query[T], *arguments: Any, is_public: bool = False) -> Answer[T]:
        """If no argument comes from the run's data, a hub's untuned model answers once for all runs."""

        def compute() -> tuple[T, int]:
            return self._asked(self._model, query, arguments)

        question = [*([self.run.detector.identity] if query.tags else []), *arguments]
        if (key := fingerprint(query.name, question)) in self._answers:
            return self._answers[key]
        stored: Any = GenericAlias(tuple, (query.result, int))
        inputs = self.facts.weights_sha256, str(self.base_lm.hardware.dtype), self.encoder.identity, key
        is_shared = is_public and not (query.tags or self.base) and self.base_lm.is_from_the_hub
        answer = Answer(
            *self.run.cached(Stage(query.name, query.version, stored), inputs, compute, is_shared)
        )
        return answer if query.is_bulky else self._answers.setdefault(key, answer)

    def ask_each[T](
        self, query: Query[list[list[T]]], contexts: Sequence[Hashable], items: Sequence[Sequence[str]]
    ) -> list[list[T]]:
        """For a query that answers each item in its context by itself. No item is asked twice."""
        known = [self._items.setdefault((query.name, context), {}) for context in contexts]
        new = {
            row: missing
            for row, (own, wanted) in enumerate(zip(known, items, strict=True))
            if (missing := [item for item in wanted if item not in own])
        }
        if new:
            answers = self.ask(query, [contexts[row] for row in new], list(new.values())).value
            for (row, missing), answer in zip(new.items(), answers, strict=True):
                known[row].update(zip(missing, answer, strict=True))
        return [[own[item] for item in wanted] for own, wanted in zip(known, items, strict=True)]

    def once[T](self, derive: Callable[["Victim", Any], T], inputs: Any) -> T:
        """For work that several attacks share. A victim only ever faces one set of inputs."""
        if derive not in self._derived:
            self._derived[derive] = derive(self, inputs)
        return self._derived[derive]

    @property
    def is_adapter(self) -> bool:
        return isinstance(self.weights, Adapter)

    def embeddings(self) -> tuple[np.ndarray, bool]:
        """Each token's input embedding, and whether the output layer shares them."""
        assert not isinstance(self.weights, Adapter), "it has its base model's"
        network = self.weights()
        weight = network.get_input_embeddings().weight
        return weight.detach().float().cpu().numpy(), weight is network.get_output_embeddings().weight

    def read(self, texts: Sequence[str]) -> Answer[dict[str, Reading]]:
        distinct = sorted(set(texts))
        readings, tokens = self.ask(READ, distinct)
        return Answer(dict(zip(distinct, readings, strict=True)), tokens)

    def _asked[T](self, model: Any, query: Query[T], arguments: Sequence[Any]) -> Answer[T]:
        before = model.query_tokens
        value = query.ask(model, *([self.run.detector.for_measuring()] if query.tags else []), *arguments)
        return Answer(value, model.query_tokens - before)

    @cached_property
    def _model(self) -> LanguageModel:
        if self._weights_of:
            return self._weights_of._model.reading_with(self.encoder)
        hardware = self.base_lm.hardware
        if not isinstance(self.weights, Adapter):
            return LanguageModel(self.weights(), self.encoder, hardware)
        untuned = (
            self.base._model
            if self.base
            else LanguageModel(self.base_lm.load_frozen(), self.encoder, hardware)
        )
        return untuned.adapted(self.weights)
