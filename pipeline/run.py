"""An open run: its settings, its locked folder, its hardware, and the cache of finished stages."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Generic, TypeVar

from leakgauge.configs import schema
from leakgauge.configs.inputs import require_inputs
from leakgauge.configs.schema import Config
from leakgauge.data.corpora import Corpus, load_corpus
from leakgauge.data.run_folder import DamagedError, RunFolder, fingerprint
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.privacy.ledger import Dataset, Ledger, ledger_path
from leakgauge.runtime import distributed, progress
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.detector import Detector, SecondDetector

T = TypeVar("T")


@dataclass(frozen=True)
class Stage(Generic[T]):
    """Work whose result is kept in the run folder. Raise `version` whenever the same inputs give another."""

    name: str
    version: int
    result: type[T]


@dataclass(frozen=True)
class Run:
    """`heldout` is the second file that may come with a model trained elsewhere."""

    config: Config
    corpus: Corpus
    heldout: Corpus | None
    folder: RunFolder
    hardware: Hardware
    _base_lm: dict[schema.ModelSettings, BaseLM] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, config: Config) -> "Run":
        """Read the corpus, and write nothing."""
        require_inputs(config)
        nearest = next(path for path in (config.output, *config.output.absolute().parents) if path.is_dir())

        def read(path: Path | None) -> Corpus:
            settings = config.data.model_copy(update={"path": path})
            return load_corpus(settings, (config.seeds or [config.seed])[0], nearest)

        corpus, external = read(config.data.path), config.external
        if corpus.chats and external and external.api == "completions" and not config.model.model_fields_set:
            raise LeakgaugeError(
                "Chats as completions need their template. Set model.name to the base model."
            )
        return cls(
            config.for_chats() if corpus.chats else config,
            corpus,
            read(external.heldout) if external and external.heldout else None,
            RunFolder(config.output),
            Hardware.detect(config.compute.device, config.compute.precision),
        )

    @cached_property
    def detector(self) -> Detector:
        return Detector(self.config.detector, self.hardware)

    @cached_property
    def second_detector(self) -> SecondDetector:
        return SecondDetector(self.config.detector, self.hardware)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(
            ledger_path(self.config.ledger.path), Dataset.of(self.corpus.records), self.config.ledger.cap
        )

    def base_lm(self, model: schema.ModelSettings) -> BaseLM:
        """Defences that start from the same model share one."""
        made = BaseLM(model, self.config.seed, self.hardware, self.config.compute.precision == "auto")
        return self._base_lm.setdefault(model, made)

    def repeats(self) -> Iterator["Run"]:
        """The run under each of its seeds. The corpus is the same for all."""
        for seed in self.config.seeds or [self.config.seed]:
            yield replace(self, config=self.config.model_copy(update={"seed": seed}))

    def slot(self, model: str) -> str:
        """The name that a model's files go by. Those of the first seed bear the model's own."""
        return f"{model}.seed-{self.config.seed}" if self.config.seed in self.config.seeds[1:] else model

    def cached(self, stage: Stage[T], inputs: Any, compute: Callable[[], T]) -> T:
        """The stage's result for these inputs, computed once for each run folder."""
        path = self.folder.private / stage.name / f"{fingerprint(stage.version, inputs)}.json"
        if distributed.on_leader(path.exists):
            try:
                return distributed.on_leader(self.folder.read, path, stage.result)
            except DamagedError:
                progress.say(f"  {path} is damaged, and is made again.")
        result = compute()
        distributed.on_leader(self.folder.write, path, result)
        return result


@contextmanager
def open_run(config: Config) -> Iterator[Run]:
    """The corpus is read first, so that a bad path leaves no folder behind."""
    run = Run.of(config)
    with distributed.joined(run.hardware.device), ExitStack() as lock:
        distributed.on_leader(lock.enter_context, run.folder.locked())
        yield run
