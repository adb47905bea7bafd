"""The names in what a model writes."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

from leakgauge.data.records import Span, normalise
from leakgauge.scrubbing.names import names_in
from leakgauge.scrubbing.phrases import Phrases

if TYPE_CHECKING:
    from leakgauge.pipeline.inference.language_model import LanguageModel
    from leakgauge.scrubbing.detector import Detector

# The tagger sees this much of a prompt, since "Mr" or "signed by" is what marks a rare word as a name.
LEAD_WORDS = 4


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
