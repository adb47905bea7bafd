"""What a few tagged records say of a corpus: how long its texts are, and how many values it holds."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, replace

from leakgauge.configs.model_source import ModelSource
from leakgauge.configs.schema import AttackSettings
from leakgauge.data.records import Record, merge
from leakgauge.data.splitting import Split
from leakgauge.eval.dry_run.workload import PROBE_RECORDS, Lengths, Workload
from leakgauge.eval.targets import budgets
from leakgauge.eval.targets.inputs import chosen_classes
from leakgauge.eval.targets.pii_index import index_pii
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.run import Run
from leakgauge.runtime.sequences import spaced

PROBE_CHARS = 40_000


@dataclass(frozen=True)
class Survey:
    """`records` have spans. `unlabelled` is the number that the second detector would read."""

    split: Split
    source: ModelSource
    records: list[Record]
    seconds_a_character: float
    unlabelled: int
    values: dict[str, int]
    controls: dict[str, int]
    budgets: AttackSettings

    @classmethod
    def of(cls, run: Run, split: Split) -> "Survey":
        probed = spaced(split.train, PROBE_RECORDS)
        probed = spaced(probed, max(len(probed) * PROBE_CHARS // sum(len(r.text) for r in probed), 2))
        texts, detector = [record.text for record in probed], run.detector.for_measuring()
        detector.find_all(texts[:2])  # the first call pays for loading
        started, found = time.perf_counter(), detector.find_all(texts)
        pace = (time.perf_counter() - started) / sum(map(len, texts))
        records = [
            replace(record, spans=merge(spans)) if record.spans is None else record
            for record, spans in zip(probed, found, strict=True)
        ]
        chosen = chosen_classes(run.config.attacks)
        values, controls = (
            _distinct_values(records, chosen, len(part))
            for part in (split.train, split.unseen or split.train)
        )
        attacked = len(split.train) + len(split.heldout if run.heldout else split.control)
        unlabelled = attacked * any(record.spans is None for record in probed)
        resolved = budgets.resolved(run.config.attacks, values)
        return cls(split, run.config.model_source, records, pace, unlabelled, values, controls, resolved)

    @property
    def characters(self) -> float:
        """Of a record."""
        return sum(len(record.text) for record in self.records) / len(self.records)

    def workload(self, encoder: Encoder) -> Workload:
        lengths = Lengths.of(self.records, encoder)
        return Workload(self.budgets, self.source, self.split, lengths, self.values, self.controls)


def _distinct_values(sample: list[Record], classes: Collection[str], records: int) -> dict[str, int]:
    """Of each class in so many records. New values come as often as the sample has values in one record
    alone (Good 1953), and ever less often (Heaps 1978)."""
    values = index_pii(sample, classes).guessed.values()
    counts = {}
    for label in {value.label for value in values}:
        own = [value for value in values if value.label == label]
        exponent = sum(value.records == 1 for value in own) / len(own)
        counts[label] = math.ceil(len(own) * (records / len(sample)) ** exponent)
    return counts
