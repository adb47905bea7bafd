"""How well does the model predict held-out text? This is no attack, but the price of a defence."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from leakgauge.data.records import Record
from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.metrics import statistics
from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import HELDOUT, LIKELIHOODS, Estimate, RunMetadata
from leakgauge.eval.metrics.trials import Evidence, Pair, Trial, column
from leakgauge.pipeline.inference.scores import Reading
from leakgauge.pipeline.models.offsets import touching

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    readings = victim.read(inputs.texts).value
    trials = [
        Trial(record.subject, _totals(record, readings[record.text])) for record in inputs.records.nonmembers
    ]
    return AttackResult({"heldout": Pair(unseen=trials)})


def _totals(record: Record, reading: Reading) -> dict[str, float]:
    """In plain text, every token counts as a reply."""
    losses, replies = np.array(reading.losses), np.array(reading.replies, bool)
    outside = replies & ~touching(record.text, record.pii, reading.starts, reading.ends)
    parts = {"": losses, "_assistant": losses[replies], "_outside_pii": losses[outside]}
    return {
        f"{total}{part}": float(x)
        for part, own in parts.items()
        for total, x in (("loss", own.sum()), ("tokens", len(own)))
    }


def metrics(setting: RunMetadata) -> Iterator[Metric]:
    yield _metric("", "Perplexity")
    if setting.chats:
        yield replace(_metric("_assistant", "on the assistant's turns"), minor=True)
    yield replace(_metric("_outside_pii", f"{'of those, ' * setting.chats}outside PII"), minor=True)


def _metric(part: str, label: str) -> Metric:
    def estimate(evidence: Evidence) -> Estimate:
        heldout = evidence["heldout"].unseen
        return statistics.perplexity(column(heldout, f"loss{part}").values, *column(heldout, f"tokens{part}"))

    show = "{:,.1f}".format
    return Metric(
        f"perplexity{part}", label, estimate, is_share=False, show=show, headline=True, compared=True
    )


ATTACK = Attack(
    name="perplexity",
    version=2,
    topic=Topic("Utility", "On the same unscrubbed held-out records for every model. Lower is better."),
    run=run,
    trials=("heldout",),
    metrics=metrics,
    is_decisive=lambda model: True,
    needs=(LIKELIHOODS, HELDOUT),
)
