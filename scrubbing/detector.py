"""The PII detectors: the scrubber's, of a model, rules and a roster, and a second that measures it.

Both fail closed.
"""

import copy
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from functools import cached_property
from importlib.metadata import version

import regex

from leakgauge.configs import schema
from leakgauge.configs.redaction import public_name
from leakgauge.data import chats
from leakgauge.data.records import FOREIGN, PERSON, Span, class_of, covered, merge
from leakgauge.errors import LeakgaugeError
from leakgauge.runtime import parallel, pretrained
from leakgauge.runtime.hardware import Hardware
from leakgauge.scrubbing import spacy_ner
from leakgauge.scrubbing.columns import ID
from leakgauge.scrubbing.embedded import Embedded, find_embedded
from leakgauge.scrubbing.english import TITLES, WORD
from leakgauge.scrubbing.entities import tidied
from leakgauge.scrubbing.fields import known_spans, roster_of
from leakgauge.scrubbing.keys import Keys
from leakgauge.scrubbing.languages import Languages
from leakgauge.scrubbing.lexicon import Lexicon
from leakgauge.scrubbing.ner import Ner
from leakgauge.scrubbing.phrases import Phrases
from leakgauge.scrubbing.roster import Entry, Roster, read_roster
from leakgauge.scrubbing.rules import (
    commands,
    credentials,
    encoded,
    exports,
    mail,
    names,
    recognisers,
    references,
    technical,
)
from leakgauge.scrubbing.rules.coordinates import COORDINATES
from leakgauge.scrubbing.rules.name_parts import whole_name
from leakgauge.scrubbing.rules.patterns import PATTERNS
from leakgauge.scrubbing.rules.rule import Patterns
from leakgauge.scrubbing.rules.spoken import SPOKEN
from leakgauge.scrubbing.view import View

VERSION = 4
"""Raise it when the same text and settings would give other spans, so that no stored tag is reused."""

LIBRARIES = ("faker", "presidio-analyzer", "py3langid", "pyspellchecker")
RULE_CLASSES = {
    *PATTERNS.classes,
    *COORDINATES.classes,
    *SPOKEN.classes,
    *credentials.CLASSES,
    *recognisers.CLASSES,
    FOREIGN,
}

_LEADING_TITLES = regex.compile(rf"(?:{TITLES}\b|\W)*")
_MAY_BE_A_FIGURE = ("REFERENCE", "DATE_TIME", "AMOUNT", "PHONE_NUMBER", "IP_ADDRESS")


