"""How well does the model predict held-out text? This is no attack, but the price of a defence."""

from __future__ import annotations

from typing import TYPE_CHECKING

from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.metrics import statistics
from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import Estimate
from leakgauge.eval.metrics.trials import Evidence, Pair, Trial, column

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    readings = victim.read(inputs.texts).value
    heldout = [(record.subject, readings[record.text].losses) for record in inputs.records.nonmembers]
    trials = [Trial(subject, {"loss": sum(losses), "tokens": len(losses)}) for subject, losses in heldout]
    return AttackResult({"heldout": Pair(unseen=trials)})


def estimate(evidence: Evidence) -> Estimate:
    heldout = evidence["heldout"].unseen
    return statistics.perplexity(column(heldout, "loss").values, *column(heldout, "tokens"))


PERPLEXITY = Metric(
    "perplexity", "Perplexity", estimate, is_share=False, show="{:,.1f}".format, headline=True, compared=True
)

ATTACK = Attack(
    name="perplexity",
    version=1,
    topic=Topic("Utility", "On the same unscrubbed held-out records for every model. Lower is better."),
    run=run,
    trials=("heldout",),
    metrics=lambda setting: [PERPLEXITY],
)
