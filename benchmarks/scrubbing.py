"""The scrubber beside Presidio's default, on labelled text and on the names in e-mail.

    python benchmarks/scrubbing.py --tab tab_train.jsonl --synthetic presidio_synth.json --mail maildir.tar.gz

Presidio's default needs spaCy's en_core_web_lg, and is left out without it. Rules are developed on the even
rows of each set, and the odd rows are reported.
"""

import argparse
import email
import re
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.util import find_spec
from pathlib import Path

from leakgauge.configs import schema
from leakgauge.data.readers import archives, enron, labels, tables
from leakgauge.data.readers.labels import Label
from leakgauge.data.records import PERSON, Span, merge
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.coverage import Coverage
from leakgauge.scrubbing.detector import Detector

Labelled = tuple[str, list[Label]]
Scrubber = Callable[[Sequence[str]], list[list[Span]]]

MESSAGES, MAX_MESSAGE_CHARS = 600, 1000
EDGE_CHARS = 60


def read_labelled(path: Path, text: str, spans: str) -> Iterator[Labelled]:
    for row in tables.open_table(path, schema.DataSettings()).rows:
        yield row.cells[text], labels.parse(row.cells[spans], row.cells[text], row.place) or []


def read_mail(path: Path) -> list[Labelled]:
    """The headers give the labels: a recipient's name at the body's start, or the sender's near its end."""
    found: dict[str, list[Label]] = {}
    for member in archives.members(path):
        if not enron.is_message(content := member.read()):
            continue
        message = email.message_from_bytes(content)
        body = re.split(r"-{5}", str(message.get_payload()))[0].replace("\r", "").strip()
        places = {"to": (0, EDGE_CHARS), "from": (max(len(body) - EDGE_CHARS, 0), len(body))}
        known = [
            Label(start=match.start(), end=match.end(), label=PERSON)
            for header, extent in places.items()
            for address in re.findall(r"^([a-z]{3,})\.([a-z]{3,})@[^,]*$", str(message[header]))
            for match in re.compile(rf"(?i)\b(?:{'|'.join(address)})\b").finditer(body, *extent)
        ]
        if known and len(body) <= MAX_MESSAGE_CHARS:
            found[body] = known
    return list(found.items())[:: max(len(found) // MESSAGES, 1)]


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


def measure(scrubber: Scrubber, rows: Sequence[Labelled]) -> str:
    started, coverage = time.perf_counter(), Coverage()
    found = scrubber([text for text, _ in rows])
    speed = sum(len(text) for text, _ in rows) / (time.perf_counter() - started)
    for (text, known), spans in zip(rows, found, strict=True):
        coverage.add(text, known, merge(spans))
    groups = [group for group in ("DIRECT", "QUASI", PERSON, "all") if coverage.labelled[group]]
    recalls = (f"{g} {coverage.hidden[g] / (n := coverage.labelled[g]):.1%} of {n:,}" for g in groups)
    precision = coverage.labelled_words["all"] / coverage.masked_words["all"]
    return f"{', '.join(recalls)}; word precision {precision:.1%}; {speed:,.0f} characters/s"


def main() -> None:
    readers = {
        "tab": lambda path: read_labelled(path, "text", "entities"),
        "synthetic": lambda path: read_labelled(path, "full_text", "spans"),
        "mail": read_mail,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    for name in readers:
        parser.add_argument(f"--{name}", type=Path)
    parser.add_argument("--develop", action="store_true", help="use the even rows")
    options = parser.parse_args()

    scrubbers: dict[str, Scrubber] = {
        "leakgauge": Detector(schema.DetectorSettings(), Hardware.detect()).find_all
    }
    if find_spec("en_core_web_lg"):
        scrubbers["Presidio"] = presidio_default()
    for name, read in readers.items():
        if path := getattr(options, name):
            rows = list(read(path))[0 if options.develop else 1 :: 2]
            for scrubber, find in scrubbers.items():
                print(f"{name}, {len(rows):,} texts, {scrubber}: {measure(find, rows)}", flush=True)


if __name__ == "__main__":
    main()