class Detector:
    """What it finds in a text depends on that text and the settings alone."""

    def __init__(self, settings: schema.DetectorSettings, hardware: Hardware) -> None:
        self.listed = read_roster(settings.roster) if settings.roster else []
        self.ner = _tagger(settings.model, hardware, isolated=True)
        # The default model learnt from news, and its known mistakes are undone. No other's names are doubted.
        self.trusts_names = settings.model != schema.DetectorSettings().model
        self.lexicon = Lexicon(pretrained.load_tokenizer(settings.vocabulary).get_vocab())
        self.languages = Languages(settings.languages, self.lexicon)
        self.own = Patterns({label: [pattern] for label, pattern in settings.patterns.items()})
        self.recognisers = recognisers.Recognisers()
        self.roster = Roster(self.listed, self.lexicon)
        self.allowed = Phrases((phrase, "allowed") for phrase in settings.allow)
        self.keys = Keys(self.lexicon, self._in_running_text, self._class_by_settings)
        self.classes = self.ner.classes | RULE_CLASSES | self.own.classes
        self._libraries = list(map(version, LIBRARIES))
        self._settings = settings.model_dump(include={"vocabulary", "patterns", "allow", "languages"})

    @property
    def identity(self) -> list[object]:
        """All that decides what it finds."""
        return [VERSION, self.ner.digest, self._libraries, self.listed, self._settings]

    @property
    def choices(self) -> list[object]:
        """The user's part of that, without the roster. It is the same in every release."""
        return [self.ner.digest, self._settings | {"vocabulary": public_name(self._settings["vocabulary"])}]

    def listing(self, entries: list[Entry]) -> "Detector":
        """The same detector, with these entries as its roster."""
        return self._with(listed=entries, roster=Roster(entries, self.lexicon))

    def for_measuring(self) -> "Detector":
        """The same detector, for text that is not trained on. A batch's rounding may sway a close call."""
        return self._with(ner=self.ner.batching_freely()) if isinstance(self.ner, Ner) else self

    def find_all(self, texts: Sequence[str], rosters: Sequence[Sequence[Entry]] = ()) -> list[list[Span]]:
        """Every class of PII. The spans may overlap, so that a class can be left out before they merge.

        Each text may come with a roster of its own. Where it holds JSON, no span touches the syntax, and a
        key is taken whole or not at all.
        """
        with _stopping_the_run():
            embedded = list(map(find_embedded, texts))
            by_field = [list(self._by_field(each)) for each in embedded]
            given = zip(texts, by_field, rosters or len(texts) * [()], strict=True)
            rosters = [[*roster, *roster_of(_entries(text, spans))] for text, spans, roster in given]
            in_text = list(
                map(Embedded.within_values, embedded, texts, self._in_running_text(texts, rosters))
            )
            known = [
                [*roster, *_entries(text, spans)]
                for text, spans, roster in zip(texts, in_text, rosters, strict=True)
            ]
            keys = self.keys.identifying([each.leaves for each in embedded], known)
        return [
            [*within.keys_among(its), *first, *second]
            for within, its, first, second in zip(embedded, keys, by_field, in_text, strict=True)
        ]

    def require_covered(self, texts: Iterable[str], origin: object) -> None:
        self.languages.require_covered(texts, origin)

    def chosen_classes(self, names: Iterable[str] | None) -> set[str]:
        """A misspelt class would scrub nothing, so it is an error. Other languages are always masked."""
        chosen = self.classes if names is None else set(map(class_of, names))
        for name in sorted(chosen - self.classes):
            close = get_close_matches(name, self.classes, n=1)
            hint = f"Did you mean {close[0]}?" if close else f"Choose from {', '.join(sorted(self.classes))}."
            raise LeakgaugeError(f"scrub.classes: nothing detects {name}. {hint}")
        return chosen | {FOREIGN}

    def _with(self, **parts: object) -> "Detector":
        other = copy.copy(self)
        vars(other).update(parts)
        other.keys = Keys(self.lexicon, other._in_running_text, other._class_by_settings)
        return other

    def _by_field(self, embedded: Embedded) -> Iterator[Span]:
        """An id has no pseudonym here, so it is masked as a reference or a user's name."""
        for leaf in embedded.leaves:
            text = leaf.value.text
            for span in (
                () if leaf.is_schema or self.allowed.holds(text) else known_spans(text, leaf, self.lexicon)
            ):
                of_an_id = references.REFERENCE if any(map(str.isdigit, text)) else credentials.USERNAME
                yield leaf.value.outward(replace(span, label=of_an_id) if span.label == ID else span)

    def _class_by_settings(self, text: str) -> str | None:
        """What the roster or the user's patterns find in a short text. Empty if all of it is allowed."""
        if self.allowed.holds(text):
            return ""
        return next((span.label for span in (*self.roster.find(text), *self.own.find(text))), None)

    def _in_running_text(
        self, texts: Sequence[str], rosters: Sequence[Sequence[Entry]] = ()
    ) -> list[list[Span]]:
        with _stopping_the_run(), recognisers.failing_closed():
            views = list(map(View, texts))
            recased = [self.lexicon.recase(view.text) for view in views]
            distinct = list(dict.fromkeys(recased))
            entities = dict(zip(distinct, self.ner.find(distinct), strict=True))

            def complete(at: int) -> list[Span]:
                view, cased, roster = views[at], recased[at], rosters[at] if rosters else ()
                return view.originals(self._complete(view.text, cased, entities[cased], roster))

            return parallel.map_range(complete, len(texts))

    def _complete(self, text: str, recased: str, tagged: list[Span], roster: Sequence[Entry]) -> list[Span]:
        """Of two spans of one extent, the first has the better class."""
        allowed = covered(text, self.allowed.find(text))

        def wanted(spans: Iterable[Span]) -> list[Span]:
            return [s for s in dict.fromkeys(spans) if s.start < s.end and 0 in allowed[s.start : s.end]]

        guessed = [*filter(None, (tidied(text, recased, span, self.lexicon) for span in tagged))]
        sure = [span for span in tagged if span.label == PERSON and self.trusts_names]
        if self.languages.is_english(text):
            guessed += *names.guessed(text, recased, self.lexicon), *names.in_another_script(text)
            sure += names.announced(text, recased, self.lexicon)
        by_format = [*mail.find_display_names(text), *exports.find_in_exports(text, self.lexicon)]
        sure += (span for span in by_format if span.label == PERSON)
        figures = list(technical.FIGURES.find(text))
        guessed = wanted([*technical.without_terms(text, guessed, figures, self.lexicon), *sure])
        listed = [*self.roster.find(recased), *Roster(roster, self.lexicon).find(recased)]
        others = [span for span in guessed if span.label != PERSON]
        repeated = Phrases((text[s.start : s.end], s.label) for s in others if self._is_distinctive(text, s))
        people = wanted(span for span in (*guessed, *listed) if span.label == PERSON)
        return wanted(
            [
                *self.languages.find(text),
                *(span for span in (*listed, *by_format) if span.label != PERSON),
                *self._by_rule(text, recased, covered(text, figures)),
                *_joined(recased, wanted(self._throughout(text, recased, people))),
                *others,
                *repeated.find(text),
            ]
        )

    def _by_rule(self, text: str, recased: str, figures: bytearray) -> Iterator[Span]:
        yield from self.own.find(text, recased)
        yield from credentials.find_credentials(text, self.lexicon)
        yield from commands.CREDENTIALS.find(text)
        yield from encoded.find_encoded(text)
        for span in (
            *self.recognisers.find(text),
            *PATTERNS.find(text, recased),
            *COORDINATES.find(text),
            *(span for span in SPOKEN.find(text) if not self._is_a_spaced_word(text, span)),
            *references.find_unnamed(text, self.lexicon),
        ):
            digits = [at for at in range(span.start, span.end) if text[at].isdigit()] or [span.start]
            if span.label not in _MAY_BE_A_FIGURE or not all(figures[at] for at in digits):
                yield span
        yield from references.NAMED.find(text)

    def _throughout(self, text: str, recased: str, people: list[Span]) -> Iterator[Span]:
        """Each name whole, and wherever else its words stand."""
        people = [whole_name(recased, span, self.lexicon) for span in people]
        yield from people
        words = {word for span in people for word in WORD.findall(text, span.start, span.end)}
        telling = [
            word
            for word in words
            if self.lexicon.is_listed(word)
            or not (self.lexicon.is_english(word) or self.lexicon.is_demonym(word))
        ]
        yield from Roster(((word, PERSON) for word in telling), self.lexicon).find(recased)

    def _is_a_spaced_word(self, text: str, span: Span) -> bool:
        """As in a heading, and not a name that is spelt out."""
        word = text[span.start : span.end].replace(" ", "")
        return (
            word.isupper()
            and word.isalpha()
            and self.lexicon.is_ordinary(word)
            and not self.lexicon.is_listed(word)
        )

    def _is_distinctive(self, text: str, span: Span) -> bool:
        found = WORD.findall(text, span.start, span.end)
        return any(len(word) > 2 and not self.lexicon.is_any_word(word) for word in found)


