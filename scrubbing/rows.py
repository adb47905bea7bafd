"""Scrubbing every cell of a row, however deep it is nested."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import PurePosixPath
from typing import Any

import regex

from leakgauge.configs.schema import Config
from leakgauge.data import chats
from leakgauge.data.readers import archives, conversations, documents, own, subjects
from leakgauge.data.readers.headers import Layout, fold, is_blank
from leakgauge.data.records import FOREIGN, PERSON, Row, Span, Spans, covered, merge
from leakgauge.errors import LeakgaugeError
from leakgauge.scrubbing.columns import ID, class_of_column, words_of_column
from leakgauge.scrubbing.detector import Detector
from leakgauge.scrubbing.pseudonyms import Pseudonyms
from leakgauge.scrubbing.replacing import MASK, around, replaced, stand_ins
from leakgauge.scrubbing.roster import Entry, class_of_entry

TEXT, CHAT, KEPT, FILE_NAME, BINARY, LABELS = "text", "chat", "kept", "file name", "binary", "labels"
NOT_WHOLLY_PII = (TEXT, CHAT, KEPT, FILE_NAME, BINARY, LABELS)
# If this share of a column's different values are names, so are the rest: the detector missed them.
MIN_SHARE_OF_NAMES, MIN_VALUES, MAX_NAME_WORDS = 0.6, 5, 5
MAX_VALUE_WORDS, MIN_ROSTER_CHARS = 16, 3

_PLAIN_KEY = regex.compile(r"\s*(?:[A-Za-z_$#](?:[A-Za-z_.-]|\d{1,3}+(?!\d))*+)?\s*")
_IDENTIFYING = (
    PERSON,
    "EMAIL_ADDRESS",
    "PHONE_NUMBER",
    "REFERENCE",
    "ADDRESS",
    "CREDIT_CARD",
    "SECRET",
    FOREIGN,
)


@dataclass(frozen=True, repr=False)
class Leaf:
    """`kind` says what is done with it: one of the above, ID, or the class of PII that fills it."""

    column: str
    kind: str
    text: str


@dataclass
class Tally:
    """What was done to one column."""

    kinds: Counter[str] = field(default_factory=Counter)
    replaced: Counter[str] = field(default_factory=Counter)


Edit = Callable[[Leaf], str | None]
"""It returns a cell's new text, or None to leave the cell as it is."""


