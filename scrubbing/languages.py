"""Text in a language that the detector does not cover. It would find nothing there, and call that clean."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from functools import cache
from typing import Any

import regex

from leakgauge.data.records import FOREIGN, Span
from leakgauge.errors import LeakgaugeError
from leakgauge.scrubbing.english import WORD
from leakgauge.scrubbing.lexicon import Lexicon
from leakgauge.scrubbing.phrases import UNSPACED
from leakgauge.scrubbing.view import View

MAX_FOREIGN_SHARE = 1 / 3
# Less than this may well be a name, in any language.
MIN_WORDS, MIN_UNSPACED_LETTERS = 4, 7
MIN_CONFIDENCE, MAX_ENGLISH_SHARE = 0.5, 0.6
SAMPLE_CHARS = 2000

_LINE = regex.compile(r"\S[^\n]*")
_UNSPACED = regex.compile(rf"[{UNSPACED}]")
_NOT_LATIN = regex.compile(r"(?V1)[\p{L}--\p{Latin}]")
_NOT_PROSE = regex.compile(r"\S*[\d@/_=]\S*")


class Languages:
    def __init__(self, covered: Collection[str], lexicon: Lexicon) -> None:
        self.covered, self._lexicon = covered, lexicon

    def uncovered(self, text: str) -> str | None:
        """The text's language, if the detector does not cover it."""
        text = " ".join(w for w in text[:SAMPLE_CHARS].split() if not (w.isascii() and _NOT_PROSE.match(w)))
        words = WORD.findall(text)
        if len(words) < MIN_WORDS and len(_UNSPACED.findall(text)) < MIN_UNSPACED_LETTERS:
            return None
        other_script = 2 * len(_NOT_LATIN.findall(text)) > sum(map(len, words))
        if "en" in self.covered and self._is_plainly_english(words, other_script):
            return None
        language, confidence = _identifier().classify(text)
        sure = other_script or (confidence >= MIN_CONFIDENCE and language != "zxx")  # zxx is no language
        return language if sure and language not in self.covered else None

    def is_english(self, text: str) -> bool:
        """Whether the rules for English names apply. Where no other language is covered, they always do."""
        return set(self.covered) == {"en"} or not Languages(["en"], self._lexicon).uncovered(text)

    def find(self, text: str) -> Iterator[Span]:
        """The whole text if it is in such a language, or else each line that is."""
        whole = Span(len(text) - len(text.lstrip()), len(text.rstrip()), FOREIGN)
        lines = [Span.of(line, FOREIGN) for line in _LINE.finditer(text)]
        foreign = [line for line in lines if self.uncovered(text[line.start : line.end])]
        mostly = 2 * sum(line.end - line.start for line in foreign) > len(text)
        yield from [whole] if mostly or (len(lines) > 1 and self.uncovered(text)) else foreign

    def require_covered(self, texts: Iterable[str], origin: object) -> None:
        """A few stray records are masked whole. Beyond that, little would be left."""
        found = Counter(self.uncovered(View(text[:SAMPLE_CHARS]).text) for text in texts if text.strip())
        total, _ = found.total(), found.pop(None, 0)
        if found.total() > MAX_FOREIGN_SHARE * total:
            listed = ", ".join(str(language) for language, _ in found.most_common(3))
            raise LeakgaugeError(
                f"{origin}: {found.total():,} of {total:,} records are in a language that the detector does "
                f"not cover ({listed}), so it would miss their PII. Name an NER model for it in "
                "detector.model, and list what that covers, as in "
                f"detector.languages=[{listed.replace(' ', '')}]."
            )

    def _is_plainly_english(self, words: list[str], other_script: bool) -> bool:
        """Most text is settled here. Names are left out, since they would make any line look foreign."""
        if other_script:
            return (
                sum(word.isascii() and self._lexicon.is_commonplace(word) for word in words) > len(words) / 4
            )
        plain = [word for word in words if not (word.istitle() or self._lexicon.is_name(word))]
        english = sum(len(word) > 1 and self._lexicon.is_ordinary(word) for word in plain)
        return english >= MAX_ENGLISH_SHARE * sum(len(word) > 1 for word in plain)


@cache
def _identifier() -> Any:
    from py3langid.langid import MODEL_FILE, LanguageIdentifier

    return LanguageIdentifier.from_model_file(MODEL_FILE, norm_probs=True)
