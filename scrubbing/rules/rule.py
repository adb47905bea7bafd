"""Regular expressions as rules. One that takes too long raises, and is never read as "no PII"."""

from collections.abc import Iterable, Iterator, Mapping

import regex

from leakgauge.data.records import Span

TIMEOUT_SECONDS = 60


class Patterns:
    """Patterns by class. A pattern marks its group `pii` if it has one, and otherwise all that it matches."""

    def __init__(self, patterns: Mapping[str, Iterable[str]]) -> None:
        self.classes = set(patterns)
        self._compiled = [(label, regex.compile(each)) for label in patterns for each in patterns[label]]

    def find(self, *texts: str) -> Iterator[Span]:
        """The texts are one text in several letter cases."""
        for label, pattern in self._compiled:
            group = "pii" if "pii" in pattern.groupindex else 0
            for text in dict.fromkeys(texts):
                for match in matches(pattern, text):
                    yield from (Span(start, end, label) for start, end in match.spans(group))


def matches(pattern: regex.Pattern, text: str) -> Iterator[regex.Match]:
    return pattern.finditer(text, timeout=TIMEOUT_SECONDS, concurrent=True)
