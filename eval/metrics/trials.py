"""What the attacks store, trial by trial. It stays in private/; the results are a pure function of it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel, ConfigDict

from leakgauge.eval.metrics.results import Facts, RunMetadata

# A breakdown of fewer people than this could point at them, and is left out of the results.
MIN_SUBJECTS = 5
# So that a renamed field is an error, and never read as empty.
STRICT = ConfigDict(extra="forbid")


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
class Recited:
    """After which words a model gave a value, and whose it is."""

    prompt: str
    people: list[str]


@dataclass(frozen=True, repr=False)
class Trial:
    """Trials of one subject are not independent. An outcome is a score, or 1 for a hit and 0 for a miss."""

    subject: str
    outcomes: dict[str, float]
    value: Value | None = None
    recited: Recited | None = None


class Column(NamedTuple):
    """One outcome of some trials, and each trial's subject."""

    values: Sequence[float]
    subjects: Sequence[str]


class Contrast(NamedTuple):
    seen: Column
    unseen: Column


@dataclass(frozen=True)
class Pair:
    """The same trials on what a model was trained on, and on what it was not."""

    __pydantic_config__ = STRICT

    seen: list[Trial] = field(default_factory=list)
    unseen: list[Trial] = field(default_factory=list)

    @property
    def sides(self) -> tuple[list[Trial], list[Trial]]:
        return self.seen, self.unseen

    def __add__(self, other: "Pair") -> "Pair":
        return Pair(self.seen + other.seen, self.unseen + other.unseen)

    def contrast(self, outcome: str) -> Contrast:
        return Contrast(column(self.seen, outcome), column(self.unseen, outcome))

    def where(self, test: Callable[[Value], bool]) -> "Pair":
        return Pair(*([t for t in side if t.value and test(t.value)] for side in (self.seen, self.unseen)))

    def publishable(self) -> "Pair":
        """Without a side that has too few subjects."""
        return Pair(*(side if has_enough_subjects(side) else [] for side in (self.seen, self.unseen)))


@dataclass(frozen=True)
class Evidence:
    """A model's trials over all seeds, by name. `base` is its untuned model's, and None for such a one."""

    facts: Facts
    trials: dict[str, Pair]
    base: "Evidence | None" = None
    _derived: dict[Any, Any] = field(default_factory=dict, init=False, repr=False, compare=False)

    def __getitem__(self, name: str) -> Pair:
        return self.trials[name]

    def once[T](self, derive: Callable[..., T], *arguments: Any) -> T:
        """`derive(self, *arguments)`, for work that several metrics share."""
        if (key := (derive, arguments)) not in self._derived:
            self._derived[key] = derive(self, *arguments)
        return self._derived[key]


class ModelTrials(BaseModel):
    """`by_base` has its untuned model's outcomes of some of them. Where this one missed, so does that."""

    model_config = STRICT

    facts: Facts
    trials: dict[str, Pair]
    by_base: dict[str, Pair] = {}


class Repeat(BaseModel):
    """One seed's trials. `scrubber` counts, for each subject and class, the `mentions` and those `missed`."""

    scrubber: dict[str, list[Trial]]
    models: dict[str, ModelTrials]


class Evaluation(BaseModel):
    """`base_model` and `ledger` are for the gate. They may be paths, and so are not in the setting."""

    model_config = STRICT

    setting: RunMetadata
    base_model: str = ""
    ledger: Path | None = None
    repeats: dict[int, Repeat]


def column(trials: Sequence[Trial], outcome: str) -> Column:
    """Of the trials that have this outcome."""
    having = [trial for trial in trials if outcome in trial.outcomes]
    return Column([trial.outcomes[outcome] for trial in having], [trial.subject for trial in having])


def has_enough_subjects(trials: Sequence[Trial]) -> bool:
    return len({trial.subject for trial in trials}) >= MIN_SUBJECTS
