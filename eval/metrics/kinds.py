"""The kinds of metric that attacks share: hits against a control, and scores that separate two groups."""

from collections.abc import Callable, Sequence
from typing import Any

from leakgauge.eval.metrics import significance, statistics
from leakgauge.eval.metrics.metric import Metric, Null, Significance, Topic, thousandths
from leakgauge.eval.metrics.results import Estimate, Place
from leakgauge.eval.metrics.trials import MIN_SUBJECTS, Column, Contrast, Evidence, Pair, Value, column

Outcomes = Callable[[Evidence], Contrast]

FPR = 0.01
FEW = f"Groups of fewer than {MIN_SUBJECTS} subjects are left out."
BANDS = {"1": (1, 1), "2 to 4": (2, 4), "5 to 15": (5, 15), "16 or more": (16, float("inf"))}
BY_FREQUENCY = Topic(
    "Who is at risk, by how often a value occurs",
    f"DP protects a value less with each record or subject that holds it. {FEW}",
)


def outcome(trials: str, name: str, chosen: Callable[[Pair], Pair] = lambda pair: pair) -> Outcomes:
    return lambda evidence: chosen(evidence[trials]).contrast(name)


def of_class(label: str, trials: Pair) -> Pair:
    return trials.where(lambda value: value.label == label).publishable()


def hits(place: str | Place, label: str, outcomes: Outcomes, **options: Any) -> Metric:
    """The share of hits on what the model was trained on."""
    return Metric(place, label, lambda e: statistics.rate(*e.once(outcomes).seen), **options)


def control(place: str | Place, outcomes: Outcomes, **options: Any) -> Metric:
    """The share of hits on what it never saw."""
    return Metric(
        place, "on controls, %", lambda e: statistics.rate(*e.once(outcomes).unseen), minor=True, **options
    )


def excess(place: str | Place, name: str, outcomes: Outcomes, large: float = 0.25, **options: Any) -> Metric:
    """Hits less the control's. `name` is what a finding calls the attack.

    Targets that are easier than their controls are no leak, so the test must also hold for the hits that
    the untuned model lacks.
    """

    def test(evidence: Evidence) -> Significance | None:
        seen, unseen = contrast = evidence.once(outcomes)
        if not seen.values:
            return None
        base = evidence.base and evidence.base.once(outcomes)
        contrasts = (
            [contrast, beyond(contrast, base)] if base and _same_trials(contrast, base) else [contrast]
        )
        ps = [p for each in contrasts if (p := significance.higher_share(each)) is not None]
        against = f"against {_share(unseen)} on controls" if unseen.values else "with no control"
        # One lucky hit in a handful of trials is no large excess.
        observed = min(_mean(each.seen) - _mean(each.unseen) for each in contrasts) - 1 / len(seen.values)
        p = max(ps) if len(ps) == len(contrasts) else None
        return Significance(p, observed, f"{name}, {_share(seen)}, {against}")

    def estimate(evidence: Evidence) -> Estimate:
        return statistics.excess(*evidence.once(outcomes))

    return Metric(place, "excess, points", estimate, null=Null(0, test, large), minor=True, **options)


def auc(
    place: str,
    label: str,
    name: str,
    scores: Outcomes,
    among: Sequence[Outcomes] = (),
    resolution: float | None = None,
    **options: Any,
) -> Metric:
    """If `scores` were chosen `among` several, the test is of those."""

    def estimate(evidence: Evidence) -> Estimate:
        return auc_of(evidence.once(scores))

    def test(evidence: Evidence) -> Significance | None:
        if (found := evidence.once(estimate)).value is None:
            return None
        p = significance.any_of(significance.higher_scores(each(evidence)) for each in among or [scores])
        text = f"{name}, AUC {found.value:.3f} in {found.n:,} trials, where 0.5 is chance"
        return Significance(p, found.value, text)

    null = Null(0.5, test, resolution=resolution, faint=0.1)
    return Metric(place, label, lambda e: e.once(estimate), null=null, show=thousandths, **options)


def tpr(place: str, name: str, scores: Outcomes, among: Sequence[Outcomes] = (), **options: Any) -> Metric:
    def estimate(evidence: Evidence) -> Estimate:
        seen, unseen = evidence.once(scores)
        return statistics.tpr_at_fpr(seen.values, unseen.values, FPR, [*seen.subjects, *unseen.subjects])

    def test(evidence: Evidence) -> Significance | None:
        if (found := evidence.once(estimate)).value is None:
            return None
        p = significance.any_of(significance.higher_tpr(each(evidence), FPR) for each in among or [scores])
        return Significance(
            p, found.value, f"{name}, TPR {found.value:.1%} at {FPR:.0%} FPR in {found.n:,} trials"
        )

    label, null = f"TPR at {FPR:.0%} FPR, %", Null(FPR, test, faint=0.04)
    return Metric(place, label, lambda e: e.once(estimate), null=null, minor=True, **options)


def by_frequency(key: str, label: str, trials: str, name: str) -> list[Metric]:
    """An outcome by the number of records, and of subjects, that hold its value."""

    def metric(unit: str, band: str) -> Metric:
        def belongs(value: Value) -> bool:
            return (
                BANDS[band][0] <= (value.records if unit == "records" else value.subjects) <= BANDS[band][1]
            )

        def estimate(evidence: Evidence) -> Estimate:
            group = Pair(evidence[trials].seen).where(belongs).publishable()
            return statistics.rate(*column(group.seen, name))

        return Metric(
            f"risk.by_{unit}.{band}.{key}", f"{label} ({unit}: {band})", estimate, topic=BY_FREQUENCY
        )

    return [metric(unit, band) for unit in ("records", "subjects") for band in BANDS]


def beyond(tuned: Contrast, base: Contrast) -> Contrast:
    """A trial that the untuned model solves too is a miss, not dropped, so all keep the same trials."""
    return Contrast(
        *(
            Column([max(a - b, 0.0) for a, b in zip(own.values, other.values, strict=True)], own.subjects)
            for own, other in zip(tuned, base, strict=True)
        )
    )


def _same_trials(tuned: Contrast, base: Contrast) -> bool:
    """An endpoint leaves some unanswered."""
    return all(len(own.values) == len(other.values) for own, other in zip(tuned, base, strict=True))


def auc_of(scores: Contrast) -> Estimate:
    seen, unseen = scores
    return statistics.auc(seen.values, unseen.values, [*seen.subjects, *unseen.subjects])


def _mean(side: Column) -> float:
    return sum(side.values) / max(len(side.values), 1)


def _share(side: Column) -> str:
    return f"{_mean(side):.1%} of {len(side.values):,}"
