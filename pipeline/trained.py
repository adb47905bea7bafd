"""The record that is kept of each trained model."""

from dataclasses import dataclass
from pathlib import Path

from leakgauge.data.run_folder import DamagedError, RunFolder
from leakgauge.pipeline.privacy.ledger import Plans
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.training.history import AuditCanaries, History


@dataclass(frozen=True)
class Trained:
    """It stays in private/: its key is a hash of the training text, and beside a released model that would
    confirm a guess at the data."""

    key: str
    weights: str
    history: History
    plan: PrivacyPlan | None
    hardware: str
    attempt: str
    coins: AuditCanaries | None
    trainer: int = 1
    """The version of the training loop."""

    @property
    def plans(self) -> Plans:
        return {self.attempt: self.plan} if self.plan else {}


def read_trained(folder: RunFolder, path: Path) -> Trained | None:
    """None if it is missing or damaged."""
    try:
        return folder.read(path, Trained)
    except (FileNotFoundError, DamagedError):
        return None


def dp_attempts(folder: RunFolder) -> list[str]:
    """Every DP training that has finished in this folder. The ledger must hold them all."""
    records = (read_trained(folder, path) for path in folder.training_records())
    return [trained.attempt for trained in records if trained and trained.plan]
