"""The stages before training: sample, split and tag."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

from leakgauge.data import sampling, splitting
from leakgauge.data.records import Record, Spans
from leakgauge.data.splitting import Split
from leakgauge.pipeline.defences import Defence
from leakgauge.pipeline.run import Run
from leakgauge.runtime import progress
from leakgauge.scrubbing.masking import scrub
from leakgauge.scrubbing.names import is_name

TAG_CHUNK = 1024


@dataclass(frozen=True)
class Prepared:
    """The scrubber sees `detected` alone. Attacks aim at each record's spans: the true ones, if it came
    with any, so that what the detector missed can still be counted as leaked."""

    split: Split
    detected: dict[str, Spans]
    true_spans: bool
    skipped: dict[str, int]

    def texts(self, records: Sequence[Record], defence: Defence) -> list[str]:
        """The records as this defence trains on them."""
        return [scrub(r.text, self.detected[r.text]) if defence.scrub else r.text for r in records]


def split_corpus(run: Run) -> tuple[Split, dict[str, int]]:
    """The three parts, and how many records are in none of them, by reason."""
    config, records = run.config, run.corpus.records
    skipped = run.corpus.skipped.copy()
    if config.data.sample:
        progress.say(f"Sampling {config.data.sample.records:,} of {len(records):,} records")
        records = sampling.sample(records, config.data.sample, config.seed, partial(_have_names, run))
        skipped["not in the sample"] = len(run.corpus.records) - len(records)
    split = splitting.split(records, config.split, config.seed)
    skipped["control copy of another subject's text"] = len(records) - sum(map(len, vars(split).values()))
    return split, dict(+skipped)


def tag_split(run: Run, split: Split, skipped: dict[str, int]) -> Prepared:
    parts = vars(split).values()
    progress.say("Tagging {:,} training, {:,} held-out and {:,} control records".format(*map(len, parts)))
    texts = sorted({record.text for part in parts for record in part}, key=lambda text: (len(text), text))
    spans: list[Spans] = []
    for start in progress.track(range(0, len(texts), TAG_CHUNK), "all records"):
        chunk = texts[start : start + TAG_CHUNK]
        inputs = run.detector.identity, chunk
        spans += run.cached("tags", list[Spans], inputs, partial(run.detector.find_all, chunk))
    detected = dict(zip(texts, spans, strict=True))
    tagged = ([replace(r, spans=detected[r.text]) if r.spans is None else r for r in part] for part in parts)
    true_spans = all(record.spans is not None for part in parts for record in part)
    return Prepared(Split(*tagged), detected, true_spans, skipped)


def _have_names(run: Run, records: Sequence[Record]) -> list[bool]:
    texts = [record.text for record in records]

    def search() -> list[bool]:
        found = zip(texts, run.detector.find_entities(texts), strict=True)
        return [any(is_name(text, span) for span in spans) for text, spans in found]

    return run.cached("name-search", list[bool], (run.detector.identity, texts), search)
