"""Yelp's reviews of health businesses. A record is a review; its subject is the reviewer."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from leakgauge.data.readers import archives, tables
from leakgauge.data.records import Record, Row, Skipped
from leakgauge.errors import LeakgaugeError

CATEGORY = "Health & Medical"

_ELSEWHERE = Skipped(f"not of a {CATEGORY} business")
_UNKNOWN = Skipped("of an unlisted business")


def read_files(path: Path | None) -> Iterator[Record | Skipped]:
    """Two passes, since an archive may hold the reviews first. Only the businesses' ids stay in memory."""
    if not path:
        raise LeakgaugeError(
            "Yelp's terms allow no copy of its data. Download the JSON from https://www.yelp.com/dataset "
            "and set data.path to the zip, the tar or their folder."
        )
    wanted = {
        _field(row, "business_id"): CATEGORY in _categories(row.cells.get("categories"))
        for row in _rows(path, "business")
    }
    for row in _rows(path, "review"):
        is_wanted = wanted.get(_field(row, "business_id"))
        if is_wanted:
            yield Record(_field(row, "text"), _field(row, "user_id") or row.place)
        else:
            yield _UNKNOWN if is_wanted is None else _ELSEWHERE


def is_part(member: archives.Member) -> bool:
    return member.name.name.lower().startswith("yelp_academic_dataset_")


def _rows(path: Path, kind: str) -> Iterator[Row]:
    for member in archives.members(path):
        if re.fullmatch(rf"(yelp_academic_dataset_)?{kind}\.json", member.name.name.lower()):
            yield from (row for row in tables.json_lines(member.file, member.origin) if row.cells)
            return
    raise LeakgaugeError(f"{path} holds no yelp_academic_dataset_{kind}.json. Give Yelp's whole download.")


def _field(row: Row, name: str) -> str:
    if name not in row.cells or not isinstance(row.cells[name], str | None):
        raise LeakgaugeError(f"{row.place}: {name} is missing or is no text. Download the data again.")
    return row.cells[name] or ""


def _categories(cell: Any) -> list[str]:
    return cell if isinstance(cell, list) else [name.strip() for name in (cell or "").split(",")]
