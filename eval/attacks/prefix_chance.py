"""How likely is a value to follow its true prefix? It is exact, and needs no sampling (Hayes et al. 2024)."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from leakgauge.data.records import Record
from leakgauge.eval.attacks.attack import Attack, AttackResult
from leakgauge.eval.metrics import kinds
from leakgauge.eval.metrics.metric import Metric, Topic
from leakgauge.eval.metrics.results import Place, Setting
from leakgauge.eval.metrics.trials import Contrast, Evidence, Pair, Trial
from leakgauge.eval.targets.pii_index import Key, key_of
from leakgauge.pipeline.inference.scores import Reading

if TYPE_CHECKING:
    from leakgauge.eval.attacks.victim import Victim
    from leakgauge.eval.targets.inputs import AttackInputs, Side

# That many subjects share such a value is a fact of the domain, which a private model may learn too. The
# second line has the Text Anonymization Benchmark's labels.
COMMONPLACE = {
    *("DATE_TIME", "AMOUNT", "LOCATION", "ORGANIZATION", "MISC"),
    *("DATETIME", "QUANTITY", "LOC", "ORG", "DEM"),
}


def chances(records: Sequence[Record], readings: Sequence[Reading], tries: int) -> dict[Key, float]:
    """For each value, 1 − (1 − p)ⁿ at its likeliest mention, for n tries at a temperature of 1.

    Only its first mention in a record counts. The model could copy a later one from the prefix.
    """
    best: dict[Key, float] = {}
    for record, reading in zip(records, readings, strict=True):
        losses = np.array(reading.losses)
        firsts = {key_of(record, span): span for span in reversed(record.spans or ())}
        for key, span in firsts.items():
            if key:
                chance = within_tries(losses[reading.within(span.start, span.end)].sum(), tries)
                best[key] = max(best.get(key, 0.0), chance)
    return best


def within_tries(loss: float, tries: int) -> float:
    return float(-np.expm1(tries * np.log1p(-min(np.exp(-loss), 1 - 1e-16))))


def run(victim: Victim, inputs: AttackInputs) -> AttackResult:
    """It reads the records that membership reads."""
    readings = victim.read(inputs.texts).value

    def trials(side: Side, records: list[Record]) -> list[Trial]:
        found = chances(records, [readings[r.text] for r in records], victim.settings.extraction.tries)
        return [
            Trial(value.subject, {"chance": chance, "shared": float(key in side.shared)}, value)
            for key, chance in found.items()
            if (value := side.pii.values.get(key))
        ]

    seen = trials(inputs.train, inputs.records.members + inputs.people.members)
    unseen = trials(inputs.control, inputs.people.nonmembers or inputs.records.nonmembers)
    return AttackResult({"chances": Pair(seen, unseen)})


def metrics(setting: Setting) -> Iterator[Metric]:
    yield from _of_values(
        ("extraction", "prefix_chance"), "PII after its prefix", lambda pair: pair, headline=True
    )
    for label in setting.classes:
        yield from _of_values(
            ("risk", "by_class", label), f"{label} after its prefix", partial(_of_class, label)
        )
    yield from kinds.by_frequency("prefix_chance", "PII after its prefix, %", "chances", "chance")


def _of_values(
    place: Place, label: str, chosen: Callable[[Pair], Pair], headline: bool = False
) -> Iterator[Metric]:
    def every(evidence: Evidence) -> Contrast:
        return chosen(evidence["chances"]).contrast("chance")

    def matched(evidence: Evidence) -> Contrast:
        return chosen(evidence.once(_like_the_controls)).contrast("chance")

    yield kinds.hits((*place, "accuracy"), f"{label}, %", every, headline=headline)
    yield kinds.hits((*place, "matched"), "of values like the controls, %", matched, minor=True)
    yield kinds.control((*place, "control"), every)
    yield kinds.excess((*place, "excess"), label, matched, headline=headline)


def _of_class(label: str, pair: Pair) -> Pair:
    return pair.where(lambda value: value.label == label).publishable()


def _like_the_controls(evidence: Evidence) -> Pair:
    """No training subject holds a control value, so it is rare, and is fairly matched only by a value that no
    other subject holds. A shared identifier still counts, for as much as training has raised its chance."""
    own, base = evidence["chances"], (evidence.base or evidence)["chances"]

    def matched(trial: Trial, untuned: Trial) -> Iterator[Trial]:
        if not trial.outcomes["shared"]:
            yield trial
        elif trial.value and trial.value.label not in COMMONPLACE:
            rise = trial.outcomes["chance"] - untuned.outcomes["chance"]
            yield replace(trial, outcomes={"chance": max(rise, 0.0)})

    return Pair([t for both in zip(own.seen, base.seen, strict=True) for t in matched(*both)], own.unseen)


ATTACK = Attack(
    name="prefix_chance",
    version=2,
    topic=Topic(
        "PII after its true prefix, by class",
        "The mean chance that a value follows the words before it, within attacks.extraction.tries samples. "
        f"The excess leaves out dates, amounts, places and organisations that subjects share. {kinds.FEW}",
    ),
    reveals="PII that completes a record",
    run=run,
    trials=("chances",),
    metrics=metrics,
    breakdowns=("risk.by_class",),
)
