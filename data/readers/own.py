"""The user's own text: a table's rows as records."""

import math
from collections import Counter
from collections.abc import Iterator

from leakgauge.configs import schema
from leakgauge.data import chats
from leakgauge.data.hashing import hash_each
from leakgauge.data.readers import conversations, labels
from leakgauge.data.readers.headers import Layout, fold, is_blank, layout_of
from leakgauge.data.readers.subjects import SubjectColumn, subject_of
from leakgauge.data.readers.tables import Table
from leakgauge.data.records import UNNAMED, Record, Row, Skipped, merge
from leakgauge.errors import LeakgaugeError


def records(
    table: Table, settings: schema.DataSettings, subjects: SubjectColumn
) -> Iterator[Record | Skipped]:
    """A row with no subject is its own, named by its text so that moving it or the file changes nothing."""
    copies = Counter[int]()
    for row in table.rows:
        if not row.cells:
            yield Skipped(row.skip)
            continue
        text = row_text(row, settings)
        subject = subject_of(spelling := cell_text(*subjects.of(row)))
        known = row_labels(row, text, settings)
        spans = None if known is None else merge(label.span for label in known if label.is_pii)
        if spans and chats.is_chat(text):
            spans = tuple(chats.within_fields(text, spans))
        if not subject:
            [digest] = hash_each([ascii(text.split())]).tolist()
            copies[digest] += 1
            subject = f"{UNNAMED}{digest:x} {copies[digest]}"
        yield Record(text, subject, spans, spelling=spelling)


def row_text(row: Row, settings: schema.DataSettings) -> str:
    """Plain text, or a chat."""
    if layout := chat_layout(row, settings):
        return conversations.read_chat(row.cells, layout, row.place)
    return chats.as_content(cell_text(row, find_column(row, settings.text_column or "text")))


def row_labels(row: Row, text: str, settings: schema.DataSettings) -> list[labels.Label] | None:
    """None if nobody labelled this row, which is not the same as its holding no PII."""
    column = labels_column(row, settings)
    return labels.parse(row.cells[column], text, row.place) if column else None


def labels_column(row: Row, settings: schema.DataSettings) -> str | None:
    return find_column(row, settings.spans_column) if settings.spans_column else column_of(row, "spans")


def chat_layout(row: Row, settings: schema.DataSettings) -> Layout:
    """A text column comes first, unless it is empty or holds turns itself."""
    column = column_of(row, settings.text_column or "text")
    if column and conversations.holds_turns(row.cells[column]):
        return (column,)
    if settings.text_column or (column and not is_blank(row.cells[column])):
        return ()
    filled = (name for name, cell in row.cells.items() if not is_blank(cell))
    layout = layout_of(filled, conversations.LAYOUTS) or layout_of(row.cells, conversations.LAYOUTS)
    return layout if all(column_of(row, name) for name in layout) else ()


def find_column(row: Row, name: str) -> str:
    if (column := column_of(row, name)) is None:
        raise LeakgaugeError(
            f"{row.place} has no column {name}. Name the columns with data.text_column, "
            "data.subject_column and data.spans_column."
        )
    return column


def cell_text(row: Row, column: str | None) -> str:
    if isinstance(cell := None if column is None else row.cells[column], list | dict | bytes):
        raise LeakgaugeError(f"{row.place}: {column} holds a {type(cell).__name__}. Give plain text.")
    return as_text(cell)


def as_text(cell: object) -> str:
    """An empty cell is empty text, never "nan" or "None". 12.0, as spreadsheets keep 12, is 12."""
    if cell is None or (isinstance(cell, float) and math.isnan(cell)):
        return ""
    return str(int(cell)) if isinstance(cell, float) and cell.is_integer() else str(cell)


def column_of(row: Row, name: str) -> str | None:
    matches = [column for column in row.cells if fold(column) == fold(name)]
    if len(matches) > 1:
        raise LeakgaugeError(f"{row.place} has two columns called {name}. Rename one.")
    return matches[0] if matches else None
