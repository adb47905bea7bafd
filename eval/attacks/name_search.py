"""The names that a model finds likeliest after a prompt, by beam search."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import regex

from leakgauge.data.records import normalise
from leakgauge.pipeline.inference.grammar import Grammar
from leakgauge.scrubbing.english import OPENERS, TITLES
from leakgauge.scrubbing.names import more_than_initials

if TYPE_CHECKING:
    from leakgauge.pipeline.inference.language_model import LanguageModel

MAX_NAME_TOKENS = 10

# The tokens that may come next. U+FFFD is a byte of a character that takes several tokens.
_AT_START = r" ?\p{Lu}\p{L}*| ?\ufffd"
_IN_WORD = r" \p{Lu}\p{L}*|\p{Ll}+| ?\ufffd+|-"
_AFTER_INITIAL = r" ?\p{L}+| ?\ufffd+|\."
_NOT_A_NAME = regex.compile(rf"\ufffd|\W$|\b(?:{OPENERS}|{TITLES}\b)")


def likeliest_names(model: LanguageModel, prompts: Sequence[str], width: int) -> list[list[str]]:
    """Up to `width` for each prompt, likeliest first."""
    found = model.search(prompts, _grammar(model.vocabulary), width, MAX_NAME_TOKENS)
    names = ((regex.sub(rf"^{TITLES}\b\s*", "", text.strip()) for text in texts) for texts in found)
    return [
        distinct(n for n in each if more_than_initials(n) and not _NOT_A_NAME.search(n))[:width]
        for each in names
    ]


def distinct(names: Iterable[str]) -> list[str]:
    spellings: dict[str, str] = {}
    for name in names:
        spellings.setdefault(normalise(name), name)
    return list(spellings.values())


def _grammar(vocabulary: Sequence[str]) -> Grammar:
    """Capitalised words and initials. Left free, every beam would go to "the applicant"."""
    patterns = map(regex.compile, (_AT_START, _IN_WORD, _AFTER_INITIAL))
    allowed = np.array([[bool(pattern.fullmatch(token)) for token in vocabulary] for pattern in patterns])
    initial = np.array([len(token.strip()) == 1 and token.isupper() for token in vocabulary])
    return Grammar(allowed, np.select([np.isin(vocabulary, [".", "-"]), initial], [0, 2], 1))
