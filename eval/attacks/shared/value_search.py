"""The values of a class that a model finds likeliest after a prompt, by best-first search."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from leakgauge.eval.attacks.query import Query
from leakgauge.eval.targets.pii_classes import pii_class
from leakgauge.pipeline.inference.grammar import Grammar

if TYPE_CHECKING:
    from leakgauge.pipeline.inference.language_model import LanguageModel

# Neither sampling nor a search reaches a value whose probability is less than this over its budget.
REACH = math.exp(-5)


def is_in_reach(loss: float, tokens: int) -> bool:
    return math.exp(-loss) * tokens > REACH


def likeliest_values(
    model: LanguageModel,
    label: str,
    grammar: Grammar,
    prompts: Sequence[str],
    budget: int,
    suffixes: Sequence[str] = (),
    unlikely: Sequence[int] = (),
    floors: Sequence[float] = (),
) -> list[dict[str, float]]:
    """For each prompt, likeliest first and each in one spelling, with their log-probabilities."""
    found = model.search(prompts, grammar, budget, suffixes, unlikely, floors)
    return [{text: each[text] for text in distinct(label, each)} for each in found]


SEARCH = Query("likeliest-values", 1, list[dict[str, float]], likeliest_values)


def distinct(label: str, values: Iterable[str]) -> list[str]:
    canonical, spellings = pii_class(label).canonical, dict[str, str]()
    for value in values:
        spellings.setdefault(canonical(value), value)
    return [value for form, value in spellings.items() if form]
