"""How much of the labelled PII a detector masks. A span counts only if all its telling words are."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import regex

from leakgauge.data.readers.labels import Label
from leakgauge.data.records import Span, covered
from leakgauge.runtime.text import aligned
from leakgauge.scrubbing.english import HONORIFICS

_WORD = regex.compile(r"[\p{L}\p{M}\d]+")
_FILLERS = regex.compile(rf"(?i){HONORIFICS}|the|a|an|of|and|or|in|on|at|to|for|from|by|no|nos|s")


class Masking:
    """Which words of a text its masks hide."""

    def __init__(self, text: str, masks: Iterable[Span]) -> None:
        self.text, self._masked = text, covered(text, masks)

    def hides(self, span: Span) -> bool:
        return all(0 not in self._masked[start:end] for start, end in _telling_words(self.text, span))


@dataclass
class Coverage:
    """Recall is by the labels' classes, and precision by the detector's, since their names need not agree."""

    labelled: Counter[str] = field(default_factory=Counter)
    hidden: Counter[str] = field(default_factory=Counter)
    masked_words: Counter[str] = field(default_factory=Counter)
    labelled_words: Counter[str] = field(default_factory=Counter)

    def add(self, text: str, labels: Sequence[Label], masks: Sequence[Span]) -> None:
        labels = [label for label in labels if label.is_pii]
        masking, truth = Masking(text, masks), covered(text, (label.span for label in labels))
        for label in labels:
            groups = ["all", label.span.label, *filter(None, [label.identifier_type])]
            self.labelled.update(groups)
            self.hidden.update(groups if masking.hides(label.span) else ())
        for mask in masks:
            for word in _WORD.finditer(text, mask.start, mask.end):
                self.masked_words.update(["all", mask.label])
                self.labelled_words.update(["all", mask.label] if 1 in truth[slice(*word.span())] else ())

    def __str__(self) -> str:
        rows: list[tuple[str, ...]] = []
        for title, unit, hits, totals in (
            ("Recall, by the labels' class", "spans", self.hidden, self.labelled),
            ("Precision, by the detector's class", "words", self.labelled_words, self.masked_words),
        ):
            shares = ((f"  {name}", f"{hits[name] / n:.1%}", f"{n:,}") for name, n in totals.most_common())
            rows += [("",), (title, "", unit), *shares]
        return aligned(rows[1:], right=(1, 2))


def _telling_words(text: str, span: Span) -> list[tuple[int, int]]:
    words = list(_WORD.finditer(text, span.start, span.end))
    return [word.span() for word in [word for word in words if not _FILLERS.fullmatch(word[0])] or words]
