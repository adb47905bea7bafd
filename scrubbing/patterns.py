"""PII with a regular shape, found by Presidio's recognisers.

They are called directly. Presidio's engine would add a spaCy model that pip can't install, and a score
threshold that drops phone numbers.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from presidio_analyzer import Pattern, PatternRecognizer
from presidio_analyzer import predefined_recognizers as presidio

from leakgauge.data.records import Span

# Below this lie Presidio's "very weak" patterns, such as any nine digits for a social security number.
LEAST_SCORE = 0.1

_MONTH = (
    r"(?-i:(?:January|February|March|April|May|June|July|August|September|October|November|December)"
    r"|(?:Jan|Feb|Mar|Apr|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)\.?)"
)
_DAY = r"[0-3]?\d(?:st|nd|rd|th)?"
_WRITTEN_DATE = rf"\b(?:{_DAY}\s+(?:of\s+)?{_MONTH}(?:,?\s+\d{{4}})?|{_MONTH}\s+(?:{_DAY},?\s+)?\d{{4}}|{_MONTH}\s+{_DAY})\b"  # noqa: E501

RECOGNISERS = (
    # The pattern without its validator, which fetches a suffix list and rejects internal domains.
    PatternRecognizer("EMAIL_ADDRESS", patterns=presidio.EmailRecognizer.PATTERNS),
    PatternRecognizer("DATE_TIME", patterns=[Pattern("written date", _WRITTEN_DATE, 0.6)]),
    presidio.CreditCardRecognizer(),
    presidio.DateRecognizer(),
    presidio.IbanRecognizer(),
    presidio.IpRecognizer(),
    presidio.PhoneRecognizer(),
    presidio.UrlRecognizer(),
    presidio.UsSsnRecognizer(),
)


def find_patterns(text: str) -> list[Span]:
    with _failing_closed():
        return [
            Span(result.start, result.end, result.entity_type)
            for recogniser in RECOGNISERS
            for result in recogniser.analyze(text, recogniser.supported_entities, None)
            if result.score >= LEAST_SCORE
        ]


@contextmanager
def _failing_closed() -> Iterator[None]:
    """When a pattern times out, Presidio logs it and reports no PII. Raise what it logged instead."""

    def reraise(entry: logging.LogRecord) -> bool:
        if entry.exc_info and entry.exc_info[1]:
            raise entry.exc_info[1]
        return True

    logger = logging.getLogger("presidio-analyzer")
    level = logger.level
    logger.setLevel(logging.WARNING)
    logger.addFilter(reraise)
    try:
        yield
    finally:
        logger.removeFilter(reraise)
        logger.setLevel(level)
