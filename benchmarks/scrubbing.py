"""The scrubber beside Presidio's default and openai/privacy-filter, on labelled text.

    python benchmarks/scrubbing.py --chats support_chats.jsonl --web web_text.jsonl --tab tab_train.jsonl \
        --synthetic presidio_synth.json --mail maildir.tar.gz --cases hard_cases.jsonl

Presidio's default needs spaCy's en_core_web_lg, and is left out without it. Rules are developed on the even
rows of each set, and the odd rows are reported.
"""

import argparse
import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from leakgauge.configs import schema
from leakgauge.data.readers import documents, labels, tables
from leakgauge.data.readers.labels import Label
from leakgauge.data.records import PERSON, Span, covered, merge
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.coverage import Coverage, Masking
from leakgauge.scrubbing.detector import Detector, SecondDetector

Found = list[list[Span]]
Scrubber = Callable[[Sequence[str]], Found]

MESSAGES, MAX_MESSAGE_CHARS = 600, 1000
EDGE_CHARS = 60
WORD = re.compile(r"\S*\w\S*")


@dataclass(frozen=True)
class Labelled:
    """`plain` are stretches that hold no PII."""

    text: str
    labels: list[Label]
    plain: Sequence[Span] = ()


def read_labelled(path: Path, text: str = "text", spans: str = "spans") -> Iterator[Labelled]:
    for row in tables.open_table(path, schema.DataSettings()).rows:
        plain = [Span(each["start"], each["end"], "") for each in row.cells.get("plain", ())]
        yield Labelled(
            row.cells[text], labels.parse(row.cells[spans], row.cells[text], row.place) or [], plain
        )


def read_cases(path: Path) -> Iterator[Labelled]:
    for row in tables.open_table(path, schema.DataSettings()).rows:
        text = row.cells["text"]
        masked, kept = (
            [
                Span.of(match, "case")
                for value in row.cells[key]
                for match in re.finditer(re.escape(value), text)
            ]
            for key in ("must_mask", "must_keep")
        )
        yield Labelled(text, [Label(**vars(span)) for span in masked], kept)


def read_mail(path: Path) -> list[Labelled]:
    """The headers give the labels: a recipient's name at the body's start, or the sender's near its end."""
    found: dict[str, list[Label]] = {}
    for cells in filter(None, (row.cells for row in documents.rows(path, None))):
        body = re.split(r"-{5}", cells["text"])[0].replace("\r", "").strip()
        places = {"to": (0, EDGE_CHARS), "from": (max(len(body) - EDGE_CHARS, 0), len(body))}
        known = [
            Label(start=match.start(), end=match.end(), label=PERSON)
            for header, extent in places.items()
            for address in re.findall(r"^([a-z]{3,})\.([a-z]{3,})@[^,]*$", cells[header])
            for match in re.compile(rf"(?i)\b(?:{'|'.join(address)})\b").finditer(body, *extent)
        ]
        if known and len(body) <= MAX_MESSAGE_CHARS:
            found[body] = known
    return [Labelled(*each) for each in found.items()][:: max(len(found) // MESSAGES, 1)]


def presidio_default() -> Scrubber:
    import spacy
    import tldextract
    from presidio_analyzer import AnalyzerEngine
    from presidio_analyzer.nlp_engine import NlpEngineProvider

    tldextract.tldextract.TLD_EXTRACTOR.suffix_list_urls = ()  # or it fetches a list from the network
    spacy.util.is_package = lambda _: True  # or Presidio runs pip, though the model can be imported
    engine = AnalyzerEngine(nlp_engine=NlpEngineProvider().create_engine())
    return lambda texts: [
        [Span(r.start, r.end, r.entity_type) for r in engine.analyze(t, "en")] for t in texts
    ]


def figures(rows: Sequence[Labelled], found: Found) -> str:
    coverage, lost, right = Coverage(), [], 0
    for row, spans in zip(rows, found, strict=True):
        coverage.add(row.text, row.labels, merge(spans))
        masked, masking = covered(row.text, spans), Masking(row.text, spans)
        words = (word for span in row.plain for word in WORD.finditer(row.text, span.start, span.end))
        lost += [1 in masked[word.start() : word.end()] for word in words]
        kept = all(1 not in masked[span.start : span.end] for span in row.plain)
        right += kept and all(masking.hides(label.span) for label in row.labels)
    if coverage.labelled["CASE"]:
        return f"right in {right / len(rows):.1%}"
    groups = [group for group in ("DIRECT", "QUASI", PERSON, "all") if coverage.labelled[group]]
    recalls = (f"{g} {coverage.hidden[g] / (n := coverage.labelled[g]):.1%} of {n:,}" for g in groups)
    precision = coverage.labelled_words["all"] / coverage.masked_words["all"]
    cost = f"ordinary words lost {sum(lost) / len(lost):.1%}" if lost else f"word precision {precision:.1%}"
    return f"{', '.join(recalls)}; {cost}"


def main() -> None:
    readers = {
        "chats": read_labelled,
        "web": read_labelled,
        "tab": lambda path: read_labelled(path, "text", "entities"),
        "synthetic": lambda path: read_labelled(path, "full_text"),
        "mail": read_mail,
        "cases": read_cases,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    for name in readers:
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--develop", action="store_true", help="use the even rows")
    options = parser.parse_args()

    settings, hardware = schema.DetectorSettings(), Hardware.detect()
    scrubbers: dict[str, Scrubber] = {
        "leakgauge": Detector(settings, hardware).find_all,
        "privacy-filter": SecondDetector(settings, hardware).find_all,
    }
    if find_spec("en_core_web_lg"):
        scrubbers["Presidio"] = presidio_default()
    for name, read in readers.items():
        if path := getattr(options, name):
            rows = list(read(path))[0 if options.develop else 1 :: 2]
            texts, found = [row.text for row in rows], {}
            print(f"{name}, {len(rows):,} texts")
            for scrubber, find in scrubbers.items():
                started, found[scrubber] = time.perf_counter(), find(texts)
                speed = sum(map(len, texts)) / (time.perf_counter() - started)
                print(
                    f"  {scrubber}: {figures(rows, found[scrubber])}; {speed:,.0f} characters/s", flush=True
                )
            both = [a + b for a, b in zip(found["leakgauge"], found["privacy-filter"], strict=True)]
            print(f"  the first two together: {figures(rows, both)}")


if __name__ == "__main__":
    main()
