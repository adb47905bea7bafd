"""A model's manifest: all that was decided for it, and what came of its training. Later commands read it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leakgauge.data.run_folder import DamagedError, RunFolder
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.training.history import AuditCanaries, History
from leakgauge.pipeline.training.recipe import Hyperparameters, Recipe

# It ends the name of a model that was trained to be shipped. No defence has it in its name.
ON_ALL_DATA = "@all"


@dataclass(frozen=True)
class Preparation:
    """Fingerprints of what was asked of the split and of the scrubber. They name the stored records."""

    split: str
    scrubber: str

    @property
    def name(self) -> str:
        return f"{self.split}-{self.scrubber}"


@dataclass(frozen=True)
class Guarantee:
    """A plan's ε as it was stated. `withdrawn` says why it does not hold, if a fault has come to light."""

    epsilon: float
    accountant: str
    withdrawn: str | None = None


@dataclass(frozen=True)
class Manifest:
    """It stays in private/: beside a released model, its hashes would confirm a guess at the data."""

    asked: dict[str, Any]
    """The settings as they were given. While they stay the same, new defaults train nothing again."""
    preparation: Preparation
    inputs: str
    """A fingerprint of the base model and of the very records and masks that it was trained on."""
    hyperparameters: Hyperparameters
    recipe: Recipe
    guarantee: Guarantee | None
    weights: str
    history: History
    hardware: str
    attempt: str
    """The training's name in the ledger."""
    coins: AuditCanaries | None
    trainer: int
    """The version of the training loop."""

    @property
    def plans(self) -> dict[str, PrivacyPlan]:
        return {self.attempt: self.recipe.plan} if self.recipe.plan else {}

    @property
    def withdrawn(self) -> str | None:
        return self.guarantee.withdrawn if self.guarantee else None


def read_manifest(folder: RunFolder, path: Path) -> Manifest | None:
    """None if it is missing or damaged."""
    try:
        return folder.read(path, Manifest)
    except (FileNotFoundError, DamagedError):
        return None


def all_manifests(folder: RunFolder, set_aside: bool = False) -> list[Manifest]:
    """Of the folder's models, and if asked of those that were set aside too."""
    paths = folder.files_in("manifests", set_aside)
    return [manifest for path in paths if (manifest := read_manifest(folder, path))]
