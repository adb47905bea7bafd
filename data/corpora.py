"""The corpus that the settings name, and which kind of corpus a path holds."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from leakgauge.configs import schema
from leakgauge.configs.inputs import require_path
from leakgauge.data import chats, demo, demo_chats
from leakgauge.data.hashing import hash_each
from leakgauge.data.readers import archives, documents, echr, enron, hub, mail, own, tables, yelp
from leakgauge.data.readers.subjects import SubjectColumn, SubjectCount
from leakgauge.data.records import MAX_RECORD_CHARS, Record, Skipped
from leakgauge.data.store import Records
from leakgauge.errors import LeakgaugeError

Rows = Iterable[Record | Skipped]


@dataclass(frozen=True)
class Corpus:
    format: str
    records: Records
    skipped: Counter[str]
    subject_column: str | None
    is_own: bool
    """Whether it is the user's own text, and not the demo or one of the paper's corpora."""

    @cached_property
    def chats(self) -> int:
        return sum(chats.is_chat(record.text) for record in self.records)

    @cached_property
    def subjects(self) -> SubjectCount:
        named = hash_each(record.subject for record in self.records if record.has_subject)
        return SubjectCount(self.subject_column, len(np.unique(named)), len(self.records) - len(named))


def load_corpus(settings: schema.DataSettings, seed: int = 0, beside: Path | None = None) -> Corpus:
    """Every row of the source ends as a record, or is counted as skipped."""
    subjects = SubjectColumn(settings.subject_column, settings.text_column or "text")
    kind, rows = _open(settings, seed, subjects)
    origin, skipped = settings.path or settings.hub or kind, Counter[str]()

    def kept() -> Iterator[Record]:
        for number, row in enumerate(rows, 1):
            if isinstance(row, Skipped):
                skipped[row.reason] += 1
            elif len(row.text) > MAX_RECORD_CHARS:
                raise LeakgaugeError(
                    f"{origin}: record {number:,} has over {MAX_RECORD_CHARS:,} characters. Split it."
                )
            elif record := _tidy(row):
                yield record
            else:
                skipped["empty text"] += 1

    records = Records(kept(), beside)
    if not records:
        reasons = "".join(f" Skipped, {reason}: {count:,}." for reason, count in skipped.items())
        raise LeakgaugeError(f"{origin} holds no {kind} records.{reasons} Check the path.")
    # Any maildir has Enron's format.
    public = kind in ("demo", "demo-chat", "echr", "yelp-health") or settings.corpus == "enron"
    return Corpus(kind, records, skipped, subjects.name, is_own=not public)


def _open(settings: schema.DataSettings, seed: int, subjects: SubjectColumn) -> tuple[str, Rows]:
    path = settings.path
    if path:
        require_path(path)
    corpus = _recognise(path, settings) if path and settings.corpus in (None, "own") else settings.corpus
    match corpus:
        case "echr":
            return corpus, echr.read_files(path) if path else echr.read_hub(settings)
        case "enron":
            return corpus, enron.read_files(path, settings) if path else enron.read_hub(settings)
        case "demo-chat":
            return corpus, demo_chats.generate(settings.demo_records, seed)
        case "yelp-health":
            return corpus, yelp.read_files(path)
    if path or settings.hub:
        table = tables.open_table(path, settings) if path else hub.open_table(settings)
        return table.format, own.records(table, settings, subjects)
    return "demo", demo.generate(settings.demo_records, seed)


def _recognise(path: Path, settings: schema.DataSettings) -> str:
    if archives.is_collection(path):
        for member in archives.members(path):
            if yelp.is_part(member):
                return "yelp-health"
            if member.suffix == ".json" and echr.is_case(member.read()):
                return "echr"
            if member.suffix not in (".json", *documents.SUFFIXES) and mail.is_message(member.read(1024)):
                return "enron"
    elif not settings.text_column:
        if path.suffix.lower() == ".json" and echr.is_case_file(path):
            return "echr"
        if enron.is_kaggle_file(path, settings):
            return "enron"
    return "own"


def _tidy(record: Record) -> Record | None:
    """The same text from any editor or system, unless spans count its characters or a template takes it."""
    exact = record.spans or chats.is_chat(record.text)
    text = record.text if exact else record.text.replace("\r\n", "\n").replace("\r", "\n").strip()
    subject = record.subject.strip()
    return (
        Record(archives.whole_characters(text), archives.whole_characters(subject), record.spans)
        if text
        else None
    )
