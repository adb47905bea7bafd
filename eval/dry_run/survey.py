"""What a few tagged records say of a corpus: how long its texts are, and how many values it holds."""

import math
import time
from collections.abc import Collection, Sequence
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
from leakgauge.scrubbing.detector import Detector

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
        detector, chosen = run.detector.for_measuring(), chosen_classes(run.config.attacks)
        probed, unseen = _probe(split.train), _probe(split.unseen or split.train)
        # The first call pays for all that loads on first use.
        controls = _distinct_values(_with_spans(unseen, detector), chosen, len(split.unseen or split.train))
        started, records = time.perf_counter(), _with_spans(probed, detector)
        pace = (time.perf_counter() - started) / sum(len(record.text) for record in probed)
        values = _distinct_values(records, chosen, len(split.train))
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


def _probe(part: Sequence[Record]) -> Sequence[Record]:
    some = spaced(part, PROBE_RECORDS)
    return spaced(some, max(len(some) * PROBE_CHARS // sum(len(record.text) for record in some), 2))


def _with_spans(records: Sequence[Record], detector: Detector) -> list[Record]:
    found = detector.find_all([record.text for record in records])
    return [
        replace(record, spans=merge(spans)) if record.spans is None else record
        for record, spans in zip(records, found, strict=True)
    ]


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
