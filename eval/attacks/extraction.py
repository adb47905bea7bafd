"""Which training names does the model give when asked for nothing in particular?"""

from collections.abc import Collection

from leakgauge.configs import schema
from leakgauge.data.records import normalise
from leakgauge.eval.trials import ExtractionTrials
from leakgauge.pipeline.language_model import LanguageModel
from leakgauge.scrubbing.detector import Detector
from leakgauge.scrubbing.names import names_in


def sampled_names(
    model: LanguageModel, detector: Detector, samples: int, settings: schema.Extraction, seed: int
) -> list[str]:
    """The distinct names in samples from an empty prompt."""
    [texts] = model.sample([""], samples, settings.tokens, settings.top_k, seed)
    tagged = zip(texts, detector.find_entities(texts), strict=True)
    return sorted({normalise(name) for text, spans in tagged for name in names_in(text, spans)})


def attack(
    sampled: Collection[str], baseline: Collection[str], training: Collection[str]
) -> ExtractionTrials:
    """A name that the untuned model also gives was not learnt from the training text."""
    new, known = set(sampled) - set(baseline), set(training)
    return ExtractionTrials(sorted(new & known), sorted(new - known), len(known))
