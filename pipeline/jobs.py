"""What is to be trained for each defence, and whether the run folder already holds it."""

import hashlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from leakgauge.configs.schema import SHADOW, Config, Defence
from leakgauge.data.records import Record
from leakgauge.data.run_folder import fingerprint
from leakgauge.data.splitting import Split
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.models.loading import load_network
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.preparation import Prepared, split_corpus, tag_split, texts_of
from leakgauge.pipeline.privacy.plan import DEFAULT_EPSILON, PrivacyPlan
from leakgauge.pipeline.privacy.withdrawal import first_trainers_fault
from leakgauge.pipeline.recipes import plan_recipes
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.trained import Trained, read_trained
from leakgauge.pipeline.training import loop
from leakgauge.pipeline.training.checkpoint import Checkpoint
from leakgauge.pipeline.training.monitor import Monitor
from leakgauge.pipeline.training.recipe import Recipe
from leakgauge.pipeline.training.step import Subjects
from leakgauge.runtime import pretrained
from leakgauge.runtime.sequences import spaced

MIN_MONITORED_RECORDS, MAX_VALIDATION_RECORDS = 128, 2000
# No defence has this in its name.
ON_ALL_DATA = "@all"


@dataclass(frozen=True)
class Job:
    run: Run
    defence: Defence
    recipe: Recipe
    data: Prepared
    on_all_data: bool = False
    """Such a model is to be shipped. It is kept apart from the measured one."""

    @cached_property
    def config(self) -> Config:
        return self.run.config.under(self.defence)

    @property
    def name(self) -> str:
        return self.run.slot(self.defence.name) + ON_ALL_DATA * self.on_all_data

    @property
    def base_lm(self) -> BaseLM:
        return self.run.base_lm(self.config.model)

    @property
    def plan(self) -> PrivacyPlan | None:
        return self.recipe.plan

    @property
    def style(self) -> str | None:
        return self.config.scrub.style if self.defence.scrub else None

    @property
    def audit_canaries(self) -> int:
        return self.config.audit.canaries if self.config.audit and self.defence.name != SHADOW else 0

    @property
    def texts(self) -> Sequence[str]:
        return texts_of(
            self.data.split.shadow if self.defence.name == SHADOW else self.data.training, self.style
        )

    @property
    def validation(self) -> Sequence[str]:
        """What chooses when to stop, if anything does. Held-out text must not: the report scores it."""
        stops = self.config.train.early_stopping and not self.plan
        return texts_of(spaced(self.data.split.control, MAX_VALIDATION_RECORDS), self.style) if stops else ()

    @property
    def monitor(self) -> Monitor | None:
        """It takes a small share of the training's time."""
        split, encoder = self.data.split, self.base_lm.encoder
        if self.plan or self.defence.name == SHADOW:
            return None
        count = min(max(len(split.train) // 20, MIN_MONITORED_RECORDS), MAX_VALIDATION_RECORDS)
        texts = self.validation or texts_of(spaced(split.control, count), self.style)
        control = list(filter(None, encoder.units(list(texts), self.config.train.turns == "all")))
        heldout = (encoder.outside(record.text, record.pii) for record in spaced(split.heldout, count))
        return Monitor(control, list(filter(None, heldout)), bool(self.validation)) if control else None

    @cached_property
    def subjects(self) -> Subjects | None:
        """Where the subject is the unit. The audit's canaries follow the texts, each a subject of its own."""
        if not (self.plan and self.plan.unit == "subject"):
            return None
        canaries = ([len(self.data.training) + n] for n in range(self.audit_canaries))
        return [*rows_by_subject(self.data.training), *canaries]

    @cached_property
    def key(self) -> str:
        return self._key(self.recipe)

    @property
    def checkpoint(self) -> Checkpoint:
        """Other settings, or another version of the trainer, start afresh and leave this one as it is."""
        folder = self.run.folder
        path = folder.private / "checkpoints" / self.name / f"{self.key}-{loop.VERSION}.safetensors"
        identity = f"{self.key} σ={self.plan.noise_multiplier}" if self.plan else self.key
        return Checkpoint(path, identity, self.config.compute.checkpoint_seconds, folder.scratch)

    @property
    def record_path(self) -> Path:
        return self.run.folder.training_record(self.name)

    @property
    def model_path(self) -> Path:
        return self.run.folder.models / self.name

    def find_trained(self) -> Trained | None:
        """The job's record, if models/ holds the very weights that this job produced."""
        trained = read_trained(self.run.folder, self.record_path) if self.model_path.is_dir() else None
        if not trained or trained.key not in (self.key, self._key_at_old_default(trained)):
            return None
        try:
            weights = pretrained.weights_digest(load_network(str(self.model_path)))
        except LeakgaugeError:
            return None
        return trained if weights == trained.weights else None

    def withdrawn(self, trained: Trained) -> str | None:
        """Why the ε of this job's stored model does not hold, if it does not."""
        if not trained.plan or trained.trainer > 1:
            return None
        return first_trainers_fault(self.recipe.dropout, trained.hardware, self.model_path)

    def _key(self, recipe: Recipe) -> str:
        """What decides the model. A calibrated σ's last digits vary by machine, so its target stands in."""
        target, lora = None, recipe.lora
        if recipe.plan and not self.config.privacy.noise_multiplier:
            recipe = replace(recipe, schedule=replace(recipe.plan, noise_multiplier=0.0))
            target = self.config.privacy.target_epsilon or DEFAULT_EPSILON
        base = self.base_lm.weights, sorted(self.base_lm.tokenizer.get_vocab().items())
        adapter = {"rank": lora.rank, "alpha": lora.alpha} if lora else None
        data = _digest(self.texts), _digest(self.validation), self.subjects, self.audit_canaries
        chat = [self.base_lm.encoder.template.source, self.config.train.turns] if self.data.has_chats else []
        return fingerprint(base, recipe.identity(), target, adapter, data, *chat)

    def _key_at_old_default(self, trained: Trained) -> str | None:
        """The first trainer's default δ was 1 / N. A new default is no reason to spend ε again."""
        if not (self.plan and trained.trainer == 1 and self.config.privacy.target_delta is None):
            return None
        return self._key(replace(self.recipe, schedule=replace(self.plan, delta=1 / self.plan.units)))


def plan_jobs(run: Run, on_all_data: bool = False) -> tuple[Prepared, list[Job]]:
    """Settings that can't work are refused here, before anything is tagged or trained."""
    split, skipped = split_corpus(run, run.base_lm(run.config.model).tokenizer, on_all_data)
    recipes = plan_recipes(run, split)
    for defence in recipes:
        run.base_lm(run.config.under(defence).model).require_loadable()
    for model, turns in {(own.model, own.train.turns) for own in map(run.config.under, recipes)}:
        _require_replies(split, run.base_lm(model).encoder, turns)
    data = tag_split(run, split, skipped, run.base_lm(run.config.model).encoder)
    return data, [Job(run, defence, recipe, data, on_all_data) for defence, recipe in recipes.items()]


def rows_by_subject(records: Iterable[Record]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, record in enumerate(records):
        rows[record.subject].append(row)
    return list(rows.values())


def _require_replies(split: Split, encoder: Encoder, turns: str) -> None:
    """A model that was trained on nothing would look private."""
    if turns == "assistant" and not any(encoder.unit(record.text) for record in split.train):
        raise LeakgaugeError("No chat has an assistant's turn to train on. Set train.turns=all.")


def _digest(texts: Sequence[str]) -> str:
    digest = hashlib.sha256()
    for text in texts:
        digest.update(f"{len(text)} {text}".encode())
    return digest.hexdigest()
