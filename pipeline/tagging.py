"""Finding a run's PII: the masks that the scrubber applies, and the spans that the attacks aim at."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from leakgauge.data import chats
from leakgauge.data.prepared import Prepared
from leakgauge.data.records import FOREIGN, PERSON, Record, Span, merge
from leakgauge.data.store import Mapped, Records
from leakgauge.pipeline.models.templates import ChatTemplate
from leakgauge.pipeline.run import Run, Stage
from leakgauge.runtime import progress
from leakgauge.scrubbing.detector import Detector, SecondDetector
from leakgauge.scrubbing.phrases import words
from leakgauge.scrubbing.replacing import scrub
from leakgauge.scrubbing.rules.name_parts import bare

CHUNK_RECORDS = 1024
TAGS = Stage("tags", 1, list[list[Span]])


def texts_of(records: Sequence[Record], style: str | None) -> Sequence[str]:
    """As they are, or scrubbed in a style."""
    return Mapped(lambda r: scrub(r.text, r.masked, style)[0] if style else r.text, records)


def with_masks(run: Run, data: Prepared) -> Prepared:
    """A record's masks depend on its own text, on its own subject's lines of the roster, and on settings."""
    classes, records = run.detector.chosen_classes(run.config.scrub.classes), data.records
    run.detector.require_covered((record.text for record in records), run.config.data.path or "The corpus")
    if run.roster.by_subject:
        everyone = run.corpus.records if run.corpus_at_hand else records
        progress.say(run.roster.describe_use(record.subject for record in everyone))
    progress.say(f"Tagging {len(records):,} records")
    masked = records.sibling(
        replace(record, masked=merge(span for span in spans if span.label in classes))
        for _, chunk in _chunks(records)
        for record, spans in zip(chunk, _to_mask(run, chunk), strict=True)
    )
    if stray := sum(any(span.label == FOREIGN for span in record.masked) for record in masked):
        progress.say(f"  {stray:,} records hold text in another language, which scrubbing masks whole.")
    return replace(data, records=masked)


def with_targets(run: Run, data: Prepared, template: ChatTemplate) -> Prepared:
    """The attacked records get as their spans the file's own, or else all that either detector finds."""
    attacked = np.zeros(len(data.records), bool)
    attacked[data.parts.train + data.parts.control + data.parts.heldout * bool(run.heldout)] = True
    allowed, second_detector = set(map(words, run.config.detector.allow)), run.second_detector()

    def aimed_at() -> Iterator[Record]:
        for start, chunk in _chunks(data.records):
            wanted = [attacked[row] and record.spans is None for row, record in enumerate(chunk, start)]
            unlabelled = [record for record, is_wanted in zip(chunk, wanted, strict=True) if is_wanted]
            first = _find(run, run.detector, chunk) if unlabelled else {}
            second = _find(run, second_detector, unlabelled) if unlabelled else {}
            for record, is_wanted in zip(chunk, wanted, strict=True):
                text, spans = record.text, record.spans
                if is_wanted:
                    spans = merge(span for span in first[text] + second[text] if span.label != FOREIGN)
                values = (_as_a_value(text, span) for span in spans or ())
                kept = tuple(s for s in values if not allowed or words(text[s.start : s.end]) not in allowed)
                yield replace(record, spans=spans and kept)

    return replace(data, records=data.records.sibling(_as_rendered(aimed_at(), template)))


def _chunks(records: Records) -> Iterator[tuple[int, list[Record]]]:
    for start in progress.track(range(0, len(records), CHUNK_RECORDS), "tagging"):
        yield start, list(records[start : start + CHUNK_RECORDS])


def _to_mask(run: Run, records: Sequence[Record]) -> list[list[Span]]:
    if not run.roster.by_subject:
        found = _find(run, run.detector, records)
        return [found[record.text] for record in records]
    texts, lines = [r.text for r in records], [run.roster.lines_of(r.subject) for r in records]
    detector = run.detector_without_subjects
    return run.cached(TAGS, (detector.identity, texts, lines), lambda: detector.find_all(texts, lines))


def _find(run: Run, detector: Detector | SecondDetector, records: Sequence[Record]) -> dict[str, list[Span]]:
    texts = sorted({record.text for record in records})
    spans = run.cached(TAGS, (detector.identity, texts), lambda: detector.find_all(texts))
    return dict(zip(texts, spans, strict=True))


def _as_a_value(text: str, span: Span) -> Span:
    """Some taggers and labels take "Mr Orlet's" for the name, and an attack that gave "Orlet" would miss."""
    name = bare(text, span) if span.label == PERSON else span
    return name if name.start < name.end else span


def _as_rendered(records: Iterable[Record], template: ChatTemplate) -> Iterator[Record]:
    """PII that the template leaves out, as some do tool calls, reaches no model, and is no target."""
    unseen = 0
    for record in records:
        if record.spans and chats.is_chat(record.text):
            shown = bytearray(len(record.text))
            for _, start, length in template.render(record.text).copied:
                shown[start : start + length] = b"\1" * length
            spans = tuple(span for span in record.spans if 1 in shown[span.start : span.end])
            unseen += len(record.spans) - len(spans)
            record = replace(record, spans=spans)
        yield record
    if unseen:
        progress.say(f"  The chat template leaves out fields that hold {unseen:,} mentions of PII.")
