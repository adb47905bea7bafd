"""The attacked class of PII: people's names."""

import re

from leakgauge.data.records import PERSON, Span, Spans
from leakgauge.scrubbing.english import HONORIFICS
from leakgauge.scrubbing.replacing import MASK


def is_name(text: str, span: Span) -> bool:
    return span.label == PERSON and more_than_initials(text[span.start : span.end])


def names_in(text: str, spans: Spans) -> list[str]:
    """The names in order. A scrubbed model writes masks, and an NER model takes some of them for people."""
    hidden = text.replace(MASK, "\0" * len(MASK))
    parts = (part for s in spans if s.label == PERSON for part in hidden[s.start : s.end].split("\0"))
    return [part.strip() for part in parts if more_than_initials(part)]


def more_than_initials(value: str) -> bool:
    """`A.B.` and `Mr X` are pseudonyms already. Two letters make a name only if the second is small: `Li`."""
    words = re.findall(r"[^\W\d_]{2,}", re.sub(rf"\b(?:{HONORIFICS})\b", "", value))
    return any(len(word) > 2 or not word.isupper() for word in words)
