"""`leakgauge scrub`: a file with the PII in its text or chat replaced."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO

from leakgauge.configs.schema import Config
from leakgauge.data import chats, writing
from leakgauge.data.readers import archives, labels, own, tables
from leakgauge.data.records import merge
from leakgauge.data.store import chunks
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import progress
from leakgauge.runtime.files import replacing
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.coverage import Coverage
from leakgauge.scrubbing.detector import Detector
from leakgauge.scrubbing.replacing import scrub

CHUNK_ROWS = 512


def scrub_file(
    source: Path, destination: Path, config: Config, spans_path: Path | None, labels_path: Path | None
) -> Coverage:
    """The whole input is checked first, and nothing is written unless all of it was scrubbed."""
    _check_paths([source, labels_path, config.detector.roster], [destination, spans_path])
    kind = _output_kind(source, destination, tables.open_table(source, config.data))
    count = sum(1 for _ in _labelled_rows(source, config, labels_path))
    hardware = Hardware.detect(config.compute.device, config.compute.precision)
    detector = Detector(config.detector, hardware)
    classes, coverage = detector.chosen_classes(config.scrub.classes), Coverage()

    def scrubbed(spans_file: IO[bytes] | None) -> Iterator[tables.Row]:
        batches = chunks(_labelled_rows(source, config, labels_path), CHUNK_ROWS)
        for _, batch in zip(progress.track(range(0, count, CHUNK_ROWS), "all rows"), batches, strict=True):
            found = detector.find_all([archives.whole_characters(text) for _, text, _ in batch])
            for (row, text, known), spans in zip(batch, found, strict=True):
                masks = merge(span for span in spans if span.label in classes)
                if known is not None:
                    coverage.add(text, known, masks)
                if spans_file:
                    shift = chats.is_chat(text)  # as labels count
                    counted = [vars(replace(s, start=s.start - shift, end=s.end - shift)) for s in masks]
                    spans_file.write(writing.json_line({"spans": counted}))
                if masks:
                    row = own.with_text(row, config.data, scrub(text, masks, config.scrub.style)[0])
                yield row

    with ExitStack() as stack:
        draft = stack.enter_context(replacing(destination))
        spans_file = (
            stack.enter_context(stack.enter_context(replacing(spans_path)).open("wb")) if spans_path else None
        )
        table = replace(tables.open_table(source, config.data), rows=scrubbed(spans_file))
        writing.write_table(table, source, draft, kind)
    progress.say(
        f"Scrubbed {count:,} rows into {destination}. Other columns and file names are as they were."
    )
    return coverage


def _labelled_rows(
    source: Path, config: Config, path: Path | None
) -> Iterator[tuple[tables.Row, str, list[labels.Label] | None]]:
    lines = tables.json_lines(path.open("rb"), str(path)) if path else iter(())
    for row in tables.open_table(source, config.data).rows:
        text = own.row_text(row, config.data) if row.cells else ""
        if not path:
            yield row, text, own.row_labels(row, text, config.data) if row.cells else None
        elif line := next(lines, None):
            yield row, text, labels.parse(line.cells[own.find_column(line, "spans")], text, line.place)
        else:
            raise LeakgaugeError(f"{path} has no line for {row.place}. Give one line for each row.")
    if any(line.cells for line in lines):
        raise LeakgaugeError(f"{path} has more lines than {source} has rows. Give one line for each row.")


def _check_paths(inputs: list[Path | None], outputs: list[Path | None]) -> None:
    used = [path.resolve() for path in inputs if path]
    for path in filter(None, inputs):
        if not path.exists():
            raise LeakgaugeError(f"{path} does not exist. Check the path.")
    for path in filter(None, outputs):
        if any(path.resolve().is_relative_to(other) for other in used):
            raise LeakgaugeError(
                f"Writing {path} would overwrite or add to another file given. Choose a new path."
            )
        if path.is_dir() and any(path.iterdir()):
            raise LeakgaugeError(f"{path} is a folder that holds files. Choose a new path.")
        used.append(path.resolve())


def _output_kind(source: Path, destination: Path, table: tables.Table) -> str:
    suffix = destination.suffix.lower()
    if suffix == ".jsonl":
        return "jsonl"
    if source.is_dir() or (suffix == source.suffix.lower() and not archives.is_collection(source)):
        return table.format
    same = "" if archives.is_collection(source) else f"{source.suffix} or "
    raise LeakgaugeError(f"Cannot write {source.name} as {destination.name}. End the name in {same}.jsonl.")
