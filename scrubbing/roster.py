"""The identifiers that the data's owner knows of."""

from collections.abc import Iterator
from pathlib import Path

import regex

from leakgauge.data.readers import archives
from leakgauge.data.records import PERSON
from leakgauge.errors import LeakgaugeError

_HEADING = regex.compile(
    r"(?i)(?:(?:full|first|last|given|family|patient|client|sur)[ _]?)?"
    r"(?:names?|ids?|identifiers?|e-?mail|phone|value)"
)


def read_roster(path: Path) -> list[tuple[str, str]]:
    """Every cell of a text or CSV file, with its class. A name's words count by themselves too."""
    if not path.is_file() or path.suffix.lower() not in ("", ".txt", ".csv", ".tsv"):
        raise LeakgaugeError(
            f"detector.roster: {path} is not a .txt or .csv file. Give one identifier a line."
        )
    with path.open("rb") as file:
        entries = [
            (cell, _class_of(cell)) for line in archives.lines(file, str(path)) for cell in _cells(line)
        ]
    if not entries:
        raise LeakgaugeError(f"detector.roster: {path} is empty. Give one identifier a line.")
    return sorted(set(entries))


def _cells(line: str) -> Iterator[str]:
    cells = (cell.strip().strip('"').strip() for cell in regex.split(r"[,;\t]", line))
    return (cell for cell in cells if regex.search(r"\w\W*\w", cell) and not _HEADING.fullmatch(cell))


def _class_of(cell: str) -> str:
    return "EMAIL_ADDRESS" if "@" in cell else "REFERENCE" if regex.search(r"\d", cell) else PERSON
