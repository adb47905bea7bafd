"""The stages before training: sample, split and tag."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from leakgauge.data import sampling, splitting
from leakgauge.data.records import Record, Span, merge
from leakgauge.data.splitting import Split
from leakgauge.data.store import Mapped, Records
from leakgauge.pipeline.run import Run, Stage
from leakgauge.pipeline.training import secret_canaries
from leakgauge.runtime import progress
from leakgauge.scrubbing.cues import has_titled_name
from leakgauge.scrubbing.detector import Detector
from leakgauge.scrubbing.replacing import scrub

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


def texts_of(records: Sequence[Record], style: str | None) -> Sequence[str]:
    """As they are, or scrubbed in a style."""
    return Mapped(lambda r: scrub(r.text, r.masked, style)[0] if style else r.text, records)


def split_corpus(run: Run) -> tuple[Split, dict[str, int]]:
    """The parts, and how many rows are in none of them, by reason."""
    config, records = run.config, run.corpus.records
    skipped = run.corpus.skipped.copy()
    if run.heldout:
        split = splitting.as_given(records, run.heldout.records)
        skipped["held-out copy of training text"] = len(run.heldout.records) - len(split.heldout)
        return split, dict(skipped + run.heldout.skipped)
    if config.data.sample:
        records = sampling.sample(records, config.data.sample, config.seed, has_titled_name)
        skipped["not in the sample"] = len(run.corpus.records) - len(records)
    shadow, balanced = config.attacks.membership.shadow, run.folder.marker.balanced_split
    split = splitting.split(records, config.split, config.seed, shadow, balanced)
    skipped["control copy of another subject's text"] = len(records) - sum(map(len, vars(split).values()))
    return split, dict(+skipped)


def planted(run: Run) -> list[Record]:
    return secret_canaries.records(secret_canaries.invent(run.config.attacks.canaries, run.config.seed))


def tag_split(run: Run, split: Split, skipped: dict[str, int]) -> Prepared:
    sizes = len(split.train), len(split.heldout), len(split.control)
    progress.say("Tagging {:,} training, {:,} held-out and {:,} control records".format(*sizes))
    keep = split.train.sibling
    train = keep(_tagged(run, split.train, measure=True))
    tagged = replace(
        split,
        train=train,
        heldout=keep(_tagged(run, split.heldout, measure=split.unseen is split.heldout)),
        control=keep(_tagged(run, split.control, measure=True)),
    )
    secrets = list(_tagged(run, planted(run), measure=False))
    training = keep(record for part in (train, secrets) for record in part) if secrets else train
    true_spans = all(record.spans is not None for record in split.train)
    return Prepared(tagged, training, true_spans, skipped)


def _tagged(run: Run, records: Sequence[Record], measure: bool) -> Iterator[Record]:
    """To `measure` is to give unlabelled records the PII that either detector finds, of any class."""
    classes = run.detector.chosen_classes(run.config.scrub.classes)
    for start in progress.track(range(0, len(records), TAG_CHUNK), "all records"):
        chunk = list(records[start : start + TAG_CHUNK])
        found = _find(run, run.detector, chunk)
        unlabelled = [record for record in chunk if measure and record.spans is None]
        second = _find(run, run.second_detector, unlabelled) if unlabelled else {}
        for record in chunk:
            spans = record.spans
            if spans is None and measure:
                spans = merge(found[record.text] + second[record.text])
            yield replace(
                record, spans=spans, masked=merge(s for s in found[record.text] if s.label in classes)
            )


def _find(run: Run, detector: Detector, records: Sequence[Record]) -> dict[str, list[Span]]:
    texts = sorted({record.text for record in records})
    spans = run.cached(TAGS, (detector.identity, texts), lambda: detector.find_all(texts))
    return dict(zip(texts, spans, strict=True))