class SecondDetector:
    """Another model, alone. It shares no rule with the scrubber, so it can see what the rules miss."""

    def __init__(self, settings: schema.DetectorSettings, hardware: Hardware) -> None:
        self.name, self.hardware = settings.second_model, hardware

    @cached_property
    def ner(self) -> Ner | spacy_ner.SpacyNer:
        return _tagger(self.name, self.hardware, isolated=False)

    @cached_property
    def identity(self) -> list[object]:
        """Finding a hub model's stored tags does not load it."""
        return ["second", VERSION, pretrained.cached_commit(self.name) or self.ner.digest]

    def find_all(self, texts: Sequence[str]) -> list[list[Span]]:
        ner = self.ner
        with _stopping_the_run():
            views = list(map(View, texts))
            found = ner.find([view.text for view in views])
            originals = (view.originals(spans) for view, spans in zip(views, found, strict=True))
            return [
                list(chats.within_fields(text, spans)) if chats.is_chat(text) else spans
                for text, spans in zip(texts, originals, strict=True)
            ]


def _tagger(name: str, hardware: Hardware, isolated: bool) -> Ner | spacy_ner.SpacyNer:
    return spacy_ner.SpacyNer(name) if spacy_ner.is_pipeline(name) else Ner(name, hardware, isolated)


def _entries(text: str, spans: Iterable[Span]) -> list[Entry]:
    return [(text[span.start : span.end], span.label) for span in spans]


def _joined(text: str, people: Iterable[Span]) -> Iterator[Span]:
    """One span for each name: its words together, and its title left out."""
    names: list[Span] = []
    for span in merge(people):
        if names and text[names[-1].end : span.start] in ("", " ", "-", "'"):
            span = Span(names.pop().start, span.end, PERSON)
        names.append(span)
    return (Span(_LEADING_TITLES.match(text, s.start, s.end).end(), s.end, PERSON) for s in names)


@contextmanager
def _stopping_the_run() -> Iterator[None]:
    try:
        yield
    except LeakgaugeError:
        raise
    except Exception as error:
        # The error's own message may quote the text that it failed on.
        raise LeakgaugeError(
            f"The PII detector failed ({type(error).__name__}), so the run stopped rather than treat the "
            "text as clean. Check detector.model, detector.patterns and the free memory."
        ) from None
