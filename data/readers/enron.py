"""Enron's corpus of e-mail. A record is a message's decoded body; its subject is the sender."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from leakgauge.configs import schema
from leakgauge.data.readers import archives, documents, hub, mail, own, tables
from leakgauge.data.readers.subjects import NO_COLUMN, SubjectColumn
from leakgauge.data.records import Record, Row, Skipped
from leakgauge.errors import LeakgaugeError

HUB_DATASET = "corbt/enron-emails"


def read_files(path: Path, settings: schema.DataSettings) -> Iterator[Record | Skipped]:
    """A maildir as a folder or an archive, or Kaggle's CSV of whole messages."""
    if archives.is_collection(path) or archives.suffix(path) in documents.SUFFIXES:
        return (_record(row, row.place) for row in documents.rows(path, settings.encoding))
    return (row if isinstance(row, Skipped) else _from_text(row) for row in _kaggle_rows(path, settings))


def read_hub(settings: schema.DataSettings) -> Iterator[Record | Skipped]:
    """A copy with the columns `body` and `from`, or with `text` alone."""
    for row in hub.rows(settings.hub or HUB_DATASET, settings.hub_config, settings.hub_split):
        column = own.find_column(row, settings.text_column or ("body" if "body" in row.cells else "text"))
        yield Record(own.cell_text(row, column), mail.sender(row.cells.get("from")) or row.place)


def is_kaggle_file(path: Path, settings: schema.DataSettings) -> bool:
    with suppress(LeakgaugeError):  # whatever is wrong, the ordinary reader will say
        for row in _kaggle_rows(path, settings):
            if isinstance(row, Record):
                return mail.is_message(row.text[:1000].encode(errors="replace"))
    return False


def _kaggle_rows(path: Path, settings: schema.DataSettings) -> Iterator[Record | Skipped]:
    column = settings.text_column or "message"
    settings = settings.model_copy(update={"text_column": column})
    return own.records(tables.open_table(path, settings), settings, SubjectColumn(NO_COLUMN, column))


def _from_text(row: Record) -> Record | Skipped:
    if not mail.is_message(content := row.text.lstrip().encode(errors="replace")):
        return Skipped("not an e-mail message")
    return _record(documents.mail_row("", content, None, {}), row.subject)


def _record(row: Row, place: str) -> Record | Skipped:
    return Record(row.cells["text"], row.cells.get("from") or place) if row.cells else Skipped(row.skip)
