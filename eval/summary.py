"""From per-trial outcomes to results."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import chain, combinations

from leakgauge.eval.attacks import registry
from leakgauge.eval.metrics import statistics
from leakgauge.eval.metrics.metric import Metric
from leakgauge.eval.metrics.results import (
    DefenceResults,
    Estimate,
    Figures,
    Results,
    RunMetadata,
    Scrubber,
    estimates,
)
from leakgauge.eval.metrics.trials import (
    Evaluation,
    Evidence,
    Pair,
    Repeat,
    Trial,
    column,
    has_enough_subjects,
)
from leakgauge.eval.metrics.verdict import judge


def summarise(evaluation: Evaluation) -> Results:
    """The trials of all seeds are pooled, and a subject is one cluster throughout."""
    repeats = list(evaluation.repeats.values())
    scrubber = _scrubber(repeats)
    setting = evaluation.setting.model_copy(update={"classes": list(scrubber.missed_by_class)})
    compared = [metric for metric in registry.metrics(setting).values() if metric.compared]

    def alone(repeat: Repeat) -> dict[str, dict[str, Estimate]]:
        return {name: {m.key: m.estimate(own) for m in compared} for name, own in pool([repeat]).items()}

    defences = {name: measure(evidence, setting) for name, evidence in pool(repeats).items()}
    overall = {name: dict(estimates(model)) for name, model in defences.items()}
    seeds = {seed: alone(repeat) for seed, repeat in evaluation.repeats.items() if len(repeats) > 1}
    return Results(
        setting=setting,
        defences=defences,
        scrubber=scrubber,
        differences={
            f"{a} - {b}": {
                m.key: statistics.difference(overall[a][m.key], overall[b][m.key]) for m in compared
            }
            for b, a in combinations(defences, 2)
        },
        by_seed={
            seed: {name: {key: e.value for key, e in own.items()} for name, own in models.items()}
            for seed, models in seeds.items()
        },
        trials_by_seed={
            seed: {name: {key: e.n for key, e in own.items()} for name, own in models.items()}
            for seed, models in seeds.items()
        },
    )


def pool(repeats: Sequence[Repeat]) -> dict[str, Evidence]:
    """An untuned model comes before those tuned from it. An attack that did not run has no trials."""
    pooled: dict[str, Evidence] = {}
    for name, first in repeats[0].models.items():
        models = [repeat.models[name] for repeat in repeats]
        base = pooled[first.facts.base] if first.facts.base else None
        if base and (by_base := _joined([model.by_base for model in models])):
            base = replace(base, trials=base.trials | by_base)
        none = {kind: Pair() for kind in registry.trial_names()}
        pooled[name] = Evidence(first.facts, none | _joined([model.trials for model in models]), base)
    return pooled


def _joined(seeds: Sequence[dict[str, Pair]]) -> dict[str, Pair]:
    return {kind: sum((each.get(kind, Pair()) for each in seeds), Pair()) for kind in set().union(*seeds)}


def measure(evidence: Evidence, setting: RunMetadata) -> DefenceResults:
    metrics = registry.metrics_by_attack(setting)
    model = DefenceResults.model_validate(dict(evidence.facts) | _figures(evidence, chain(*metrics.values())))
    model.verdict = judge(evidence, model, metrics, registry.impossible(setting)) if evidence.base else None
    return model


def _figures(evidence: Evidence, metrics: Iterable[Metric]) -> Figures:
    figures = Figures()
    for section in registry.breakdowns():
        figures.put(tuple(section.split(".")), Figures())
    for metric in metrics:
        figures.put(metric.parts, metric.estimate(evidence))
    for attack in registry.ATTACKS.values():
        for key, detail in attack.details(evidence).items():
            figures.put(tuple(key.split(".")), detail)
    return figures


def _scrubber(repeats: Sequence[Repeat]) -> Scrubber:
    def trials_of(labels: Sequence[str]) -> list[Trial]:
        return [trial for repeat in repeats for label in labels for trial in repeat.scrubber.get(label, ())]

    def missed(labels: Sequence[str]) -> Estimate:
        trials = trials_of(labels)
        return statistics.rate(*column(trials, "missed"), column(trials, "mentions").values)

    labels = sorted({label for repeat in repeats for label in repeat.scrubber})
    shown = (label for label in labels if has_enough_subjects(trials_of([label])))
    return Scrubber(missed=missed(labels), missed_by_class={label: missed([label]) for label in shown})
