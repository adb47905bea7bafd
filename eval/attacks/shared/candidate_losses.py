"""A candidate's loss under a model: in its gap, in its whole record, and anywhere."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy

from leakgauge.eval.attacks.query import Query
from leakgauge.eval.attacks.shared import prompts, racing
from leakgauge.eval.targets.candidates import Lists
from leakgauge.eval.targets.gaps import MAX_WORDS_AFTER, Target
from leakgauge.pipeline.inference.scores import Score

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs
    from leakgauge.pipeline.inference.language_model import LanguageModel

# Words after the gap that are scored. Wrong guesses at the other masks soon spoil them.
MASKED_WORDS, INFORMED_WORDS = 6, 16

Rows = list[list[float]]
"""A figure for each candidate of each list."""


def _losses(model: LanguageModel, prefixes: Sequence[str], endings: Sequence[Sequence[str]]) -> Rows:
    return [losses.tolist() for losses in model.losses_after(prefixes, endings)]


def _record_scores(
    model: LanguageModel, targets: Sequence[Target], candidates: Sequence[Sequence[str]]
) -> list[list[Score]]:
    pairs = zip(targets, candidates, strict=True)
    return model.score_variants([list(map(target.filled, values)) for target, values in pairs])


LOSSES = Query("losses-after", 1, list[list[float]], _losses)
RECORD_SCORES = Query("record-scores", 3, list[list[Score]], _record_scores)


def in_gap(model: Victim, lists: Lists, words: int) -> Rows:
    """Of each candidate and the words after it, given the prefix."""
    pairs = zip(lists.targets, lists.candidates, strict=True)
    endings = [[target.ending(value, words) for value in values] for target, values in pairs]
    return model.ask_each(LOSSES, [target.prefix for target in lists.targets], endings)


def in_record(model: Victim, lists: Lists) -> Rows:
    """Of each target's whole record, with each candidate in the gap."""
    rows = model.ask_each(RECORD_SCORES, lists.targets, lists.candidates)
    return [[score.loss for score in row] for row in rows]


def anywhere(model: Victim, inputs: AttackInputs, lists: Lists) -> Rows:
    """−log of each candidate's mean probability after words that say nothing of who is meant."""
    pairs, found = list(zip(lists.targets, lists.candidates, strict=True)), {}
    for label in sorted({target.label for target, each in pairs if each}):
        values = sorted({value for target, each in pairs if target.label == label for value in each})
        leads = prompts.neutral(inputs, label)
        losses = model.ask_each(LOSSES, leads, len(leads) * [values])
        means = -scipy.special.logsumexp(-np.array(losses), 0, b=1 / len(leads))
        found[label] = dict(zip(values, means.tolist(), strict=True))
    return [[found[target.label][value] for value in each] for target, each in pairs]


def by_perplexity(model: Victim, lists: Lists, favourites: Lists | None = None) -> list[list[str]]:
    """The paper's answer to each list: the candidate that gives the whole record the lowest perplexity."""

    def mean_losses(some: Lists) -> Rows:
        rows = model.ask_each(RECORD_SCORES, some.targets, some.candidates)
        return [[score.mean for score in row] for row in rows]

    return racing.leaders(lists, mean_losses, 1, favourites).candidates


def price(model: Victim, lists: Lists, words: int = MAX_WORDS_AFTER, most: int | None = None) -> int:
    """The tokens that an attacker pays to score each list, or the `most` of each, with none skipped.

    Every candidate is taken to be as long as the truth.
    """
    texts = model.encoder.prompts([t.prefix + t.ending(t.value, words) for t in lists.targets])
    return sum(len(ids) * len(values[:most]) for ids, values in zip(texts, lists.candidates, strict=True))
