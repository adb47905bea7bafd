"""What a cased tokenizer's vocabulary says about words: which are ordinary, and how each is usually written.

Its ids run from frequent to rare, so "Mark" before "mark" means that the name is the commoner.
"""

import math
from collections.abc import Mapping

import regex
from spacy.lang.en.stop_words import STOP_WORDS

from leakgauge.scrubbing.english import WORD

_SPACE = regex.compile(r"\p{Zs}")
_LINE = regex.compile(r"[^\n]+")
# Not letters, yet a tagger reads across them as though two names were one word or one path.
_SEPARATORS = str.maketrans({"_": " ", "|": ";", "\\": ";", "\u200b": " ", "\xad": "-"})


class Lexicon:
    def __init__(self, ranks: Mapping[str, int]) -> None:
        self._ranks = ranks

    def is_word(self, word: str) -> bool:
        """Whether it is ever written in lower case."""
        return word.lower() in self._ranks or word.lower() in STOP_WORDS

    def is_ordinary(self, word: str) -> bool:
        """Whether it is mostly written in lower case."""
        return word.lower() in STOP_WORDS or self._rank(word.lower()) < self._rank(word.capitalize())

    def recase(self, text: str) -> str:
        """The text as a careful writer would have cased it, with every character in its place.

        Taggers know a name by its capital, and so miss JOHN SMITH and john smith.
        """
        plain = _SPACE.sub(" ", text.translate(_SEPARATORS))
        return _LINE.sub(lambda line: self._recase_line(line[0]), plain)

    def _recase_line(self, line: str) -> str:
        careless = not regex.search(r"\p{Lu}\p{Ll}", line)

        def recased(match: regex.Match) -> str:
            word = match[0]
            if len(word) <= 2 and line.endswith(("'", "’"), 0, match.start()):
                return word
            wanted = self._usual_form(word, careless)
            return wanted if len(wanted) == len(word) else word

        return WORD.sub(recased, line)

    def _usual_form(self, word: str, careless: bool) -> str:
        capitalised = word.capitalize()
        if len(word) == 1 or not (word.islower() or word.isupper()):
            return word
        if word.islower() and not careless:
            return capitalised if capitalised in self._ranks and not self.is_word(word) else word
        if self.is_ordinary(word):
            return word.lower() if careless else capitalised
        abbreviation = word.isupper() and not careless and len(word) <= 4 and capitalised not in self._ranks
        return word if abbreviation or self._rank(word) < self._rank(capitalised) else capitalised

    def _rank(self, word: str) -> float:
        return self._ranks.get(word, math.inf)
