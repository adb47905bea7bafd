"""Every attack, in the report's order, and the table of their metrics."""

from leakgauge.eval.attacks import (
    canaries,
    decoys,
    extractability,
    extraction,
    inference,
    membership,
    missed_names,
    perplexity,
    prefix_chance,
    recitation,
    reconstruction,
    weights,
)
from leakgauge.eval.attacks.attack import Attack
from leakgauge.eval.metrics.metric import Metric
from leakgauge.eval.metrics.results import RunMetadata

ATTACKS: dict[str, Attack] = {
    attack.name: attack
    for attack in (
        perplexity.ATTACK,
        recitation.ATTACK,
        decoys.ATTACK,
        membership.ATTACK,
        inference.ATTACK,
        reconstruction.ATTACK,
        extraction.ATTACK,
        extractability.ATTACK,
        prefix_chance.ATTACK,
        weights.ATTACK,
        missed_names.ATTACK,
        canaries.ATTACK,
    )
}


def metrics_by_attack(setting: RunMetadata) -> dict[str, list[Metric]]:
    return {name: list(attack.metrics(setting)) for name, attack in ATTACKS.items()}


def metrics(setting: RunMetadata) -> dict[str, Metric]:
    return {metric.key: metric for own in metrics_by_attack(setting).values() for metric in own}


def trial_names() -> list[str]:
    return [name for attack in ATTACKS.values() for name in attack.trials]


def breakdowns() -> list[str]:
    return [section for attack in ATTACKS.values() for section in attack.breakdowns]


def impossible(setting: RunMetadata) -> list[str]:
    """The attacks that could have found a leak, and could not run."""
    return [name for name, attack in ATTACKS.items() if attack.reveals and attack.is_impossible(setting)]
