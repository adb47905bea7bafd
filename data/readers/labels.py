"""A file's own spans of PII, in leakgauge's form, Presidio's, or the Text Anonymization Benchmark's."""

from typing import Any

from pydantic import AliasChoices, BaseModel, Field, TypeAdapter, ValidationError

from leakgauge.data import chats
from leakgauge.data.readers.headers import is_blank
from leakgauge.data.records import Span, class_of
from leakgauge.errors import LeakgaugeError


class Label(BaseModel):
    start: int = Field(validation_alias=AliasChoices("start", "start_offset", "start_position"))
    end: int = Field(validation_alias=AliasChoices("end", "end_offset", "end_position"))
    label: str = Field(validation_alias=AliasChoices("label", "entity_type"))
    identifier_type: str | None = None

    @property
    def span(self) -> Span:
        return Span(self.start, self.end, class_of(self.label))

    @property
    def is_pii(self) -> bool:
        return self.identifier_type != "NO_MASK"


_LABELS = TypeAdapter(list[Label])


def parse(cell: Any, text: str, place: str) -> list[Label] | None:
    if is_blank(cell):
        return None
    try:
        found = _LABELS.validate_json(cell) if isinstance(cell, str) else _LABELS.validate_python(cell)
    except ValidationError:  # its message would quote the cell
        raise LeakgaugeError(f'{place}: spans must be a list of {{"start", "end", "label"}}.') from None
    if chats.is_chat(text):  # a file counts from the first turn's content, which follows a marker
        found = [label.model_copy(update={"start": label.start + 1, "end": label.end + 1}) for label in found]
    if not all(0 <= label.start < label.end <= len(text) for label in found):
        raise LeakgaugeError(f"{place}: a span is empty or lies outside the text. Offsets count characters.")
    return found