class RowScrubber:
    def __init__(
        self, config: Config, detector: Detector, pseudonyms: Pseudonyms, keep: Collection[str], files: bool
    ) -> None:
        """`files` says that the rows are documents, whose first cell is a file's name."""
        self.config, self.detector, self.pseudonyms = config, detector, pseudonyms
        self.classes = detector.chosen_classes(config.scrub.classes)
        self.keep, self.files = set(map(fold, keep)), files
        self.tallies: dict[str, Tally] = defaultdict(Tally)
        self.in_other_languages = self._rows = 0
        self._name_columns: set[str] = set()
        self._subject_columns: set[str] = set()
        self._keys: dict[str, str] = {}
        self._renamed: dict[str, str | None] = {}

    def survey(self, rows: Sequence[Row]) -> None:
        """Note which columns hold the subjects, and which are full of names though not called so."""
        values: dict[str, set[str]] = defaultdict(set)
        for cell in chain.from_iterable(map(self.cells, rows)):
            if cell.kind not in (CHAT, KEPT, FILE_NAME, BINARY, LABELS):
                values[cell.column].add(cell.text)
        short = {
            c: list(texts)
            for c, texts in values.items()
            if all(len(t.split()) <= MAX_NAME_WORDS for t in texts)
        }
        people = subjects.candidates(short)
        for column, texts in short.items():
            if self._kind(column) == TEXT and (len(texts) >= MIN_VALUES or column in people):
                found = zip(texts, self.detector.find_all(texts), strict=True)
                if sum(_is_a_name(*each) for each in found) >= MIN_SHARE_OF_NAMES * len(texts):
                    self._name_columns.add(column)
        # Where a ticket's subject is its title, its cells have spaces and are no names.
        self._subject_columns = {
            column
            for column in people
            if self._kind(column) != TEXT
            or column in self._name_columns
            or not any(" " in t.strip() for t in short[column])
        }

    def cells(self, row: Row) -> list[Leaf]:
        found: list[Leaf] = []
        self._edited(row, found.append)
        return found

    def scrub(self, rows: Sequence[Row]) -> list[tuple[Row, dict[str, Spans]]]:
        """Each row scrubbed, with the masks of each of its texts."""
        cells = list(map(self.cells, rows))
        texts = [list({c.text: None for c in row if c.kind in (TEXT, CHAT)}) for row in cells]
        rosters = [
            roster for row, its in zip(cells, texts, strict=True) for roster in len(its) * [_roster(row)]
        ]
        found = iter(self.detector.find_all(list(chain(*texts)), rosters))
        masks = [{t: merge(s for s in next(found) if s.label in self.classes) for t in its} for its in texts]
        return [(self._scrubbed(*each), each[2]) for each in zip(rows, cells, masks, strict=True)]

    def key(self, name: str) -> str:
        """A column's or a field's name, or its pseudonym where the name is itself PII."""
        if name not in self._keys:
            self._keys[name] = self.pseudonyms.exact(name) if self._identifies(name) else name
            if self._keys[name] != name:
                self._renamed[self._keys[name]] = class_of_column(name)
        return self._keys[name]

    def is_replaced_whole(self, column: str) -> bool:
        return self._kind(column) not in NOT_WHOLLY_PII

    def _identifies(self, key: str) -> bool:
        """A tagger takes many a bare field name for a person, so there only a known name counts."""
        if fold(key) in self.keep:
            return False
        lexicon, words = self.detector.lexicon, words_of_column(key)
        if any(len(word) > 3 and lexicon.is_name(word) and not lexicon.is_english(word) for word in words):
            return True
        if _PLAIN_KEY.fullmatch(key) or (class_of_column(key) and all(map(lexicon.is_any_word, words[:-1]))):
            return False
        [found] = self.detector.find_all([archives.whole_characters(key)])
        return any(span.label in _IDENTIFYING for span in found)

    def _scrubbed(self, row: Row, cells: list[Leaf], masks: dict[str, Spans]) -> Row:
        def spans_of(cell: Leaf) -> Spans:
            if cell.kind in (TEXT, CHAT):
                return masks[cell.text]
            return () if cell.kind in (*NOT_WHOLLY_PII, ID) else (Span(0, len(cell.text), cell.kind),)

        self._rows += 1
        self.in_other_languages += any(span.label == FOREIGN for span in chain(*masks.values()))
        # The row's place seeds the surrogates too, or every lone name would get the same one.
        seed = f"{self._rows} {[MASK.join(around(text, spans)) for text, spans in masks.items()]}"
        values = [cell.text[span.start : span.end] for cell in cells for span in spans_of(cell)]
        stand_in = stand_ins(self.config.scrub.style, seed, values)

        def edit(cell: Leaf) -> str | None:
            tally, spans = self.tallies[cell.column], spans_of(cell)
            tally.kinds[cell.kind] += 1
            tally.replaced.update(span.label for span in spans)
            if cell.kind == ID:
                return self.pseudonyms(cell.text)
            if cell.kind == FILE_NAME:
                return self._file_name(cell.text)
            return replaced(cell.text, spans, stand_in)[0] if spans else None

        return self._edited(row, edit)

    def _file_name(self, name: str) -> str:
        path = PurePosixPath(name)
        suffix = path.suffix.lower() if path.suffix.lower() in documents.SUFFIXES else ""
        return (
            "/".join(self.pseudonyms.exact("/".join(path.parts[:n])) for n in range(1, len(path.parts) + 1))
            + suffix
        )

    def _edited(self, row: Row, edit: Edit) -> Row:
        done: dict[str, Any] = {}
        if (labels := own.labels_column(row, self.config.data) if row.cells else None) and self._kind(
            labels
        ) != KEPT:
            edit(Leaf(labels, LABELS, ""))
            done[labels] = None
        layout = own.chat_layout(row, self.config.data)
        if layout and self.keep.isdisjoint(map(fold, layout)):
            done |= self._chat(row.cells, layout, row.place, ", ".join(layout), edit)
        return Row(
            row.place,
            {
                self.key(name): done[name]
                if name in done
                else self._value(value, self.key(name).strip(), row.place, edit)
                for name, value in row.cells.items()
            },
            row.skip,
        )

    def _chat(
        self, cells: dict[str, Any], layout: Layout, place: str, column: str, edit: Edit
    ) -> dict[str, Any]:
        """A chat is one text, so that a name in one turn is found in the others."""
        if not (chat := archives.whole_characters(conversations.read_chat(cells, layout, place))):
            return {}
        return conversations.with_chat(cells, layout, place, edit(Leaf(column, CHAT, chat)) or chat)

    def _value(self, value: Any, column: str, place: str, edit: Edit) -> Any:
        if is_blank(value) or isinstance(value, bool) or value != value:  # NaN is an empty cell
            return value
        if (kind := self._kind(column)) == KEPT:
            edit(Leaf(column, KEPT, ""))
            return value
        if conversations.holds_turns(value):
            with suppress(LeakgaugeError):  # with roles of its own, it is a list like any other
                if chat := self._chat({"turns": value}, ("turns",), place, column, edit):
                    return chat["turns"]
        if isinstance(value, dict):
            keys = (self.key(str(key)) for key in value)
            return {
                key: self._value(item, f"{column}.{key if _PLAIN_KEY.fullmatch(key) else '*'}", place, edit)
                for key, item in zip(keys, value.values(), strict=True)
            }
        if isinstance(value, list | tuple):
            return type(value)(self._value(item, column, place, edit) for item in value)
        if isinstance(value, bytes):
            return edit(Leaf(column, BINARY, ""))
        if (nested := _json_within(value)) is not None:
            edited = self._value(nested, column, place, edit)
            return value if edited == nested else json.dumps(edited, ensure_ascii=False)
        text = chats.as_content(archives.whole_characters(own.as_text(value)))
        # `email` may hold whole messages.
        if kind not in (FILE_NAME, ID, PERSON, "SECRET") and len(text.split()) > MAX_VALUE_WORDS:
            kind = TEXT
        return value if (new := edit(Leaf(column, kind, text))) is None else new

    def _kind(self, column: str) -> str:
        data, parts = self.config.data, column.split(".")
        if fold(column) in self.keep:
            return KEPT
        if self.files and column == documents.FILE:
            return FILE_NAME
        if fold(column) == fold(data.text_column or "text"):
            return TEXT
        if fold(column) == fold(data.subject_column):
            return ID
        # A nested field that says nothing itself goes by its parent: address.line, name.first.
        classes = self._renamed.get(parts[-1]), *map(class_of_column, [column, *parts[-2::-1]])
        named = next(filter(None, classes), None)
        if named == ID or column in self._subject_columns:
            return ID
        named = named or (PERSON if column in self._name_columns else None)
        return named if named in self.classes else TEXT


def _roster(cells: Iterable[Leaf]) -> list[Entry]:
    """The row's own names, addresses and ids. A short number, such as an age, would match by chance."""
    return [
        (cell.text, class_of_entry(cell.text) if cell.kind == ID else cell.kind)
        for cell in cells
        if cell.kind not in NOT_WHOLLY_PII
        and len(cell.text) >= (MIN_ROSTER_CHARS if cell.kind != PERSON else 2)
        and subjects.subject_of(cell.text)
    ]


def _is_a_name(text: str, spans: list[Span]) -> bool:
    marks = covered(text, (span for span in spans if span.label == PERSON))
    letters = [marks[at] for at, character in enumerate(text) if character.isalnum()]
    return 4 * sum(letters) > 3 * len(letters)


def _json_within(value: Any) -> Any:
    if isinstance(value, str) and value.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(value)
    return None
