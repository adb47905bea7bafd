"""Replacing PII."""

from leakgauge.data.records import Spans

MASK = "[MASK]"


def around(text: str, spans: Spans) -> list[str]:
    """The text before, between and after the spans, which are sorted and don't overlap."""
    starts = [0, *(span.end for span in spans)]
    ends = [*(span.start for span in spans), len(text)]
    return [text[start:end] for start, end in zip(starts, ends, strict=True)]


def scrub(text: str, spans: Spans) -> str:
    return MASK.join(around(text, spans))
