"""The corpus that the settings name."""

from leakgauge.configs import schema
from leakgauge.data import demo, echr
from leakgauge.data.records import Corpus


def load_corpus(settings: schema.Data, seed: int) -> Corpus:
    match settings.corpus:
        case "demo":
            return demo.generate(settings.demo_records, seed)
        case "echr":
            return echr.read_files(settings.path) if settings.path else echr.read_hub()
