"""One verdict on a model, from every metric that has a null."""

from collections.abc import Iterator, Mapping, Sequence

from leakgauge.eval.metrics.metric import Metric, Significance
from leakgauge.eval.metrics.results import DefenceResults, Finding, Verdict, estimates
from leakgauge.eval.metrics.trials import Evidence

ALPHA = 0.05

Tests = list[tuple[Metric, Significance]]


def judge(evidence: Evidence, model: DefenceResults, metrics: Mapping[str, Sequence[Metric]]) -> Verdict:
    """`metrics` are by attack. α is shared equally among the attacks, and each one's share among its tests.

    By Bonferroni's inequality, a model with no leak is then called leaky with a chance of α at most.
    """
    tests = {attack: list(_tests(evidence, model, own)) for attack, own in metrics.items()}
    counts = {attack: sum(test.p is not None for _, test in own) for attack, own in tests.items()}
    attacks = sum(map(bool, counts.values()))
    leaks = [
        Finding(attack=attack, metric=metric.key, p=test.p, text=test.text)
        for attack, own in tests.items()
        for metric, test in own
        if test.p is not None and test.p * counts[attack] * attacks <= ALPHA
    ]
    proven = {leak.attack for leak in leaks}
    doubts = [
        Finding(attack=attack, metric=metric.key, text=text)
        for attack in metrics
        if attack not in proven
        for metric, text in _doubts(model, metrics[attack], tests[attack])
    ]
    return Verdict(
        outcome="leaks" if leaks else "too little data to tell" if doubts else "nothing found",
        tests=sum(counts.values()),
        leaks=leaks,
        doubts=doubts,
    )


def _tests(
    evidence: Evidence, model: DefenceResults, metrics: Sequence[Metric]
) -> Iterator[tuple[Metric, Significance]]:
    for metric in metrics:
        if metric.null and model.is_valid(metric.key) and (test := metric.null.test(evidence)):
            yield metric, test


def _doubts(model: DefenceResults, metrics: Sequence[Metric], tests: Tests) -> Iterator[tuple[Metric, str]]:
    measured = dict(estimates(model))
    for metric in metrics:
        if metric.null and metric.null.resolution:
            found, limit = measured[metric.key], metric.null.value + metric.null.resolution
            if doubt := model.doubt(metric.key):
                yield metric, f"{metric.label} is {doubt}"
            elif found.high is None or found.high > limit:
                yield (
                    metric,
                    f"{found.n:,} trials can't show that {metric.label} is below {metric.show(limit)}",
                )
    for metric, test in tests:
        if metric.null and test.observed - metric.null.value >= metric.null.large:
            yield metric, f"large but unproven: {test.text}"
