"""Delimited text and spreadsheets as people save them: the header is found, wherever it is."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError, iterparse

from leakgauge.configs import schema
from leakgauge.data.readers import archives
from leakgauge.data.records import MAX_RECORD_CHARS
from leakgauge.errors import LeakgaugeError

MAX_TITLE_ROWS = 50
# The first occurs in no file, so that a single column is read whole, commas and all.
ONE_COLUMN = "\x1f"
DELIMITERS = (ONE_COLUMN, ",", ";", "\t", "|")

Layout = tuple[str, ...]
"""The columns that hold a record."""
Layouts = Sequence[Layout]


@dataclass(frozen=True, repr=False)
class Grid:
    """Each of the rows below the header comes with its place in the file."""

    header: list[str]
    rows: Iterator[tuple[str, Sequence[Any]]]
    delimiter: str = ","


def fold(name: object) -> str:
    return "" if name is None else str(name).strip().casefold()


def layout_of(names: Iterable[object], layouts: Layouts) -> Layout:
    """The first that these names complete, or else an empty one."""
    folded = set(map(fold, names))
    return next((layout for layout in layouts if folded.issuperset(map(fold, layout))), ())


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def read_delimited(path: Path, layouts: Layouts, encoding: str | None) -> Grid:
    csv.field_size_limit(MAX_RECORD_CHARS)
    with path.open("rb") as file:
        start = list(islice(archives.lines(file, str(path), encoding), MAX_TITLE_ROWS))
    # Line by line, so that a stray quote in a title can't hide the header.
    readings = [
        (at, delimiter, _cells(line, delimiter)) for at, line in enumerate(start) for delimiter in DELIMITERS
    ]
    found = _header([cells for _, _, cells in readings], layouts)
    if found is None:
        raise _no_column(path, layouts)
    at, delimiter, header = readings[found]
    spaced = delimiter != "\t" and f"{delimiter} " in start[at]

    def rows() -> Iterator[tuple[str, list[str]]]:
        with path.open("rb") as file:
            below = islice(archives.lines(file, str(path), encoding), at + 1, None)
            reader = csv.reader(below, delimiter=delimiter, skipinitialspace=spaced, strict=True)
            row, line = at + 2, at + 2
            try:
                for cells in reader:
                    yield _place(path, row, line), cells
                    row, line = row + 1, at + 2 + reader.line_num
            except csv.Error as error:
                raise LeakgaugeError(
                    f"{_place(path, row, line)}: {error}. Close its quotes and double any within a cell, "
                    "or copy the file again if it was cut short."
                ) from None

    return Grid(header, rows(), "," if delimiter == ONE_COLUMN else delimiter)


def is_tabbed(path: Path, layouts: Layouts, settings: schema.DataSettings) -> bool:
    """Excel saves a table as .txt, with tabs."""
    with suppress(LeakgaugeError):
        return read_delimited(path, layouts, settings.encoding).delimiter == "\t"
    return False


def read_sheet(path: Path, layouts: Layouts, name: str | None) -> Grid:
    import openpyxl

    try:
        with archives.damage_named(str(path)):
            book = openpyxl.load_workbook(path, read_only=True, data_only=True)
    except (KeyError, ValueError, ParseError) as error:
        raise LeakgaugeError(f"{path} is damaged or no xlsx workbook. Save it again.") from error
    grids = []
    for sheet in book.worksheets:
        if name is None or fold(name) == fold(sheet.title):
            sheet.reset_dimensions()  # some writers record too small a range
            start = [cells for _, cells in islice(_sheet_rows(path, sheet, 0), MAX_TITLE_ROWS)]
            if (at := _header(start, layouts)) is not None:
                header = ["" if cell is None else str(cell) for cell in start[at]]
                rows = _unmerged(path, sheet, header, layout_of(header, layouts))
                grids.append(Grid(header, islice(rows, at + 1, None)))
    if len(grids) > 1:
        raise LeakgaugeError(f"{path} has {len(grids)} sheets with text. Name one in data.sheet.")
    if not grids:
        raise _no_column(f"{path}, sheet {name}," if name else path, layouts)
    return grids[0]


def _unmerged(path: Path, sheet: Any, header: list[str], texts: Layout) -> Iterator[tuple[str, list[Any]]]:
    """A cell that is merged over several rows holds for each of them. A merged text stays one record."""
    from openpyxl.utils import range_boundaries

    last_rows: dict[int, dict[int, int]] = defaultdict(dict)
    # A sheet that is streamed does not give its merged cells. Any damage is named when its rows are read.
    with suppress(ParseError), archives.damage_named(str(path)), sheet._get_source() as source:
        for _, element in iterparse(source):
            if element.tag.endswith("}mergeCell"):
                left, top, _, bottom = range_boundaries(element.get("ref"))
                if left <= len(header) and fold(header[left - 1]) not in map(fold, texts):
                    last_rows[top][left - 1] = bottom
            element.clear()
    merged: dict[int, tuple[Any, int]] = {}
    for number, (place, cells) in enumerate(_sheet_rows(path, sheet, len(header)), 1):
        merged |= {at: (cells[at], last) for at, last in last_rows.get(number, {}).items()}
        for at, (value, last) in merged.items():
            cells[at] = value if number <= last else cells[at]
        yield place, cells


def _sheet_rows(path: Path, sheet: Any, width: int) -> Iterator[tuple[str, list[Any]]]:
    from openpyxl.utils.escape import unescape

    number = 0
    try:
        with archives.damage_named(str(path)):
            for number, values in enumerate(sheet.iter_rows(values_only=True), 1):
                cells = [unescape(value) if isinstance(value, str) else value for value in values]
                yield f"{path}, row {number}", cells + (width - len(cells)) * [None]
    except ParseError as error:
        raise LeakgaugeError(f"{path}, row {number + 1}: the sheet is damaged. Save it again.") from error


def _header(rows: Iterable[Sequence[Any]], layouts: Layouts) -> int | None:
    """The first row that names the columns and others too. A lone name may be a title, so it comes last."""
    naming = [(at, cells) for at, cells in enumerate(rows) if layout_of(cells, layouts)]
    several = [at for at, cells in naming if sum(not is_blank(cell) for cell in cells) > 1]
    return several[0] if several else naming[0][0] if naming else None


def _cells(line: str, delimiter: str) -> list[str]:
    with suppress(csv.Error):
        return next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    return []


def _place(path: Path, row: int, line: int) -> str:
    return f"{path}, row {row}" + (f" (line {line})" if line != row else "")


def _no_column(origin: object, layouts: Layouts) -> LeakgaugeError:
    """It doesn't list the columns that there are: in a file with no header they would be private text."""
    return LeakgaugeError(
        f"{origin} has no column called {layouts[0][0]} in its first {MAX_TITLE_ROWS} rows"
        f"{', nor the columns of a chat' * (len(layouts) > 1)}. "
        "Add a header, or name the column with data.text_column=NAME."
    )
