"""What the attacks store, trial by trial. It stays in private/; the results are a pure function of it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path

from pydantic import BaseModel, ConfigDict

from leakgauge.eval.metrics.results import Facts, Setting


@dataclass(frozen=True, repr=False)
class Value:
    """A distinct value of PII, and in how many records and subjects of its part of the split it occurs."""

    text: str
    label: str
    subject: str
    records: int
    subjects: int
    missed: bool
    """Whether the scrubber left any mention of it."""


@dataclass(frozen=True, repr=False)
class Trial:
    """Trials of one subject are not independent. An outcome is a score, or 1 for a hit and 0 for a miss."""

    subject: str
    outcomes: dict[str, float]
    value: Value | None = None


@dataclass(frozen=True)
class Pair:
    """The same trials on what a model was trained on, and on what it was not."""

    seen: list[Trial] = field(default_factory=list)
    unseen: list[Trial] = field(default_factory=list)

    def __add__(self, other: "Pair") -> "Pair":
        return Pair(self.seen + other.seen, self.unseen + other.unseen)


@dataclass(frozen=True)
class Experiments:
    __pydantic_config__ = ConfigDict(extra="forbid")

    heldout: list[Trial] = field(default_factory=list)
    membership: Pair = Pair()
    membership_scrubbed: Pair = Pair()
    membership_people: Pair = Pair()
    inference: Pair = Pair()
    inference_long: Pair = Pair()
    inference_missed: Pair = Pair()
    reconstruction: Pair = Pair()
    names: Pair = Pair()
    """Each known name, and whether extraction gave it."""
    emitted: list[Trial] = field(default_factory=list)
    """Each name that extraction gave, and whether it is known."""
    extractability: list[Trial] = field(default_factory=list)
    chances: Pair = Pair()
    canaries: list[Trial] = field(default_factory=list)

    def __add__(self, other: "Experiments") -> "Experiments":
        return Experiments(*(getattr(self, f.name) + getattr(other, f.name) for f in fields(self)))


class ModelTrials(BaseModel):
    facts: Facts
    experiments: Experiments


class Repeat(BaseModel):
    """One seed's trials. `scrubber` counts, for each subject and class, the `mentions` and those `missed`."""

    scrubber: dict[str, list[Trial]]
    models: dict[str, ModelTrials]


class Evaluation(BaseModel):
    """`base_model` and `ledger` are for the gate. They may be paths, and so are not in the setting."""

    model_config = ConfigDict(
        extra="forbid"
    )  # here and within, so that a renamed field is never read as empty

    setting: Setting
    base_model: str = ""
    ledger: Path | None = None
    repeats: dict[int, Repeat]


def column(trials: Sequence[Trial], outcome: str) -> tuple[list[float], list[str]]:
    """An outcome of the trials that have it, and their subjects."""
    having = [trial for trial in trials if outcome in trial.outcomes]
    return [trial.outcomes[outcome] for trial in having], [trial.subject for trial in having]
