"""A record of every DP training, so that those on the same data can be composed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

import numpy as np
from filelock import FileLock
from platformdirs import user_state_path
from pydantic import TypeAdapter, ValidationError
from pydantic_core import to_json

from leakgauge.configs import schema
from leakgauge.data.lottery import tickets
from leakgauge.data.records import Record
from leakgauge.errors import LeakgaugeError
from leakgauge.pipeline import accounting
from leakgauge.pipeline.accounting import Phase
from leakgauge.pipeline.guarantee import Total
from leakgauge.pipeline.plan import PrivacyPlan

# A corpus is known by the lowest hash of its texts in each of some bins, cut to two bytes (Li and König
# 2010). Corpora that share some of their texts then agree in some bins, and no text can be read from it.
BINS, LEAST_AGREEMENT = 512, 3

Plans = dict[str, PrivacyPlan]
"""By the name of the attempt."""


@dataclass(frozen=True)
class Entry:
    corpus: dict[int, int]
    plan: PrivacyPlan


@dataclass(frozen=True)
class _File:
    format: Literal[1]
    entries: dict[str, Entry]


@dataclass(frozen=True)
class Ledger:
    """`records` is the whole corpus, since another seed would train on another part of it."""

    settings: schema.Ledger
    records: Iterable[Record]

    @property
    def path(self) -> Path:
        return self.settings.path or user_state_path("leakgauge") / "ledger.json"

    def totals(self, own: Plans) -> list[Total]:
        """Of these plans and all that are entered for this data, at the smallest δ of these."""
        if not own:
            return []
        entered = {name: entry.plan for name, entry in self._read().items() if self._overlaps(entry.corpus)}
        plans, delta = list((entered | own).values()), min(plan.delta for plan in own.values())
        units = sorted({plan.unit for plan in plans})
        return [_total(unit, [plan for plan in plans if plan.unit == unit], delta) for unit in units]

    def check(self, own: Plans) -> None:
        """Refuse plans that would pass the cap."""
        cap = self.settings.cap
        if not (cap and own):
            return
        total, *others = self.totals(own)
        if others:
            raise LeakgaugeError(
                "ledger.cap can't be held: this data would have DP trainings for a record and for a "
                "subject, and their ε don't compose. Keep to one privacy.unit."
            )
        if total.epsilon is None or total.epsilon > cap:
            raise LeakgaugeError(
                f"This data would have {total}, which passes ledger.cap of {cap:g}. Lower "
                f"privacy.target_epsilon, or train fewer DP models. The ledger is {self.path}."
            )

    def enter(self, attempt: str, plan: PrivacyPlan) -> None:
        """In full and before the first step, since a checkpoint may be read at any time after it."""
        draft = Path(f"{self.path}.draft")
        try:
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            with FileLock(f"{self.path}.lock"):
                self.check({attempt: plan})
                draft.touch(mode=0o600)
                draft.write_bytes(to_json(_File(1, self._read() | {attempt: Entry(self._sketch, plan)})))
                draft.replace(self.path)
        except OSError as error:
            raise LeakgaugeError(
                f"Cannot write the ledger {self.path}: {error.strerror}. Mend that, or set ledger.path."
            ) from error

    def _read(self) -> dict[str, Entry]:
        if not self.path.exists():
            return {}
        try:
            return TypeAdapter(_File).validate_json(self.path.read_bytes()).entries
        except ValidationError:
            raise LeakgaugeError(
                f"The ledger {self.path} is damaged. Restore it: without it, no total can be trusted."
            ) from None

    @cached_property
    def _sketch(self) -> dict[int, int]:
        hashes = np.unique(tickets(record.text for record in self.records))
        bins, lowest = np.unique(hashes % BINS, return_index=True)
        return dict(zip(bins.tolist(), (hashes[lowest] // BINS % 2**16).tolist(), strict=True))

    def _overlaps(self, sketch: dict[int, int]) -> bool:
        return len(sketch.items() & self._sketch.items()) >= min(LEAST_AGREEMENT, len(sketch))


def _total(unit: str, plans: Sequence[PrivacyPlan], delta: float) -> Total:
    steps = Counter[tuple[float, float]]()
    for plan in plans:
        for sigma, rate, count in plan.phases(plan.steps):
            steps[sigma, rate] += count
    spent = accounting.epsilon(tuple(Phase(*alike, count) for alike, count in sorted(steps.items())), delta)
    return Total(unit, len(plans), spent if np.isfinite(spent) else None, delta)
