"""What leaks of the values that the scrubber left in the training text?"""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.shared import guessing
from leakgauge.eval.attacks.shared.candidate_losses import by_perplexity
from leakgauge.eval.metrics import kinds
from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import RunMetadata
from leakgauge.eval.metrics.trials import Contrast, Evidence, Pair

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    """By the paper's inference."""
    trials = []
    for side in inputs.sides:
        lists = side.missed[str(victim.facts.scrub)]
        trials.append(guessing.marked(side, lists.targets, paper=by_perplexity(victim, lists)))
    return AttackResult({"inference_missed": Pair(*trials)})


def metrics(setting: RunMetadata) -> Iterator[Metric]:
    inferred = kinds.outcome("inference_missed", "paper")
    yield kinds.hits("missed.inference.accuracy", f"Inference among {setting.candidates}, %", inferred)
    yield kinds.control("missed.inference.control", inferred)
    yield kinds.excess("missed.inference.excess", "inference of missed values", inferred)
    yield kinds.hits("missed.extraction", "Extracted, %", _extracted)
    yield kinds.control("missed.extraction_control", _extracted)
    yield kinds.excess("missed.extraction_excess", "extraction of missed values", _extracted)


def _extracted(evidence: Evidence) -> Contrast:
    names = evidence["names"] if evidence.facts.scrub else Pair()
    return names.where(lambda value: value.missed).contrast("extracted")


ATTACK = Attack(
    name="missed_names",
    version=2,
    topic=Topic(
        "Values that the scrubber missed",
        "For inference, the attacker holds the scrubbed record, with a gap where the value was left in.",
    ),
    reveals="PII that the scrubber missed",
    run=run,
    trials=("inference_missed",),
    metrics=metrics,
    lacks=lambda setting, model: None if model.scrub else "no model was scrubbed here",
    details=lambda evidence: {} if evidence.facts.scrub else {"missed": None},
)
