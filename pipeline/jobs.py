"""What is to be trained for each defence, and whether the run folder already holds it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from leakgauge.configs.schema import SHADOW, Config, Defence
from leakgauge.data.chats import is_chat
from leakgauge.data.hashing import digest
from leakgauge.data.prepared import Prepared
from leakgauge.data.records import Record
from leakgauge.data.run_folder import fingerprint
from leakgauge.data.store import Records
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline import defaults, preparation
from leakgauge.pipeline.manifest import ON_ALL_DATA, Manifest, read_manifest
from leakgauge.pipeline.models import stored
from leakgauge.pipeline.models.base import BaseLM
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.run import Run
from leakgauge.pipeline.tagging import texts_of
from leakgauge.pipeline.training import loop
from leakgauge.pipeline.training.checkpoint import Checkpoint
from leakgauge.pipeline.training.monitor import Monitor
from leakgauge.pipeline.training.recipe import Hyperparameters, Recipe
from leakgauge.pipeline.training.step import Subjects
from leakgauge.runtime import distributed
from leakgauge.runtime.sequences import spaced

MIN_MONITORED_RECORDS, MAX_VALIDATION_RECORDS = 128, 2000


def monitored_records(trained: int) -> int:
    """Of the control, and of the held-out part."""
    return min(max(trained // 20, MIN_MONITORED_RECORDS), MAX_VALIDATION_RECORDS)


@dataclass(frozen=True, eq=False)
class Slot:
    """A defence's place in the run folder, and what the run asks of the model there."""

    run: Run
    defence: Defence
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
    def style(self) -> str | None:
        return self.config.scrub.style if self.defence.scrub else None

    @property
    def audit_canaries(self) -> int:
        is_audited = self.defence.name != SHADOW and not self.on_all_data
        return self.config.audit.canaries if self.config.audit and is_audited else 0

    @property
    def manifest_path(self) -> Path:
        return self.run.folder.manifest(self.name)

    @property
    def model_path(self) -> Path:
        return self.run.folder.models / self.name

    @cached_property
    def asked(self) -> dict[str, Any]:
        """All that the user has said and that bears on this model."""
        prepared = preparation.asked_for(self.run)
        return {
            "split": prepared.split,
            "scrub": [self.style, prepared.scrubber] if self.style else None,
            "model": self.base_lm.identity,
            "audit": self.audit_canaries,
            **defaults.given(self.config, private=bool(self.defence.privacy)),
        }

    @cached_property
    def occupant(self) -> Manifest | None:
        """The manifest of the model that is there, if models/ holds the very weights that it describes."""
        return distributed.on_leader(self._read_occupant)

    @property
    def as_asked(self) -> Manifest | None:
        """The same, if that model was asked for as this one is."""
        return self.occupant if self.occupant and self.occupant.asked == self.asked else None

    def _read_occupant(self) -> Manifest | None:
        manifest = read_manifest(self.run.folder, self.manifest_path)
        if not (manifest and self.model_path.is_dir()):
            return None
        try:
            weights = stored.digest_of(self.model_path, self.base_lm)
        except LeakgaugeError:
            return None
        return manifest if weights == manifest.weights else None


@dataclass(frozen=True)
class Job:
    """A model to be trained: its place, its records and its recipe."""

    slot: Slot
    data: Prepared
    hyperparameters: Hyperparameters
    recipe: Recipe

    @property
    def plan(self) -> PrivacyPlan | None:
        return self.recipe.plan

    @property
    def unit(self) -> str | None:
        return self.plan.sampler.unit if self.plan else None

    @cached_property
    def records(self) -> Records:
        return self.data.split.shadow if self.slot.defence.name == SHADOW else self.data.training(self.unit)

    @property
    def texts(self) -> Sequence[str]:
        return texts_of(self.records, self.slot.style)

    @property
    def validation(self) -> Sequence[Record]:
        """What chooses when to stop, if anything does. Held-out text must not: the report scores it."""
        stops = self.slot.config.train.early_stopping and not self.plan
        return spaced(self.data.split.control, MAX_VALIDATION_RECORDS) if stops else ()

    @property
    def monitor(self) -> Monitor | None:
        """It takes a small share of the training's time."""
        split, slot, encoder = self.data.split, self.slot, self.slot.base_lm.encoder
        if self.plan or slot.defence.name == SHADOW:
            return None
        count = monitored_records(len(split.train))
        texts = texts_of(self.validation or spaced(split.control, count), slot.style)
        control = list(filter(None, encoder.units(list(texts), slot.config.train.turns == "all")))
        heldout = (encoder.outside(record.text, record.pii) for record in spaced(split.heldout, count))
        return Monitor(control, list(filter(None, heldout)), bool(self.validation)) if control else None

    @cached_property
    def subjects(self) -> Subjects | None:
        """Where the subject is the unit. The audit's canaries follow the texts, each a subject of its own."""
        if self.unit != "subject":
            return None
        canaries = ([len(self.records) + n] for n in range(self.slot.audit_canaries))
        return [*rows_by_subject(self.records), *canaries]

    @cached_property
    def inputs(self) -> str:
        """A fingerprint of all that decides the model, apart from its recipe."""
        slot = self.slot

        def seen(records: Iterable[Record]) -> str:
            return digest(f"{r.text}{fingerprint(r.masked) if slot.style else ''}" for r in records)

        has_chats = any(is_chat(record.text) for record in self.records)
        chat = [slot.base_lm.encoder.template.source, slot.config.train.turns] if has_chats else []
        data = seen(self.records), seen(self.validation), slot.style, self.subjects, slot.audit_canaries
        return fingerprint(slot.base_lm.identity, data, chat)

    @property
    def trained(self) -> Manifest | None:
        """The manifest of this very model, if the run folder holds it."""
        found = self.slot.occupant
        same = found and _identity(found.recipe, found.hyperparameters) == self._recipe_identity
        return found if found and same and found.inputs == self.inputs else None

    @property
    def checkpoint(self) -> Checkpoint:
        """Other settings, or another version of the trainer, start afresh and leave this one as it is."""
        folder, key = self.slot.run.folder, fingerprint(self.inputs, self._recipe_identity)
        path = folder.private / "checkpoints" / self.slot.name / f"{key}-{loop.VERSION}.safetensors"
        identity = f"{key} σ={self.plan.noise.multiplier}" if self.plan else key
        return Checkpoint(path, identity, self.slot.config.compute.checkpoint_seconds, folder.scratch)

    @property
    def _recipe_identity(self) -> tuple[Recipe, float | None]:
        return _identity(self.recipe, self.hyperparameters)


def rows_by_subject(records: Iterable[Record]) -> list[list[int]]:
    rows = defaultdict(list)
    for row, record in enumerate(records):
        rows[record.subject].append(row)
    return list(rows.values())


def _identity(recipe: Recipe, chosen: Hyperparameters) -> tuple[Recipe, float | None]:
    """A calibrated σ's last digits vary by machine, so its target stands in for it."""
    if recipe.plan and chosen.target_epsilon:
        recipe = replace(recipe, schedule=recipe.plan.with_noise(multiplier=0.0))
    return recipe, chosen.target_epsilon
