"""Named entities from a Hugging Face token classifier: whole words, in texts of any length."""

import copy
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import torch
from transformers import AutoModelForTokenClassification

from leakgauge.data.records import PERSON, Span, class_of
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import batching, pretrained
from leakgauge.runtime.hardware import Hardware
from leakgauge.runtime.linear import fix_linear_layers
from leakgauge.runtime.sequences import chunks

MAX_WINDOW_TOKENS = 255
WIDTH_STEP = 8
# Every batch reads all the experts from memory, so they want large ones.
EXPERT_BATCH_TOKENS = 8192
# The plain forward pass of these brings one expert at a time to fp32, so the weights can stay as stored.
WIDEN_THEIR_EXPERTS = {"openai_privacy_filter"}
OUTSIDE = "O"


class Ner:
    """If `isolated`, what it finds in a text does not depend on the other texts, even by rounding.

    Otherwise it only measures, and a hub's model is known by its commit, which is quicker than a hash.
    """

    def __init__(self, name: str, hardware: Hardware, isolated: bool = True) -> None:
        self.has_experts = hasattr(config := pretrained.load_config(name), "num_experts_per_tok")
        # Experts are large, and are read in place. Any other model's digest is that of its weights in fp32.
        dtype = hardware.dtype if self.has_experts else torch.float32
        as_stored = not isolated and config.model_type in WIDEN_THEIR_EXPERTS and dtype != config.dtype
        model = pretrained.load_model(
            AutoModelForTokenClassification, name, config.dtype if as_stored else dtype
        )
        self.digest = (not isolated and pretrained.cached_commit(name)) or pretrained.weights_digest(model)
        self.model = (
            _cast_but_for_tables(model, hardware) if as_stored else model.to(hardware.device, hardware.dtype)
        )
        fix_linear_layers(self.model, hardware.dtype)
        if self.has_experts:
            self.model.set_experts_implementation("eager" if as_stored else "grouped_mm")
        self.isolated = isolated
        self.tokenizer = pretrained.load_tokenizer(name)
        self.hardware = hardware
        self.window = min(MAX_WINDOW_TOKENS, self.tokenizer.model_max_length - WIDTH_STEP)
        self.tags = model.config.id2label
        self.classes = {_class_of(tag) for tag in self.tags.values() if tag != OUTSIDE}
        if PERSON not in self.classes:
            raise LeakgaugeError(f"The model {name} has no PER or PERSON label. Choose an NER model.")

    def batching_freely(self) -> "Ner":
        """The same model, no longer isolated, and so with no padding to fixed shapes."""
        other = copy.copy(self)
        other.isolated = False
        return other

    def find(self, texts: Sequence[str]) -> list[list[Span]]:
        """Each text's spans. Windows overlap and any one of them may call a word PII, so spans may too."""
        if not texts:
            return []
        encoded = self.tokenizer(
            [text or " " for text in texts],  # some tokenizers would give no token at all
            truncation=True,
            max_length=self.window,
            stride=self.window // 8,
            return_overflowing_tokens=True,
            split_special_tokens=True,
        )
        rows = encoded["input_ids"]
        tags = batching.map_batches(
            lambda batch: self._classify([rows[index] for index in batch]), self._batches(rows), "tagging"
        )
        spans: list[list[Span]] = [[] for _ in texts]
        for index, text in enumerate(encoded["overflow_to_sample_mapping"]):
            spans[text] += _entities(texts[text], encoded.encodings[index], tags[index])
        return spans

    def _shape(self, row: list[int]) -> tuple[int, int]:
        """A batch's shape decides its rounding, and so a close call. It must not depend on other records."""
        width = (len(row) // WIDTH_STEP + 1) * WIDTH_STEP
        tokens = 0 if self.has_experts else self.hardware.batch_tokens // 4  # experts regroup a batch
        return max(tokens // width, 1), width

    def _batches(self, rows: list[list[int]]) -> list[list[int]]:
        if not self.isolated:
            tokens = max(self.hardware.batch_tokens, EXPERT_BATCH_TOKENS * self.has_experts)
            return batching.by_length(list(map(len, rows)), tokens)
        order = sorted(range(len(rows)), key=lambda index: len(rows[index]))
        by_shape = groupby(order, lambda index: self._shape(rows[index]))
        return [batch for (height, _), indices in by_shape for batch in chunks(indices, height)]

    @torch.inference_mode()
    def _classify(self, rows: list[list[int]]) -> list[list[str]]:
        height, width = self._shape(rows[0]) if self.isolated else (len(rows), len(rows[0]))
        padded = batching.padded(rows + (height - len(rows)) * rows[:1], self.hardware.device)
        ids, mask = (torch.nn.functional.pad(x, (0, width - x.shape[1])) for x in padded)
        logits = self.model(input_ids=ids, attention_mask=mask).logits
        if not logits[mask].isfinite().all():
            raise FloatingPointError("the NER model gave a score that is not finite")
        return [[self.tags[label] for label in row] for row in logits[: len(rows)].argmax(-1).tolist()]


def _cast_but_for_tables(model: Any, hardware: Hardware) -> Any:
    """The experts and the embeddings are nearly all of its weights, and a text needs only some of them."""
    embeddings = model.get_input_embeddings()
    embeddings.register_forward_hook(lambda _, __, rows: rows.to(hardware.dtype))
    for weight in model.parameters():
        if weight.ndim < 3 and weight is not embeddings.weight:
            weight.data = weight.data.to(hardware.dtype)
    return model.to(hardware.device)


def _entities(text: str, encoding: Any, tags: list[str]) -> list[Span]:
    spans: list[Span] = []
    inside = False
    for start, end, tag in _words(encoding, tags):
        if tag != OUTSIDE:
            label, begins = _class_of(tag), tag.startswith(("B-", "S-"))
            start = end - len(text[start:end].lstrip())  # a byte-level token holds the space before it
            if inside and spans[-1].label == label and (not begins or spans[-1].end == start):
                start = spans.pop().start
            spans.append(Span(start, end, label))
        inside = tag != OUTSIDE
    return [span for span in spans if span.start < span.end]


def _words(encoding: Any, tags: list[str]) -> Iterator[tuple[int, int, str]]:
    """A word takes the first entity tag among its pieces, so that no name is masked in part."""
    offsets, word_ids = encoding.offsets, encoding.word_ids
    for word, group in groupby(range(len(word_ids)), key=word_ids.__getitem__):
        if word is not None:
            pieces = list(group)
            tag = next((tags[piece] for piece in pieces if tags[piece] != OUTSIDE), OUTSIDE)
            yield offsets[pieces[0]][0], offsets[pieces[-1]][1], tag


def _class_of(tag: str) -> str:
    return class_of(tag.rpartition("-")[2])
