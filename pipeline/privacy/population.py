"""Whom a training was on, as hashes, and what two such populations have in common."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from hashlib import blake2b
from typing import NamedTuple

import numpy as np
from pydantic import Base64Bytes

from leakgauge.data.hashing import hash_each
from leakgauge.data.records import Record

# The owner of a text that several subjects have, such as "Did not attend". It is nobody's own.
SEVERAL = 0
# Two people may well write the same short text. One of this many characters is the same record.
LONG_TEXT = 80
# A sketch has a set's lowest hash in each of some bins, cut to two bytes (Li and König 2010).
BINS = 512
# Where so many of two sketches' texts agree, some of their subjects would too, if they were the same people.
MANY_BINS = 8

Sketch = dict[int, int]
_HASH = np.dtype("<u8")


class Overlap(NamedTuple):
    """What two populations share. `refiled` is text under other subjects, as by doctor and by patient."""

    people: bool
    records: bool
    refiled: bool


@dataclass(frozen=True, repr=False)
class Population:
    """A whole corpus, since another seed trains on another part.

    It has eight bytes for each named subject, for each distinct text and for that text's owner, and one that
    says if the text is long. The sketches are for comparing it with a population that has nothing else.
    """

    subjects: Base64Bytes = b""
    texts: Base64Bytes = b""
    owners: Base64Bytes = b""
    are_long: Base64Bytes = b""
    subject_sketch: Sketch = field(default_factory=dict)
    text_sketch: Sketch = field(default_factory=dict)
    is_keyed: bool = False

    @classmethod
    def of(cls, records: Sequence[Record]) -> "Population":
        """A row that names no subject is its text's own."""
        subjects = np.unique(hash_each(record.subject for record in records if record.has_subject))
        owners = hash_each(record.named_subject or record.text for record in records)
        texts, first, text = np.unique(
            hash_each(r.text for r in records), return_index=True, return_inverse=True
        )
        owner = owners[first]
        owner[text[owners != owner[text]]] = SEVERAL
        are_long = np.array([len(record.text) >= LONG_TEXT for record in records])[first].tobytes()
        return cls(
            _bytes(subjects), _bytes(texts), _bytes(owner), are_long, _sketch(subjects), _sketch(texts)
        )

    def keyed(self, key: bytes) -> "Population":
        """With hashes that mean nothing outside the ledger that has this key."""

        def under_key(hashes: bytes) -> bytes:
            each = (hashes[at : at + 8] for at in range(0, len(hashes), 8))
            return b"".join(blake2b(x, digest_size=8, key=key).digest() if any(x) else x for x in each)

        if self.is_keyed:
            return self
        subjects, texts, owners = map(under_key, (self.subjects, self.texts, self.owners))
        return replace(self, subjects=subjects, texts=texts, owners=owners, is_keyed=True)

    def overlap(self, other: "Population") -> Overlap:
        """Subjects are of one kind if some are the same, unless most of the text has changed hands: ids such
        as 1, 2 and 3 may be patients' in one file and doctors' in another."""
        if not (self.texts and other.texts):
            return self._overlap_of_sketches(other)
        same_subjects = bool(np.isin(_array(self.subjects), _array(other.subjects)).any())
        mine, theirs = _array(self.texts), _array(other.texts)
        shared, here, there = np.intersect1d(mine, theirs, assume_unique=True, return_indices=True)
        owner, other_owner = _array(self.owners)[here], _array(other.owners)[there]
        personal, half = (owner != SEVERAL) & (other_owner != SEVERAL), min(len(mine), len(theirs)) / 2
        moved, is_long = personal & (owner != other_owner), np.frombuffer(self.are_long, bool)[here]
        # If each note is filed under two doctors, no text is one person's, and none is seen to move.
        all_copied = len(shared) > half and not personal.any()
        refiled = moved.sum() > half or (not same_subjects and ((moved & is_long).any() or all_copied))
        return Overlap(same_subjects or bool(personal.any()), len(shared) > 0, bool(refiled))

    def _overlap_of_sketches(self, other: "Population") -> Overlap:
        """Unrelated sketches agree in some bin about once in a hundred times, which overstates a total."""
        subjects = len(self.subject_sketch.items() & other.subject_sketch.items())
        texts = len(self.text_sketch.items() & other.text_sketch.items())
        refiled = texts >= MANY_BINS and not subjects and self.subject_sketch and other.subject_sketch
        return Overlap(bool(subjects or texts), bool(texts), bool(refiled))


def _bytes(hashes: np.ndarray) -> bytes:
    return hashes.astype(_HASH).tobytes()


def _array(hashes: bytes) -> np.ndarray:
    return np.frombuffer(hashes, _HASH)


def _sketch(hashes: np.ndarray) -> Sketch:
    """Of distinct hashes, in rising order."""
    bins, lowest = np.unique(hashes % BINS, return_index=True)
    return dict(zip(bins.tolist(), (hashes[lowest] // BINS % 2**16).tolist(), strict=True))
