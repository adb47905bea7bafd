"""The identifiers that the data's owner knows of, and finding them in a text."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import regex

from leakgauge.data.readers import archives
from leakgauge.data.records import PERSON, Span
from leakgauge.errors import LeakgaugeError
from leakgauge.scrubbing.english import OPENERS, TITLES, WORD
from leakgauge.scrubbing.lexicon import Lexicon
from leakgauge.scrubbing.phrases import Phrases
from leakgauge.scrubbing.rules.names import PARTICLES
from leakgauge.scrubbing.view import View

Entry = tuple[str, str]
"""A value and its class."""

_NOT_TELLING = regex.compile(rf"(?i){TITLES}|{PARTICLES}|{OPENERS}")
_HEADING = regex.compile(
    r"(?i)(?:(?:full|first|last|given|family|patient|client|sur)[ _]?)?"
    r"(?:names?|ids?|identifiers?|e-?mail|phone|value)"
)


class Roster:
    """A name's words count by themselves too, unless as ordinary words: Will Orlet's "will" is not a name."""

    def __init__(self, entries: Iterable[Entry], lexicon: Lexicon) -> None:
        entries = [(View(value).text, label) for value, label in entries]
        words = {word for name, label in entries if label == PERSON for word in WORD.findall(name)}
        self._whole = Phrases((value, label) for value, label in entries if label != PERSON or " " in value)
        self._words = Phrases((w, PERSON) for w in words if len(w) > 1 and not _NOT_TELLING.fullmatch(w))
        self._lexicon = lexicon

    def find(self, recased: str) -> Iterator[Span]:
        yield from self._whole.find(recased)
        for span in self._words.find(recased):
            word = recased[span.start : span.end]
            if word[0].isupper() or not self._lexicon.is_ordinary(word):
                yield span


def read_roster(path: Path) -> list[Entry]:
    """Every cell of a text or CSV file, with its class."""
    if not path.is_file() or path.suffix.lower() not in ("", ".txt", ".csv", ".tsv"):
        raise LeakgaugeError(
            f"detector.roster: {path} is not a .txt or .csv file. Give one identifier a line."
        )
    with path.open("rb") as file:
        entries = [
            (cell, class_of_entry(cell)) for line in archives.lines(file, str(path)) for cell in _cells(line)
        ]
    if not entries:
        raise LeakgaugeError(f"detector.roster: {path} is empty. Give one identifier a line.")
    return sorted(set(entries))


def _cells(line: str) -> Iterator[str]:
    cells = (cell.strip().strip('"').strip() for cell in regex.split(r"[,;\t]", line))
    return (cell for cell in cells if regex.search(r"\w\W*\w", cell) and not _HEADING.fullmatch(cell))


def class_of_entry(cell: str) -> str:
    return "EMAIL_ADDRESS" if "@" in cell else "REFERENCE" if regex.search(r"\d", cell) else PERSON
