"""A record of every DP training, so that those on the same data or the same people can be composed."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock
from platformdirs import user_state_path
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from leakgauge.data.hashing import hash_each
from leakgauge.data.records import Record
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline.privacy import accounting, renyi
from leakgauge.pipeline.privacy.accounting import Phase
from leakgauge.pipeline.privacy.guarantee import Total
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.privacy.search import Search
from leakgauge.runtime import files

# A set is known by its lowest hash in each of some bins, cut to two bytes (Li and König 2010). Sets that
# share some of their members then agree in some bins, and no text can be read from it.
BINS, MIN_AGREEMENT = 512, 3

Sketch = dict[int, int]
Spending = PrivacyPlan | Search
Plans = dict[str, PrivacyPlan]
"""By the name of the attempt."""


@dataclass(frozen=True)
class Dataset:
    """Sketches of the texts and the subjects of a whole corpus, since another seed trains on another part."""

    corpus: Sketch
    subjects: Sketch = field(default_factory=dict, kw_only=True)

    @classmethod
    def of(cls, records: Iterable[Record]) -> "Dataset":
        named = (record.subject for record in records if record.has_subject)
        return cls(_sketch(record.text for record in records), subjects=_sketch(named))

    def overlaps(self, other: "Dataset") -> bool:
        return _agree(self.corpus, other.corpus) or _agree(self.subjects, other.subjects)


@dataclass(frozen=True)
class Entry(Dataset):
    plan: Spending


@dataclass(frozen=True)
class _File:
    format: Literal[1]
    entries: dict[str, Entry]


def ledger_path(given: Path | None) -> Path:
    return (given or user_state_path("leakgauge") / "ledger.json").absolute()


def read_entries(path: Path) -> dict[str, Entry]:
    if not path.exists():
        return {}
    try:
        return TypeAdapter(_File).validate_json(path.read_bytes()).entries
    except ValidationError:
        raise LeakgaugeError(
            f"The ledger {path} is damaged. Restore it: without it, no total can be trusted."
        ) from None


@dataclass(frozen=True)
class Ledger:
    """The ledger, as it bears on one dataset."""

    path: Path
    dataset: Dataset
    cap: float | None = None

    def totals(
        self, own: Mapping[str, Spending], finished: Collection[str] = (), delta: float = 1.0
    ) -> list[Total]:
        """Of these plans and all that are entered for this data, at the smallest δ of them all.

        `finished` are attempts that are known to have been entered. Without one, the ledger has lost entries.
        """
        if not own:
            return []
        entries = read_entries(self.path)
        entered = {name: entry.plan for name, entry in entries.items() if entry.overlaps(self.dataset)}
        plans, complete = list({**entered, **own}.values()), set(finished) <= entries.keys()
        delta = min(delta, *(plan.delta for plan in plans))
        by_unit = {
            unit: [p for p in plans if p.neighbours == unit] for unit in sorted({p.neighbours for p in plans})
        }
        return [Total(unit, len(ps), _composed(ps, delta), delta, complete) for unit, ps in by_unit.items()]

    def check(self, own: Mapping[str, Spending]) -> None:
        """Refuse plans that would pass the cap."""
        if not (self.cap and own):
            return
        total, *others = self.totals(own)
        if others:
            raise LeakgaugeError(
                f"ledger.cap can't be held: this data would have DP trainings for a {total.unit} and for "
                f"a {others[0].unit}, and their ε don't compose. Keep to one privacy.unit and one "
                "privacy.sampling."
            )
        if total.epsilon is None or total.epsilon > self.cap:
            raise LeakgaugeError(
                f"This data would have {total}, which passes ledger.cap of {self.cap:g}. Lower "
                f"privacy.target_epsilon, or train fewer DP models. The ledger is {self.path}."
            )

    def enter(self, attempt: str, plan: Spending) -> None:
        """In full, before anything that the training made is written to disk."""
        with self._editing() as entries:
            self.check({attempt: plan})
            entries[attempt] = Entry(self.dataset.corpus, plan, subjects=self.dataset.subjects)

    def add_subjects(self, attempts: Collection[str]) -> None:
        """These trainings were on this dataset. Release 0.1.0 entered them without their subjects."""
        lacking = [name for name, e in read_entries(self.path).items() if name in attempts and not e.subjects]
        if lacking and self.dataset.subjects:
            with self._editing() as entries:
                entries |= {name: replace(entries[name], subjects=self.dataset.subjects) for name in lacking}

    def require_writable(self) -> None:
        with self._editing():
            pass

    @contextmanager
    def _editing(self) -> Iterator[dict[str, Entry]]:
        """Through a link, the file and its lock are those that others share."""
        path = self.path.resolve()
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.stat()  # a link into a volume that is not mounted must not start a new ledger
            with FileLock(f"{path}.lock"), files.replacing(path) as draft:
                entries = read_entries(path)
                yield entries
                draft.touch(mode=0o600)
                draft.write_bytes(to_json(_File(1, entries)))
        except OSError as error:
            raise LeakgaugeError(
                f"Cannot write the ledger {self.path}: {error.strerror}. Mend that, or set ledger.path."
            ) from error


def _sketch(values: Iterable[str]) -> Sketch:
    hashes = np.unique(hash_each(values))
    bins, lowest = np.unique(hashes % BINS, return_index=True)
    return dict(zip(bins.tolist(), (hashes[lowest] // BINS % 2**16).tolist(), strict=True))


def _agree(a: Sketch, b: Sketch) -> bool:
    return len(a.items() & b.items()) >= max(min(MIN_AGREEMENT, len(a), len(b)), 1)


def _composed(spendings: Sequence[Spending], delta: float) -> float | None:
    """By the PRV accountant where it can take them all. The Rényi one is looser."""
    plans = [each for each in spendings if isinstance(each, PrivacyPlan) and not each.is_fixed]
    if len(plans) < len(spendings):
        spent = renyi.epsilon(np.sum([each.curve() for each in spendings], axis=0), delta)
    else:
        steps = Counter[tuple[float, float]]()
        for sigma, rate, count in (phase for plan in plans for phase in plan.phases(plan.steps)):
            steps[sigma, rate] += count
        spent = accounting.epsilon(tuple(Phase(*alike, n) for alike, n in sorted(steps.items())), delta)
    return spent if spent <= accounting.MAX_EPSILON else None
