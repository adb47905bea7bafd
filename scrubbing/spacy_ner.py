"""Named entities from a spaCy pipeline."""

from collections.abc import Sequence
from pathlib import Path

import spacy

from leakgauge.data.records import PERSON, Span, class_of
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import distributed, pretrained

WINDOW_CHARS, OVERLAP_CHARS = 20_000, 500
# Most numbers identify nobody. The patterns take those that do.
IGNORED = ("CARDINAL", "ORDINAL", "LAW")


def is_pipeline(name: str) -> bool:
    return Path(name, "config.cfg").is_file() or ("/" not in name and spacy.util.is_package(name))


class SpacyNer:
    def __init__(self, name: str) -> None:
        with pretrained.loading(name):
            self.nlp = spacy.load(name, exclude=["parser", "lemmatizer", "tagger", "attribute_ruler"])
        self.digest = pretrained.bytes_digest(self.nlp.to_bytes(exclude=["vocab"]))
        self.classes = {class_of(label) for labels in self.nlp.pipe_labels.values() for label in labels}
        if PERSON not in self.classes:
            raise LeakgaugeError(
                f"The spaCy pipeline {name} has no PER or PERSON label. Choose an NER model."
            )

    def find(self, texts: Sequence[str]) -> list[list[Span]]:
        return distributed.spread(self._find, texts, "tagging")

    def _find(self, text: str) -> list[Span]:
        return [
            Span(at + entity.start_char, at + entity.end_char, class_of(entity.label_))
            for at in range(0, len(text), WINDOW_CHARS - OVERLAP_CHARS)
            for entity in self.nlp(text[at : at + WINDOW_CHARS]).ents
            if entity.label_ not in IGNORED
        ]
