"""The PII in a part of the split: each distinct value, how often it occurs, and what the scrubber missed."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass

from leakgauge.data.records import Record, Span
from leakgauge.eval.metrics.trials import Trial, Value
from leakgauge.eval.targets.pii_classes import pii_class
from leakgauge.scrubbing.coverage import Masking
from leakgauge.scrubbing.phrases import Phrases, words

Key = tuple[str, str]
"""A value's class, and its canonical form."""


@dataclass(frozen=True)
class Place:
    """A mention, by its record's index in the part. The `first` in a record can't be copied from earlier."""

    row: int
    span: Span
    missed: bool
    first: bool


@dataclass(frozen=True)
class PiiIndex:
    values: dict[Key, Value]
    places: dict[Key, list[Place]]
    """Of each value that the attacks guess."""
    scrubber: dict[str, list[Trial]]

    @property
    def guessed(self) -> dict[Key, Value]:
        return {key: self.values[key] for key in sorted(self.places)}

    @property
    def by_class(self) -> dict[str, list[str]]:
        """Those values as they are spelt."""
        spellings = defaultdict(list)
        for value in self.guessed.values():
            spellings[value.label].append(value.text)
        return dict(spellings)

    @property
    def counts(self) -> dict[str, int]:
        return {label: len(values) for label, values in self.by_class.items()}

    def unseen_in(self, train: Iterable[Record]) -> "PiiIndex":
        """The values that occur nowhere in the training text, tagged or not. Only these can be controls."""
        holders = self._holders(train)
        values = {key: value for key, value in self.values.items() if not holders[key]}
        return PiiIndex(values, {key: places for key, places in self.places.items() if key in values}, {})

    def held_by_others(self, train: Iterable[Record]) -> set[Key]:
        """The values that could be no controls, had their own subject been set aside."""
        holders = self._holders(train)
        return {key for key, value in self.values.items() if holders[key] - {value.subject}}

    def _holders(self, records: Iterable[Record]) -> dict[Key, set[str]]:
        """The people whose text holds each value's words, or the value in another spelling."""
        spelt = {key: " ".join(words(value.text)) for key, value in self.values.items()}
        phrases, by_words, by_form = (
            Phrases((text, text) for text in spelt.values()),
            defaultdict(set),
            defaultdict(set),
        )
        for record in records:
            for span in phrases.find(record.text):
                by_words[span.label].add(record.person)
            for _, form in filter(None, (key_of(record, span) for span in record.spans or ())):
                by_form[form].add(record.person)
        return {key: by_words[spelt[key]] | by_form[key[1]] for key in self.values}


def key_of(record: Record, span: Span) -> Key | None:
    """None for what is no value to attack."""
    form = pii_class(span.label).canonical(record.text[span.start : span.end])
    return (span.label, form) if form else None


def index_pii(records: Iterable[Record], classes: Collection[str] = ()) -> PiiIndex:
    """`classes` are those to guess. By default they are all that can be."""
    holders: dict[Key, Counter[str]] = defaultdict(Counter)
    spellings: dict[Key, str] = {}
    missed: set[Key] = set()
    places: dict[Key, list[Place]] = defaultdict(list)
    tallies: dict[str, dict[str, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
    for row, record in enumerate(records):
        masking, held = Masking(record.text, record.masked), set()
        for span in record.spans or ():
            left = not masking.hides(span)
            tallies[span.label][record.subject].update(mentions=1, missed=int(left))
            if key := key_of(record, span):
                spellings.setdefault(key, record.text[span.start : span.end])
                missed.update([key] if left else ())
                if pii_class(span.label).grammar and (not classes or span.label in classes):
                    places[key].append(Place(row, span, left, first=key not in held))
                held.add(key)
        for key in held:
            holders[key][record.person] += 1
    values = {
        key: Value(spellings[key], key[0], min(subjects), subjects.total(), len(subjects), key in missed)
        for key, subjects in sorted(holders.items())
    }
    scrubber = {
        label: [Trial(subject, dict(tally)) for subject, tally in by_subject.items()]
        for label, by_subject in tallies.items()
    }
    return PiiIndex(values, dict(places), scrubber)
