"""An open run: its settings, its locked folder, its hardware, and the cache of finished stages."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from importlib.metadata import version
from typing import Any, TypeVar

from leakgauge.configs.schema import Config
from leakgauge.data.corpora import Corpus, load_corpus
from leakgauge.data.run_folder import RunFolder, fingerprint
from leakgauge.pipeline import networks, precision
from leakgauge.pipeline.networks import Network
from leakgauge.pipeline.tokens import Encoder
from leakgauge.runtime import pretrained, team
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.detector import Detector

T = TypeVar("T")


@dataclass(frozen=True)
class Run:
    config: Config
    corpus: Corpus
    folder: RunFolder
    hardware: Hardware

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.config.detector, self.hardware)

    @cached_property
    def second_detector(self) -> Detector:
        return Detector(self.config.detector, self.hardware, self.config.detector.second_model)

    @cached_property
    def tokenizer(self) -> Any:
        return pretrained.load_tokenizer(self.config.model.name)

    @cached_property
    def model_hardware(self) -> Hardware:
        """`hardware` as the language model uses it: in fp32 if bf16 would distort it."""
        if self.config.compute.precision != "auto":
            return self.hardware
        network = self.base_network()
        bearable = precision.bearable(self.hardware, network, Encoder.of(self.tokenizer, network.config))
        return replace(self.hardware, dtype=team.gather(bearable.dtype)[0])

    def repeats(self) -> Iterator["Run"]:
        """The run under each of its seeds. The corpus is the same for all."""
        for seed in self.config.seeds or [self.config.seed]:
            yield replace(self, config=self.config.model_copy(update={"seed": seed}))

    def slot(self, model: str) -> str:
        """The name that a model's files go by. Those of the first seed bear the model's own."""
        return f"{model}.seed-{self.config.seed}" if self.config.seed in self.config.seeds[1:] else model

    def base_network(self) -> Network:
        """A fresh copy of the untuned model."""
        if shape := self.config.model.random:
            return networks.random_gpt2(self.tokenizer, **shape.model_dump(), seed=self.config.seed)
        return networks.load_network(self.config.model.name)

    def cached(self, stage: str, kind: type[T], inputs: Any, compute: Callable[[], T]) -> T:
        """The stage's result for these inputs, computed once for each run folder and release."""
        path = self.folder.private / stage / f"{fingerprint(version('leakgauge'), inputs)}.json"
        if team.on_leader(path.exists):
            return self.folder.read(path, kind)
        result = compute()
        team.on_leader(self.folder.write, path, result)
        return result


@contextmanager
def open_run(config: Config) -> Iterator[Run]:
    """The corpus is read first, so that a bad path leaves no folder behind."""
    nearest = next(path for path in (config.output, *config.output.absolute().parents) if path.is_dir())
    corpus = load_corpus(config.data, (config.seeds or [config.seed])[0], nearest)
    hardware = Hardware.detect(config.compute.device, config.compute.precision)
    folder = RunFolder(config.output)
    with team.joined(hardware.device), ExitStack() as lock:
        team.on_leader(lock.enter_context, folder.locked())
        yield Run(config, corpus, folder, hardware)
