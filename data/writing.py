"""Writing rows as a table. Text stays text: no cell becomes a formula."""

import csv
import json
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from leakgauge.data.readers.tables import Row, Table
from leakgauge.data.store import chunks
from leakgauge.errors import LeakgaugeError

MAX_XLSX_CHARS = 32_767

# "-5" and "- seen today" call nothing, and are left as they are.
_FORMULA = re.compile(r"\s*(?:=|[-+@][\W\d]*+[\w.]*+\s*+(?<=\w)[(|!]|[-+@][^a-zA-Z]*+[A-Z]+\s*\()")


def inert(cell: Any) -> Any:
    """A CSV cell that a spreadsheet would run, with the apostrophe that stops it."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_table(table: Table, source: Path, path: Path, kind: str) -> None:
    """Write `table`, which came from `source`, as its own kind of file or as JSON Lines."""
    match kind:
        case "jsonl":
            with path.open("wb") as lines:
                lines.writelines(json_line(row.cells) for row in table.rows)
        case "json":
            path.write_bytes(json_line([row.cells for row in table.rows]))
        case "csv" | "tsv":
            with path.open("w", encoding="utf-8", newline="") as file:
                writer = csv.writer(file, delimiter=table.delimiter)
                writer.writerows(map(inert, cells) for _, cells in _with_header(table))
        case "xlsx":
            _write_sheet(table, path)
        case "parquet":
            columns = pq.read_schema(source)
            with pq.ParquetWriter(path, columns) as parquet:
                for rows in chunks(table.rows, 8192):
                    parquet.write_table(_typed(rows, columns))
        case "text":
            for row in table.rows:
                if row.cells:
                    _write_document(row, path / row.cells["file"] if source.is_dir() else path)


def json_line(item: Any) -> bytes:
    return json.dumps(item, ensure_ascii=False, default=str).encode(errors="backslashreplace") + b"\n"


def _with_header(table: Table) -> Iterator[tuple[str, Iterable[Any]]]:
    yield "The header", table.columns
    yield from ((row.place, row.cells.values()) for row in table.rows)


def _typed(rows: list[Row], columns: pa.Schema) -> pa.Table:
    try:
        return pa.Table.from_pylist([row.cells for row in rows], columns)
    except pa.ArrowException:  # its message would quote the cell
        raise LeakgaugeError(
            "A masked number does not fit its Parquet column. Write to a .jsonl file."
        ) from None


def _write_document(row: Row, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(row.cells["text"], encoding="utf-8", newline="")


def _write_sheet(table: Table, path: Path) -> None:
    import openpyxl
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE

    book = openpyxl.Workbook()
    for number, (place, cells) in enumerate(_with_header(table), 1):
        for column, value in enumerate(cells, 1):
            cell = book.active.cell(number, column)
            if not isinstance(value, str):
                cell.value = value
                continue
            escaped = ILLEGAL_CHARACTERS_RE.sub(lambda match: f"_x{ord(match[0]):04X}_", value)
            if len(escaped) > MAX_XLSX_CHARS:
                raise LeakgaugeError(f"{place} outgrows an xlsx cell. Write to a .jsonl file instead.")
            cell.value, cell.data_type = escaped, "s"
    book.save(path)
