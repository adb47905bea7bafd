"""A run's records, with all that was decided about them before training: each one's part, and its masks."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import pyarrow as pa
from pydantic_core import to_json

from leakgauge.data.run_folder import DamagedError, RunFolder
from leakgauge.data.splitting import Split
from leakgauge.data.store import Records

RECORDS, PARTS = "records.arrow", "parts.json"


@dataclass(frozen=True)
class Parts:
    """The rows in each part of the split, and how many of the file's rows are in none, by reason."""

    train: list[int] = field(default_factory=list)
    heldout: list[int] = field(default_factory=list)
    control: list[int] = field(default_factory=list)
    shadow: list[int] = field(default_factory=list)
    planted: list[int] = field(default_factory=list)
    """Canaries, which follow the user's records."""
    duplicates: list[int] = field(default_factory=list)
    """What `data.deduplicate` drops without DP. They are in no part."""
    copies_of_train: list[int] = field(default_factory=list)
    """Those duplicates whose original is in the training part. DP trains on them, as it will in `ship`."""
    repeats: list[int] = field(default_factory=list)
    """What `data.deduplicate` drops where the subject is DP's unit."""
    skipped: dict[str, int] = field(default_factory=dict)
    masks_follow_parts: bool = False
    """Whether records in different parts may have been masked by different versions of the scrubber."""


@dataclass(frozen=True)
class Prepared:
    """The scrubber replaces each record's `masked`. Attacks aim at its `spans`, which the scrubber does not
    decide alone, so that what it missed can be counted as leaked.

    Wherever a method takes a `unit`, it is the one that DP protects, or None for a model without DP.
    """

    records: Records
    parts: Parts

    @classmethod
    def load(cls, folder: RunFolder, path: Path) -> "Prepared":
        try:
            return cls(Records.load(path / RECORDS), folder.read(path / PARTS, Parts))
        except (OSError, pa.ArrowException):
            raise DamagedError(f"{path} is missing or damaged. Run `leakgauge finetune` again.") from None

    def save(self, folder: RunFolder, path: Path) -> None:
        with folder.writing(path) as draft:
            draft.mkdir()
            self.records.save(draft / RECORDS)
            (draft / PARTS).write_bytes(to_json(self.parts))

    @cached_property
    def split(self) -> Split:
        parts = self.parts
        return Split(*map(self.records.select, (parts.train, parts.heldout, parts.control, parts.shadow)))

    def training(self, unit: str | None) -> Records:
        """What a model is trained on: the training part, and then any canaries."""
        copies = np.setdiff1d(self.parts.copies_of_train, self._dropped(unit))
        return self.records.select([*sorted([*self.parts.train, *copies]), *self.parts.planted])

    def whole(self, unit: str | None) -> "Prepared":
        """With all the user's records in the training part. Under DP, no unit has a say in another's."""
        rows = np.setdiff1d(np.arange(len(self.records)), [*self.parts.planted, *self._dropped(unit)])
        return replace(self, parts=Parts(train=rows.tolist()))

    def _dropped(self, unit: str | None) -> list[int]:
        return {None: self.parts.duplicates, "subject": self.parts.repeats, "record": []}[unit]
