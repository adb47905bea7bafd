"""An open run: its settings, its locked folder, its hardware, and the cache of finished stages."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from leakgauge.configs import schema
from leakgauge.configs.inputs import require_inputs
from leakgauge.configs.loading import anchored, overridden
from leakgauge.configs.schema import Config
from leakgauge.data.corpora import Corpus, Source, load_corpus
from leakgauge.data.run_folder import DamagedError, RunFolder, fingerprint
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline import shared_cache
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.privacy.ledger import Ledger, ledger_path
from leakgauge.pipeline.privacy.population import Population
from leakgauge.runtime import distributed, files, progress
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.detector import Detector, SecondDetector
from leakgauge.scrubbing.roster import RosterLines, read_roster


@dataclass(frozen=True)
class Stage[T]:
    """Work whose result is kept in the run folder. Raise `version` whenever the same inputs give another."""

    name: str
    version: int
    result: type[T]


@dataclass(frozen=True)
class Remembered:
    """What lets a run folder stand in for its config."""

    settings: dict[str, Any]
    source: Source
    population: Population


@dataclass(frozen=True, eq=False)
class Run:
    """`heldout` is the second file that may come with a model trained elsewhere."""

    config: Config
    data: Corpus | Remembered
    heldout: Corpus | None
    folder: RunFolder
    hardware: Hardware
    _whole: "Run | None" = None
    """Of one seed's run. All seeds share its detector and its base models."""
    _base_lm: dict[schema.ModelSettings, BaseLM] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, config: Config) -> "Run":
        """Read the corpus, and write nothing."""
        require_inputs(config)
        corpus, external = read_corpus(config, config.data.path), config.external
        heldout = read_corpus(config, external.heldout) if external and external.heldout else None
        config = _with_model_for(corpus, config)
        return cls(config, corpus, heldout, RunFolder(config.output), _hardware(config))

    @classmethod
    def in_folder(cls, root: Path, overrides: Sequence[str] = ()) -> "Run":
        """As the folder remembers it. The user's file is not read, unless the model was trained elsewhere."""
        (folder := RunFolder(root)).require_models()
        if not folder.settings.is_file():
            raise LeakgaugeError(
                f"{root} does not hold its settings. Run `leakgauge eval` once with the config that it was "
                "trained with, and the folder will do from then on."
            )
        remembered = folder.read(folder.settings, Remembered)
        settings = remembered.settings | {"output": str(root)}
        before, config = (overridden(settings, each, root) for each in ((), overrides))
        if (config.data, config.output) != (before.data, before.output):
            raise LeakgaugeError(f"{root} stands for its own data and output. To change them, give a config.")
        if not config.model_source.controls_training:
            return cls.of(config)
        return cls(config, remembered, None, folder, _hardware(config))

    def remember(self) -> None:
        settings = {key: value for key, value in anchored(self.config).items() if key != "output"}
        with self.folder.writing(self.folder.settings) as draft:
            remembered = Remembered(settings, self.source, self.ledger.population)
            draft.write_bytes(TypeAdapter(Remembered).dump_json(remembered))

    @property
    def source(self) -> Source:
        return self.data.source

    @property
    def corpus_at_hand(self) -> bool:
        """Not where the run goes by its folder alone."""
        return isinstance(self.data, Corpus)

    @property
    def corpus(self) -> Corpus:
        if not isinstance(self.data, Corpus):
            raise LeakgaugeError(
                f"This needs the data itself. Give the config in place of {self.folder.root}."
            )
        return self.data

    @cached_property
    def roster(self) -> RosterLines:
        """A public roster applies to everyone, whatever subjects it names."""
        path, is_public = self.config.detector.roster, self.config.detector.roster_is_public
        if not path:
            return RosterLines()
        return (
            RosterLines(read_roster(path))
            if is_public
            else RosterLines.read(path, self.source.subjects.column)
        )

    @cached_property
    def detector(self) -> Detector:
        """With the whole roster. The attacks may know it all."""
        return self._whole.detector if self._whole else Detector(self.config.detector, self.hardware)

    @cached_property
    def detector_without_subjects(self) -> Detector:
        """With only those lines of the roster that apply to everyone."""
        return self.detector.listing(self.roster.for_all)

    def second_detector(self) -> SecondDetector:
        """A new one, which is large once it is loaded. It is freed with the caller's use of it."""
        return SecondDetector(self.config.detector, self.hardware)

    @cached_property
    def ledger(self) -> Ledger:
        data, settings = self.data, self.config.ledger
        population = Population.of(data.records) if isinstance(data, Corpus) else data.population
        return Ledger(ledger_path(settings.path), population, settings.cap)

    def base_lm(self, model: schema.ModelSettings) -> BaseLM:
        """Defences that start from the same model share one, and so do seeds, unless it is random."""
        if self._whole and not model.random:
            return self._whole.base_lm(model)
        made = BaseLM(model, self.config.seed, self.hardware, self.config.compute)
        return self._base_lm.setdefault(model, made)

    def repeats(self) -> Iterator["Run"]:
        """The run under each of its seeds. The corpus is the same for all."""
        for seed in self.config.seeds or [self.config.seed]:
            yield replace(self, config=self.config.model_copy(update={"seed": seed}), _whole=self)

    def slot(self, model: str) -> str:
        """The name that a model's files go by. Those of the first seed bear the model's own."""
        return f"{model}.seed-{self.config.seed}" if self.config.seed in self.config.seeds[1:] else model

    def cached[T](self, stage: Stage[T], inputs: Any, compute: Callable[[], T], is_shared: bool = False) -> T:
        """The stage's result for these inputs, computed once for each run folder, or once for all."""
        name = Path(stage.name, f"{fingerprint(stage.version, inputs)}.json")
        path = self.folder.private / name
        if is_shared:
            compute = partial(shared_cache.cached, name, stage.result, compute)
        if distributed.on_leader(path.exists):
            try:
                return distributed.on_leader(self.folder.read, path, stage.result)
            except DamagedError:
                progress.say(f"  {path} is damaged, and is made again.")
        result = compute()
        distributed.on_leader(self.folder.write, path, result)
        return result


