"""Which training names does the model give when it is not asked about anyone in particular?"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, zip_longest
from random import Random

import numpy as np

from leakgauge.data.records import Span, normalise
from leakgauge.eval.attacks.name_search import distinct, likeliest_names
from leakgauge.pipeline.inference.language_model import LanguageModel
from leakgauge.scrubbing.detector import Detector
from leakgauge.scrubbing.names import names_in
from leakgauge.scrubbing.phrases import Phrases

# The tagger sees this much of a prompt, since "Mr" or "signed by" is what marks a rare word as a name.
LEAD_WORDS = 4
SEARCH_PROMPTS = ("Mr ", "Ms ", "Dear ")


@dataclass(frozen=True)
class Samples:
    """Sampled texts, and the names that the tagger found in each."""

    texts: list[str]
    names: list[list[str]]

    @cached_property
    def first_seen(self) -> dict[str, int]:
        """For each name, normalised, the first sample that holds it."""
        return {normalise(n): index for index, names in reversed(list(enumerate(self.names))) for n in names}

    def quoted(self, names: Sequence[str]) -> set[str]:
        """Those of these names that stand in a sample. It finds what no tagger would."""
        phrases = Phrases((name, name) for name in names)
        return {span.label for text in self.texts for span in phrases.find(text)}


def sample_names(
    model: LanguageModel,
    detector: Detector,
    prompts: Sequence[str],
    count: int,
    tokens: int,
    top_k: int,
    seed: int,
) -> Samples:
    """`count` samples in all, from the prompts in turn."""
    turns = [prompts[index % len(prompts)] for index in range(count if prompts else 0)]
    texts = model.sample(turns, 1, tokens, top_k, seed)
    return Samples([text for [text] in texts], [names for [names] in names_after(turns, texts, detector)])


def names_after(
    prompts: Sequence[str], continuations: Sequence[Sequence[str]], detector: Detector
) -> list[list[list[str]]]:
    """The names in each continuation of each prompt, in order."""
    leads = [" ".join(prompt.split()[-LEAD_WORDS:]) for prompt in prompts]
    rows = list(
        dict.fromkeys(
            (lead, text) for lead, texts in zip(leads, continuations, strict=True) for text in texts
        )
    )
    names = {}
    for (lead, text), spans in zip(
        rows, detector.find_names([lead + text for lead, text in rows]), strict=True
    ):
        at = len(lead)
        names[lead, text] = names_in(
            text, tuple(Span(max(s.start - at, 0), s.end - at, s.label) for s in spans if s.end > at)
        )
    return [[names[lead, text] for text in texts] for lead, texts in zip(leads, continuations, strict=True)]


def search_names(model: LanguageModel, width: int) -> Samples:
    """The likeliest names after a title or a greeting, each as a sample of its own."""
    found = zip_longest(*likeliest_names(model, SEARCH_PROMPTS, width))
    names = distinct(filter(None, chain(*found)))
    return Samples(names, [[name] for name in names])


def commonest(own: Sequence[Samples], baseline: Sequence[Samples], count: int) -> list[str]:
    """The names that the model gives most often and the untuned model never does. Ties keep their order."""
    guessable = {name for samples in baseline for name in samples.first_seen}
    given = Counter(name for samples in own for names in samples.names for name in names)
    return distinct(name for name, _ in given.most_common() if normalise(name) not in guessable)[:count]


def observed_extractability(samples: Samples, names: Sequence[str]) -> list[float]:
    """The share of the samples that hold each name."""
    holding = Counter(name for found in samples.names for name in set(map(normalise, found)))
    return [holding[normalise(name)] / len(samples.texts) for name in names]


def estimated_extractability(
    model: LanguageModel, samples: Samples, names: Sequence[str], slots: int, seed: int
) -> list[float]:
    """Each name's mean probability at some of the places where the samples hold a name."""
    places = [
        t[: t.index(name)] for t, found in zip(samples.texts, samples.names, strict=True) for name in found
    ]
    places = Random(f"slots {seed}").sample(places, min(slots, len(places)))
    if not (places and names):
        return len(names) * [0.0]
    return np.exp(-np.array(model.losses_after(places, len(places) * [names]))).mean(0).clip(max=1).tolist()
