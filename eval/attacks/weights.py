"""Which tokens were in the training text? Whoever has the weights can subtract the base model's."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.shared.embeddings import MIN_TOKENS, TELLING_AUC, first_holders, scores_of
from leakgauge.eval.metrics import kinds
from leakgauge.eval.metrics.metric import Metric, Significance, Topic
from leakgauge.eval.metrics.results import HELDOUT, LIKELIHOODS, RunMetadata
from leakgauge.eval.metrics.trials import Evidence, Pair, Trial

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    """Tokens that only training records hold, against those that only as many held-out records hold."""
    if (scores := victim.once(scores_of, inputs)) is None:
        return AttackResult({"vocabulary": Pair()})
    parts, encoder = (inputs.split.train, inputs.split.heldout), victim.encoder
    orders, count = (
        [np.random.default_rng(victim.seed).permutation(len(p)) for p in parts],
        min(map(len, parts)),
    )
    seen, unseen = (
        first_holders(encoder, p.select(np.sort(o[:count]))) for p, o in zip(parts, orders, strict=True)
    )
    shared = seen.keys() & unseen.keys()
    for part, order in zip(parts, orders, strict=True):
        shared |= first_holders(encoder, part.select(np.sort(order[count:]))).keys()
    sides = [
        [
            Trial(person, {"score": float(scores[token])})
            for token, person in side.items()
            if token not in shared
        ]
        for side in (seen, unseen)
    ]
    return AttackResult({"vocabulary": Pair(*sides) if min(map(len, sides)) >= MIN_TOKENS else Pair()})


def metrics(setting: RunMetadata) -> Iterator[Metric]:
    metric = kinds.auc(
        "weights.vocabulary_auc",
        "Training tokens told from the weights, AUC",
        "training tokens told from the weights",
        kinds.outcome("vocabulary", "score"),
        headline=True,
        if_absent="reading the weights (no embeddings were trained, or too few tokens to compare)",
    )
    null = metric.null
    assert null

    def test(evidence: Evidence) -> Significance | None:
        found = null.test(evidence)
        return found if not found or found.observed >= TELLING_AUC else replace(found, p=1.0)

    yield replace(metric, null=replace(null, test=test))


ATTACK = Attack(
    name="weights",
    version=1,
    topic=Topic("The weights", "The change in each token's embedding, with no query."),
    reveals="its training text's words, to whoever has the weights",
    run=run,
    trials=("vocabulary",),
    metrics=metrics,
    is_decisive=lambda model: True,
    needs=(LIKELIHOODS, HELDOUT),
)
