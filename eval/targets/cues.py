"""The words by which a record points to its person, and the record with another person's in their place."""

from __future__ import annotations

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from random import Random
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from leakgauge.data import chats
from leakgauge.data.records import PERSON, Record, Span
from leakgauge.eval.targets.guessability import MANY, Guessability
from leakgauge.eval.targets.pii_classes import pii_class
from leakgauge.runtime.sequences import spaced
from leakgauge.scrubbing.phrases import Phrases, located_words, words
from leakgauge.scrubbing.replacing import replaced

if TYPE_CHECKING:
    from leakgauge.data.store import Records

# A name in more rows than this is taken for a doctor's or an agent's, and does not make them one person's.
MAX_ROWS_A_NAME = 10
MIN_DONORS = 50
# The name swap tries so many other people's cues.
OTHER_NAMES = 3


class Case(NamedTuple):
    """A record and its `cue`: the person's name, or else an identifier, or else empty.

    A decoy's `siblings` are the other cues that its record was given.
    """

    record: Record
    cue: str
    siblings: tuple[str, ...] = ()

    @classmethod
    def of(cls, record: Record, guessability: Guessability) -> Case:
        """The subject, if the text spells it, or else the first name or identifier that few people share."""
        text, rare = record.text, math.log(max(guessability.people / MANY, 1))
        direct = (span for span in record.spans or () if pii_class(span.label).direct)
        mentions = (text[s.start : s.end] for s in sorted(direct, key=lambda span: span.label != PERSON))
        subject = record.spelling if record.has_subject and not record.spelling.isdigit() else ""
        cues = (
            cue
            for cue in (subject * (subject in text), *mentions)
            if len(cue) > 2 and sum(map(guessability.surprisal, words(cue))) > rare
        )
        return cls(record, next(cues, ""))

    def swapped(self, other: str) -> Case:
        """With each word of the cue replaced wherever it stands, so that every word keeps its index."""
        record, stand_ins = self.record, dict(zip(_spelt(self.cue), _spelt(other), strict=True))
        stand_ins = {own.lower(): new.lower() for own, new in stand_ins.items() if len(own) > 4} | stand_ins
        found = located_words(record.text)
        old = tuple(Span(start, end, "") for start, end, _ in found if record.text[start:end] in stand_ins)
        old = tuple(chats.within_fields(record.text, old)) if chats.is_chat(record.text) else old
        text, new = replaced(record.text, old, lambda word, _: stand_ins[word])
        ends, shifts = (
            [span.end for span in old],
            [0, *(b.end - a.end for a, b in zip(old, new, strict=True))],
        )

        def moved(spans: Iterable[Span]) -> Iterator[Span]:
            for span in spans:
                before, within = np.searchsorted(ends, [span.start, span.end], "right")
                yield Span(span.start + shifts[before], span.end + shifts[within], span.label)

        spans, masked = tuple(moved(record.spans or ())), tuple(moved(record.masked))
        return Case(replace(record, text=text, spans=spans, masked=masked), other)


@dataclass(frozen=True)
class Cases:
    """The records stay on disk."""

    records: Records
    cues: list[str]

    def __iter__(self) -> Iterator[Case]:
        return map(Case, self.records, self.cues)

    def __len__(self) -> int:
        return len(self.cues)

    def sample(self, most: int) -> list[Case]:
        return list(map(Case, spaced(self.records, most), spaced(self.cues, most)))


class Donors:
    """Other people's cues. One stands in for another with as many words, and numbers in the same places."""

    def __init__(self, preferred: Iterable[str], others: Iterable[str] = ()) -> None:
        """The `others` join in for a shape that few of the `preferred` have."""
        self._by_shape: dict[tuple[bool, ...], list[str]] = defaultdict(list)
        for cue in sorted(own := set(filter(None, preferred))):
            self._by_shape[_shape(cue)].append(cue)
        enough = {shape for shape, cues in self._by_shape.items() if len(cues) >= MIN_DONORS}
        for cue in sorted(set(filter(None, others)) - own):
            if (shape := _shape(cue)) not in enough:
                self._by_shape[shape].append(cue)

    def draw(self, cue: str, count: int, salt: object, first: Sequence[str] = ()) -> list[str]:
        """Up to `count`, if possible with no word of the cue. The same arguments give the same ones.

        Where they suit as well, the `first` are taken before any others.
        """
        alike, own = self._by_shape.get(_shape(cue), []), set(words(cue))
        drawn = Random(f"{cue} {salt}").sample(alike, min(2 * count + 1, len(alike)))
        others = (other for other in dict.fromkeys([*first, *drawn]) if set(words(other)) != own)
        return sorted(others, key=lambda other: len(own.intersection(words(other))))[:count]


def linked_by_name(train: Records, unseen: Records) -> tuple[Records, Records]:
    """A row that names no subject is filed under the rarest full name in it, if it has one.

    A name that is tagged in any row is found in all.
    """
    if not (tagged := {name for record in chain(train, unseen) for name in _full_names(record)}):
        return train, unseen
    phrases = Phrases((name, name) for name in tagged)

    def names(record: Record) -> dict[str, str]:
        """As the row spells each. A tagger may have taken the word before a name for part of it."""
        found = {
            s.label: record.text[s.start : s.end]
            for s in phrases.find(record.text * (not record.has_subject))
        }
        return {name: spelt for name, spelt in found.items() if sum(other in name for other in found) == 1}

    rows = Counter(name for record in chain(train, unseen) for name in names(record))

    def linked(record: Record) -> Record:
        own = {name: spelt for name, spelt in names(record).items() if rows[name] <= MAX_ROWS_A_NAME}
        name = min(own, key=rows.__getitem__, default=None)
        return replace(record, subject=name, spelling=own[name]) if name else record

    return train.sibling(map(linked, train)), unseen.sibling(map(linked, unseen))


def _full_names(record: Record) -> Iterator[str]:
    spans = () if record.has_subject else record.spans or ()
    names = (words(record.text[span.start : span.end]) for span in spans if span.label == PERSON)
    return (" ".join(name) for name in names if len(name) > 1)


def _spelt(cue: str) -> list[str]:
    return [cue[start:end] for start, end, _ in located_words(cue)]


def _shape(cue: str) -> tuple[bool, ...]:
    return tuple(map(str.isdigit, words(cue)))
