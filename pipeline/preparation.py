"""The stages before training: sample, split and tag."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from leakgauge.data import chats, sampling, splitting
from leakgauge.data.records import FOREIGN, PERSON, Record, Span, merge
from leakgauge.data.splitting import Split
from leakgauge.data.store import Mapped, Records
from leakgauge.pipeline.migration import as_first_tagged
from leakgauge.pipeline.models.prerendered import recogniser_for
from leakgauge.pipeline.models.templates import ChatTemplate
from leakgauge.pipeline.models.tokens import Encoder
from leakgauge.pipeline.run import Run, Stage
from leakgauge.pipeline.training import secret_canaries
from leakgauge.runtime import progress
from leakgauge.scrubbing.detector import Detector, SecondDetector
from leakgauge.scrubbing.phrases import words
from leakgauge.scrubbing.replacing import scrub
from leakgauge.scrubbing.rules.names import bare, has_titled_name

TAG_CHUNK = 1024
TAGS = Stage("tags", 1, list[list[Span]])


@dataclass(frozen=True)
class Prepared:
    """The scrubber replaces each record's `masked`. Attacks aim at its `spans`, which the scrubber does not
    decide alone, so that what it missed can be counted as leaked."""

    split: Split
    training: Records
    """The train part, and any canaries."""
    true_spans: bool
    skipped: dict[str, int]

    @property
    def copies(self) -> int:
        """The training records that are near-duplicates of an earlier one."""
        return len(self.split.train) - len({record.cluster for record in self.split.train})

    @cached_property
    def has_chats(self) -> bool:
        return any(chats.is_chat(record.text) for record in self.training)


def texts_of(records: Sequence[Record], style: str | None) -> Sequence[str]:
    """As they are, or scrubbed in a style."""
    return Mapped(lambda r: scrub(r.text, r.masked, style)[0] if style else r.text, records)


def split_corpus(run: Run, tokenizer: Any, whole: bool = False) -> tuple[Split, dict[str, int]]:
    """The parts, and how many rows are in none of them, by reason. If `whole`, all is for training."""

    def recognised(records: Records) -> Records:
        return records.sibling(map(recognise, records)) if recognise else records

    recognise = recogniser_for(tokenizer)
    config, records = run.config, recognised(run.corpus.records)
    skipped = run.corpus.skipped.copy()
    if run.heldout:
        split = splitting.as_given(records, recognised(run.heldout.records))
        skipped["held-out copy of training text"] = len(run.heldout.records) - len(split.heldout)
        return split, dict(skipped + run.heldout.skipped)
    if config.data.sample:
        records = sampling.sample(records, config.data.sample, config.seed, has_titled_name)
        skipped["not in the sample"] = len(run.corpus.records) - len(records)
    if config.data.deduplicate:
        count, records = len(records), splitting.deduplicated(records)
        skipped["near-duplicate"] = count - len(records)
    if whole or config.external:
        return splitting.whole(records), dict(+skipped)
    shadow, balanced = config.attacks.membership.shadow, run.folder.marker.balanced_split
    split = splitting.split(records, config.split, config.seed, shadow, balanced)
    skipped["control copy of another subject's text"] = len(records) - sum(map(len, vars(split).values()))
    return split, dict(+skipped)


def planted(run: Run) -> list[Record]:
    return secret_canaries.records(secret_canaries.invent(run.config.attacks.canaries, run.config.seed))


def tag_split(run: Run, split: Split, skipped: dict[str, int], encoder: Encoder) -> Prepared:
    sizes = len(split.train), len(split.heldout), len(split.control)
    run.detector.require_covered(
        (record.text for record in split.train), run.config.data.path or "The corpus"
    )
    progress.say("Tagging {:,} training, {:,} held-out and {:,} control records".format(*sizes))

    def keep(records: Iterable[Record]) -> Records:
        return split.train.sibling(_as_rendered(records, encoder.template))

    train = keep(_tagged(run, split.train, measure=True))
    tagged = replace(
        split,
        train=train,
        heldout=keep(_tagged(run, split.heldout, measure=bool(run.heldout))),
        control=keep(_tagged(run, split.control, measure=True)),
    )
    secrets = list(_tagged(run, planted(run), measure=False))
    training = train.sibling(record for part in (train, secrets) for record in part) if secrets else train
    if stray := sum(any(span.label == FOREIGN for span in record.masked) for record in train):
        progress.say(
            f"  {stray:,} training records hold text in another language, which scrubbing masks whole."
        )
    true_spans = all(record.spans is not None for record in split.train)
    return Prepared(tagged, training, true_spans, skipped)


def _as_rendered(records: Iterable[Record], template: ChatTemplate) -> Iterator[Record]:
    """PII that the template leaves out, as some do tool calls, reaches no model, and is no target."""
    unseen = 0
    for record in records:
        if chats.is_chat(record.text):
            shown = bytearray(len(record.text))
            for _, start, length in template.render(record.text).copied:
                shown[start : start + length] = b"\1" * length
            spans = record.spans and tuple(s for s in record.spans if 1 in shown[s.start : s.end])
            unseen += len(record.spans or ()) - len(spans or ())
            record = replace(record, spans=spans)
        yield record
    if unseen:
        progress.say(f"  The chat template leaves out fields that hold {unseen:,} mentions of PII.")


def _tagged(run: Run, records: Sequence[Record], measure: bool) -> Iterator[Record]:
    """To `measure` is to give unlabelled records the PII that either detector finds, of any class."""
    classes = run.detector.chosen_classes(run.config.scrub.classes)
    allowed = set(map(words, run.config.detector.allow))
    for start in progress.track(range(0, len(records), TAG_CHUNK), "tagging"):
        chunk = list(records[start : start + TAG_CHUNK])
        found = _find(run, run.detector, chunk)
        scrubbed = as_first_tagged(run, list(found)) or found
        unlabelled = [record for record in chunk if measure and record.spans is None]
        second = _find(run, run.second_detector, unlabelled) if unlabelled else {}
        for record in chunk:
            spans = record.spans
            if spans is None and measure:
                spans = merge(s for s in found[record.text] + second[record.text] if s.label != FOREIGN)
            spans = spans and tuple(_as_a_value(record.text, span) for span in spans)
            if spans and allowed:
                spans = tuple(s for s in spans if words(record.text[s.start : s.end]) not in allowed)
            yield replace(
                record, spans=spans, masked=merge(s for s in scrubbed[record.text] if s.label in classes)
            )


def _as_a_value(text: str, span: Span) -> Span:
    """Some taggers and labels take "Mr Orlet's" for the name, and an attack that gave "Orlet" would miss."""
    name = bare(text, span) if span.label == PERSON else span
    return name if name.start < name.end else span


def _find(run: Run, detector: Detector | SecondDetector, records: Sequence[Record]) -> dict[str, list[Span]]:
    texts = sorted({record.text for record in records})
    spans = run.cached(TAGS, (detector.identity, texts), lambda: detector.find_all(texts))
    return dict(zip(texts, spans, strict=True))
