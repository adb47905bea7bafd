"""The PII detector: a model, patterns, cues and a roster together. It fails closed."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from difflib import get_close_matches
from importlib.metadata import version

import regex
import torch

from leakgauge.configs import schema
from leakgauge.data import chats
from leakgauge.data.records import PERSON, Span, class_of, merge
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import pretrained
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing import cues, patterns, spacy_ner
from leakgauge.scrubbing.english import OPENERS, WORD
from leakgauge.scrubbing.entities import tidied
from leakgauge.scrubbing.lexicon import Lexicon
from leakgauge.scrubbing.ner import Ner
from leakgauge.scrubbing.phrases import Phrases
from leakgauge.scrubbing.roster import read_roster

VERSION = 1
"""Raise it when the same text and settings would give other spans, so that no stored tag is reused."""

_NOT_TELLING = regex.compile(rf"(?i){cues.TITLES}|{cues.PARTICLES}|{OPENERS}")
_LEADING_TITLES = regex.compile(rf"(?:{cues.TITLES}\b|\W)*")


class Detector:
    """What it finds in a text depends on that text and the settings alone."""

    def __init__(
        self, settings: schema.DetectorSettings, hardware: Hardware, model: str | None = None
    ) -> None:
        model = model or settings.model
        roster = read_roster(settings.roster) if settings.roster else []
        self.ner = spacy_ner.SpacyNer(model) if spacy_ner.is_pipeline(model) else Ner(model, hardware)
        self.lexicon = Lexicon(pretrained.load_tokenizer(settings.vocabulary).get_vocab())
        self.patterns = patterns.Patterns(settings.patterns.items())
        self.roster = Phrases((value, label) for value, label in roster if label != PERSON or " " in value)
        self.roster_words = self._name_words(name for name, label in roster if label == PERSON)
        self.allowed = Phrases((phrase, "allowed") for phrase in settings.allow)
        self.classes = self.ner.classes | patterns.CLASSES | set(settings.patterns)
        self.identity = [
            VERSION,
            self.ner.digest,
            version("presidio-analyzer"),
            roster,
            settings.model_dump(include={"vocabulary", "patterns", "allow"}),
        ]

    def find_all(self, texts: Sequence[str]) -> list[list[Span]]:
        """Every class of PII. The spans may overlap, so that a class can be left out before they merge."""
        with _stopping_the_run(), patterns.failing_closed():
            plain = list(map(chats.readable, texts))
            recased = list(map(self.lexicon.recase, plain))
            entities = self.ner.find(recased)
            with ThreadPoolExecutor(torch.get_num_threads()) as pool:  # regex lets go of the GIL
                found = zip(texts, pool.map(self._complete, plain, recased, entities), strict=True)
            return [list(chats.within_fields(t, spans)) if chats.is_chat(t) else spans for t, spans in found]

    def chosen_classes(self, names: Iterable[str] | None) -> set[str]:
        """A misspelt class would scrub nothing, so it is an error."""
        chosen = self.classes if names is None else set(map(class_of, names))
        for name in sorted(chosen - self.classes):
            close = get_close_matches(name, self.classes, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(sorted(self.classes))}."
            raise LeakgaugeError(f"scrub.classes: nothing detects {name}. {hint}")
        return chosen

    def _complete(self, text: str, recased: str, entities: list[Span]) -> list[Span]:
        allowed = bytearray(len(text))
        for span in self.allowed.find(text):
            allowed[span.start : span.end] = b"\1" * (span.end - span.start)

        def wanted(spans: Iterable[Span]) -> list[Span]:
            return [s for s in dict.fromkeys(spans) if s.start < s.end and 0 in allowed[s.start : s.end]]

        entities = wanted(filter(None, (tidied(recased, span, self.lexicon) for span in entities)))
        listed = [*self.roster.find(text), *self._as_names(self.roster_words, recased)]
        people = [span for span in (*entities, *listed) if span.label == PERSON]
        people += cues.find_names(recased, self.lexicon)
        people = [cues.whole_name(recased, span, self.lexicon) for span in wanted(people)]
        people += self._as_names(self._name_words(text[s.start : s.end] for s in people), recased)
        others = [span for span in entities if span.label != PERSON]
        repeated = Phrases((text[s.start : s.end], s.label) for s in others if self._is_distinctive(text, s))
        return wanted(
            [
                *(span for span in listed if span.label != PERSON),
                *self.patterns.find(text, recased),
                *others,
                *_joined(recased, wanted(people)),
                *repeated.find(text),
            ]
        )

    def _is_distinctive(self, text: str, span: Span) -> bool:
        found = WORD.findall(text, span.start, span.end)
        return any(len(word) > 2 and not self.lexicon.is_word(word) for word in found)

    def _name_words(self, names: Iterable[str]) -> Phrases:
        words = {word for name in names for word in WORD.findall(name) if len(word) > 1}
        return Phrases((word, PERSON) for word in words if not _NOT_TELLING.fullmatch(word))

    def _as_names(self, words: Phrases, recased: str) -> list[Span]:
        """Wherever these words stand, unless as ordinary words: Will Orlet's "will" is not a name."""
        return [
            span
            for span in words.find(recased)
            if recased[span.start].isupper() or not self.lexicon.is_ordinary(recased[span.start : span.end])
        ]


def _joined(text: str, people: Iterable[Span]) -> Iterator[Span]:
    """One span for each name: its words together, and its title left out."""
    names: list[Span] = []
    for span in merge(people):
        if names and text[names[-1].end : span.start] in ("", " ", "-", "'", "’"):
            span = Span(names.pop().start, span.end, PERSON)
        names.append(span)
    return (Span(_LEADING_TITLES.match(text, s.start, s.end).end(), s.end, PERSON) for s in names)


@contextmanager
def _stopping_the_run() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # The error's own message may quote the text that it failed on.
        raise LeakgaugeError(
            f"The PII detector failed ({type(error).__name__}), so the run stopped rather than treat the "
            "text as clean. Check detector.model, detector.patterns and the free memory."
        ) from None
