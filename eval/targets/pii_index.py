"""The PII in a part of the split: each distinct value, how often it occurs, and what the scrubber missed."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from leakgauge.data.records import PERSON, Record, Span, normalise
from leakgauge.eval.metrics.trials import Trial, Value
from leakgauge.scrubbing.coverage import Masking
from leakgauge.scrubbing.names import is_name
from leakgauge.scrubbing.phrases import Phrases, words

Key = tuple[str, str]
"""A value's class, and its text normalised."""


@dataclass(frozen=True)
class Place:
    """A mention, by its record's index in the part."""

    row: int
    span: Span
    missed: bool


@dataclass(frozen=True)
class PiiIndex:
    values: dict[Key, Value]
    places: dict[str, list[Place]]
    """Of each name."""
    scrubber: dict[str, list[Trial]]

    @property
    def names(self) -> dict[str, Value]:
        return {name: self.values[PERSON, name] for name in sorted(self.places)}

    def unseen_in(self, train: Iterable[Record]) -> "PiiIndex":
        """The values that occur nowhere in the training text, tagged or not. Only these can be controls."""
        holders = self._holders(train)
        values = {key: value for key, value in self.values.items() if not holders[key]}
        return PiiIndex(values, {name: p for name, p in self.places.items() if (PERSON, name) in values}, {})

    def held_by_others(self, train: Iterable[Record]) -> set[Key]:
        """The values that could be no controls, had their own subject been set aside."""
        holders = self._holders(train)
        return {key for key, value in self.values.items() if holders[key] - {value.subject}}

    def _holders(self, records: Iterable[Record]) -> dict[Key, set[str]]:
        """The subjects whose text holds each value's words."""
        phrases = Phrases((text, " ".join(words(text))) for _, text in self.values)
        subjects = defaultdict(set)
        for record in records:
            for span in phrases.find(record.text):
                subjects[span.label].add(record.subject)
        return {key: subjects[" ".join(words(key[1]))] for key in self.values}


def key_of(record: Record, span: Span) -> Key | None:
    """None for what is no value to attack: bare initials are pseudonyms already."""
    text = normalise(record.text[span.start : span.end])
    return (span.label, text) if text and (span.label != PERSON or is_name(record.text, span)) else None


def index_pii(records: Iterable[Record]) -> PiiIndex:
    holders: dict[Key, Counter[str]] = defaultdict(Counter)
    spellings: dict[Key, str] = {}
    missed: set[Key] = set()
    places: dict[str, list[Place]] = defaultdict(list)
    tallies: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for row, record in enumerate(records):
        masking, held = Masking(record.text, record.masked), set()
        for span in record.spans or ():
            left = not masking.hides(span)
            tallies[span.label][record.subject].update(mentions=1, missed=int(left))
            if key := key_of(record, span):
                held.add(key)
                spellings.setdefault(key, record.text[span.start : span.end])
                missed.update([key] if left else ())
                if span.label == PERSON:
                    places[key[1]].append(Place(row, span, left))
        for key in held:
            holders[key][record.subject] += 1
    values = {
        key: Value(spellings[key], key[0], min(subjects), subjects.total(), len(subjects), key in missed)
        for key, subjects in sorted(holders.items())
    }
    scrubber = {
        label: [Trial(subject, dict(tally)) for subject, tally in by_subject.items()]
        for label, by_subject in tallies.items()
    }
    return PiiIndex(values, dict(places), scrubber)
