"""A record of a corpus, and the spans of PII in it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

PERSON = "PERSON"


@dataclass(frozen=True, order=True)
class Span:
    """Character offsets into a text. A span holds no text, so it is harmless in a traceback."""

    start: int
    end: int
    label: str


Spans = tuple[Span, ...]


@dataclass(frozen=True, repr=False)
class Record:
    """One unit of privacy. `subject` is whom it is about; `spans` is its PII, if that is known."""

    text: str
    subject: str
    spans: Spans | None = None


@dataclass(frozen=True)
class Corpus:
    records: list[Record]
    skipped: Counter[str]


def merge(spans: Iterable[Span]) -> Spans:
    """Sorted spans that cover the same characters without overlap. The longest member names a union."""
    groups: list[list[Span]] = []
    reach = 0
    for span in sorted(spans):
        if span.start >= reach:
            groups.append([])
        groups[-1].append(span)
        reach = max(reach, span.end)
    return tuple(
        Span(group[0].start, max(s.end for s in group), max(group, key=lambda s: s.end - s.start).label)
        for group in groups
    )


def normalise(text: str) -> str:
    """The words alone, so that letter case, spacing and punctuation don't tell two strings apart."""
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", text).casefold()))
