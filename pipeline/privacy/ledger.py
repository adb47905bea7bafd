"""A record of every DP training, so that those on the same people can be composed."""

import math
import secrets
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple

from filelock import FileLock
from platformdirs import user_state_path
from pydantic import TypeAdapter
from pydantic_core import from_json

from leakgauge.data.hashing import digest
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline import migration
from leakgauge.pipeline.privacy.guarantee import Total
from leakgauge.pipeline.privacy.plan import PrivacyPlan
from leakgauge.pipeline.privacy.population import Population
from leakgauge.pipeline.privacy.search import Spending
from leakgauge.runtime import files

Plans = dict[str, PrivacyPlan]
"""By the name of the attempt."""

OTHER_KIND = "{} of another kind"


class Entry(NamedTuple):
    plan: Spending
    population: Population


@dataclass(frozen=True)
class _StoredEntry:
    plan: Spending
    population: str


@dataclass(frozen=True)
class _File:
    """Trainings on one corpus share its population, which may take many megabytes."""

    format: Literal[2]
    key: str
    entries: dict[str, _StoredEntry]
    populations: dict[str, Population]

    def put(self, attempt: str, plan: Spending, population: Population) -> None:
        name = digest(hashes.hex() for hashes in (population.subjects, population.texts, population.owners))
        self.entries[attempt], self.populations[name] = _StoredEntry(plan, name), population


_FILE = TypeAdapter(_File)


def ledger_path(given: Path | None) -> Path:
    return (given or user_state_path("leakgauge") / "ledger.json").absolute()


def read_entries(path: Path) -> dict[str, Entry]:
    file = _read(path)
    return {name: Entry(each.plan, file.populations[each.population]) for name, each in file.entries.items()}


@dataclass(frozen=True)
class Ledger:
    """The ledger, as it bears on one population."""

    path: Path
    population: Population
    cap: float | None = None
    _by_key: dict[str, Population] = field(default_factory=dict, init=False, repr=False)

    def totals(
        self, own: Mapping[str, Spending], finished: Collection[str] = (), delta: float = 1.0
    ) -> list[Total]:
        """Of these plans and all that are entered for these people, at the smallest δ of them all.

        Each kind of unit has its own. `finished` are attempts that are known to have been entered. Without
        one of them, the ledger has lost entries.
        """
        if not own:
            return []
        file, groups = _read(self.path), defaultdict[tuple[str, str], list[Spending]](list)
        for plan in own.values():
            groups[plan.sampler.neighbours, ""].append(plan)
        by_record = any(plan.sampler.unit == "record" for plan in own.values())
        overlaps = {name: self._keyed(file).overlap(other) for name, other in file.populations.items()}
        for entry in (entry for name, entry in file.entries.items() if name not in own):
            overlap, sampler = overlaps[entry.population], entry.plan.sampler
            if sampler.unit == "subject" and overlap.refiled:
                groups[OTHER_KIND.format(sampler.neighbours), entry.population].append(entry.plan)
            elif overlap.people or (overlap.records and (by_record or sampler.unit == "record")):
                groups[sampler.neighbours, ""].append(entry.plan)
        delta = min(delta, *(plan.delta for plans in groups.values() for plan in plans))
        complete = set(finished) <= file.entries.keys()
        return [
            Total(unit, len(plans), _composed(plans, delta), delta, complete)
            for (unit, _), plans in sorted(groups.items())
        ]

    def check(self, own: Mapping[str, Spending]) -> None:
        """Refuse plans that would pass the cap."""
        if not (self.cap and own):
            return
        total, *others = self.totals(own)
        if others:
            raise LeakgaugeError(
                f"ledger.cap can't be held: this text would have DP trainings for a {total.unit} and for "
                f"a {others[0].unit}, and their ε don't compose. Keep to one data.subject_column, one "
                "privacy.unit and one privacy.sampling, or give unrelated data its own ledger.path."
            )
        if total.epsilon is None or total.epsilon > self.cap:
            raise LeakgaugeError(
                f"This data would have {total}, which passes ledger.cap of {self.cap:g}. Lower "
                f"privacy.target_epsilon, or train fewer DP models. The ledger is {self.path}."
            )

    def enter(self, attempt: str, plan: Spending) -> None:
        """In full, before anything that the training made is written to disk."""
        with self._editing() as file:
            self.check({attempt: plan})
            file.put(attempt, plan, self._keyed(file))

    def identify(self, attempts: Collection[str]) -> None:
        """Note that these trainings, where they are entered, were on this population."""
        if known := read_entries(self.path).keys() & attempts:
            with self._editing() as file:
                for attempt in known:
                    file.put(attempt, file.entries[attempt].plan, self._keyed(file))

    def require_writable(self) -> None:
        with self._editing():
            pass

    def _keyed(self, file: _File) -> Population:
        if file.key not in self._by_key:
            self._by_key[file.key] = self.population.keyed(file.key.encode())
        return self._by_key[file.key]

    @contextmanager
    def _editing(self) -> Iterator[_File]:
        """Through a link, the file and its lock are those that others share."""
        path = self.path.resolve()
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.parent.stat()  # a link into a volume that is not mounted must not start a new ledger
            with FileLock(f"{path}.lock"), files.replacing(path) as draft:
                yield (file := _read(path))
                draft.touch(mode=0o600)
                draft.write_bytes(_FILE.dump_json(file))
        except OSError as error:
            raise LeakgaugeError(
                f"Cannot write the ledger {self.path}: {error.strerror}. Mend that, or set ledger.path."
            ) from error


def _read(path: Path) -> _File:
    if not path.exists():
        return _File(2, secrets.token_hex(16), {}, {})
    try:
        stored = migration.upgrade_ledger(from_json(path.read_bytes()))
        file = _FILE.validate_python(stored)
        if all(entry.population in file.populations for entry in file.entries.values()):
            return file
    except (ValueError, KeyError, TypeError):
        pass
    raise LeakgaugeError(f"The ledger {path} is damaged. Restore it: without it, no total can be trusted.")


def _composed(spendings: Sequence[Spending], delta: float) -> float | None:
    from leakgauge.pipeline.privacy.accounting import composed_epsilon  # it takes a second to load

    return None if (spent := composed_epsilon(spendings, delta)) == math.inf else spent
