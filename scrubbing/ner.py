"""Named entities from a Hugging Face token classifier: whole words, in texts of any length."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from transformers import AutoModelForTokenClassification

from leakgauge.data.records import PERSON, Span
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import batching, pretrained
from leakgauge.runtime.hardware import Hardware
from leakgauge.runtime.linear import fix_linear_layers

CLASSES = {"PER": PERSON, "LOC": "LOCATION", "ORG": "ORGANIZATION"}
MOST_WINDOW_TOKENS = 512
OUTSIDE = "O"


class Ner:
    def __init__(self, name: str, hardware: Hardware) -> None:
        model = pretrained.load_model(AutoModelForTokenClassification, name)
        self.digest = pretrained.weights_digest(model)
        self.model = model.to(hardware.device, hardware.dtype)
        fix_linear_layers(self.model, hardware.dtype)
        self.tokenizer = pretrained.load_tokenizer(name)
        self.hardware = hardware
        self.window = min(MOST_WINDOW_TOKENS, self.tokenizer.model_max_length)
        self.tags = model.config.id2label
        if PERSON not in map(_class_of, self.tags.values()):
            raise LeakgaugeError(f"detector.model: {name} has no PER or PERSON label. Choose an NER model.")

    def find(self, texts: Sequence[str]) -> list[list[Span]]:
        """Each text's spans. Windows overlap and any one of them may call a word PII, so spans may too."""
        if not texts:
            return []
        encoded = self.tokenizer(
            list(texts),
            truncation=True,
            max_length=self.window,
            stride=self.window // 4,
            return_overflowing_tokens=True,
            split_special_tokens=True,
        )
        rows = encoded["input_ids"]
        tags = batching.map_batches(
            lambda batch: self._classify([rows[index] for index in batch]),
            [len(row) for row in rows],
            self.hardware.batch_tokens,
            "tagging",
        )
        spans: list[list[Span]] = [[] for _ in texts]
        for index, text in enumerate(encoded["overflow_to_sample_mapping"]):
            spans[text] += _entities(encoded.encodings[index], tags[index])
        return spans

    @torch.inference_mode()
    def _classify(self, rows: list[batching.Row]) -> list[list[str]]:
        ids, mask = batching.padded(rows, self.hardware.device)
        logits = self.model(input_ids=ids, attention_mask=mask).logits
        if not logits[mask].isfinite().all():
            raise FloatingPointError("the NER model gave a score that is not finite")
        return [[self.tags[label] for label in row] for row in logits.argmax(-1).tolist()]


def _entities(encoding: Any, tags: list[str]) -> list[Span]:
    spans: list[Span] = []
    inside = False
    for start, end, tag in _words(encoding, tags):
        if tag != OUTSIDE:
            label = _class_of(tag)
            if inside and spans[-1].label == label and (not tag.startswith("B-") or spans[-1].end == start):
                start = spans.pop().start
            spans.append(Span(start, end, label))
        inside = tag != OUTSIDE
    return spans


def _words(encoding: Any, tags: list[str]) -> Iterator[tuple[int, int, str]]:
    """A word takes the first entity tag among its pieces, so that no name is masked in part."""
    offsets, word_ids = encoding.offsets, encoding.word_ids
    for word, group in groupby(range(len(word_ids)), key=word_ids.__getitem__):
        if word is not None:
            pieces = list(group)
            tag = next((tags[piece] for piece in pieces if tags[piece] != OUTSIDE), OUTSIDE)
            yield offsets[pieces[0]][0], offsets[pieces[-1]][1], tag


def _class_of(tag: str) -> str:
    name = tag.rpartition("-")[2].upper()
    return CLASSES.get(name, name)
