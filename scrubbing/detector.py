"""The PII detector: patterns and an NER model together. It fails closed."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version

from leakgauge.data.records import Spans, merge
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import team
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing.ner import Ner
from leakgauge.scrubbing.patterns import find_patterns


class Detector:
    def __init__(self, model: str, hardware: Hardware) -> None:
        self.ner = Ner(model, hardware)
        self.identity = [self.ner.digest, version("presidio-analyzer")]

    def find_all(self, texts: Sequence[str]) -> list[Spans]:
        """Every class of PII, as sorted spans that don't overlap."""
        with _stopping_the_run():
            patterns = team.spread(find_patterns, texts, "matching patterns")
            return [merge(a + b) for a, b in zip(self.ner.find(texts), patterns, strict=True)]

    def find_entities(self, texts: Sequence[str]) -> list[Spans]:
        """The NER model's spans alone, which is enough to find names."""
        with _stopping_the_run():
            return [merge(spans) for spans in self.ner.find(texts)]


@contextmanager
def _stopping_the_run() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The error's own message may quote the text that it failed on.
        raise LeakgaugeError(
            f"The PII detector failed ({type(error).__name__}), so the run stopped rather than treat the "
            "text as clean. Check detector.model and the free memory."
        ) from None