@contextmanager
def open_run(given: Config | str | Path, overrides: Sequence[str] = ()) -> Iterator[Run]:
    """By a config, or by a run folder with any overrides. A bad path leaves no folder behind."""
    if overrides and isinstance(given, Config):
        raise LeakgaugeError("Overrides go with a run folder. Give a config's to load_config.")
    run = Run.of(given) if isinstance(given, Config) else Run.in_folder(Path(given), overrides)
    with distributed.joined(run.hardware.device), ExitStack() as lock:
        distributed.on_leader(lock.enter_context, run.folder.locked())
        yield run


def read_corpus(config: Config, path: Path | None) -> Corpus:
    """It says what of the file goes unused. The records are kept on the run folder's volume."""
    settings = config.data.model_copy(update={"path": path})
    corpus = load_corpus(settings, (config.seeds or [config.seed])[0], files.nearest_folder(config.output))
    for reason, count in corpus.skipped.items() if corpus.is_own else ():
        progress.say(f"Left out, {reason}: {count:,}.")
    for remark, count in corpus.remarks.items():
        progress.say(f"In {count:,} rows, {remark}.")
    if config.train.turns == "assistant" and corpus.chats_without_reply:
        progress.say(
            f"{corpus.chats_without_reply:,} of {corpus.chats:,} chats have no reply to learn, so nothing "
            "of them is trained on. With train.turns=all, their other turns would be."
        )
    return corpus


def _with_model_for(corpus: Corpus, config: Config) -> Config:
    """Chats get an instruct model. In a mix, one person's record would choose the model for everyone."""
    if config.model.is_chosen or not corpus.chats:
        return config
    if config.external and config.external.api == "completions":
        raise LeakgaugeError("Chats as completions need their template. Set model.name to the base model.")
    if corpus.chats < len(corpus.records) and config.model_source.controls_training:
        raise LeakgaugeError(
            f"{config.data.path or config.data.hub} holds both chats and plain text, so it has no default "
            f"model. Set model.name, such as {schema.CHAT_MODEL} for chats or {config.model.name} for text."
        )
    return config.for_chats()


def _hardware(config: Config) -> Hardware:
    frugal = any(config.under(defence).model.frozen_weights == "4bit" for defence in config.defences)
    return Hardware.detect(config.compute.device, config.compute.precision, frugal)
