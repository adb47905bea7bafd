"""The model that fine-tuning starts from."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from leakgauge.configs import schema
from leakgauge.pipeline.models import loading, precision
from leakgauge.pipeline.models.networks import Network
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.runtime import distributed, pretrained
from leakgauge.runtime.hardware import Hardware


@dataclass(frozen=True, eq=False)
class BaseLM:
    settings: schema.ModelSettings
    seed: int
    machine: Hardware
    choose_precision: bool

    def load(self) -> Network:
        """A fresh copy."""
        if shape := self.settings.random:
            return loading.random_gpt2(self.tokenizer, **shape.model_dump(), seed=self.seed)
        return loading.load_network(self.settings.name)

    @cached_property
    def tokenizer(self) -> Any:
        return pretrained.load_tokenizer(self.settings.name)

    @cached_property
    def weights(self) -> str:
        return pretrained.weights_digest(self.load())

    @cached_property
    def hardware(self) -> Hardware:
        """The machine as this model uses it: in fp32 if bf16 would distort it."""
        if not self.choose_precision:
            return self.machine
        network = self.load()
        bearable = precision.bearable(self.machine, network, Encoder.of(self.tokenizer, network.config))
        return replace(self.machine, dtype=distributed.gather(bearable.dtype)[0])

    def require_loadable(self) -> None:
        _ = self.weights, self.tokenizer

    def __str__(self) -> str:
        return schema.RANDOM_GPT2 if self.settings.random else self.settings.name
