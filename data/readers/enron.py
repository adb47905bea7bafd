"""E-mail, such as Enron's. A record is a message's decoded body; its subject is the sender."""

import email
import re
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from email.utils import parseaddr
from pathlib import Path

from leakgauge.configs import schema
from leakgauge.data.readers import archives, hub, own, tables
from leakgauge.data.readers.subjects import NO_COLUMN, SubjectColumn
from leakgauge.data.records import Record, Skipped
from leakgauge.errors import LeakgaugeError

HUB_DATASET = "corbt/enron-emails"

_FIRST_HEADER = re.compile(
    rb"(?:\xef\xbb\xbf)?(?:message-id|from|date|received|return-path|delivered-to):", re.I
)


def read_files(path: Path, settings: schema.DataSettings) -> Iterator[Record | Skipped]:
    """A maildir as a folder or an archive, or Kaggle's CSV of whole messages."""
    if archives.is_collection(path):
        for member in archives.members(path):
            content = member.read()
            yield (
                _record(email.message_from_bytes(content.removeprefix(b"\xef\xbb\xbf")), member.origin)
                if is_message(content)
                else Skipped("not an e-mail message")
            )
    else:
        for row in _kaggle_rows(path, settings):
            yield row if isinstance(row, Skipped) else _from_text(row)


def read_hub(settings: schema.DataSettings) -> Iterator[Record | Skipped]:
    """A copy with the columns `body` and `from`, or with `text` alone."""
    for row in hub.rows(settings.hub or HUB_DATASET, settings.hub_config, settings.hub_split):
        column = own.find_column(row, settings.text_column or ("body" if "body" in row.cells else "text"))
        yield Record(own.cell_text(row, column), _sender(row.cells.get("from")) or row.place)


def is_message(start: bytes) -> bool:
    return _FIRST_HEADER.match(start) is not None


def is_kaggle_file(path: Path, settings: schema.DataSettings) -> bool:
    with suppress(LeakgaugeError):  # whatever is wrong, the ordinary reader will say
        for row in _kaggle_rows(path, settings):
            if isinstance(row, Record):
                return is_message(row.text[:100].encode(errors="replace"))
    return False


def _kaggle_rows(path: Path, settings: schema.DataSettings) -> Iterator[Record | Skipped]:
    column = settings.text_column or "message"
    settings = settings.model_copy(update={"text_column": column})
    return own.records(tables.open_table(path, settings), settings, SubjectColumn(NO_COLUMN, column))


def _from_text(row: Record) -> Record | Skipped:
    if not is_message(content := row.text.lstrip().encode(errors="replace")):
        return Skipped("not an e-mail message")
    return _record(email.message_from_bytes(content), row.subject)


def _record(message: Message, place: str) -> Record | Skipped:
    parts = [part for part in message.walk() if part.get_content_maintype() == "text"]
    bodies = [part for part in parts if part.get_content_disposition() != "attachment"]
    plain = [part for part in bodies if part.get_content_subtype() == "plain"]
    if not bodies:
        return Skipped("no text part")
    try:
        return Record("\n".join(map(_decoded, plain or bodies)), _sender(message["from"]) or place)
    except LookupError:
        return Skipped("unknown character set")


def _decoded(part: Message) -> str:
    payload = part.get_payload(decode=True)
    assert isinstance(payload, bytes)
    # Enron's headers say ASCII over Windows text. As in a browser, ASCII means that superset of it.
    charset = part.get_content_charset("us-ascii")
    return payload.decode("cp1252" if charset in ("us-ascii", "ansi_x3.4-1968") else charset, "replace")


def _sender(header: object) -> str:
    text = str(header or "")
    return (parseaddr(text)[1] or text).strip().lower()
