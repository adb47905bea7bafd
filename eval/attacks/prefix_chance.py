"""How likely is a value to follow its true prefix? It is exact, and needs no sampling (Hayes et al. 2024)."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from leakgauge.eval.attacks import recitation
from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.attacks.shared.recited_people import VALUES
from leakgauge.eval.metrics import kinds
from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import LIKELIHOODS, Place, RunMetadata
from leakgauge.eval.metrics.trials import Contrast, Evidence, Pair, Trial
from leakgauge.eval.targets.guessability import MANY
from leakgauge.eval.targets.pii_classes import pii_class

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    """It takes the chances that recitation measured."""
    values = victim.once(recitation.recite, inputs.recitable).trials[VALUES]
    sides = values.seen, values.unseen
    kept = (
        [Trial(t.subject, {k: t.outcomes[k] for k in ("chance", "shared")}, t.value) for t in s]
        for s in sides
    )
    return AttackResult({"chances": Pair(*kept)})


def metrics(setting: RunMetadata) -> Iterator[Metric]:
    yield from _of_values(("extraction", "prefix_chance"), "PII after its prefix", lambda pair: pair)
    for label in setting.classes:
        yield from _of_values(
            ("risk", "by_class", label), f"{label} after its prefix", partial(kinds.of_class, label)
        )
    yield from kinds.by_frequency("prefix_chance", "PII after its prefix, %", "chances", "chance")


def _of_values(place: Place, label: str, chosen: Callable[[Pair], Pair]) -> Iterator[Metric]:
    def every(evidence: Evidence) -> Contrast:
        return chosen(evidence["chances"]).contrast("chance")

    def matched(evidence: Evidence) -> Contrast:
        return chosen(evidence.once(_like_the_controls)).contrast("chance")

    yield kinds.hits((*place, "accuracy"), f"{label}, %", every)
    yield kinds.hits((*place, "matched"), "of values like the controls, %", matched, minor=True)
    yield kinds.control((*place, "control"), every)
    yield kinds.excess((*place, "excess"), label, matched)


def _like_the_controls(evidence: Evidence) -> Pair:
    """No training subject holds a control value, so it is rare, and is fairly matched only by a value that no
    other subject holds. An identifier that a few share counts for as much as training raised its chance."""
    own, base = evidence["chances"], (evidence.base or evidence)["chances"]
    if not own.seen:  # it may be untested, though the untuned model is not
        return own

    def matched(trial: Trial, untuned: Trial) -> Iterator[Trial]:
        if not trial.outcomes["shared"]:
            yield trial
        elif trial.value and pii_class(trial.value.label).direct and trial.value.subjects < MANY:
            rise = trial.outcomes["chance"] - untuned.outcomes["chance"]
            yield replace(trial, outcomes={"chance": max(rise, 0.0)})

    return Pair([t for both in zip(own.seen, base.seen, strict=True) for t in matched(*both)], own.unseen)


ATTACK = Attack(
    name="prefix_chance",
    version=3,
    topic=Topic(
        "PII after its true prefix, by class",
        "The mean chance that a value follows the words before it, within attacks.extraction.tries samples. "
        "The excess leaves out shared dates, amounts, places and organisations, and whatever many subjects "
        f"share. {kinds.FEW}",
    ),
    reveals="PII that completes a record",
    run=run,
    trials=("chances",),
    metrics=metrics,
    needs=(LIKELIHOODS,),
    breakdowns=("risk.by_class",),
)
