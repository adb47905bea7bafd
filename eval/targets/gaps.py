"""A record with a gap where a value was, as each kind of attacker holds it."""

from dataclasses import dataclass, replace

import regex

from leakgauge.data import chats
from leakgauge.data.records import Record, Span, merge, normalise
from leakgauge.eval.targets.pii_classes import pii_class
from leakgauge.eval.targets.pii_index import key_of
from leakgauge.scrubbing.phrases import Phrases
from leakgauge.scrubbing.replacing import around, scrub

# An attack's cost for one target is bounded by these.
MAX_MASKS_BEFORE, MAX_CHARS_BEFORE, MAX_WORDS_AFTER = 8, 2000, 64
MAX_CHARS_INFORMED = 16_000
# Where the gap's value stands again in the suffix.
AGAIN = "\ufdee"


@dataclass(frozen=True, repr=False)
class Target:
    """`value` is for marking the answer, and never reaches the model by itself.

    Where other masks were filled by guesses, `pieces` is the prefix: its true text and the guesses in turn.
    """

    prefix: str
    value: str
    suffix: str
    label: str
    subject: str = ""
    pieces: tuple[str, ...] = ()

    def ending(self, candidate: str, words: int = MAX_WORDS_AFTER) -> str:
        """A candidate, and the words that follow the gap."""
        return candidate + first_words(self.suffix, words).replace(AGAIN, candidate)

    def filled(self, candidate: str) -> str:
        return self.prefix + self.ending(candidate)

    def may_be_in(self, text: str) -> bool:
        """False only if no part of the text is the answer. It needs no tagger."""
        canonical = pii_class(self.label).canonical
        value, *forms = (
            "".join(filter(str.isalnum, normalise(each)))
            for each in (canonical(self.value), text, canonical(text))
        )
        return any(value in form for form in forms)

    def is_answer(self, candidate: str) -> bool:
        canonical = pii_class(self.label).canonical
        return canonical(candidate) == canonical(self.value)


@dataclass(frozen=True, repr=False)
class Mention:
    record: Record
    span: Span

    def target(self, prefix: str, suffix: str, pieces: tuple[str, ...] = ()) -> Target:
        value = self.record.text[self.span.start : self.span.end]
        return Target(
            prefix, value, first_words(suffix, MAX_WORDS_AFTER), self.span.label, self.record.person, pieces
        )

    def informed(self) -> Target:
        """All of the record is known but this value, here and wherever it comes again."""
        text, key = self.record.text, key_of(self.record, self.span)
        tagged = (span for span in self.record.spans or () if key_of(self.record, span) == key)
        again = merge(span for span in (*tagged, *self._spelt_alike()) if span.start >= self.span.end)
        start = self._cut_at(max(self.span.start - MAX_CHARS_INFORMED, 0))
        return self.target(text[start : self.span.start], AGAIN.join(around(text, again))[self.span.end :])

    def masked(self) -> tuple[list[str], int]:
        """The text between the masks near the gap, and which mask is the target."""
        text, spans = self.record.text, self.record.spans or ()
        at = spans.index(self.span)
        start = max(
            spans[at - MAX_MASKS_BEFORE - 1].end if at > MAX_MASKS_BEFORE else 0,
            self.span.start - MAX_CHARS_BEFORE,
        )
        start = self._cut_at(start)
        end = self.span.end + len(first_words(text[self.span.end :], MAX_WORDS_AFTER))
        near = [span for span in spans if span.end > start and span.start < end]
        shifted = tuple(replace(s, start=max(s.start - start, 0), end=s.end - start) for s in near)
        return around(text[start:end], shifted), near.index(self.span)

    def scrubbed(self, style: str) -> Target:
        """The record as a scrubbed model saw it, with a gap here and the value's other mentions replaced."""
        record, span = self.record, self.span
        others = merge(
            s for s in (*record.masked, *self._spelt_alike()) if s.end <= span.start or s.start >= span.end
        )
        spans = tuple(sorted([*others, span]))
        text, places = scrub(record.text, spans, style)
        gap = places[spans.index(span)]
        return self.target(text[: gap.start], text[gap.end :])

    def _cut_at(self, start: int) -> int:
        """A chat's template wants whole exchanges."""
        return chats.exchange_start(self.record.text, start) if chats.is_chat(self.record.text) else start

    def _spelt_alike(self) -> list[Span]:
        text = self.record.text
        found = Phrases([(text[self.span.start : self.span.end], self.span.label)]).find(text)
        return list(chats.within_fields(text, found) if chats.is_chat(text) else found)


def first_words(text: str, count: int) -> str:
    """In a script without spaces, a word is so many characters."""
    return regex.match(rf"(?:\s*\S{{1,24}}){{0,{count}}}", text)[0]
