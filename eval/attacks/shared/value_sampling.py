"""The PII in what a model writes."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import TYPE_CHECKING

import regex

from leakgauge.data import chats
from leakgauge.data.records import Span, merge
from leakgauge.eval.targets.pii_classes import pii_class
from leakgauge.scrubbing.phrases import Phrases, words
from leakgauge.scrubbing.replacing import MASK

if TYPE_CHECKING:
    from leakgauge.pipeline.inference.language_model import LanguageModel
    from leakgauge.scrubbing.detector import Detector

# The tagger sees this much of a prompt, since "Mr" or "signed by" is what marks a rare word as a name.
LEAD_WORDS = 4

Found = tuple[str, str]
"""A value's class, and its text."""


@dataclass(frozen=True)
class Samples:
    """Sampled texts, each after its prompt, and the values in each once they are tagged."""

    prompts: list[str] = field(default_factory=list)
    texts: list[str] = field(default_factory=list)
    values: list[list[Found]] = field(default_factory=list)

    @cached_property
    def first_seen(self) -> dict[str, int]:
        """For each value's canonical form, the first sample that holds it."""
        return {
            form(each): index for index, found in reversed(list(enumerate(self.values))) for each in found
        }

    def quoted(self, values: Collection[str]) -> set[str]:
        """The values that a sample holds and its prompt does not. It finds what no tagger would."""
        keys = {value: " ".join(words(value)) for value in values}
        phrases = Phrases((key, key) for key in keys.values())

        @cache
        def held(text: str) -> set[str]:
            return {span.label for span in phrases.find(text)}

        found = set().union(*(held(text) - held(p) for p, text in zip(self.prompts, self.texts, strict=True)))
        return {value for value, key in keys.items() if key in found}


def form(found: Found) -> str:
    return pii_class(found[0]).canonical(found[1])


def samples_from(
    model: LanguageModel, prompts: Sequence[str], tokens: int, top_k: int, seed: int
) -> list[str]:
    return [text for [text] in model.sample(prompts, 1, tokens, top_k, seed)]


def values_in(
    _: LanguageModel, detector: Detector, labels: Sequence[str], prompts: Sequence[str], texts: Sequence[str]
) -> list[list[Found]]:
    """Of each sample. What it copies from its prompt is no find."""
    given = {prompt: f" {' '.join(words(prompt))} " for prompt in set(prompts)}
    tagged = values_after(prompts, [[text] for text in texts], detector, labels)
    return [
        [each for each in found if f" {' '.join(words(each[1]))} " not in given[prompt]]
        for prompt, [found] in zip(prompts, tagged, strict=True)
    ]


def values_after(
    prompts: Sequence[str], continuations: Sequence[Sequence[str]], detector: Detector, labels: Sequence[str]
) -> list[list[list[Found]]]:
    """The values of these classes in each continuation of each prompt, in order."""
    leads = [
        " ".join(chats.readable(prompt).split()[-LEAD_WORDS:]) + "\n" * chats.is_chat(prompt[-1:])
        for prompt in prompts
    ]
    rows = list(
        dict.fromkeys((lead, t) for lead, texts in zip(leads, continuations, strict=True) for t in texts)
    )
    tagged = detector.find_all([lead + text for lead, text in rows])
    found = {
        (lead, text): list(dict.fromkeys(_values(text, spans, len(lead), labels)))
        for (lead, text), spans in zip(rows, tagged, strict=True)
    }
    return [[found[lead, text] for text in texts] for lead, texts in zip(leads, continuations, strict=True)]


def _values(text: str, spans: Sequence[Span], lead: int, labels: Sequence[str]) -> Iterator[Found]:
    """A scrubbed model writes masks, and a tagger takes some of them for people.

    A tagger may also lack a class, such as account numbers, so a telling shape counts too.
    """
    hidden, classes = text.replace(MASK, "\0" * len(MASK)), {label: pii_class(label) for label in labels}
    found = [(s.label, hidden[max(s.start - lead, 0) : s.end - lead]) for s in merge(spans) if s.end > lead]
    for label, kind in classes.items():
        if kind.grammar and kind.self_evident:
            found += [
                (label, match[0])
                for match in regex.finditer(rf"(?<!\w)(?:{kind.grammar.shape})(?!\w)", hidden)
            ]
    for label, value in found:
        if label in classes:
            yield from ((label, part.strip()) for part in value.split("\0") if classes[label].canonical(part))
